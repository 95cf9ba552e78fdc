//! What an import says while it goes on.

use esker_json::SkippedJson;

/// Called from the thread that reads and from the one that sends. Each method ignores by default.
pub trait Reporter: Send + Sync {
    /// Something that the user should know, and that does not stop the import.
    fn note(&self, _note: String) {}

    fn skipped(&self, _record: SkippedJson<'_>) {}

    /// How much of the input has been read.
    fn position(&self, _bytes: u64) {}

    /// Called for each batch, so it should be cheap.
    fn progress(&self, _progress: Progress) {}

    /// A bulk load has all its records, and the daemon is building its indexes.
    fn publishing(&self) {}
}

#[derive(Clone, Copy)]
pub enum Progress {
    Records {
        count: u64,
        are_staged: bool,
        in_open_transaction: u64,
    },
    /// The commits of a change feed.
    Copied(u64),
}

/// For a pass over the input that stores nothing.
pub struct Silent;

impl Reporter for Silent {}
