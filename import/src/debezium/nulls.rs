//! What a null in an update means. For the types that have no placeholder, Debezium sends a null in
//! place of a large value that did not change. The event's schema may show the type, and the stored
//! value shows the rest.

use std::{net::IpAddr, ops::RangeInclusive};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use esker_json as json;

use super::types::Type;

// PostgreSQL moves no value of up to 24 bytes out of its row. This is the most that they hold.
const MAX_INLINE_DIGITS: usize = 40;
const MAX_INLINE_BITS: u32 = 128;
/// Seventeen bytes take this many characters.
const MIN_MOVED_BASE64: usize = 24;
/// What a double keeps of a longer number.
const ROUNDED_DIGITS: RangeInclusive<usize> = 15..=18;

#[derive(Clone, Copy)]
pub enum Null {
    /// The update has set the column to null.
    Real,
    /// An unchanged value of this type comes so.
    Unchanged,
    /// It is `Unchanged` if the column has the type that this describes, and otherwise `Real`.
    Ambiguous(&'static str),
}

/// What is known of a column whose null may stand for an unchanged value.
#[derive(Clone, Copy)]
pub enum ColumnKind {
    /// A type that has no placeholder.
    Unchanged,
    /// Only the stored value can tell its type.
    NoSchema,
    /// A decimal, a geometry or a sparse vector.
    Structured,
    /// A float, or a decimal under `decimal.handling.mode=double`.
    Double,
    /// Text, or bytes under `binary.handling.mode=base64`.
    String,
    /// An array of text, or of another type that is sent as text.
    Strings,
    /// Of a length that may be moved out of the row.
    Bits,
}

impl ColumnKind {
    /// `None` if a null in such a column is a null.
    pub fn of(described: Option<&Type>) -> Option<Self> {
        let Some(described) = described else { return Some(Self::NoSchema) };
        let Some(items) = &described.items else {
            return match (&*described.wire_type, described.logical_name()) {
                (_, "Bits") if described.length().is_some_and(|it| it <= MAX_INLINE_BITS) => None,
                (_, "Bits") => Some(Self::Bits),
                ("struct", _) | (_, "Decimal") => Some(Self::Structured),
                ("double", "") => Some(Self::Double),
                ("string", "") => Some(Self::String),
                ("array" | "", _) => Some(Self::NoSchema),
                _ => None,
            };
        };
        match (&*items.wire_type, items.logical_name()) {
            ("int32" | "int64" | "bytes", "") | (_, "Uuid" | "Json") => None,
            (_, "Date") if items.is_debeziums_own() => None,
            ("string", "") => Some(Self::Strings),
            _ => Some(Self::Unchanged),
        }
    }

    /// What a null means in place of this stored value. `is_json` says that a field leads into the
    /// column, so that the value may have been parsed from a string.
    pub fn judge(self, stored: &str, is_json: bool) -> Null {
        use ColumnKind::*;
        match (self, stored.as_bytes()[0]) {
            _ if stored == "null" || stored == "[]" => Null::Real,
            (Unchanged, _) => Null::Unchanged,
            (Bits, _) if stored.trim_matches('"').len() >= MIN_MOVED_BASE64 => Null::Unchanged,
            (Bits, _) => Null::Ambiguous("long bits, whose leading zeros are not sent"),
            (NoSchema | Structured | Double, b'-' | b'0'..=b'9')
                if stored.len() > MAX_INLINE_DIGITS =>
            {
                Null::Unchanged
            }
            (NoSchema | Double, b'-' | b'0'..=b'9') if may_be_rounded(stored) => {
                Null::Ambiguous("a long numeric that was sent as a double")
            }
            (NoSchema | String, b'"') if may_be_moved_bytes(stored.trim_matches('"')) => {
                Null::Ambiguous("bytes or bits in base64")
            }
            (NoSchema | Strings, b'[') if !is_json => self.judge_array(stored),
            (NoSchema | Structured, b'{') if is_geometry_or_sparse_vector(stored) => {
                Null::Unchanged
            }
            _ => Null::Real,
        }
    }

    /// Arrays of text have a placeholder. Those of decimals, times, addresses, enums and encoded
    /// bytes, which are strings too, have none.
    fn judge_array(self, stored: &str) -> Null {
        let Ok(elements) = serde_json::from_str::<Vec<Option<String>>>(stored) else {
            return Null::Unchanged;
        };
        let are_all = |test: fn(&str) -> bool| elements.iter().flatten().all(|it| test(it));
        match self {
            _ if are_all(is_typed) => Null::Unchanged,
            Self::NoSchema => Null::Ambiguous("an array of an enum or of bytes, and not of text"),
            _ if are_all(is_base64) || are_all(|it| hex::decode(it).is_ok()) => {
                Null::Ambiguous("an array of bytes, and not of text")
            }
            _ => Null::Real,
        }
    }
}

fn may_be_rounded(number: &str) -> bool {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    let digits = mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let is_huge = number.parse().is_ok_and(|it: f64| it.abs() >= 1e40);
    is_huge || mantissa.contains('.') && ROUNDED_DIGITS.contains(&digits)
}

/// A hash or a UUID would decode too, but bytes in base64 hardly ever spell only their characters.
fn may_be_moved_bytes(text: &str) -> bool {
    let is_hex = text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f' | b'-'));
    text.len() >= MIN_MOVED_BASE64 && !is_hex && is_base64(text)
}

fn is_base64(text: &str) -> bool {
    BASE64_STANDARD.decode(text).is_ok() || BASE64_URL_SAFE.decode(text).is_ok()
}

/// A plain point is small.
fn is_geometry_or_sparse_vector(json: &str) -> bool {
    json::members(json).is_ok_and(|members| {
        let has = |name: &str| members.contains_key(name);
        has("wkb") && !has("x") || has("dimensions") && has("vector")
    })
}

/// A decimal in digits or in base64, an address, or a time.
fn is_typed(text: &str) -> bool {
    text.parse::<f64>().is_ok()
        || text.split('/').next().is_some_and(|it| it.parse::<IpAddr>().is_ok())
        || text.ends_with('Z') && text.starts_with(|it: char| it.is_ascii_digit())
        || text.ends_with('=') && is_base64(text)
}
