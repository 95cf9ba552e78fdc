//! What a collection declares about its documents.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorCode, Result, Timestamp,
    embedding::{Embedding, Embeddings},
    limits,
    name::check_name,
    spelling::named,
};

named! {
    FieldKind, "a type of field" {
        /// A string that is compared whole, byte by byte.
        Keyword = "keyword",
        /// A signed 64-bit integer.
        Int = "int",
        Float = "float",
        Bool = "bool",
        /// An RFC 3339 time, or a date, which stands for its midnight in UTC.
        Time = "time",
        /// A string that is searched by its words.
        Text = "text",
        /// A point on the earth: `{"lat":52.5,"lon":13.4}`.
        Geo = "geo",
    }

    Language, "a language with a stemmer" {
        Arabic = "arabic",
        Danish = "danish",
        Dutch = "dutch",
        English = "english",
        Finnish = "finnish",
        French = "french",
        German = "german",
        Greek = "greek",
        Hungarian = "hungarian",
        Italian = "italian",
        Norwegian = "norwegian",
        Portuguese = "portuguese",
        Romanian = "romanian",
        Russian = "russian",
        Spanish = "spanish",
        Swedish = "swedish",
        Tamil = "tamil",
        Turkish = "turkish",
    }

    /// How a vector is scored against a query. A higher score is better.
    Metric, "a metric" {
        Cosine = "cosine",
        Dot = "dot",
        /// The score is the negated distance.
        L2 = "l2",
    }

    /// How a vector's numbers are stored. They are rounded to it when they are written.
    Precision, "a precision" {
        F32 = "f32",
        F16 = "f16",
        /// Multiples, from -127 to 127, of a scale that each vector has for itself.
        Int8 = "int8",
    }

    /// A part of search that is indexed at its own pace.
    Modality, "a modality" {
        Metadata = "metadata_search",
        Semantic = "semantic_search",
    }
}

/// Spelled `NAME:TYPE`, or `NAME:text[:LANGUAGE][:exact][:symbols]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Field {
    /// A member of the body. Dots lead into nested objects.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stemming: Option<Language>,
    /// Of a text: whether it keeps all accents.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Of a text: whether `C++`, `$` and emoji are terms.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub symbols: bool,
}

/// Spelled `DIMENSIONS[:METRIC][:PRECISION]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct VectorSpace {
    pub dimensions: usize,
    #[serde(default = "cosine")]
    pub metric: Metric,
    #[serde(default = "exact", skip_serializing_if = "Precision::is_exact")]
    pub precision: Precision,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Schema {
    /// With none, a body is any bytes. With some, it is a JSON object.
    pub fields: Vec<Field>,
    pub vector: Option<VectorSpace>,
    /// The named ones.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vectors: BTreeMap<String, VectorKind>,
    /// Whether every member of a body is indexed, each value by its JSON type.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dynamic: bool,
    /// Rules for queries, such as `tv, television` and `ny => new york`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub synonyms: Vec<String>,
    /// What programs have noted about the fields and vectors, so that it changes with them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The vectors that the daemon computes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub embed: Embeddings,
    /// Those of them that stored documents may still lack.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unfilled: BTreeSet<String>,
    /// Rows may still hold a vector that was dropped. Versions up to this commit do not show it.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped_vectors: BTreeMap<String, Timestamp>,
}

/// In JSON it is a [`VectorSpace`], or `"sparse"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected \"sparse\", or dimensions and a metric")]
pub enum VectorKind {
    /// Scored exactly, by the dot product.
    Sparse,
    #[serde(untagged)]
    Dense(VectorSpace),
}

/// Spelled `[NAME=]DIMENSIONS[:METRIC][:PRECISION]`, or `NAME=sparse`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedVector {
    pub name: String,
    pub kind: VectorKind,
}

/// Spelled `[VECTOR=]EMBEDDER:MEMBER[,MEMBER...]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedEmbedding {
    pub vector: Option<String>,
    pub embedding: Embedding,
}

