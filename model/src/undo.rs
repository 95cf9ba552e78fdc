//! The requests that look back over commits, and that take them back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Attribution, CollectionId, CollectionName, Filter, KeyRange, Moment, Timestamp};

/// One page of a collection's commits, newest first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogQuery {
    /// Both are inclusive.
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Only the erasures, which are listed however old they are.
    pub erasures: bool,
    pub limit: usize,
    /// The token of the previous page, which overrides the bounds.
    pub continuation: Option<Vec<u8>>,
}

impl Default for LogQuery {
    fn default() -> Self {
        Self { from: None, to: None, erasures: false, limit: 100, continuation: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPage {
    pub snapshot: Timestamp,
    /// The commits up to here are no longer known one by one.
    pub horizon: Timestamp,
    pub commits: Vec<LogEntry>,
    pub continuation: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub commit_ts: Timestamp,
    /// By the server's clock, in nanoseconds since 1970.
    pub time: Option<Timestamp>,
    #[serde(flatten)]
    pub attribution: Attribution,
    pub puts: u64,
    pub deletes: u64,
    /// If it is an erasure, how many keys that removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undo {
    /// All commits after this snapshot.
    To(Moment),
    /// This commit alone. It is refused if later ones have changed its keys.
    Commit(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revert {
    pub undo: Undo,
    pub range: KeyRange,
    /// Only the keys whose document passes it, before or after.
    pub filter: Option<Filter>,
    /// Counts, and changes nothing.
    pub dry_run: bool,
    pub message: Option<String>,
}

impl Revert {
    pub fn new(undo: Undo) -> Self {
        Self { undo, range: KeyRange::all(), filter: None, dry_run: false, message: None }
    }

    pub fn to(snapshot: impl Into<Moment>) -> Self {
        Self::new(Undo::To(snapshot.into()))
    }

    pub fn commit(commit_ts: Timestamp) -> Self {
        Self::new(Undo::Commit(commit_ts))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RevertReport {
    /// `None` in a dry run, and if nothing differs.
    pub commit_ts: Option<Timestamp>,
    pub puts: u64,
    pub deletes: u64,
    /// Documents that do not come back, because their time to live has run out since.
    pub expired: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BranchReport {
    pub name: CollectionName,
    pub id: CollectionId,
    pub origin: CollectionName,
    /// The last commit that the two share.
    pub at: Timestamp,
}

/// It takes keys, a range, a filter, or a filter within a range.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erase {
    pub keys: Vec<Vec<u8>>,
    pub range: Option<KeyRange>,
    /// The keys of which any version that is still kept passes it.
    pub filter: Option<Filter>,
    /// Counts, and changes nothing.
    pub dry_run: bool,
    /// It stays in the audit record for good.
    pub message: Option<String>,
}

impl Erase {
    pub fn keys(keys: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Self {
        Self { range: Some(KeyRange::prefix(prefix)), ..Self::default() }
    }

    pub fn matching(filter: impl Into<Filter>) -> Self {
        Self { filter: Some(filter.into()), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EraseReport {
    /// That have any version in the collection or in its history.
    pub keys: u64,
    /// Those of them that a filter matches only in a version that has been replaced or deleted.
    pub past_only: u64,
    /// In a dry run, the first of them, as text.
    pub first_keys: Vec<String>,
    /// The erasure reaches these too.
    pub branches: Vec<CollectionName>,
    /// If the collection is a branch, its origin, which keeps its rows.
    pub spared_origin: Option<CollectionName>,
}
