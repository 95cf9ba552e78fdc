//! A schema at work: what its indexes are, which documents fit it, and what they give each index.

use std::{borrow::Cow, collections::HashSet, sync::OnceLock};

use serde_json::Value;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Column, Error, ErrorCode, Field, FieldKind, IndexId, Modality, Precision, Result, Schema,
    Timestamp, VECTOR_NAME, VectorKind, VectorSpace,
    analysis::Analyzer,
    bundle::{self, Form, Part},
    limits, member,
    schema::invalid,
    synonyms::Synonyms,
    value::Scalar,
    walk::{Paths, Visit, check_depth},
};

/// A checked schema, arranged for reading documents.
#[derive(Debug)]
pub struct FieldReader {
    /// What queries may use.
    schema: Schema,
    /// Those of the schema, and after them any that are being built.
    fields: Vec<FieldIndex>,
    vectors: Vec<VectorIndex>,
    paths: Paths,
    /// For each of `fields` alone.
    single_paths: OnceLock<Vec<Paths>>,
    /// For each field of the schema.
    synonyms: Vec<OnceLock<Synonyms>>,
}

#[derive(Clone, Debug)]
pub struct FieldIndex {
    pub id: IndexId,
    /// `None` for the members of a dynamic collection.
    pub field: Option<Field>,
}

#[derive(Clone, Debug)]
pub struct VectorIndex {
    pub id: IndexId,
    pub name: String,
    pub kind: VectorKind,
}

impl FieldIndex {
    pub fn is_text(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.kind == FieldKind::Text)
    }
}

impl Schema {
    #[doc(hidden)]
    pub fn field_indexes(&self) -> impl Iterator<Item = FieldIndex> {
        let declared =
            self.fields.iter().map(|it| FieldIndex { id: it.index(), field: Some(it.clone()) });
        declared.chain(self.dynamic.then_some(FieldIndex { id: IndexId::MEMBERS, field: None }))
    }
}

impl FieldReader {
    pub fn new(schema: Schema) -> Self {
        Self::changing(schema, None)
    }

    /// Until `schema` has become `target`, documents must fit the fields of both.
    pub fn changing(schema: Schema, target: Option<&Schema>) -> Self {
        let mut fields = Vec::from_iter(schema.field_indexes());
        let is_new = |new: &FieldIndex| fields.iter().all(|old| old.id != new.id);
        fields.extend(Vec::from_iter(
            target.into_iter().flat_map(Schema::field_indexes).filter(is_new),
        ));
        Self::of(schema, fields)
    }

    /// For building just some of its indexes. It answers no query.
    pub fn only(&self, is_wanted: impl Fn(IndexId) -> bool) -> Self {
        let fields = self.fields.iter().filter(|it| is_wanted(it.id)).cloned().collect();
        let mut only = Self::of(self.schema.clone(), fields);
        only.vectors.retain(|it| is_wanted(it.id));
        only
    }

    fn of(schema: Schema, fields: Vec<FieldIndex>) -> Self {
        let index = |(name, kind): (&str, VectorKind)| {
            let since = schema.dropped_vectors.get(name).copied().unwrap_or_default();
            let hash = xxh3_64(format!("{name}={kind}@{since}").as_bytes());
            let id = if kind == VectorKind::Sparse {
                IndexId::Sparse(hash)
            } else {
                IndexId::Vector(hash)
            };
            VectorIndex { id, name: name.to_owned(), kind }
        };
        let (vectors, paths) =
            (schema.all_vectors().map(index).collect(), Paths::new(declared(&fields)));
        let synonyms = schema.fields.iter().map(|_| OnceLock::new()).collect();
        Self { schema, fields, vectors, paths, single_paths: OnceLock::new(), synonyms }
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    #[inline]
    pub fn fields(&self) -> &[FieldIndex] {
        &self.fields
    }

    #[inline]
    pub fn vectors(&self) -> &[VectorIndex] {
        &self.vectors
    }

    /// Whether it has no index at all.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.vectors.is_empty()
    }