/// Stands for the unnamed vector wherever a name is needed.
pub const VECTOR_NAME: &str = "vector";

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldKind) -> Self {
        Self { name: name.into(), kind, stemming: None, exact: false, symbols: false }
    }

    pub fn stemmed(name: impl Into<String>, language: Language) -> Self {
        Self { stemming: Some(language), ..Self::new(name, FieldKind::Text) }
    }

    fn check(&self) -> Result<()> {
        let name = &self.name;
        limits::check("bytes in a field's name", name.len(), limits::MAX_NAME_BYTES)?;
        if name.split('.').any(str::is_empty) {
            return Err(invalid(format!("field {name:?} has an empty name or an empty step")));
        }
        if name == VECTOR_NAME {
            return Err(invalid(
                "no field can be called \"vector\": filters mean the vector by it",
            ));
        }
        if (self.stemming.is_some() || self.exact || self.symbols) && self.kind != FieldKind::Text {
            return Err(invalid(format!(
                "field {name:?} is not text, so it cannot be stemmed or analysed"
            )));
        }
        Ok(())
    }
}

impl FromStr for Field {
    type Err = Error;

    /// Reads from the right, so that a name may hold colons.
    fn from_str(text: &str) -> Result<Self> {
        let Some((rest, last)) = text.rsplit_once(':') else {
            return Err(invalid(format!("field {text:?} needs a type, as in {text}:keyword")));
        };
        let field = match (last.parse(), text.rsplit_once(":text:")) {
            (Err(_), Some((name, options))) => {
                let mut field = Self::new(name, FieldKind::Text);
                for option in options.split(':') {
                    match option {
                        "exact" => field.exact = true,
                        "symbols" => field.symbols = true,
                        _ if field.stemming.is_some() => {
                            return Err(invalid(format!(
                                "after a language come only exact and symbols, and not {option:?}"
                            )));
                        }
                        _ => field.stemming = Some(option.parse()?),
                    }
                }
                field
            }
            (kind, _) => Self::new(rest, kind?),
        };
        field.check().map(|()| field)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.kind)?;
        let options = [
            self.stemming.map(Language::name),
            self.exact.then_some("exact"),
            self.symbols.then_some("symbols"),
        ];
        options.into_iter().flatten().try_for_each(|option| write!(f, ":{option}"))
    }
}

fn cosine() -> Metric {
    Metric::Cosine
}

fn exact() -> Precision {
    Precision::F32
}

impl Precision {
    #[inline]
    pub fn is_exact(&self) -> bool {
        *self == Self::F32
    }
}

impl VectorSpace {
    pub fn new(dimensions: usize, metric: Metric) -> Self {
        Self { dimensions, metric, precision: Precision::F32 }
    }

    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    fn check(self) -> Result<()> {
        if self.dimensions == 0 {
            return Err(invalid("a vector needs at least 1 dimension"));
        }
        limits::check("dimensions in a vector", self.dimensions, limits::MAX_DIMENSIONS)
    }
}

impl FromStr for VectorSpace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (size, rest) = text.split_once(':').unwrap_or((text, "cosine"));
        let (metric, precision) = match rest.split_once(':') {
            Some(both) => both,
            None if rest.parse::<Precision>().is_ok() => ("cosine", rest),
            None => (rest, "f32"),
        };
        let dimensions =
            size.parse().map_err(|_| invalid(format!("{size:?} is not a number of dimensions")))?;
        let space = Self::new(dimensions, metric.parse()?).with_precision(precision.parse()?);
        space.check().map(|()| space)
    }
}

impl fmt::Display for VectorSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.dimensions, self.metric)?;
        if self.precision.is_exact() { Ok(()) } else { write!(f, ":{}", self.precision) }
    }
}

impl FromStr for VectorKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "sparse" { Ok(Self::Sparse) } else { text.parse().map(Self::Dense) }
    }
}

impl fmt::Display for VectorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sparse => f.write_str("sparse"),
            Self::Dense(space) => space.fmt(f),
        }
    }
}

impl From<VectorSpace> for VectorKind {
    fn from(space: VectorSpace) -> Self {
        Self::Dense(space)
    }
}

impl FromStr for NamedVector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, kind) = text.split_once('=').unwrap_or((VECTOR_NAME, text));
        let kind = kind.parse()?;
        check_vector(name, kind).map(|()| Self { name: name.to_owned(), kind })
    }
}

impl FromStr for NamedEmbedding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = text.split_once('=').filter(|(vector, _)| !vector.contains(':'));
        let embedding = named.map_or(text, |it| it.1).parse()?;
        Ok(Self { vector: named.map(|it| it.0.to_owned()), embedding })
    }
}

