//! Who made a commit, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attribution {
    /// The name of the token, or else the Unix user.
    pub who: Option<String>,
    pub message: Option<String>,
}

/// An empty part stands for none. It is stored as the length of `who` in a byte, `who`, and the
/// message, or as nothing if it has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AttributionRef<'a> {
    who: &'a [u8],
    message: &'a [u8],
}

impl<'a> AttributionRef<'a> {
    #[inline]
    pub fn new(who: &'a str, message: Option<&'a str>) -> Self {
        let who = &who.as_bytes()[..who.len().min(u8::MAX.into())];
        Self { who, message: message.unwrap_or_default().as_bytes() }
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Self {
        let parts =
            bytes.split_first().and_then(|(&length, rest)| rest.split_at_checked(length.into()));
        parts.map_or(Self::default(), |(who, message)| Self { who, message })
    }

    #[inline]
    pub fn stored_bytes(self) -> usize {
        match self.who.len() + self.message.len() {
            0 => 0,
            bytes => 1 + bytes,
        }
    }

    #[inline]
    pub fn append_to(self, out: &mut Vec<u8>) {
        out.extend((self.stored_bytes() > 0).then_some(self.who.len() as u8));
        out.extend_from_slice(self.who);
        out.extend_from_slice(self.message);
    }

    pub fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.stored_bytes());
        self.append_to(&mut bytes);
        bytes
    }
}

impl Attribution {
    pub fn as_ref(&self) -> AttributionRef<'_> {
        AttributionRef::new(self.who.as_deref().unwrap_or_default(), self.message.as_deref())
    }
}

impl From<AttributionRef<'_>> for Attribution {
    fn from(AttributionRef { who, message }: AttributionRef<'_>) -> Self {
        let text =
            |part: &[u8]| (!part.is_empty()).then(|| String::from_utf8_lossy(part).into_owned());
        Self { who: text(who), message: text(message) }
    }
}
