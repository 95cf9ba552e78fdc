//! The settings of merges that a collection may have in place of the daemon's.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Result, schema::invalid};

const FAN_OUTS: RangeInclusive<u64> = 2..=64;
const MAX_SET_BYTES: RangeInclusive<u64> = 4 << 10..=32 << 30;

/// A collection's own value of a setting, or the way back to the daemon's. In JSON it is a number,
/// or `"default"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "expected a whole number or \"default\"")]
pub enum Override {
    Default,
    #[serde(untagged)]
    To(u64),
}

impl Override {
    /// `None` if the daemon's applies.
    pub fn value(self) -> Option<u64> {
        match self {
            Self::Default => None,
            Self::To(value) => Some(value),
        }
    }
}

/// For the daemon's settings and a collection's alike. The message calls them `{prefix}fan_out`
/// and `{prefix}max_set_bytes`.
pub fn check_merge_settings(
    prefix: &str,
    fan_out: Option<u64>,
    max_set_bytes: Option<u64>,
) -> Result<()> {
    if fan_out.is_some_and(|it| !FAN_OUTS.contains(&it)) {
        let (least, most) = FAN_OUTS.into_inner();
        return Err(invalid(format!("{prefix}fan_out must be between {least} and {most}")));
    }
    if max_set_bytes.is_some_and(|it| !MAX_SET_BYTES.contains(&it)) {
        let (least, most) = (MAX_SET_BYTES.start() >> 10, MAX_SET_BYTES.end() >> 30);
        let why = format!("{prefix}max_set_bytes must be between {least}KiB and {most}GiB");
        return Err(invalid(why));
    }
    Ok(())
}