impl NamedEmbedding {
    /// One that names no vector is for the only one that is `declared` with it, or else the unnamed one.
    pub fn by_vector<'a>(
        all: &[Self],
        declared: impl Iterator<Item = &'a str>,
    ) -> Result<Embeddings> {
        let usual = if let [only] = Vec::from_iter(declared)[..] { only } else { VECTOR_NAME };
        let mut embeddings = Embeddings::new();
        for Self { vector, embedding } in all {
            let name = vector.as_deref().unwrap_or(usual);
            if embeddings.insert(name.to_owned(), embedding.clone()).is_some() {
                return Err(invalid(format!("vector {name:?} is given two embedders")));
            }
        }
        Ok(embeddings)
    }
}

pub(crate) fn check_vector(name: &str, kind: VectorKind) -> Result<()> {
    check_name("vector name", name)?;
    match kind {
        VectorKind::Dense(space) => space.check(),
        VectorKind::Sparse if name == VECTOR_NAME => {
            Err(invalid("a sparse vector needs a name, as in terms=sparse"))
        }
        VectorKind::Sparse => Ok(()),
    }
}

impl Schema {
    pub fn is_empty(&self) -> bool {
        !self.needs_json() && self.all_vectors().next().is_none()
    }

    /// Whether a body must be a JSON object.
    #[inline]
    pub fn needs_json(&self) -> bool {
        !self.fields.is_empty() || self.dynamic
    }

    /// With the unnamed one, as [`VECTOR_NAME`].
    pub fn all_vectors(&self) -> impl Iterator<Item = (&str, VectorKind)> {
        let unnamed = self.vector.map(|space| (VECTOR_NAME, VectorKind::Dense(space)));
        unnamed.into_iter().chain(self.vectors.iter().map(|(name, &kind)| (&**name, kind)))
    }

    pub fn find_vector(&self, name: &str) -> Result<VectorKind> {
        self.all_vectors().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
            let names = Vec::from_iter(self.all_vectors().map(|it| it.0)).join(", ");
            invalid(match name {
                _ if names.is_empty() => "the collection declares no vector".to_owned(),
                VECTOR_NAME => format!("the collection has no unnamed vector; it declares {names}"),
                _ => format!("there is no vector {name:?}; the collection declares {names}"),
            })
        })
    }

    pub fn embedded_space(&self, name: &str) -> Result<VectorSpace> {
        match self.find_vector(name).map_err(|it| it.context("there is no vector to embed"))? {
            VectorKind::Dense(space) => Ok(space),
            VectorKind::Sparse => {
                Err(invalid(format!("vector {name:?} is sparse, which no embedder gives")))
            }
        }
    }

    /// The vector that a search for similar text ranks by, given the one that it names.
    pub fn embedded_vector<'a>(&'a self, using: Option<&'a str>) -> Result<&'a str> {
        let only = self.embed.keys().next().filter(|_| self.embed.len() == 1);
        let name = using.or(only.map(String::as_str)).unwrap_or(VECTOR_NAME);
        let names = Vec::from_iter(self.embed.keys().map(String::as_str)).join(", ");
        match self.embed.contains_key(name) {
            true => Ok(name),
            false if names.is_empty() => {
                Err(invalid("the collection has no embedder; --embed gives it one"))
            }
            false => {
                Err(invalid(format!("name a vector that has an embedder, with --using: {names}")))
            }
        }
    }

    /// Declares a vector in the place of any other of that name, or takes the name away.
    pub fn set_vector(&mut self, name: &str, kind: Option<VectorKind>) {
        match (name, kind) {
            (VECTOR_NAME, None) => self.vector = None,
            (VECTOR_NAME, Some(VectorKind::Dense(space))) => self.vector = Some(space),
            (_, Some(kind)) => _ = self.vectors.insert(name.to_owned(), kind),
            (_, None) => _ = self.vectors.remove(name),
        }
    }

    /// For a copy of the collection whose commits go on from `end`.
    #[doc(hidden)]
    pub fn rewind(&mut self, end: Timestamp) {
        let declared_again = self.dropped_vectors.values_mut().filter(|it| **it != Timestamp::MAX);
        declared_again.for_each(|through| *through = end.min(*through));
    }

    /// The place of a declared field.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.fields.iter().position(|field| field.name == name).ok_or_else(|| {
            let names: Vec<_> = self.fields.iter().map(|field| &*field.name).collect();
            let declared = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            invalid(format!("there is no field {name:?}; the collection declares {declared}"))
        })
    }

    pub fn vector_space(&self) -> Result<VectorSpace> {
        self.vector.ok_or_else(|| invalid("the collection declares no vector"))
    }

    pub fn check(&self) -> Result<()> {
        limits::check("declared fields", self.fields.len(), limits::MAX_FIELDS)?;
        for (index, field) in self.fields.iter().enumerate() {
            field.check()?;
            for other in &self.fields[..index] {
                let mut names = [&field.name, &other.name];
                names.sort();
                let [outer, inner] = names;
                match inner.strip_prefix(outer) {
                    Some("") => return Err(invalid(format!("field {outer:?} is declared twice"))),
                    Some(rest) if rest.starts_with('.') => {
                        let why =
                            format!("field {outer:?} is a value, so it cannot hold {inner:?}");
                        return Err(invalid(why));
                    }
                    _ => {}
                }
            }
        }
        limits::check(
            "bytes in the synonyms",
            self.synonyms.iter().map(String::len).sum(),
            limits::MAX_SYNONYM_BYTES,
        )?;
        self.synonyms.iter().try_for_each(|rule| synonym_rule(rule).map(drop))?;
        let label_bytes = self.labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        limits::check("bytes in the labels", label_bytes, limits::MAX_LABEL_BYTES)?;
        limits::check("declared vectors", self.all_vectors().count(), limits::MAX_VECTORS)?;
        if self.vectors.contains_key(VECTOR_NAME) {
            return Err(invalid("no vector can be named \"vector\": that means the unnamed one"));
        }
        for (name, embedding) in &self.embed {
            self.embedded_space(name).and(embedding.check())?;
        }
        self.all_vectors().try_for_each(|(name, kind)| check_vector(name, kind))
    }
}

