//! The history of one key: what is kept of it, how it is asked for, and what it shows.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attribution, Author, Error, Filter, KeyRange, Moment, Result, Span, Timestamp, limits,
    schema::invalid,
    spelling::{named, spelled},
};

named! {
    /// Whether history has the bodies of revisions. It always has the deltas of CRDTs.
    #[derive(Default)]
    HistoryMode, "a history mode" {
        Metadata = "metadata",
        #[default]
        Full = "full",
        /// Only of those that are younger than the hybrid window.
        Hybrid = "hybrid",
    }
}

/// How long a history view keeps a revision after it has taken it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum HistoryWindow {
    For(Duration),
    None,
}

impl FromStr for HistoryWindow {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            _ if text.starts_with('-') => Err(invalid("a history window cannot be negative")),
            _ => text.parse().map(|Span(span)| Self::For(span)),
        }
    }
}

impl fmt::Display for HistoryWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(span) => Span(*span).fmt(f),
            Self::None => f.write_str("none"),
        }
    }
}

spelled!(HistoryWindow);

/// One page of a key's revisions, oldest first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryQuery {
    pub key: Vec<u8>,
    /// Both are inclusive.
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    pub limit: usize,
    /// Bodies and deltas are cut to this.
    pub preview_bytes: usize,
    /// The ranges of range tombstones are cut to this, which must hold the key.
    pub within: KeyRange,
    /// The token of the previous page, which must have asked for the same key. It overrides the bounds.
    pub continuation: Option<Vec<u8>>,
    /// The filter of the caller's token, which the daemon sets. It does not travel.
    #[doc(hidden)]
    pub scope: Option<Arc<Filter>>,
}

impl HistoryQuery {
    pub fn new(key: impl Into<Vec<u8>>) -> Self {
        Self {
            key: key.into(),
            from: None,
            to: None,
            limit: 100,
            preview_bytes: 4 << 10,
            within: KeyRange::all(),
            continuation: None,
            scope: None,
        }
    }

    pub fn check(&self) -> Result<()> {
        limits::check_key(&self.key)?;
        limits::check_page(self.limit)?;
        limits::check("bytes in a preview", self.preview_bytes, limits::MAX_BODY_BYTES)
    }
}

named! {
    /// What has answered a question about history.
    #[derive(Default)]
    HistorySource, "a source of history" {
        View = "view",
        /// What the collection itself retains.
        LogWindow = "log_window",
        /// The caller may not read the key.
        #[default]
        None = "none",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HistoryPage {
    pub snapshot: Timestamp,
    pub source: HistorySource,
    /// Whether revisions at or before `earliest_available` may be missing.
    pub truncated: bool,
    pub earliest_available: Timestamp,
    /// As it is now. Earlier revisions of a view may have been shaped by another.
    pub mode: HistoryMode,
    pub revisions: Vec<Revision>,
    pub continuation: Option<Vec<u8>>,
}

named! {
    #[derive(Default)]
    RevisionKind, "a kind of revision" {
        #[default]
        Set = "set",
        Delete = "delete",
        CrdtDelta = "crdt_delta",
        RangeTombstone = "range_tombstone",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub commit_ts: Timestamp,
    pub kind: RevisionKind,
    /// If it was replicated from elsewhere.
    pub author: Option<Author>,
    pub attribution: Attribution,
    /// It was replicated, lost to a later author, and has changed no read.
    pub is_loser: bool,
    /// XXH3-64 of the whole body of a set, or of the whole delta.
    pub hash: Option<u64>,
    pub length: Option<u64>,
    /// The start of that body if the mode keeps it, or of that delta as JSON.
    pub content: Option<Vec<u8>>,
    pub expires_at: Option<Timestamp>,
    /// Of a range tombstone.
    pub range: Option<KeyRange>,
}

impl Revision {
    /// Whether `content` is only a preview.
    pub fn is_cut(&self) -> bool {
        self.content.as_ref().is_some_and(|content| Some(content.len() as u64) < self.length)
    }
}
