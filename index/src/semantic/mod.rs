//! The semantic index of a segment: vectors grouped in lists around centroids, and kept twice over
//! in a few bits a dimension.
//!
//! A vector is rotated and its centroid is taken away. With three numbers beside it, a code of the
//! rest gives an unbiased estimate of the vector's score and the spread of that estimate (the
//! estimator of RaBitQ, by Gao and Long). A search goes through three steps, and takes a vector to
//! the next only if its estimate plus a margin could reach the results:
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
mod probe;
mod rotation;

use std::ops::Range;

use zerocopy::little_endian::{F32, U32};

pub(crate) use self::{
    build::build,
    probe::{Bounds, Outlook, Probe},
};
use crate::{
    Access, Read,
    segment::{Segment, WORD_BITS, Word},
    set::format::layout,
    simd::BLOCK_SLOTS,
};

/// Where a slot has no document.
const VACANT: u32 = u32::MAX;

layout! {
    Header {
        /// The dimensions after the rotation.
        width: U32,
        lists: U32,
        blocks: U32,
        vectors: U32,
    }

    /// A list's vectors fill the slots of its blocks from the first on.
    List {
        first_block: U32,
        vectors: U32,
        /// A centroid's coordinates are its bytes, less 64, times this.
        scale: F32,
        length: F32,
    }

    /// Follows the signs of a block: the [`Estimator`](code::Estimator) of each slot.
    Factors {
        weight: [F32; BLOCK_SLOTS],
        offset: [F32; BLOCK_SLOTS],
        error: [F32; BLOCK_SLOTS],
    }

    /// Comes before a vector's levels: the list of their centroid, and their estimator.
    Detail {
        list: U32,
        weight: F32,
        offset: F32,
        error: F32,
    }
}

fn detail_bytes(width: usize) -> usize {
    size_of::<Detail>() + width / 2
}

/// Where each part starts. They follow the header in this order.
struct Layout {
    centroids: usize,
    blocks: usize,
    /// In the order of their documents.
    details: usize,
    lists: usize,
    /// The document in each slot.
    documents: usize,
    /// A bitmap of the documents that have a vector.
    presence: usize,
    /// For each word of that, how many vectors come before it.
    ranks: usize,
    end: usize,
    block_bytes: usize,
}

impl Layout {
    fn new(header: Header, ordinals: &Range<u32>) -> Self {
        let [width, list_count, block_count, vectors] =
            [header.width, header.lists, header.blocks, header.vectors].map(|it| it.get() as usize);
        let block_bytes = width * BLOCK_SLOTS / 8 + size_of::<Factors>();
        let words = crate::segment::word_count(ordinals);
        let centroids = 32;
        let blocks = centroids + list_count * width;
        let details = blocks + block_count * block_bytes;
        let lists = details + vectors * detail_bytes(width);
        let documents = lists + list_count * size_of::<List>();
        let presence = documents + block_count * BLOCK_SLOTS * size_of::<U32>();
        let ranks = presence + words * size_of::<Word>();
        let end = ranks + words * size_of::<U32>();
        Self { centroids, blocks, details, lists, documents, presence, ranks, end, block_bytes }
    }
}

pub(crate) struct SemanticIndex<'a> {
    pub segment: Segment<'a>,
    header: Header,
    layout: Layout,
    pub presence: &'a [Word],
    ranks: &'a [U32],
    access: Access,
}

impl List {
    #[inline]
    fn squared_length(&self) -> f32 {
        self.length.get() * self.length.get()
    }

    pub fn blocks(&self) -> Range<usize> {
        let first = self.first_block.get() as usize;
        first..first + (self.vectors.get() as usize).div_ceil(BLOCK_SLOTS)
    }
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
