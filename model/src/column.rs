//! What filters, sorts and facets read: a declared field, or a member of a dynamic collection.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::{Field, FieldKind, Result, limits, value::Scalar};

/// Ends the path in the form of a member's value. No text has this byte.
const PATH_END: u8 = 0xFF;
/// Ends the path of an object instead, which is then the whole form.
const OBJECT: u8 = 0xFE;
// The types, in the order in which they sort.
const BOOL: u8 = 1;
const NUMBER: u8 = 2;
const STRING: u8 = 3;

/// Terms that were made by other rules are another index.
const ANALYSIS_VERSION: u64 = 2;

/// A hash of all that decides what an index holds. So any two indexes with one id agree, in
/// whichever collection and at whichever time they were built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IndexId {
    Field(u64),
    Sparse(u64),
    Vector(u64),
}

impl IndexId {
    /// The one index of all members of a dynamic collection.
    pub const MEMBERS: Self = Self::Field(0);
}

impl Field {
    #[doc(hidden)]
    pub fn index(&self) -> IndexId {
        let version = if self.kind == FieldKind::Text { ANALYSIS_VERSION } else { 0 };
        IndexId::Field(xxh3_64_with_seed(self.to_string().as_bytes(), version))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub index: IndexId,
    /// `None` for a member, whose values each have their own type.
    pub kind: Option<FieldKind>,
    /// Its values are those of the index that start with this.
    pub prefix: Vec<u8>,
}

impl From<&Field> for Column {
    fn from(field: &Field) -> Self {
        Self { index: field.index(), kind: Some(field.kind), prefix: Vec::new() }
    }
}

impl Column {
    pub(crate) fn member(path: &str) -> Self {
        Self {
            index: IndexId::MEMBERS,
            kind: None,
            prefix: [path.as_bytes(), &[PATH_END]].concat(),
        }
    }

    /// Of a member: has a value where the member is an object.
    pub(crate) fn objects(&self) -> Option<Self> {
        let path = self.prefix.strip_suffix(&[PATH_END])?;
        Some(Self { prefix: [path, &[OBJECT]].concat(), ..self.clone() })
    }

    pub fn is_text(&self) -> bool {
        self.kind == Some(FieldKind::Text)
    }

    pub(crate) fn encode(&self, scalar: Scalar<'_>) -> Result<Vec<u8>> {
        match self.kind {
            Some(kind) => kind.encode(scalar, <[u8]>::to_vec),
            None => {
                let mut form = self.prefix[..self.prefix.len() - 1].to_vec();
                append_value(&mut form, &scalar);
                Ok(form)
            }
        }
    }

    /// The value that has this form. `None` for a string of which the index has only the start.
    pub fn decode(&self, form: &[u8]) -> Option<Value> {
        if let Some(kind) = self.kind {
            return Some(kind.decode(form));
        }
        Some(match form[self.prefix.len()..].split_first()? {
            _ if self.is_cut(form) => return None,
            (&BOOL, truth) => FieldKind::Bool.decode(truth),
            (&NUMBER, bytes) => {
                let (float, excess) = bytes.split_last_chunk()?;
                let float = FieldKind::Float.decode(float).as_f64()?;
                let whole = float as i128 + i128::from(u16::from_be_bytes(*excess));
                Number::from_i128(whole)
                    .filter(|_| float.fract() == 0.0 && float.abs() < 2e19)
                    .map_or(float.into(), Value::from)
            }
            (_, text) => FieldKind::Keyword.decode(text),
        })
    }

    /// The string that has this form, or its start.
    pub(crate) fn string<'a>(&self, form: &'a [u8]) -> Option<&'a str> {
        let rest = &form[self.prefix.len()..];
        str::from_utf8(if self.kind.is_some() { rest } else { rest.strip_prefix(&[STRING])? }).ok()
    }

    /// A time counts nanoseconds since 1970.
    pub fn number(&self, form: &[u8]) -> Option<f64> {
        match self.kind {
            Some(FieldKind::Time) => Some(crate::Time::decode(form).0 as f64),
            _ => self.decode(form)?.as_f64(),
        }
    }

    pub fn form_of(&self, value: &Value) -> Result<Vec<u8>> {
        self.encode(
            Scalar::of(value).ok_or_else(|| {
                crate::schema::invalid("expected a string, a number, true or false")
            })?,
        )
    }

    pub fn is_cut(&self, form: &[u8]) -> bool {
        self.kind.is_none() && form.len() > self.prefix.len() + 1 + limits::MAX_ORDERED_BYTES
    }

    /// The bounds of the values that can be put in order with this one: those of its type.
    pub fn comparable_with(&self, form: &[u8]) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let start_of = |kind: u8| [&self.prefix[..], &[kind]].concat();
        match form.get(self.prefix.len()).filter(|_| self.kind.is_none()) {
            Some(&kind) => (Bound::Included(start_of(kind)), Bound::Excluded(start_of(kind + 1))),
            None => (Bound::Unbounded, Bound::Unbounded),
        }
    }
}

/// Makes a member's path into the form of an object there.
pub(crate) fn append_object(path: &mut Vec<u8>) {
    path.push(OBJECT);
}

/// Makes a member's path into the form of a value there.
pub(crate) fn append_value(path: &mut Vec<u8>, scalar: &Scalar<'_>) {
    match scalar {
        Scalar::Bool(truth) => path.extend([PATH_END, BOOL, u8::from(*truth)]),
        // The nearest float below, then what an integer has beyond that. So all compare exactly.
        Scalar::Number(number) => {
            let (mut float, whole) = (number.as_f64().unwrap_or_default(), number.as_i128());
            if whole.is_some_and(|whole| float as i128 > whole) {
                float = float.next_down();
            }
            path.extend([PATH_END, NUMBER]);
            path.extend(crate::value::sortable(float));
            path.extend(whole.map_or(0, |whole| (whole - float as i128) as u16).to_be_bytes());
        }
        Scalar::String(text) => {
            let (start, rest) = text.as_bytes().split_at(text.len().min(limits::MAX_ORDERED_BYTES));
            path.extend([PATH_END, STRING]);
            path.extend_from_slice(start);
            if !rest.is_empty() {
                path.extend(xxh3_128(rest).to_be_bytes());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_sort_by_type_and_then_by_exact_value() {
        let ascending = r#"false true -1e+300 -9223372036854775808 -9007199254740993 -9007199254740992 -0.5 0 1 1.5
            9007199254740992 9007199254740993 18446744073709551615 1e+300 "" "1" "a" "é""#;
        let column = Column::member("a.b");
        let encode = |json: &str| {
            let value: Value = serde_json::from_str(json).unwrap();
            column.encode(Scalar::of(&value).unwrap()).unwrap()
        };
        let forms = Vec::from_iter(ascending.split_whitespace().map(encode));
        assert!(forms.is_sorted_by(|a, b| a < b));
        let decoded = forms.iter().map(|form| column.decode(form).unwrap().to_string());
        assert!(decoded.eq(ascending.split_whitespace()));
        assert_eq!(encode("3"), encode("3.0"));
    }
}
