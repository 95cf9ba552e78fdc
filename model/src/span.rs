//! Lengths of time as settings spell them.

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, schema::invalid, spelling::spelled};

/// A duration that is written like `500ms` or `30d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |cause| invalid(format!("{text:?} is not a duration such as 30d: {cause}"));
        humantime::parse_duration(text).map(Self).map_err(refuse)
    }
}

impl fmt::Display for Span {
    /// Uses the largest unit that is exact. Months and years are not, so days are the largest.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        const UNITS: [(u128, &str); 5] = [
            (86_400 * SECOND, "d"),
            (3_600 * SECOND, "h"),
            (60 * SECOND, "m"),
            (SECOND, "s"),
            (SECOND / 1000, "ms"),
        ];
        let nanos = self.0.as_nanos();
        match UNITS.into_iter().find(|&(size, _)| nanos >= size && nanos.is_multiple_of(size)) {
            Some((size, unit)) => write!(f, "{}{unit}", nanos / size),
            None => humantime::format_duration(self.0).fmt(f),
        }
    }
}

spelled!(Span);
