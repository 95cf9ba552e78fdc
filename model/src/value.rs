//! The values of fields, as bytes that sort the way the values do.

use serde_json::{Number, Value};

use crate::{FieldKind, Result, Time, limits, schema::invalid};

/// Past this, a float no longer says which integer was meant.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;
const SIGN: u64 = 1 << 63;

/// A JSON value that is neither null, a list nor an object.
#[derive(Clone, Debug)]
pub enum Scalar<'a> {
    String(&'a str),
    Number(Number),
    Bool(bool),
}

impl FieldKind {
    /// Hands `take` the sortable form of `scalar`. For a keyword or a text that is the string.
    #[inline]
    pub(crate) fn encode<T>(self, scalar: Scalar<'_>, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let taken = match (self, &scalar) {
            (Self::Text, Scalar::String(text)) => Some(take(text.as_bytes())),
            (Self::Keyword, Scalar::String(word)) => {
                limits::check("bytes in a keyword", word.len(), limits::MAX_KEYWORD_BYTES)?;
                Some(take(word.as_bytes()))
            }
            (Self::Int, Scalar::Number(number)) => {
                integer(number).map(|number| take(&(number as u64 ^ SIGN).to_be_bytes()))
            }
            (Self::Float, Scalar::Number(number)) => number.as_f64().map(|it| take(&sortable(it))),
            (Self::Bool, Scalar::Bool(truth)) => Some(take(&[u8::from(*truth)])),
            (Self::Time, Scalar::String(text)) => Time::parse(text).map(|time| time.encode(take)),
            _ => None,
        };
        taken.ok_or_else(|| self.refuse(&scalar.describe(self)))
    }

    /// The value that has this sortable form.
    #[doc(hidden)]
    pub fn decode(self, bytes: &[u8]) -> Value {
        let number = || bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte));
        match self {
            Self::Keyword | Self::Text => String::from_utf8_lossy(bytes).into(),
            Self::Int => ((number() as u64 ^ SIGN) as i64).into(),
            Self::Float => match number() as u64 {
                bits if bits & SIGN == 0 => f64::from_bits(!bits).into(),
                bits => f64::from_bits(bits ^ SIGN).into(),
            },
            Self::Bool => (number() != 0).into(),
            Self::Time => Time::decode(bytes).to_string().into(),
            Self::Geo => {
                serde_json::json!({"lat": Self::Float.decode(&bytes[..8]), "lon": Self::Float.decode(&bytes[8..])})
            }
        }
    }

    #[cold]
    pub(crate) fn refuse(self, found: &str) -> crate::Error {
        let wanted = match self {
            Self::Keyword | Self::Text => "a string",
            Self::Int => "a whole number that fits in 64 bits",
            Self::Float => "a number",
            Self::Bool => "true or false",
            Self::Geo => r#"a point such as {"lat":52.5,"lon":13.4}"#,
            Self::Time => "a time such as 2026-01-31T09:30:00Z, or a date such as 2026-01-31",
        };
        invalid(format!("expected {wanted}, and found {found}"))
    }
}

#[inline]
pub(crate) fn sortable(float: f64) -> [u8; 8] {
    // Adding zero turns -0 into 0.
    let bits = (float + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }.to_be_bytes()
}

impl<'a> Scalar<'a> {
    pub(crate) fn of(value: &'a Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(Self::String(text)),
            Value::Number(number) => Some(Self::Number(number.clone())),
            Value::Bool(truth) => Some(Self::Bool(*truth)),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    fn describe(&self, wanted: FieldKind) -> String {
        match self {
            Self::String(text) if text.len() > 60 => {
                format!("the string {:?}...", &text[..text.floor_char_boundary(60)])
            }
            Self::String(text) => format!("the string {text:?}"),
            Self::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
                Some(float) => describe_float(float, wanted),
                None => format!("the number {number}"),
            },
            Self::Bool(truth) => truth.to_string(),
        }
    }
}

/// The parser has rounded what was written, so its last digits cannot be quoted.
fn describe_float(float: f64, wanted: FieldKind) -> String {
    let digits = format!("{:e}", float.abs()).find('e').unwrap_or_default().saturating_sub(1);
    if float.abs() >= MAX_EXACT_FLOAT {
        let may_fit = wanted == FieldKind::Int && float.abs() <= SIGN as f64;
        let advice =
            if may_fit { " (one so large must have no point and no exponent)" } else { "" };
        format!("a number of about {float:.2e}{advice}")
    } else if digits > f64::DIGITS as usize {
        format!("a number of about {float:?}")
    } else {
        format!("the number {float:?}")
    }
}

/// Many programs write 3 as 3.0.
fn integer(number: &Number) -> Option<i64> {
    let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT;
    number.as_i64().or_else(|| number.as_f64().filter(is_whole).map(|float| float as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(kind: FieldKind, json: &str) -> Result<Vec<u8>> {
        let value: Value = serde_json::from_str(json).unwrap();
        kind.encode(Scalar::of(&value).unwrap(), <[u8]>::to_vec)
    }

    #[test]
    fn bytes_sort_as_values_do_and_give_them_back() {
        for (kind, ascending) in [
            (FieldKind::Int, "-9223372036854775808 -1 0 255 9007199254740993 9223372036854775807"),
            (FieldKind::Float, "-1e+300 -1.5 -5e-324 0.0 5e-324 0.1 2.0 1e+300"),
            (FieldKind::Bool, "false true"),
            (FieldKind::Keyword, r#""" "B" "a" "ab" "é""#),
            (
                FieldKind::Time,
                concat!(
                    r#""-infinity" "-009999-01-02T01:59:59Z" "0001-01-01T00:00:00Z" "#,
                    r#""1969-12-31T23:59:59.999999999Z" "9999-12-31T23:59:59.999999999Z" "#,
                    r#""+010000-01-01T00:00:00Z" "+999999-12-31T00:00:00Z" "infinity""#,
                ),
            ),
        ] {
            let encoded: Vec<_> =
                ascending.split(' ').map(|it| encode(kind, it).unwrap()).collect();
            assert!(encoded.is_sorted_by(|a, b| a < b), "{kind}");
            let decoded: Vec<_> = encoded.iter().map(|it| kind.decode(it).to_string()).collect();
            assert_eq!(decoded.join(" "), ascending);
        }
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (kind, one, other) in [
            (FieldKind::Int, "1000", "1e3"),
            (FieldKind::Float, "-0.0", "0"),
            (FieldKind::Time, r#""2026-01-31""#, r#""2026-01-31 01:00:00+01:00""#),
        ] {
            assert_eq!(encode(kind, one).unwrap(), encode(kind, other).unwrap());
        }
    }

    #[test]
    fn nothing_is_retyped_or_rounded() {
        for (kind, json) in [
            (FieldKind::Int, "1.5"),
            (FieldKind::Int, "9223372036854775808"),
            (FieldKind::Int, "9007199254740993.0"),
            (FieldKind::Int, r#""1""#),
            (FieldKind::Keyword, "1"),
            (FieldKind::Bool, "1"),
            (FieldKind::Time, "1700000000"),
            (FieldKind::Time, r#""2026-01-31T09:30:00""#),
            (FieldKind::Time, r#""2026-02-30""#),
        ] {
            assert!(encode(kind, json).is_err(), "{kind} took {json}");
        }
    }
}