    /// The same for any two readers that have the same field indexes.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        let mark = |it: &FieldIndex| if let IndexId::Field(hash) = it.id { hash | 1 } else { 0 };
        self.fields.iter().map(mark).fold(0, u64::wrapping_add)
    }

    /// The indexes that have a dictionary, each with whether its lists have frequencies.
    pub fn dictionaries(&self) -> impl Iterator<Item = (IndexId, bool)> {
        let sparse = self.vectors.iter().filter(|it| it.kind == VectorKind::Sparse);
        self.fields.iter().map(|it| (it.id, it.is_text())).chain(sparse.map(|it| (it.id, true)))
    }

    pub fn dense_vectors(&self) -> impl Iterator<Item = (&VectorIndex, VectorSpace)> {
        self.vectors.iter().filter_map(|it| match it.kind {
            VectorKind::Dense(space) => Some((it, space)),
            VectorKind::Sparse => None,
        })
    }

    /// Whether old rows may hold numbers under this name that are no longer theirs.
    #[inline]
    pub fn was_dropped(&self, vector: &str) -> bool {
        self.schema.dropped_vectors.contains_key(vector)
    }

    pub fn has_index(&self, id: IndexId) -> bool {
        self.fields.iter().any(|it| it.id == id) || self.vectors.iter().any(|it| it.id == id)
    }

    /// Whether any index has the values of this top-level member.
    pub fn reads_member(&self, name: &str) -> bool {
        self.fields.iter().any(|it| it.field.as_ref().is_none_or(|field| field.name == name))
    }

    /// A sparse vector has a dictionary, as a field has.
    pub fn has(&self, modality: Modality) -> bool {
        match modality {
            Modality::Metadata => self.dictionaries().next().is_some(),
            Modality::Semantic => self.dense_vectors().next().is_some(),
        }
    }

    pub fn modalities(&self) -> impl Iterator<Item = Modality> {
        [Modality::Metadata, Modality::Semantic].into_iter().filter(|&it| self.has(it))
    }

    /// What a filter, a sort or a facet means by `name`.
    pub fn column(&self, name: &str) -> Result<Column> {
        match self.schema.find(name).map(|place| &self.schema.fields[place]) {
            Ok(field) if field.kind != FieldKind::Text => Ok(field.into()),
            _ if self.schema.dynamic => {
                limits::check("bytes in a path", name.len(), limits::MAX_NAME_BYTES)?;
                Ok(Column::member(name))
            }
            found => {
                let mut coming = self.coming();
                match coming.any(|it| {
                    it.is_none_or(|it| {
                        it.name == name && (found.is_err() || it.kind != FieldKind::Text)
                    })
                }) {
                    true => Err(not_ready(name)),
                    false => found.map(Column::from),
                }
            }
        }
    }

    pub fn text_field(&self, name: &str) -> Result<&Field> {
        let fits = |it: &&Field| it.kind == FieldKind::Text && it.name == name;
        match self.schema.fields.iter().find(fits) {
            Some(field) => Ok(field),
            None if self.coming().flatten().any(|it| fits(&it)) => Err(not_ready(name)),
            None => self.schema.find(name).and(Err(invalid(format!("field {name:?} is not text")))),
        }
    }

    /// Those that a search means if it names none. One that is still being indexed is not yet declared.
    pub fn text_fields(&self) -> Result<Vec<&Field>> {
        let is_text = |it: &&Field| it.kind == FieldKind::Text;
        let fields = Vec::from_iter(self.schema.fields.iter().filter(is_text));
        match self.coming().flatten().find(is_text) {
            _ if !fields.is_empty() => Ok(fields),
            Some(field) => Err(not_ready(&field.name)),
            None => Err(invalid("the collection declares no text field")),
        }
    }

    /// `field` must be one of the schema's.
    pub fn synonyms(&self, field: &Field) -> Option<&Synonyms> {
        let Schema { fields, synonyms: rules, .. } = &self.schema;
        let place = fields.iter().position(|it| it == field).filter(|_| !rules.is_empty())?;
        Some(self.synonyms[place].get_or_init(|| Synonyms::new(rules, field)))
    }

    pub fn vector(&self, name: &str) -> Result<&VectorIndex> {
        let found = self.vectors.iter().find(|it| it.name == name);
        found.ok_or_else(|| self.schema.find_vector(name).expect_err("it has an index for each"))
    }

    /// Refuses a document that does not fit the schema.
    #[inline]
    pub fn check(&self, body: &[u8], vectors: Option<&[u8]>) -> Result<()> {
        vectors.map_or(Ok(()), |vectors| self.check_vectors(vectors, false))?;
        if self.fields.is_empty() {
            return Ok(());
        }
        check_depth(body)?;
        if !self.paths.is_empty() {
            self.paths.walk(body, &mut |_, _| {})?;
        }
        self.members().map_or(Ok(()), |_| check_members(body))
    }

    /// Only a patch `may_remove` one.
    pub fn check_vectors(&self, vectors: &[u8], may_remove: bool) -> Result<()> {
        bundle::check(vectors)?;
        bundle::parts(vectors).try_for_each(|Part { name, form, bytes }| {
            let checked = match (self.schema.find_vector(name)?, form) {
                (_, Form::Removed) if may_remove => Ok(()),
                (_, Form::Removed) => Err(invalid("only a patch can remove a vector")),
                (VectorKind::Dense(space), Form::Dense(_)) => space.check_vector(&bytes),
                (VectorKind::Sparse, Form::Sparse) => bundle::check_sparse(&bytes),
                (VectorKind::Sparse, _) => {
                    Err(invalid("it is sparse, and needs indices and values"))
                }
                (VectorKind::Dense(_), _) => {
                    Err(invalid("it is dense, and needs a list of numbers"))
                }
            };
            checked.map_err(|it| {
                if name == VECTOR_NAME { it } else { it.context(format_args!("vector {name:?}")) }
            })
        })
    }

    /// Refuses a body that would give the indexes too many terms. It must fit the schema.
    #[inline]
    pub fn check_terms(&self, body: &[u8]) -> Result<()> {
        // A word or a value takes a byte, and another parts it from the next.
        if body.len() <= 2 * limits::MAX_DOCUMENT_TERMS || self.fields.is_empty() {
            return Ok(());
        }
        let Some(place) = self.field_past_limit(body) else { return Ok(()) };
        let field = self.fields[place].field.as_ref();
        Err(ErrorCode::LimitExceeded.with(format!(
            "{} takes the document past the limit of {} distinct words and values",
            field.map_or("a member".to_owned(), |field| format!("field {:?}", field.name)),
            limits::MAX_DOCUMENT_TERMS
        )))
    }

    /// Words count before they are stemmed.
    fn field_past_limit(&self, body: &[u8]) -> Option<usize> {
        let mut seen = vec![HashSet::<Box<[u8]>>::new(); self.fields.len()];
        let (mut count, mut culprit) = (0, None);
        self.read(body, &mut |place, value| {
            let mut is_excess = |term: &[u8]| {
                count +=
                    usize::from(!seen[place].contains(term) && seen[place].insert(term.into()));
                count > limits::MAX_DOCUMENT_TERMS
            };
            let mut has_excess = false;
            match &self.fields[place].field {
                _ if culprit.is_some() => return,
                Some(field) if field.kind == FieldKind::Text => {
                    let text = str::from_utf8(value).expect("a text field holds strings");
                    Analyzer::new(field).for_each_word(text, |word| {
                        has_excess = has_excess || is_excess(word.text.as_bytes())
                    });
                }
                _ => has_excess = is_excess(value),
            }
            culprit = has_excess.then_some(place);
        });
        culprit
    }

    /// Calls `visit` with the place of a field index, and the sortable form of each of its values.
    ///
    /// A body that was stored before a field was declared may not fit that. It then gives it nothing.
    pub fn read(&self, body: &[u8], visit: Visit<'_>) {
        if !self.paths.is_empty() && !all_or_none(visit, |visit| self.paths.walk(body, visit)) {
            let each = || declared(&self.fields).map(|it| Paths::new([it].into_iter())).collect();
            for paths in self.single_paths.get_or_init(each) {
                all_or_none(visit, |visit| paths.walk(body, visit));
            }
        }
        if let Some(place) = self.members() {
            all_or_none(visit, |visit| member::walk(body, &mut |found| visit(place, found.form)));
        }
    }

    /// The string in `body` that has this form in the index of members.
    pub fn find_string(body: &[u8], form: &[u8]) -> Option<Value> {
        let mut whole = None;
        let walked = member::walk(body, &mut |found| match found.value {
            Some(Scalar::String(text)) if found.form == form => whole = Some(text.into()),
            _ => {}
        });
        walked.ok().and(whole)
    }

    /// The vectors of a version of that commit, less those that have been dropped since.
    #[inline]
    pub fn shown<'a>(
        &self,
        vectors: Option<Cow<'a, [u8]>>,
        commit_ts: Timestamp,
    ) -> Option<Cow<'a, [u8]>> {
        let is_shown = |part: &Part<'_>| self.shows(part, commit_ts);
        match vectors {
            Some(all)
                if !self.schema.dropped_vectors.is_empty()
                    && !bundle::parts(&all).all(|it| is_shown(&it)) =>
            {
                bundle::pack(bundle::parts(&all).filter(is_shown)).map(Into::into)
            }
            vectors => vectors,
        }
    }

    /// The rows of a bulk load have no commit yet, and so come after every drop.
    fn shows(&self, part: &Part<'_>, commit_ts: Timestamp) -> bool {
        let Some(&through) = self.schema.dropped_vectors.get(part.name) else { return true };
        // A batch may have been admitted before the drop, and committed after the name came back.
        let fits = |kind| match (kind, part.form) {
            (VectorKind::Dense(space), Form::Dense(precision)) => {
                part.bytes.len() == precision.stored_bytes(space.dimensions)
            }
            (kind, form) => (kind, form) == (VectorKind::Sparse, Form::Sparse),
        };
        (commit_ts > through || commit_ts == Timestamp::ZERO)
            && self.schema.find_vector(part.name).is_ok_and(fits)
    }

    /// In which a vector of that name is stored.
    pub fn precision_of(&self, name: &str) -> Precision {
        match self.vectors.iter().find(|it| it.name == name).map(|it| it.kind) {
            Some(VectorKind::Dense(space)) => space.precision,
            _ => Precision::F32,
        }
    }

    #[inline]
    fn members(&self) -> Option<usize> {
        self.fields.iter().rposition(|it| it.field.is_none())
    }

    /// The fields whose indexes are still being built. `None` stands for all members.
    fn coming(&self) -> impl Iterator<Item = Option<&Field>> {
        let ready = self.schema.fields.len() + usize::from(self.schema.dynamic);
        self.fields.iter().skip(ready).map(|it| it.field.as_ref())
    }
}