/// What a rule applies to, and what it adds to each of those.
pub(crate) fn synonym_rule(rule: &str) -> Result<[Vec<&str>; 2]> {
    let (from, to) = rule.split_once("=>").unwrap_or((rule, rule));
    let sides = [from, to].map(|side| Vec::from_iter(side.split(',').map(str::trim)));
    let is_idle = !rule.contains("=>") && sides[0].len() < 2;
    if is_idle || to.contains("=>") || sides.iter().flatten().any(|it| it.is_empty()) {
        return Err(invalid(format!(
            "{rule:.80?} is not a rule of synonyms, such as `tv, television` or `ny => new york`"
        )));
    }
    sides.iter().try_for_each(|side| {
        limits::check("synonyms in a rule", side.len(), limits::MAX_SYNONYMS)
    })?;
    Ok(sides)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.with(message)
}

#[cfg(test)]
impl Schema {
    pub(crate) fn of(fields: &str) -> Self {
        Self {
            fields: fields.split(' ').map(|it| it.parse().unwrap()).collect(),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_read_back_as_they_were_spelled() {
        for text in ["n:int", "a.b:time", "dc:title:text", "body:text:english", "a:text:text"] {
            assert_eq!(text.parse::<Field>().unwrap().to_string(), text);
        }
        for (text, spelled) in [
            ("3", "3:cosine"),
            ("3:l2:f32", "3:l2"),
            ("3:dot:f16", "3:dot:f16"),
            ("3:int8", "3:cosine:int8"),
        ] {
            assert_eq!(text.parse::<VectorSpace>().unwrap().to_string(), spelled);
        }
    }

    #[test]
    fn a_bad_declaration_names_its_fault() {
        for (text, fault) in [
            ("n", "needs a type"),
            ("n:integer", "\"integer\" is not a type of field; those are keyword, int"),
            ("n:text:latin", "\"latin\" is not a language"),
            ("a..b:int", "empty step"),
            ("vector:float", "no field can be called"),
        ] {
            assert!(text.parse::<Field>().unwrap_err().message().contains(fault), "{text}");
        }
        for (text, fault) in [
            ("0", "at least 1"),
            ("4097", "limit is 4096"),
            ("2:l1", "\"l1\""),
            ("2:l2:f64", "\"f64\" is not a precision; those are f32, f16, int8"),
        ] {
            assert!(text.parse::<VectorSpace>().unwrap_err().message().contains(fault), "{text}");
        }
        for (fields, fault) in [("a:int a:bool", "twice"), ("a.b:int a:bool", "cannot hold")] {
            assert!(Schema::of(fields).check().unwrap_err().message().contains(fault), "{fields}");
        }
        assert_eq!(Schema::of("a:int ab.c:int ab.d:int").check(), Ok(()));
    }
}
