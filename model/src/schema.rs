//! What a collection declares about its documents. It is fixed when the collection is created.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result, limits, spelling::named};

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
    }

    Language, "a language with a stemmer" {
        Dutch = "dutch",
        English = "english",
        French = "french",
        German = "german",
        Italian = "italian",
        Portuguese = "portuguese",
        Russian = "russian",
        Spanish = "spanish",
        Swedish = "swedish",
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

/// Spelled `NAME:TYPE`, or `NAME:text:LANGUAGE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Field {
    /// A member of the body. Dots lead into nested objects.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stemming: Option<Language>,
}

/// Spelled `DIMENSIONS[:METRIC][:PRECISION]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

/// In a filter, the name of the document's vector.
pub const VECTOR_NAME: &str = "vector";

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldKind) -> Self {
        Self { name: name.into(), kind, stemming: None }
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
        if self.stemming.is_some() && self.kind != FieldKind::Text {
            return Err(invalid(format!("field {name:?} is not text, so it cannot be stemmed")));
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
        let field = match (last.parse(), rest.strip_suffix(":text")) {
            (Err(_), Some(name)) => Self::stemmed(name, last.parse()?),
            (kind, _) => Self::new(rest, kind?),
        };
        field.check().map(|()| field)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.kind)?;
        self.stemming.map_or(Ok(()), |language| write!(f, ":{language}"))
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

impl Schema {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.vector.is_none()
    }

    pub fn modalities(&self) -> impl Iterator<Item = Modality> + use<> {
        let metadata = (!self.fields.is_empty()).then_some(Modality::Metadata);
        metadata.into_iter().chain(self.vector.map(|_| Modality::Semantic))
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
        self.vector.map_or(Ok(()), VectorSpace::check)
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.with(message)
}

#[cfg(test)]
impl Schema {
    pub(crate) fn of(fields: &str) -> Self {
        Self { fields: fields.split(' ').map(|it| it.parse().unwrap()).collect(), vector: None }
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
