//! PostgreSQL does not log a large value that an update left alone. In its place Debezium sends a
//! placeholder or, for the types that have none, a null.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::value::RawValue;

use super::types::Type;
use crate::json;

pub const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The version 3 UUID of those bytes.
const PLACEHOLDER_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// PostgreSQL moves no value of up to 24 bytes out of its row, and they hold this many digits.
const MAX_INLINE_DIGITS: usize = 40;
/// An array of an enum that has no more elements takes a small part of a row's 2 KB.
const MAX_INLINE_ELEMENTS: usize = 64;

/// It is fitted to the column's type: text, bytes, a UUID, an hstore, or an array of any of these
/// or of numbers.
pub fn is_placeholder(json: &str) -> bool {
    const MAX_BYTES: usize = 16 * PLACEHOLDER.len();
    if json.len() < PLACEHOLDER.len() || json.len() > MAX_BYTES {
        return false;
    }
    if let Ok(text) = serde_json::from_str::<String>(json) {
        let is_encoded = BASE64_STANDARD.decode(&text).is_ok_and(|it| it == PLACEHOLDER.as_bytes());
        return text == PLACEHOLDER || text == PLACEHOLDER_UUID || is_encoded || is_hstore(&text);
    }
    match serde_json::from_str::<[&RawValue; 1]>(json) {
        Ok([only]) => is_placeholder(only.get()),
        Err(_) => {
            let spells_it = |it: Vec<f64>| it.into_iter().eq(PLACEHOLDER.bytes().map(f64::from));
            is_hstore(json) || serde_json::from_str(json).is_ok_and(spells_it)
        }
    }
}

fn is_hstore(json: &str) -> bool {
    json.starts_with('{')
        && json::members(json).is_ok_and(|it| it.len() == 1 && it.contains_key(PLACEHOLDER))
}

/// A column whose null may stand for an unchanged value, by what its type is known to be.
#[derive(Clone, Copy)]
pub enum Doubt {
    /// An array with no placeholder.
    Array,
    Bits,
    /// Only the stored value can tell its type.
    Unknown,
}

impl Doubt {
    /// `None` if a null in such a column is a null.
    pub fn of(described: Option<&Type>) -> Option<Self> {
        let Some(described) = described else { return Some(Self::Unknown) };
        let Some(items) = &described.items else {
            return match (&*described.form, described.meaning()) {
                (_, "Bits") => Some(Self::Bits),
                ("struct" | "array" | "", _) | (_, "Decimal") => Some(Self::Unknown),
                _ => None,
            };
        };
        match (&*items.form, items.meaning()) {
            ("int32" | "int64" | "bytes", "") | (_, "Uuid" | "Json") => None,
            (_, "Date") if items.is_debeziums_own() => None,
            // Addresses, and decimals sent as strings, are described just as text is.
            ("string", "") => Some(Self::Unknown),
            _ => Some(Self::Array),
        }
    }

    /// Whether a null would have come if the column had kept this stored value. `is_json` says that
    /// a field leads into the column, so that it may have been parsed from a string.
    pub fn may_hide(self, stored: &str, is_json: bool) -> bool {
        match (self, stored.as_bytes()[0]) {
            _ if stored == "null" || stored == "[]" => false,
            (Self::Array, _) => true,
            (Self::Bits, _) | (_, b'-' | b'0'..=b'9') => stored.len() > MAX_INLINE_DIGITS,
            (_, b'[') => !is_json && !is_text_array(stored),
            // A geometry other than a plain point, or a sparse vector.
            (_, b'{') => json::members(stored).is_ok_and(|members| {
                let has = |name: &str| members.contains_key(name);
                has("wkb") && !has("x") || has("dimensions") && has("vector")
            }),
            _ => false,
        }
    }
}

/// Arrays of text have a placeholder. Those of decimals, times, addresses and enums, which are
/// strings too, have none.
fn is_text_array(json: &str) -> bool {
    let is_typed = |text: &String| {
        text.parse::<f64>().is_ok()
            || text.split('/').next().is_some_and(|it| it.parse::<IpAddr>().is_ok())
            || text.ends_with('Z') && text.starts_with(|it: char| it.is_ascii_digit())
            || text.ends_with('=') && BASE64_STANDARD.decode(text).is_ok()
    };
    serde_json::from_str::<Vec<Option<String>>>(json)
        .is_ok_and(|list| list.len() <= MAX_INLINE_ELEMENTS && !list.iter().flatten().all(is_typed))
}
