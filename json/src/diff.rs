//! The keys that differ between two snapshots.

use esker_client::{Difference, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use crate::bytes::Key;

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DifferenceKind {
    Added,
    Removed,
    Changed,
}

#[derive(Serialize, JsonSchema)]
pub struct DifferenceJson<'a> {
    pub key: Key,
    pub change: DifferenceKind,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Vec<String>>,
    #[serde(skip)]
    pub bytes: &'a [u8],
}

impl<'a> DifferenceJson<'a> {
    pub fn new(Difference { key, from, to }: &'a Difference) -> Self {
        let change = match (from, to) {
            (None, _) => DifferenceKind::Added,
            (_, None) => DifferenceKind::Removed,
            _ => DifferenceKind::Changed,
        };
        Self { key: Key::of(key), change, from: *from, to: *to, diff: None, bytes: key }
    }
}

#[derive(Default, Serialize)]
pub struct DiffTotalsJson {
    pub from: Timestamp,
    pub to: Timestamp,
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
}

impl DiffTotalsJson {
    pub fn count(&mut self, change: DifferenceKind) {
        match change {
            DifferenceKind::Added => self.added += 1,
            DifferenceKind::Removed => self.removed += 1,
            DifferenceKind::Changed => self.changed += 1,
        }
    }
}
