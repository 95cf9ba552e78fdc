//! The table of contents of a set's own file, and what its tables hold.

use serde::{Deserialize, Serialize};

use super::{key_block::BLOCK_KEYS, record};
use crate::{packed::Table, rows::RowFileEntry, segment::SegmentEntry};

/// Every so many versions in commit order have their ids in [`Contents::commit_samples`].
pub const COMMIT_SAMPLE_SPACING: usize = 16;

/// Stored in postcard's format.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub key_count: u32,
    pub row_files: Vec<RowFileEntry>,
    /// Where each block of keys starts, and where the last ends.
    pub key_blocks: Table<1>,
    /// Where they start. Their sizes follow from the number of keys.
    pub key_filter: usize,
    pub key_table: usize,
    /// A [`Record`](record::Record) for each version, by ordinal: the newest of each key in
    /// key order, and then the older ones by key and from new to old.
    pub records: Table<{ record::COLUMNS }>,
    /// The ordinals in commit order.
    pub commits: Table<1>,
    /// A timestamp and a position.
    pub commit_samples: Table<2>,
    /// For each put in an older set that this one replaces, in their order: its timestamp and
    /// position, and the timestamp of its replacement.
    pub supersessions: Table<3>,
    /// For each put that expires, soonest first: when, and its ordinal.
    pub expiries: Table<2>,
    /// Their ordinals.
    pub tombstones: Table<1>,
    /// The ordinals of the commit notes that hold range tombstones.
    pub range_tombstones: Table<1>,
    /// In the order of their indexes, and then of their ordinals.
    pub segments: Vec<SegmentEntry>,
}

impl Contents {
    /// What is taken for granted from here on. Every read is still checked against the file's length.
    pub fn is_sound(&self) -> bool {
        let (keys, versions) = (self.key_count as usize, self.records.count());
        keys <= versions
            && self.commits.count() == versions
            && self.commit_samples.count() == versions.div_ceil(COMMIT_SAMPLE_SPACING)
            && self.key_blocks.count() == keys.div_ceil(BLOCK_KEYS) + 1
            && self
                .segments
                .iter()
                .all(|it| !it.ordinals.is_empty() && it.ordinals.end as usize <= versions)
    }
}
