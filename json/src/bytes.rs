//! How keys and bodies, which are any bytes, are spelled in JSON.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::{KeyRange, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    compact::{compact, compacted, exact},
    parse::invalid,
};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a key is a string, or {"base64":"..."}"#)]
pub enum Key {
    Text(String),
    Binary { base64: String },
}

impl Key {
    pub fn of(key: &[u8]) -> Self {
        match str::from_utf8(key) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Binary { base64: BASE64_STANDARD.encode(key) },
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Binary { base64 } => decode(&base64),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct RangeJson(Key, Option<Key>);

impl RangeJson {
    pub fn of(range: &KeyRange) -> Self {
        Self(Key::of(&range.start), range.end.as_deref().map(Key::of))
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Body<'a> {
    Value(Cow<'a, RawValue>),
    Text(&'a str),
    Base64(String),
}

impl<'a> Body<'a> {
    /// The most readable spelling that gives back these very bytes.
    pub fn of(body: &'a [u8]) -> Self {
        match str::from_utf8(body) {
            Ok(text) => exact(text).map_or(Self::Text(text), |it| Self::Value(Cow::Borrowed(it))),
            Err(_) => Self::Base64(BASE64_STANDARD.encode(body)),
        }
    }

    /// The start of a body. It is never a `value`, and loses a character that has been cut in two.
    pub fn of_start(start: &'a [u8]) -> Self {
        match str::from_utf8(start) {
            Ok(text) => Self::Text(text),
            Err(cut) if cut.error_len().is_none() => Self::of_start(&start[..cut.valid_up_to()]),
            Err(_) => Self::of(start),
        }
    }

    /// A body that is JSON as a `value`, also if that leaves its white space out.
    pub fn value_of(body: &'a [u8]) -> Self {
        let Ok(text) = str::from_utf8(body) else { return Self::of(body) };
        compacted(text).map_or(Self::Text(text), |it| Self::Value(Cow::Owned(it)))
    }
}

/// The body that an object's `value`, `text` or `base64` member gives, if it has one.
pub fn parse_body(
    value: Option<&RawValue>,
    text: Option<String>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>> {
    match (value, text, base64) {
        (None, None, None) => Ok(None),
        (Some(value), None, None) => compact(value.get()).map(Some),
        (None, Some(text), None) => Ok(Some(text.into_bytes())),
        (None, None, Some(base64)) => decode(&base64).map(Some),
        _ => Err(invalid("give only one of `value`, `text` and `base64`")),
    }
}

pub const BODY_NEEDED: &str = "a body is needed, as `value`, `text` or `base64`";

fn decode(base64: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(base64).map_err(|cause| invalid(format!("not valid base64: {cause}")))
}
