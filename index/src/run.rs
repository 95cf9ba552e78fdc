//! What sets and deltas have in common, so that one scan and one builder serve both.

use std::ops::Range;

use esker_model::{KeyRange, Timestamp, Version, VersionId};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Access, Read, Stored};

/// A key with the hash that every layer looks it up by.
#[derive(Clone, Copy)]
pub struct HashedKey<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> HashedKey<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: xxh3_64(bytes) }
    }
}

/// The commits that a layer covers, both ends included. Layers' windows never overlap,
/// except that the sets of a bulk commit share its timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub first: Timestamp,
    pub last: Timestamp,
}

/// A put in an older set stopped being its key's winner `at` this commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Supersession {
    pub target: VersionId,
    pub at: Timestamp,
}

/// Distinct keys in order, each addressed by its rank.
pub trait Run {
    fn key_count(&self) -> u32;

    fn key(&self, rank: u32, access: Access) -> Read<&[u8]>;

    /// The rank of the first key that is not below `key`.
    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32>;

    /// The key's highest version here that is at or below `snapshot`.
    fn winner(&self, rank: u32, snapshot: Timestamp, access: Access) -> Read<Option<Version<'_>>>;

    fn ranks(&self, range: &KeyRange, access: Access) -> Read<Range<u32>> {
        let start =
            if range.start.is_empty() { 0 } else { self.lower_bound(&range.start, access)? };
        let end = match &range.end {
            Some(end) => self.lower_bound(end, access)?,
            None => self.key_count(),
        };
        Ok(start..end.max(start))
    }
}

/// A layer's versions, by ordinal.
pub trait Documents {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<&[u8]>;

    fn version_at(&self, ordinal: u32, access: Access) -> Read<Version<'_>>;

    /// A hint that the version's vector, of this many bytes, is about to be read.
    fn prefetch_vector(&self, _ordinal: u32, _bytes: usize) {}
}

/// A run that a set can be built from. Its versions have dense ordinals. For helper threads.
pub trait Source: Run + Documents {
    fn window(&self) -> Window;

    fn version_count(&self) -> u32;

    /// Calls `visit` with the ordinal of each of the key's versions, newest first.
    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32)) -> Read<()>;

    fn stored(&self, ordinal: u32) -> Read<Stored<'_>>;

    /// The id and ordinal of the version at `index` in commit order.
    fn committed(&self, index: u32) -> Read<(VersionId, u32)>;
}