fn declared(fields: &[FieldIndex]) -> impl Iterator<Item = (usize, &Field)> {
    fields.iter().enumerate().filter_map(|(place, it)| Some((place, it.field.as_ref()?)))
}

/// Passes on what `walk` finds, unless it fails.
#[inline]
fn all_or_none(visit: Visit<'_>, walk: impl FnOnce(Visit<'_>) -> Result<()>) -> bool {
    let (mut bytes, mut ends) = (SmallVec::<[u8; 1024]>::new(), SmallVec::<[_; 32]>::new());
    let walked = walk(&mut |place, value| {
        bytes.extend_from_slice(value);
        ends.push((place, bytes.len()));
    });
    let mut start = 0;
    for (place, end) in ends.into_iter().filter(|_| walked.is_ok()) {
        visit(place, &bytes[std::mem::replace(&mut start, end)..end]);
    }
    walked.is_ok()
}

fn check_members(body: &[u8]) -> Result<()> {
    // A path takes at least `"":0,` and a name.
    let (may_be_too_many, mut paths) =
        (body.len() > 6 * limits::MAX_DOCUMENT_PATHS, HashSet::new());
    member::walk(body, &mut |found| {
        if may_be_too_many && paths.len() <= limits::MAX_DOCUMENT_PATHS {
            paths.insert(xxh3_64(found.path));
        }
    })?;
    let what = "or more distinct paths in a document of a dynamic collection";
    limits::check(what, paths.len(), limits::MAX_DOCUMENT_PATHS)
}

