//! Points on a collection's timeline.

use std::{borrow::Cow, fmt, num::ParseIntError, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A commit's place in time, and so the name of a snapshot. On the server clock it counts
/// nanoseconds since 1970.
///
/// In JSON it is a decimal string, because many readers round integers above 2^53.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Before every commit. As an expected version it means "absent".
    pub const ZERO: Self = Self(0);
    /// After every commit. As an expiry it means "never".
    pub const MAX: Self = Self(u64::MAX);

    /// The hybrid logical clock: the timestamp that follows this one when the wall shows `now`.
    pub fn next(self, now: Self) -> Self {
        Self(self.0 + 1).max(now)
    }

    /// In RFC 3339, for a server's clock.
    pub fn date(self) -> impl fmt::Display {
        jiff::Timestamp::from_nanosecond(self.0.into()).expect("it is before the year 2555")
    }

    /// The last snapshot before this one, if there is any.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn saturating_add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(nanos(span)))
    }

    pub fn saturating_sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(span)))
    }
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = ParseIntError;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        digits.parse().map(Self)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a timestamp, as a whole number or a string of digits")]
        enum Spelling {
            Number(u64),
            Digits(String),
        }
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        match Spelling::deserialize(deserializer)? {
            Spelling::Number(number) => Ok(Self(number)),
            Spelling::Digits(digits) => digits.parse().map_err(de::Error::custom),
        }
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let types = if generator.contract().is_serialize() {
            &["string"][..]
        } else {
            &["string", "integer"]
        };
        json_schema!({
            "type": types,
            "pattern": "^\\+?[0-9]+$",
            "description": "Nanoseconds since 1970, or a source clock's own units",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_follows_the_wall_but_never_goes_back() {
        assert_eq!(Timestamp(5).next(Timestamp(90)), Timestamp(90));
        assert_eq!(Timestamp(90).next(Timestamp(90)), Timestamp(91));
        assert_eq!(Timestamp(90).next(Timestamp(5)), Timestamp(91));
    }

    #[test]
    fn json_keeps_every_digit_and_accepts_numbers() {
        assert_eq!(serde_json::to_string(&Timestamp::MAX).unwrap(), r#""18446744073709551615""#);
        assert_eq!(serde_json::from_str::<Timestamp>("70").unwrap(), Timestamp(70));
        assert_eq!(serde_json::from_str::<Timestamp>(r#""70""#).unwrap(), Timestamp(70));
        assert!(serde_json::from_str::<Timestamp>("7e30").is_err());
    }
}
