//! The id of a point. Its key is the number in decimal, or the UUID in its usual spelling.

use esker_client::{Result, limits};
use esker_json::invalid;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

/// Numbers come first, as in Qdrant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Id {
    Number(u64),
    /// A UUID, or whatever key the collection has been given in another way.
    Text(String),
}

impl Id {
    pub fn of_key(key: &[u8]) -> Self {
        let text = String::from_utf8_lossy(key);
        text.parse()
            .ok()
            .filter(|it: &u64| it.to_string() == text)
            .map_or_else(|| Self::Text(text.into_owned()), Self::Number)
    }

    /// Any key can be named, so that a page can start at a document that came another way.
    pub fn of_value(value: &Value) -> Result<Self> {
        match value.as_str().filter(|text| uuid(text).is_none()) {
            Some(key) if (1..=limits::MAX_KEY_BYTES).contains(&key.len()) => {
                Ok(Self::of_key(key.as_bytes()))
            }
            _ => Self::new(value),
        }
    }

    /// For a point that is to be stored.
    pub fn new(value: &Value) -> Result<Self> {
        let id = value.as_u64().map(Self::Number).or_else(|| uuid(value.as_str()?).map(Self::Text));
        id.ok_or_else(|| {
            invalid(format!(
                "value {:.60} is not a valid point ID: it is an unsigned integer or a UUID",
                value.to_string()
            ))
        })
    }

    pub fn key(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Self::of_value(&Value::deserialize(json)?)
            .map_err(|error| D::Error::custom(error.message()))
    }
}

/// In lower case, with hyphens.
pub fn uuid(text: &str) -> Option<String> {
    let braced = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let text = text.strip_prefix("urn:uuid:").or(braced).unwrap_or(text);
    let digits = Some(text)
        .filter(|it| it.len() == 32 || it.split('-').map(str::len).eq([8, 4, 4, 4, 12]))?
        .replace('-', "");
    let digits = Some(digits.to_ascii_lowercase())
        .filter(|it| it.len() == 32 && it.bytes().all(|it| it.is_ascii_hexdigit()))?;
    Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
}
