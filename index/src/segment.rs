//! A segment: one field's or vector's index of a range of a layer's ordinals.
//!
//! The bytes are the same in a set and in a delta, so there is one builder and one reader.

use std::{ops::Range, sync::Arc};

use esker_model::IndexId;
use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};
use zerocopy::FromBytes;

use crate::{Access, Read, SealedFile, Workspace, layout::Entry, scratch::Scratch};

pub const WORD_BITS: u32 = 64;
const _: () = assert!(usize::BITS == WORD_BITS, "stored bitmaps are laid over bit sets");

/// A segment numbers its documents in three bytes.
pub(crate) const MAX_DOCUMENTS: u32 = 1 << 24;
/// Segments start on a cache line.
pub(crate) const ALIGNMENT: usize = 64;

/// Where a segment is. Documents that no segment of an index covers have no value for it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SegmentEntry {
    pub index: IndexId,
    /// Of the analyser or the vector code that it was built with.
    pub version: u32,
    pub ordinals: Range<u32>,
    pub bytes: Range<usize>,
}

/// The only one so far.
pub(crate) const INDEX_VERSION: u32 = 1;

/// Segments of the same ordinals that own their bytes.
pub struct BuiltSegments {
    pub ordinals: Range<u32>,
    /// In the order of their indexes.
    pub(crate) entries: Vec<SegmentEntry>,
    pub(crate) bytes: Scratch<u8>,
}

impl BuiltSegments {
    pub(crate) fn new(ordinals: Range<u32>, workspace: &Arc<dyn Workspace>) -> Self {
        Self { ordinals, entries: Vec::new(), bytes: Scratch::new(workspace) }
    }

    /// Adds whatever `write` writes as the segment of `index`.
    pub(crate) fn add(
        &mut self,
        index: IndexId,
        write: impl FnOnce(&mut Scratch<u8>) -> Read<()>,
    ) -> Read<()> {
        let (start, ordinals) = (self.bytes.len(), self.ordinals.clone());
        write(&mut self.bytes)?;
        let bytes = start..self.bytes.len();
        if !bytes.is_empty() {
            let place = self.entries.partition_point(|it| it.index < index);
            self.entries
                .insert(place, SegmentEntry { index, version: INDEX_VERSION, ordinals, bytes });
        }
        Ok(())
    }

    pub fn get(&self, index: IndexId) -> Option<Segment<'_>> {
        let entry = &self.entries[self.entries.binary_search_by_key(&index, |it| it.index).ok()?];
        let (place, length) = (Place::Memory(&self.bytes[entry.bytes.clone()]), entry.bytes.len());
        Some(Segment { ordinals: self.ordinals.clone(), place, length })
    }

    pub(crate) fn shrunk(mut self) -> Self {
        self.bytes.shrink_to_fit();
        self
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..])
    }
}

#[derive(Clone)]
pub struct Segment<'a> {
    pub(crate) ordinals: Range<u32>,
    pub(crate) place: Place<'a>,
    pub(crate) length: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Memory(&'a [u8]),
    Mapped { file: &'a SealedFile, offset: usize },
}

/// A segment counts its documents from here, so that its bitmaps line up with the layer's.
pub(crate) fn origin(ordinals: &Range<u32>) -> u32 {
    ordinals.start / WORD_BITS * WORD_BITS
}

/// The length of a segment's bitmaps.
pub(crate) fn word_count(ordinals: &Range<u32>) -> usize {
    (ordinals.end - origin(ordinals)).div_ceil(WORD_BITS) as usize
}

/// A word of a stored bitmap, little-endian.
pub(crate) type Word = [u8; 8];

pub(crate) fn set_bit(words: &mut [Word], bit: u32) {
    words.as_flattened_mut()[bit as usize / 8] |= 1 << (bit % 8);
}

/// The positions of the bits that are set.
#[inline]
pub(crate) fn ones(words: impl Iterator<Item = usize>) -> impl Iterator<Item = u32> {
    (0..).step_by(WORD_BITS as usize).zip(words).flat_map(|(first, mut word)| {
        std::iter::from_fn(move || {
            let bit = (word != 0).then(|| first + word.trailing_zeros());
            word &= word.wrapping_sub(1);
            bit
        })
    })
}

/// Whether a bit is set. Those past the end are not.
#[inline]
pub(crate) fn has_bit(words: &[usize], bit: u32) -> bool {
    words.get((bit / WORD_BITS) as usize).is_some_and(|word| word >> (bit % WORD_BITS) & 1 != 0)
}

impl<'a> Segment<'a> {
    pub(crate) fn origin(&self) -> u32 {
        origin(&self.ordinals)
    }

    pub(crate) fn word_count(&self) -> usize {
        word_count(&self.ordinals)
    }

    /// The part of a layer's bits that lies over this segment. It is short if the bits end sooner,
    /// and its first and last words are shared with the neighbours.
    pub(crate) fn words_of<'b>(&self, bits: &'b FixedBitSet) -> &'b [usize] {
        let rest = bits.as_slice().get((self.origin() / WORD_BITS) as usize..).unwrap_or_default();
        &rest[..rest.len().min(self.word_count())]
    }

    pub(crate) fn words_of_mut<'b>(&self, bits: &'b mut FixedBitSet) -> &'b mut [usize] {
        bits.as_mut_slice().get_mut((self.origin() / WORD_BITS) as usize..).unwrap_or_default()
    }

    /// Adds a bitmap of this segment to a layer's bits, which may gain some past their length.
    pub(crate) fn add_to(&self, bits: &mut FixedBitSet, words: &[Word]) {
        let targets = bits.as_mut_slice().iter_mut().skip((self.origin() / WORD_BITS) as usize);
        targets.zip(words).for_each(|(target, word)| *target |= usize::from_le_bytes(*word));
    }

    /// Some `entries` of the array that starts at `start`.
    #[inline]
    pub(crate) fn array<T: Entry>(
        &self,
        start: usize,
        entries: Range<usize>,
        access: Access,
    ) -> Read<&'a [T]> {
        match self.place {
            Place::Mapped { file, offset } => {
                file.array(offset.saturating_add(start), entries, access)
            }
            Place::Memory(bytes) => {
                let bytes = &bytes[start..][entries.start * size_of::<T>()..];
                Ok(<[T]>::ref_from_prefix_with_elems(bytes, entries.len())
                    .expect("it was built so")
                    .0)
            }
        }
    }

    #[inline]
    pub(crate) fn entry<T: Entry>(&self, start: usize, index: usize, access: Access) -> Read<T> {
        Ok(self.array(start, index..index + 1, access)?[0])
    }

    /// A segment is written in one pass, and so ends with what says where its parts are.
    #[inline]
    pub(crate) fn tail<T: Entry>(&self, access: Access) -> Read<T> {
        self.entry(self.length.saturating_sub(size_of::<T>()), 0, access)
    }
}
