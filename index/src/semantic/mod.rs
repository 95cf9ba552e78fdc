//! The semantic index of a segment: vectors grouped in lists around centroids, and kept twice over
//! in a few bits a dimension.
//!
//! A vector is rotated and its centroid is taken away. With three numbers beside it, a code of the
//! rest gives an unbiased estimate of the vector's score and the spread of that estimate (the
//! estimator of RaBitQ, by Gao and Long). A search goes through three steps, and takes a vector to
//! the next only if its estimate plus its error bound could reach the results:
//!
//! 1. Its *signs*, one bit a dimension, which are scanned a list at a time.
//! 2. Its *detail*, four bits a dimension, which is found by its ordinal.
//! 3. The true vector.
//!
//! Each vector is in two lists. The second is chosen so that a query which the first centroid
//! misleads is not misled by the second (as in SOAR, by Sun and others). That halves the slots that
//! a search must scan.
//!
//! Lists were chosen over a graph since they build in a fraction of the time, which every flush and
//! merge pays, and since dead versions and filters cost them no recall.
//!
//! All metrics rank by *affinity*: the dot product, less half the stored vector's squared length
//! for L2, and of unit vectors for cosine.

mod build;
mod centroids;
mod code;
mod format;
mod probe;
mod rotation;

use std::ops::Range;

use zerocopy::little_endian::U32;

use self::format::{Header, Layout, detail_bytes};
pub(crate) use self::{
    build::build,
    format::List,
    probe::{Bounds, ListEstimate, Probe},
};
use crate::{
    Access, Read,
    segment::{Segment, WORD_BITS, Word},
    simd::BLOCK_SLOTS,
};

pub(crate) struct SemanticIndex<'a> {
    pub segment: Segment<'a>,
    header: Header,
    layout: Layout,
    pub presence: &'a [Word],
    ranks: &'a [U32],
    access: Access,
}

impl<'a> SemanticIndex<'a> {
    pub fn open(segment: &Segment<'a>, access: Access) -> Read<Self> {
        let header: Header = segment.entry(0, 0, access)?;
        let layout = Layout::new(header, &segment.ordinals);
        let presence = segment.array(layout.presence, 0..segment.word_count(), access)?;
        let ranks = segment.array(layout.ranks, 0..segment.word_count(), access)?;
        Ok(Self { segment: segment.clone(), header, layout, presence, ranks, access })
    }

    pub fn vector_count(&self) -> usize {
        self.header.vectors.get() as usize
    }

    pub fn slot_count(&self) -> usize {
        self.header.blocks.get() as usize * BLOCK_SLOTS
    }

    pub fn lists(&self) -> Read<&'a [List]> {
        self.segment.array(self.layout.lists, 0..self.header.lists.get() as usize, self.access)
    }

    pub fn centroids(&self) -> Read<&'a [u8]> {
        self.segment.array(0, self.layout.centroids..self.layout.blocks, self.access)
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

    /// The detail of a document that has a vector.
    #[inline(always)]
    pub fn detail(&self, ordinal: u32) -> Read<&'a [u8]> {
        let document = ordinal - self.segment.origin();
        let (word, bit) = ((document / WORD_BITS) as usize, document % WORD_BITS);
        let earlier = u64::from_le_bytes(self.presence[word]) & !(!0 << bit);
        let rank = (self.ranks[word].get() + earlier.count_ones()) as usize;
        let size = detail_bytes(self.header.width.get() as usize);
        self.segment.array(self.layout.details, rank * size..(rank + 1) * size, self.access)
    }
}
