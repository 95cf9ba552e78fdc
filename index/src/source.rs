//! What a set can be built from.

use esker_model::{FieldReader, IndexId, Timestamp};

use crate::{
    Documents, Head, Read, Run, Segment, Window,
    rows::{Location, RowFileEntry},
};

/// A run whose versions have dense ordinals. For helper threads.
pub trait Source: Run + Documents + Send {
    fn window(&self) -> Window;

    fn version_count(&self) -> u32;

    /// Calls `visit` with the ordinal of each of the key's versions, newest first.
    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()>;

    fn head(&self, ordinal: u32) -> Read<Head>;

    /// The ordinal of the version at `index` in commit order.
    fn committed(&self, index: u32) -> Read<u32>;

    /// A hint that the version at `near` is about to be read, and a little later that at `far`.
    fn prefetch(&self, _near: u32, _far: u32) {}

    /// Those that a new set may take over as they are.
    fn row_files(&self) -> &[RowFileEntry] {
        &[]
    }

    /// With where the version's content is, if that is in one of the row files.
    fn located(&self, ordinal: u32) -> Read<(Head, Option<Location>)> {
        Ok((self.head(ordinal)?, None))
    }

    /// The rows that it has dropped from its row files: each one's file, and the hash of its key.
    fn dead_rows(&self) -> Read<Vec<[u64; 2]>> {
        Ok(Vec::new())
    }

    /// The run at `index`, of commits that share an attribution: the first of them, and its bytes.
    fn attribution(&self, _index: usize) -> Read<Option<(Timestamp, &[u8])>> {
        Ok(None)
    }

    /// Whether its rows may hold a vector that the reader has no index of.
    fn has_dropped_vectors(&self, _: &FieldReader) -> bool {
        false
    }

    /// Those that make up an index of all its versions. `None` if it lacks that index.
    fn segments(&self, _index: IndexId) -> Option<Vec<Segment<'_>>> {
        None
    }

    /// Whether those number the versions by their places in commit order, as a delta's do.
    fn is_indexed_in_commit_order(&self) -> bool {
        false
    }
}