fn not_ready(name: &str) -> Error {
    ErrorCode::NotReady.with(format!("field {name:?} is still being indexed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(body: &str) -> Result<String> {
        let reader = FieldReader::new(Schema::of("n:int a.b:keyword a.c.d:bool"));
        reader.check(body.as_bytes(), None)?;
        let mut found = Vec::new();
        reader.read(body.as_bytes(), &mut |place, bytes| {
            let field = &reader.schema.fields[place];
            found.push(format!("{}={}", field.name, field.kind.decode(bytes)));
        });
        Ok(found.join(" "))
    }

    #[test]
    fn paths_lead_through_objects_lists_and_dotted_names() {
        for (body, found) in [
            (r#" {"x":{"n":1},"n":[2,null,[3]]} "#, "n=2 n=3"),
            (
                r#"{"a":[{"b":"x\n"},7,{"b":["y"],"c":{"d":true}}]}"#,
                r#"a.b="x\n" a.b="y" a.c.d=true"#,
            ),
            (r#"{"a.b":"x","a":{"c.d":false},"\u006e":1}"#, r#"a.b="x" a.c.d=false n=1"#),
            (r#"{"n":null,"a":"flat","x":1e999,"x":"\ud800"}"#, ""),
        ] {
            assert_eq!(values(body).unwrap(), found);
        }
    }

    #[test]
    fn a_body_that_does_not_fit_names_the_cause() {
        for (body, cause) in [
            (
                r#"{"n":"1"}"#,
                r#"field "n": expected a whole number that fits in 64 bits, and found the string "1""#,
            ),
            (r#"{"a":{"b":[{}]}}"#, r#"field "a.b": expected a string, and found an object"#),
            (r#"{"n":1,"n":2}"#, r#"member "n" appears twice"#),
            ("[{}]", "must be a JSON object"),
            (r#"{"n":1} x"#, "line 1 column 9"),
        ] {
            let error = values(body).unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_field_that_a_stored_body_does_not_fit_is_null_and_the_others_are_not() {
        let reader = FieldReader::new(Schema::of("n:int k:keyword"));
        for (body, places) in
            [(r#"{"n":[1,"x"],"k":"a"}"#, &[1][..]), (r#"{"k":1e999,"n":1}"#, &[0]), ("bytes", &[])]
        {
            let mut found = Vec::new();
            reader.read(body.as_bytes(), &mut |place, _| found.push(place));
            assert_eq!(found, places, "{body}");
        }
    }

    #[test]
    fn distinct_words_and_values_are_limited_over_all_fields() {
        let reader = FieldReader::new(Schema::of("t:text n:int"));
        let check = |words: usize, numbers: usize| {
            let text: String = (0..words).map(|it| format!("w{it}, w{it} ")).collect();
            let numbers = Vec::from_iter(0..numbers);
            reader.check_terms(format!(r#"{{"t":"{text}","x":"a b","n":{numbers:?}}}"#).as_bytes())
        };
        assert_eq!(check(60_000, 40_000), Ok(()));
        assert!(check(60_000, 40_001).unwrap_err().message().starts_with(r#"field "n""#));
        assert!(check(100_001, 1).unwrap_err().message().starts_with(r#"field "t""#));
    }

    #[test]
    fn nesting_is_limited_where_no_field_is_declared_too() {
        let nested =
            |depth| format!(r#"{{"s":"\"[[[","x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert_eq!(values(&nested(63)).unwrap(), "");
        assert_eq!(values(&nested(64)).unwrap_err().code(), ErrorCode::LimitExceeded);
    }
}
