//! Reads the declared fields out of a body, in one pass and without building a tree.
//!
//! A path leads through objects, and through lists of them. A member whose own name has dots is
//! the same as the nested ones, so `{"a.b":1}` and `{"a":{"b":1}}` both give `a.b`.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    fmt,
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Number;
use smallvec::SmallVec;

use crate::{Error, ErrorCode, FieldKind, Result, Schema, limits, schema::invalid, value::Scalar};

/// A checked schema, arranged for reading bodies.
#[derive(Debug)]
pub struct FieldReader {
    schema: Schema,
    /// A tree of the paths' steps. The root is first.
    steps: Vec<Step>,
}

#[derive(Debug, Default)]
struct Step {
    field: Option<usize>,
    children: BTreeMap<String, usize>,
}

impl FieldReader {
    pub fn new(schema: Schema) -> Self {
        let mut steps = vec![Step::default()];
        for (index, field) in schema.fields.iter().enumerate() {
            let mut at = 0;
            for name in field.name.split('.') {
                let fresh = steps.len();
                at = *steps[at].children.entry(name.to_owned()).or_insert(fresh);
                steps.resize_with(fresh.max(at + 1), Step::default);
            }
            steps[at].field = Some(index);
        }
        Self { schema, steps }
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Refuses a document that does not fit the schema.
    #[inline]
    pub fn check(&self, body: &[u8], vector: Option<&[u8]>) -> Result<()> {
        if let Some(vector) = vector {
            self.schema.vector_space()?.check_vector(vector)?;
        }
        if self.schema.fields.is_empty() {
            return Ok(());
        }
        check_depth(body)?;
        self.read(body, &mut |_, _| {})
    }

    /// Refuses a body that would give the indexes too many terms. It must fit the schema.
    #[inline]
    pub fn check_terms(&self, body: &[u8]) -> Result<()> {
        // A word or a value takes a byte, and another parts it from the next.
        if body.len() <= 2 * limits::MAX_DOCUMENT_TERMS || self.schema.fields.is_empty() {
            return Ok(());
        }
        let Some(field) = self.field_past_limit(body)? else { return Ok(()) };
        Err(ErrorCode::LimitExceeded.with(format!(
            "field {:?} takes the document past the limit of {} distinct words and values",
            self.schema.fields[field].name,
            limits::MAX_DOCUMENT_TERMS
        )))
    }

    /// Words count as they are written, which is never fewer than the terms that they become.
    fn field_past_limit(&self, body: &[u8]) -> Result<Option<usize>> {
        let mut seen = vec![HashSet::<Box<[u8]>>::new(); self.schema.fields.len()];
        let (mut count, mut culprit) = (0, None);
        self.read(body, &mut |field, value| {
            let mut is_excess = |term: &[u8]| {
                count +=
                    usize::from(!seen[field].contains(term) && seen[field].insert(term.into()));
                count > limits::MAX_DOCUMENT_TERMS
            };
            let has_excess = match self.schema.fields[field].kind {
                _ if culprit.is_some() => return,
                FieldKind::Text => (str::from_utf8(value).expect("a text field holds strings"))
                    .split(|it: char| !it.is_alphanumeric())
                    .any(|word| !word.is_empty() && is_excess(word.as_bytes())),
                _ => is_excess(value),
            };
            culprit = has_excess.then_some(field);
        })?;
        Ok(culprit)
    }

    /// Calls `visit` with the place of a field and the sortable form of each of its values.
    pub fn read(&self, body: &[u8], visit: &mut dyn FnMut(usize, &[u8])) -> Result<()> {
        let not_an_object = |why: &dyn fmt::Display| {
            invalid(format!("the collection has fields, so a body must be a JSON object: {why}"))
        };
        let text = str::from_utf8(body).map_err(|cause| not_an_object(&cause))?;
        if !text.trim_ascii_start().starts_with('{') {
            return Err(not_an_object(&"it does not start with {"));
        }
        let mut walk = Walk { reader: self, visit, refusal: None };
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = At { walk: &mut walk, step: 0 }.deserialize(&mut json);
        let parsed = parsed.and_then(|()| json.end());
        parsed.map_err(|cause| walk.refusal.unwrap_or_else(|| not_an_object(&cause)))
    }

    fn child(&self, step: usize, member: &str) -> Option<usize> {
        member.split('.').try_fold(step, |at, name| self.steps[at].children.get(name).copied())
    }
}

struct Walk<'a> {
    reader: &'a FieldReader,
    visit: &'a mut dyn FnMut(usize, &[u8]),
    /// Kept apart from the parser's error, which would lose its code.
    refusal: Option<Error>,
}

/// The walk, about to read the value at one step of the paths.
struct At<'w, 'a> {
    walk: &'w mut Walk<'a>,
    step: usize,
}

#[derive(Deserialize)]
struct Member<'a>(#[serde(borrow)] Cow<'a, str>);

impl At<'_, '_> {
    fn field(&self) -> Option<usize> {
        self.walk.reader.steps[self.step].field
    }

    /// Where an object was expected, a scalar just means that the fields below it are missing.
    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<(), E> {
        let Some(field) = self.field() else { return Ok(()) };
        let kind = self.walk.reader.schema.fields[field].kind;
        let visited = kind.encode(scalar, |bytes| (self.walk.visit)(field, bytes));
        visited.map_err(|error| self.refuse_field(field, error))
    }

    fn refuse_field<E: de::Error>(self, field: usize, error: Error) -> E {
        let name = &self.walk.reader.schema.fields[field].name;
        self.refuse(error.context(format_args!("field {name:?}")))
    }

    fn refuse<E: de::Error>(self, error: Error) -> E {
        self.walk.refusal = Some(error);
        E::custom("refused")
    }
}

impl<'de> DeserializeSeed<'de> for At<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for At<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(truth))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.scalar(Scalar::Number(number.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.scalar(Scalar::Number(number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        self.scalar(Scalar::Number(Number::from_f64(number).expect("JSON numbers are finite")))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Scalar::String(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(At { walk: self.walk, step: self.step })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        if let Some(field) = self.field() {
            let error = self.walk.reader.schema.fields[field].kind.refuse("an object");
            return Err(self.refuse_field(field, error));
        }
        let mut seen = SmallVec::<[usize; 16]>::new();
        while let Some(Member(name)) = object.next_key()? {
            let Some(step) = self.walk.reader.child(self.step, &name) else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            // Readers of JSON disagree about which of the two counts.
            if seen.contains(&step) {
                return Err(self.refuse(invalid(format!("member {name:?} appears twice"))));
            }
            seen.push(step);
            object.next_value_seed(At { walk: self.walk, step })?;
        }
        Ok(())
    }
}

/// The parser does not count the depth of what it skips.
pub(crate) fn check_depth(json: &[u8]) -> Result<()> {
    if memchr::memchr2_iter(b'[', b'{', json).nth(limits::MAX_JSON_DEPTH).is_none() {
        return Ok(());
    }
    let (mut bytes, mut depth, mut is_quoted) = (json.iter(), 0usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'"', _) => is_quoted = !is_quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        limits::check("levels of JSON nesting", depth, limits::MAX_JSON_DEPTH)?;
    }
    Ok(())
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
        })?;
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
