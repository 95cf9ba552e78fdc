//! The kinds of work that leave a core, each with helper threads of its own.

/// Which helper threads take a job. A job never waits behind one of another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Short file operations, for which a commit may be waiting.
    File,
    /// Reads that are long or touch cold pages.
    Query,
    /// Indexing new commits for metadata search. Strict reads wait for it.
    Metadata,
    /// The same for semantic search.
    Semantic,
    /// Rebuilding a delta's small indexes as larger ones, at low priority.
    Consolidation,
    /// Flushes, at low priority.
    Flush,
    /// Spills, at low priority. They must go on while a flush is stuck.
    Spill,
    /// Merges and other upkeep, at low priority.
    Merge,
    /// Sorting and building bulk loads, at low priority.
    Bulk,
    /// Requests to a shared store, for which a commit may be waiting.
    Store,
    /// Long writes to a shared store, at low priority.
    Upload,
}
