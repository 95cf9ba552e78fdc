//! PostgreSQL does not log a large value that an update left alone. For most types Debezium sends
//! its `unavailable.value.placeholder` instead, in a form that fits the type.

use std::{fmt, str::FromStr};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use esker_json as json;
use md5::{Digest, Md5};
use serde_json::value::RawValue;

const UUID_BYTES: usize = 36;

#[derive(Clone)]
pub struct Placeholder {
    bytes: Vec<u8>,
    /// As text, then as bytes in each `binary.handling.mode`, and as a UUID.
    strings: [String; 5],
}

impl Placeholder {
    fn new(bytes: Vec<u8>) -> Self {
        let strings = [
            String::from_utf8_lossy(&bytes).into_owned(),
            BASE64_STANDARD.encode(&bytes),
            BASE64_URL_SAFE.encode(&bytes),
            hex::encode(&bytes),
            uuid_of(&bytes),
        ];
        Self { bytes, strings }
    }

    /// It may be a string, an hstore, an array of one of these, or an array of its bytes.
    pub fn matches(&self, json: &str) -> bool {
        if json.len() < self.bytes.len().min(UUID_BYTES)
            || json.len() > 16 * self.bytes.len() + 2 * UUID_BYTES
        {
            return false;
        }
        match json.as_bytes()[0] {
            b'"' => json::unquote(json)
                .is_ok_and(|text| self.strings.contains(&text) || self.is_hstore(&text)),
            b'[' => {
                let signed = self.bytes.iter().map(|byte| f64::from(byte.cast_signed()));
                serde_json::from_str::<Vec<f64>>(json).is_ok_and(|it| it.into_iter().eq(signed))
                    || serde_json::from_str(json)
                        .is_ok_and(|[only]: [&RawValue; 1]| self.matches(only.get()))
            }
            _ => self.is_hstore(json),
        }
    }

    fn is_hstore(&self, json: &str) -> bool {
        json.starts_with('{')
            && json::members(json)
                .is_ok_and(|it| it.len() == 1 && it.contains_key(&self.strings[0]))
    }
}

impl Default for Placeholder {
    fn default() -> Self {
        Self::new(b"__debezium_unavailable_value".to_vec())
    }
}

/// As the connector's setting is written.
impl FromStr for Placeholder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.strip_prefix("hex:").map_or_else(|| Ok(text.into()), hex::decode);
        match bytes.map_err(|_| "expected pairs of hexadecimal digits after hex:")? {
            bytes if bytes.is_empty() => Err("an empty one cannot be told from an empty value"),
            bytes => Ok(Self::new(bytes)),
        }
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.strings[0])
    }
}

/// Version 3, with no namespace, as Java makes one.
fn uuid_of(bytes: &[u8]) -> String {
    let mut uuid: [u8; 16] = Md5::digest(bytes).into();
    uuid[6] = uuid[6] & 0x0F | 0x30;
    uuid[8] = uuid[8] & 0x3F | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&uuid[group])).join("-")
}
