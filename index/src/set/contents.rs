//! The table of contents of a set's own file, and what its tables hold.

use esker_model::IndexId;
use serde::{Deserialize, Serialize};

use super::{key_block::BLOCK_KEYS, record};
use crate::{HashedKey, packed::Table, rows::RowFileEntry, segment::SegmentEntry};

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
    /// For each run of commits that share an attribution: the first of them, and the offset and the
    /// length of its bytes.
    pub attributions: Table<3>,
    /// For each key that has a dropped row in a row file: that file, and [`dead_hash`] of the key.
    pub dead_rows: Table<2>,
    pub indexes: IndexContents,
}

/// The indexes in one file. An index file has no other contents.
#[derive(Default, Serialize, Deserialize)]
pub struct IndexContents {
    /// The fields that it has indexed, even those that no row has. A vector needs no entry: no row
    /// can have one that was declared after its set was begun.
    pub fields: Vec<IndexId>,
    /// In the order of their indexes, and then of their ordinals.
    pub segments: Vec<SegmentEntry>,
}

pub fn dead_hash(key: &[u8]) -> u64 {
    HashedKey::new(key).hash >> 32
}

impl Contents {
    /// What is taken for granted from here on. Every read is still checked against the file's length.
    pub fn is_sound(&self) -> bool {
        let (keys, versions) = (self.key_count as usize, self.records.count());
        keys <= versions
            && self.commits.count() == versions
            && self.commit_samples.count() == versions.div_ceil(COMMIT_SAMPLE_SPACING)
            && self.key_blocks.count() == keys.div_ceil(BLOCK_KEYS) + 1
    }
}
