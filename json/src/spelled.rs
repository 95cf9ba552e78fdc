//! Values that are spelled alike in a flag and in a request's JSON.

use std::{
    borrow::Cow,
    time::{Duration, SystemTime},
};

use bytesize::ByteSize;
use esker_client::{Consistency, Moment};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::parse::parse_duration;

/// A string, for which a whole number may stand.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a whole number")]
enum Word {
    Text(String),
    Number(u64),
}

/// Declares a type that reads a `$value` as `$parse` does.
macro_rules! spelled {
    ($name:ident($value:ty), $parse:expr, $schema:tt) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name(pub $value);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = match Word::deserialize(deserializer)? {
                    Word::Text(text) => text,
                    Word::Number(number) => number.to_string(),
                };
                $parse(&text).map(Self).map_err(de::Error::custom)
            }
        }

        impl From<$name> for $value {
            fn from(json: $name) -> Self {
                json.0
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($value).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

spelled!(MomentJson(Moment), parse_moment, {
    "type": ["string", "integer"],
    "description": "A commit's timestamp, pin:NAME, an RFC 3339 time, `10m ago` or `now`",
});
spelled!(DurationJson(Duration), parse_duration, {
    "type": ["string", "integer"],
    "description": "A duration with its unit, such as 500ms or 30d",
});
spelled!(ConsistencyJson(Consistency), parse_consistency, {
    "type": "string",
    "description": "strict, bounded:DURATION or best-effort",
});
spelled!(SizeJson(u64), parse_size, {
    "type": ["string", "integer"],
    "description": "A number of bytes, or a size such as 64MiB",
});

pub fn parse_consistency(text: &str) -> Result<Consistency, String> {
    match (text, text.strip_prefix("bounded:")) {
        ("strict", _) => Ok(Consistency::Strict),
        ("best-effort", _) => Ok(Consistency::BestEffort),
        (_, Some(lag)) => parse_duration(lag).map(Consistency::Bounded),
        _ => Err("expected strict, bounded:DURATION or best-effort".to_owned()),
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| "expected a size such as 64MiB")
}

pub fn parse_moment(text: &str) -> Result<Moment, String> {
    moment_at(text, SystemTime::now())
}

fn moment_at(text: &str, now: SystemTime) -> Result<Moment, String> {
    if let Ok(timestamp) = text.parse() {
        return Ok(Moment::Timestamp(timestamp));
    }
    if let Some(name) = text.strip_prefix("pin:") {
        esker_model::check_pin_name(name).map_err(|error| error.message().to_owned())?;
        return Ok(Moment::Pin(name.to_owned()));
    }
    let time = match text.strip_suffix("ago") {
        Some(span) => now.checked_sub(parse_duration(span.trim())?),
        None if text == "now" => Some(now),
        None => text.parse::<jiff::Timestamp>().map_err(|_| FORMS)?.try_into().ok(),
    };
    time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
        .and_then(|since| since.as_nanos().try_into().ok())
        .map(Moment::ServerTime)
        .ok_or_else(|| "the time must lie between the years 1970 and 2554".to_owned())
}

const FORMS: &str = "expected a commit's timestamp, pin:NAME, a time with its offset such as \
                     2031-05-04T12:00:00Z, '10m ago' or now";

#[cfg(test)]
mod tests {
    use esker_client::Timestamp;

    use super::*;

    fn at_1000s(text: &str) -> Result<Moment, String> {
        moment_at(text, SystemTime::UNIX_EPOCH + Duration::from_secs(1000))
    }

    #[test]
    fn every_form_names_the_right_moment() {
        let millis = |millis: u64| Moment::ServerTime(millis * 1_000_000);
        for (text, moment) in [
            ("70", Moment::Timestamp(Timestamp(70))),
            ("pin:long-ago", Moment::Pin("long-ago".into())),
            ("now", millis(1_000_000)),
            ("10m ago", millis(400_000)),
            ("1 minute 30s ago", millis(910_000)),
            ("1970-01-01T00:00:01.5Z", millis(1_500)),
            ("1970-01-01 02:00:03+02:00", millis(3_000)),
        ] {
            assert_eq!(at_1000s(text), Ok(moment), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_or_impossible_moment_is_refused() {
        for text in ["", "pin:", "10m", "10 ago", "1h ago", "2031-05-04", "2031-05-04T12:00:00"] {
            assert!(at_1000s(text).is_err(), "{text}");
        }
    }
}
