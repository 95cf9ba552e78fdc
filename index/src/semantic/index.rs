//! Reads the parts of a semantic segment.

use std::ops::Range;

use zerocopy::{FromBytes, little_endian::U32};

use super::format::{Centroid, Detail, Layout, Tail, detail_bytes};
use crate::{
    Access, Read,
    segment::{Segment, WORD_BITS, Word},
    simd::BLOCK_SLOTS,
};

pub struct SemanticIndex<'a> {
    pub segment: Segment<'a>,
    tail: Tail,
    layout: Layout,
    pub presence: &'a [Word],
    ranks: &'a [U32],
    access: Access,
}

/// Some centroids: what is known of each, and their bytes end to end.
pub type Centroids<'a> = (&'a [Centroid], &'a [u8]);

impl<'a> SemanticIndex<'a> {
    pub fn open(segment: Segment<'a>, access: Access) -> Read<Self> {
        let tail: Tail = segment.tail(access)?;
        let layout = Layout::new(tail, &segment.ordinals);
        let presence = segment.array(layout.presence, 0..segment.word_count(), access)?;
        let ranks = segment.array(layout.ranks, 0..segment.word_count(), access)?;
        Ok(Self { segment, tail, layout, presence, ranks, access })
    }

    pub fn vector_count(&self) -> usize {
        self.tail.vectors.get() as usize
    }

    pub fn slot_count(&self) -> usize {
        self.tail.blocks.get() as usize * BLOCK_SLOTS
    }

    /// The places of the lists among the centroids.
    pub fn lists(&self) -> Range<usize> {
        0..self.tail.lists.get() as usize
    }

    /// The same for the groups. There are none if there are few lists.
    pub fn groups(&self) -> Range<usize> {
        self.lists().end..self.lists().end + self.tail.groups.get() as usize
    }

    pub fn centroid_count(&self) -> usize {
        self.tail.centroids.get() as usize
    }

    #[inline]
    pub fn centroids(&self, places: Range<usize>) -> Read<Centroids<'a>> {
        let width = self.tail.width.get() as usize;
        let bytes = places.start * width..places.end * width;
        Ok((
            self.segment.array(self.layout.centroids, places, self.access)?,
            self.segment.array(self.layout.centroid_bytes, bytes, self.access)?,
        ))
    }

    pub fn blocks(&self, blocks: Range<usize>) -> Read<impl Iterator<Item = &'a [u8]> + use<'a>> {
        let size = self.layout.block_bytes;
        let bytes = blocks.start * size..blocks.end * size;
        Ok(self.segment.array(self.layout.blocks, bytes, self.access)?.chunks_exact(size))
    }

    /// The ordinal in each slot of `blocks`.
    pub fn ordinals(&self, blocks: Range<usize>) -> Read<&'a [[U32; BLOCK_SLOTS]]> {
        self.segment.array(self.layout.documents, blocks, self.access)
    }

    /// For an ordinal that the segment covers.
    #[inline]
    pub fn has_vector(&self, ordinal: u32) -> bool {
        let document = ordinal - self.segment.origin();
        self.presence.as_flattened()[document as usize / 8] >> (document % 8) & 1 != 0
    }

    /// The detail of a document that has a vector.
    #[inline(always)]
    pub fn detail(&self, ordinal: u32) -> Read<&'a [u8]> {
        let document = ordinal - self.segment.origin();
        let (word, bit) = ((document / WORD_BITS) as usize, document % WORD_BITS);
        let earlier = u64::from_le_bytes(self.presence[word]) & !(!0 << bit);
        let rank = (self.ranks[word].get() + earlier.count_ones()) as usize;
        let size = detail_bytes(self.tail.width.get() as usize);
        self.segment.array(0, rank * size..(rank + 1) * size, self.access)
    }

    #[inline]
    pub fn anchor(&self, detail: &[u8]) -> Read<Centroids<'a>> {
        let place = Self::anchor_place(detail);
        self.centroids(place..place + 1)
    }

    #[inline]
    pub fn anchor_place(detail: &[u8]) -> usize {
        Detail::ref_from_prefix(detail).expect("it starts with one").0.anchor.get() as usize
    }
}
