//! PostgreSQL's values as JSON. They come as text, spelled as `wire` has set the session up.

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::{FieldKind, Result};
use esker_json::{self as json, invalid};
use esker_model::SparseVector;

/// A domain has the type of its base.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Number,
    /// Strings that people write.
    Text,
    /// Strings that are compared whole, such as UUIDs and enums.
    Keyword,
    Date,
    Timestamp,
    Json,
    Bytes,
    Vector,
    HalfVector,
    SparseVector,
    /// With the character between its elements.
    Array(Box<Type>, char),
    /// Kept as the string that PostgreSQL writes.
    Other,
}

impl Type {
    /// Of a base type, by its name in the catalog.
    pub fn named(name: &str) -> Self {
        match name {
            "bool" => Self::Bool,
            "int2" | "int4" | "int8" | "oid" => Self::Int,
            "float4" | "float8" | "numeric" => Self::Number,
            "text" | "varchar" | "bpchar" | "citext" => Self::Text,
            "uuid" | "name" | "char" | "inet" | "cidr" | "macaddr" | "macaddr8" | "time"
            | "timetz" | "interval" | "ltree" => Self::Keyword,
            "date" => Self::Date,
            "timestamp" | "timestamptz" => Self::Timestamp,
            "json" | "jsonb" => Self::Json,
            "bytea" => Self::Bytes,
            "vector" => Self::Vector,
            "halfvec" => Self::HalfVector,
            "sparsevec" => Self::SparseVector,
            _ => Self::Other,
        }
    }

    /// Of its values, or of the elements of an array.
    pub fn scalar(&self) -> &Self {
        if let Self::Array(element, _) = self { element.scalar() } else { self }
    }

    /// The field that takes its values.
    pub fn field_kind(&self) -> Option<FieldKind> {
        match self.scalar() {
            Self::Bool => Some(FieldKind::Bool),
            Self::Int => Some(FieldKind::Int),
            Self::Number => Some(FieldKind::Float),
            Self::Text if *self == Self::Text => Some(FieldKind::Text),
            Self::Text | Self::Keyword => Some(FieldKind::Keyword),
            Self::Date | Self::Timestamp => Some(FieldKind::Time),
            _ => None,
        }
    }

    /// With `quotes`, numbers and truth values become strings, for a field that takes only those.
    pub fn write(&self, text: &str, quotes: bool, out: &mut Vec<u8>) -> Result<()> {
        let is_finite = || text.ends_with(|it: char| it.is_ascii_digit());
        match self {
            Self::Bool if quotes => string(if text == "t" { "true" } else { "false" }, out),
            Self::Bool => out.extend(if text == "t" { "true" } else { "false" }.bytes()),
            Self::Int | Self::Number if !quotes && is_finite() => out.extend(text.bytes()),
            Self::Vector | Self::HalfVector => out.extend(text.bytes()),
            Self::Date | Self::Timestamp => string(&time(text), out),
            Self::Json => out.extend(json::compact(text)?),
            Self::Bytes => {
                let bytes = hex::decode(text.trim_start_matches("\\x"));
                string(&BASE64_STANDARD.encode(bytes.map_err(|_| invalid("it is not hex"))?), out);
            }
            Self::Array(element, delimiter) => array(text, element, *delimiter, quotes, out)?,
            _ => string(text, out),
        }
        Ok(())
    }
}

/// pgvector writes `{1:0.5,3:2}/5`, and counts from 1. Its own clients count from 0, as Esker does.
pub fn sparse_vector(text: &str) -> Result<SparseVector> {
    let pairs = text.trim_start_matches('{').split('}').next().unwrap_or_default();
    let pair = |pair: &str| {
        let (index, value) = pair.split_once(':')?;
        Some((index.parse::<u32>().ok()?.checked_sub(1)?, value.parse().ok()?))
    };
    let pairs: Option<Vec<_>> = pairs.split_terminator(',').map(pair).collect();
    pairs.map(SparseVector::new).ok_or_else(|| invalid("it is not a sparse vector"))
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector grows");
}

/// From `2026-01-31 09:30:00+00 BC` or any shorter form. A time with no zone is taken as UTC.
fn time(text: &str) -> String {
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let Some((Ok(year), rest)) = text.split_once('-').map(|it| (it.0.parse::<i32>(), it.1)) else {
        return text.to_owned();
    };
    let year = match if is_bc { 1 - year } else { year } {
        year @ 0..=9999 => format!("{year:04}"),
        year => format!("{year:+07}"),
    };
    match rest.split_once(' ') {
        Some((day, clock)) => format!("{year}-{day}T{}Z", clock.trim_end_matches("+00")),
        None => format!("{year}-{rest}"),
    }
}

/// Bounds other than the usual, as in `[0:1]={1,2}`, are dropped.
fn array(
    text: &str,
    element: &Type,
    delimiter: char,
    quotes: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut letters = text.chars().skip_while(|&it| it != '{').peekable();
    let mut value = String::new();
    while let Some(letter) = letters.next() {
        value.clear();
        match letter {
            '{' => out.push(b'['),
            '}' => out.push(b']'),
            _ if letter == delimiter => out.push(b','),
            '"' => {
                while let Some(letter) = letters.next().filter(|&it| it != '"') {
                    value.extend(if letter == '\\' { letters.next() } else { Some(letter) });
                }
                element.write(&value, quotes, out)?;
            }
            _ => {
                value.push(letter);
                value.extend(std::iter::from_fn(|| {
                    letters.next_if(|&it| it != delimiter && it != '}')
                }));
                match &*value {
                    "NULL" => out.extend(b"null"),
                    _ => element.write(&value, quotes, out)?,
                }
            }
        }
    }
    Ok(())
}
