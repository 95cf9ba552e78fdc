//! What a set is built from.

use std::sync::Arc;

use esker_model::FieldReader;

use crate::{Garbage, Source, Workspace};

/// How a collection's sets are built.
#[derive(Clone)]
pub struct Recipe {
    pub reader: Arc<FieldReader>,
    pub rows: RowPolicy,
    pub workspace: Arc<dyn Workspace>,
}

pub struct Input {
    pub source: Arc<dyn Source>,
    pub garbage: Garbage,
}

impl Input {
    pub fn whole(source: Arc<dyn Source>) -> Self {
        Self { source, garbage: Garbage::default() }
    }
}

/// Which rows a build writes, and where.
#[derive(Clone, Copy)]
pub struct RowPolicy {
    /// Fewer bytes of rows than this go in the set's own file, and a smaller row file is written anew.
    pub min_file_bytes: u64,
    pub max_file_bytes: u64,
    /// A row file is written anew if more of it than this is dead.
    pub max_dead_percent: u64,
    /// The most that is copied out of row files. The rest of them stay as they are.
    pub max_moved_bytes: u64,
    pub compresses: bool,
}

impl RowPolicy {
    /// For a set that is soon written again: one file, and as it comes.
    pub const TEMPORARY: Self = Self {
        min_file_bytes: u64::MAX,
        max_file_bytes: u64::MAX,
        max_dead_percent: 0,
        max_moved_bytes: u64::MAX,
        compresses: false,
    };

    /// So much of a file may be its tables and its dictionary, and does not count as alive.
    pub const OVERHEAD_BYTES: u64 = 64 << 10;
}
