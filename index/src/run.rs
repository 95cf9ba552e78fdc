//! What sets and deltas have in common, so that one scan and one search serve both.

use std::{borrow::Cow, ops::Range};

use esker_model::{KeyRange, Timestamp, Version, VersionId};

use crate::{Access, Read, SplitKey};

/// The commits that a layer covers, both ends included. Layers' windows never overlap,
/// except that the sets of a bulk commit share its timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// What a read needs of a version. A set keeps vectors apart, and reads none that is not asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    All,
    /// The version may come without its vector.
    Body,
}

/// What is known of a version without reading its content.
#[derive(Clone, Copy)]
pub struct Head {
    pub id: VersionId,
    pub expires_at: Timestamp,
    pub is_tombstone: bool,
    pub has_vector: bool,
    pub has_note: bool,
    /// Of its body, vector and note, as they are stored.
    pub content_bytes: u64,
}

impl Head {
    /// A bare tombstone is in no file, and so keeps none alive.
    #[inline]
    pub(crate) fn has_content(&self) -> bool {
        !self.is_tombstone || self.has_note
    }
}

impl From<&Version<'_>> for Head {
    #[inline]
    fn from(version: &Version<'_>) -> Self {
        Self {
            id: version.id,
            expires_at: version.expires_at,
            is_tombstone: version.body.is_none(),
            has_vector: version.vector.is_some(),
            has_note: version.note.is_some(),
            content_bytes: version.content_bytes() as u64,
        }
    }
}

/// Keys in order, each addressed by its rank.
pub trait Run {
    fn key_count(&self) -> u32;

    fn key(&self, rank: u32, access: Access) -> Read<SplitKey<'_>>;

    /// The rank of the first key that is not below `key`.
    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32>;

    /// The highest version here that is at or below `snapshot`, of `key`, which has that rank.
    fn winner<'a>(
        &'a self,
        key: (u32, &'a [u8]),
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>>;

    /// Takes off `ahead` the next rank that a scan is to look at. No two of those have one key.
    fn next_rank(&self, ahead: &mut Range<u32>, reverse: bool, _: Access) -> Read<Option<u32>> {
        Ok(if reverse { ahead.next_back() } else { ahead.next() })
    }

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
pub trait Documents: Sync {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<SplitKey<'_>>;

    fn version_at(&self, ordinal: u32, columns: Columns, access: Access) -> Read<Version<'_>>;

    /// All its vectors. Those of a bundle may be in the precision in which they are stored.
    fn vector_at(&self, ordinal: u32, access: Access) -> Read<Option<Cow<'_, [u8]>>> {
        Ok(self.version_at(ordinal, Columns::All, access)?.vector)
    }

    /// A hint that the version's vector, of this many bytes, is about to be read.
    fn prefetch_vector(&self, _ordinal: u32, _bytes: usize) {}
}
