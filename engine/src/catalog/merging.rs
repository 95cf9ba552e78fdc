//! A collection's own settings of merges.

use esker_config::Config;
use esker_index::MergePolicy;
use esker_model::{CollectionOptions, Override, Result, check_merge_settings};
use serde::{Deserialize, Serialize};

/// Where one is `None`, the daemon's applies.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct MergeSettings {
    pub fan_out: Option<u64>,
    pub max_set_bytes: Option<u64>,
}

impl MergeSettings {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(self) -> Result<()> {
        check_merge_settings("merge_", self.fan_out, self.max_set_bytes)
    }

    pub fn altered(self, options: &CollectionOptions) -> Self {
        Self {
            fan_out: options.merge_fan_out.map_or(self.fan_out, Override::value),
            max_set_bytes: options.merge_max_set_bytes.map_or(self.max_set_bytes, Override::value),
        }
    }

    pub fn policy(self, config: &Config) -> MergePolicy {
        MergePolicy {
            fan_out: self.fan_out.map_or(config.merge.fan_out, |it| it as usize),
            max_set_bytes: self.max_set_bytes.unwrap_or(config.merge.max_set_bytes),
        }
    }
}
