//! What an import reports.

use esker_client::{CollectionId, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

/// What it has achieved.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct ImportSummary {
    pub imported: u64,
    /// The first snapshot that shows all of it.
    pub commit_ts: Timestamp,
    /// With `--skip-bad`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
    /// Change events that changed no row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored: Option<u64>,
    /// Records that an earlier run had stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicates: Option<u64>,
    /// The collection that the name now points to, and the one that it has left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<CollectionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<CollectionId>,
    /// Of a change feed: the last commit that has been copied, by its timestamp at the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<Timestamp>,
    /// Where it stopped, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

/// A bad record that `--skip-bad` has left out.
#[derive(Serialize)]
pub struct SkippedJson<'a> {
    pub skipped: &'static str,
    pub message: &'a str,
    pub line: u64,
    /// What `line` counts.
    #[serde(skip)]
    pub unit: &'static str,
}

#[derive(Serialize)]
pub struct NoteJson {
    pub note: String,
}

/// The collection that would fit a file.
#[derive(Debug, Serialize)]
pub struct Proposal {
    /// A command line for a POSIX shell.
    pub create: String,
    /// What the import needs besides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import_flags: Option<String>,
}
