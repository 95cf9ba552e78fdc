//! The layout of a set's file: sections, a checksum for each of their blocks, then a footer.

use std::ops::Range;

use esker_model::VersionId;
use zerocopy::little_endian::{U32, U64};

use crate::{Supersession, layout::layout, row::Stamp};

pub const MAGIC: [u8; 8] = *b"ESKRXSET";
pub const FORMAT: u32 = 1;

/// The discriminant is the tag in the file. A reader skips tags that it does not know.
#[derive(Clone, Copy, Debug)]
pub enum Section {
    /// The newest version of each key, in key order. A row's rank is its ordinal.
    Rows = 0,
    /// Older versions, in key order and then newest first. Their ordinals follow those of `Rows`.
    PastRows = 1,
    /// The file offset of each current row.
    RowOffsets = 2,
    /// A [`PastEntry`] for each past row.
    PastIndex = 3,
    /// A [`KeySample`] for every [`KEY_SAMPLE_SPACING`]th key.
    KeySamples = 4,
    KeyFilter = 5,
    KeyTable = 6,
    /// A [`CommitEntry`] for each version, in commit order.
    Commits = 7,
    /// [`SupersessionEntry`]s, ordered by their target.
    Supersessions = 8,
    /// An [`ExpiryEntry`] for each put that expires, soonest first.
    Expiries = 9,
    /// The ordinals of the tombstones, ascending.
    Tombstones = 10,
    /// Search indexes, each of one modality and one range of ordinals.
    Segments = 11,
    /// A [`SegmentEntry`] for each of them.
    SegmentTable = 12,
    /// The ordinals of the commit notes that hold range tombstones.
    Erasures = 13,
}

pub const SECTION_COUNT: usize = 14;

// The kinds of segment. Another index for the same modality would be another kind.
pub const METADATA_INDEX: u32 = 1;
pub const SEMANTIC_INDEX: u32 = 2;

impl Section {
    pub fn alignment(self) -> usize {
        match self {
            // A sweep turns expiries into tombstones. Padding between the two could hide what the
            // first loses, and the set would grow.
            Self::Tombstones => 1,
            // Keeps a filter's bucket within one cache line.
            _ => 32,
        }
    }
}

layout! {
    /// The last bytes of a set, in every format.
    Trailer {
        footer_bytes: U32,
        format: U32,
        /// Of the footer, seeded with the format.
        checksum: U64,
        magic: [u8; 8],
    }

    /// Followed by a [`SectionEntry`] for each section.
    Footer {
        /// Seeds the block checksums, and ties the file to its entry in the catalog.
        salt: U64,
        first_ts: U64,
        last_ts: U64,
        /// Where the sections end and their checksums start.
        checked_bytes: U64,
    }

    SectionEntry {
        tag: U32,
        offset: U64,
        bytes: U64,
    }

    /// A past row reaches from its offset to the next one's.
    PastEntry {
        commit_ts: U64,
        superseded_at: U64,
        offset: U64,
    }

    /// Followed by the expiry and the [`Packing`], if the flags say so, and then the body.
    PastHeader {
        flags: u8,
        position: U32,
        /// The rank of the key.
        owner: U32,
    }

    Packing {
        plain_bytes: U32,
        dictionary_bytes: U32,
        dictionary_offset: U64,
    }

    IdEntry {
        commit_ts: U64,
        position: U32,
    }

    CommitEntry {
        id: IdEntry,
        ordinal: U32,
    }

    SupersessionEntry {
        target: IdEntry,
        at: U64,
    }

    SegmentEntry {
        kind: U32,
        /// The ordinals that it covers.
        first: U32,
        count: U32,
        offset: U64,
    }

    ExpiryEntry {
        expires_at: U64,
        ordinal: U32,
    }
}

/// In a [`PastHeader`], beside the flags of a row.
pub const PACKED: u8 = 8;

pub const KEY_SAMPLE_SPACING: u32 = 16;

/// The start of a key, padded with zeroes. Samples sort as their keys do, but may tie.
pub type KeySample = [u8; 24];

pub fn key_sample(key: &[u8]) -> KeySample {
    let mut sample = KeySample::default();
    let length = key.len().min(sample.len());
    sample[..length].copy_from_slice(&key[..length]);
    sample
}

impl SectionEntry {
    pub fn range(&self) -> Range<usize> {
        self.offset.get() as usize..self.offset.get().saturating_add(self.bytes.get()) as usize
    }
}

impl IdEntry {
    #[inline]
    pub fn get(&self, stamp: Stamp) -> VersionId {
        VersionId { commit_ts: stamp.on(self.commit_ts), position: self.position.get() }
    }
}

impl From<VersionId> for IdEntry {
    fn from(id: VersionId) -> Self {
        Self { commit_ts: id.commit_ts.0.into(), position: id.position.into() }
    }
}

impl SupersessionEntry {
    #[inline]
    pub fn get(&self, stamp: Stamp) -> Supersession {
        Supersession { target: self.target.get(Stamp::default()), at: stamp.on(self.at) }
    }
}
