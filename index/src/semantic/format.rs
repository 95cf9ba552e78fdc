//! The bytes of a semantic segment.

use std::ops::Range;

use zerocopy::little_endian::{F32, U32};

use crate::{
    layout::layout,
    segment::{ALIGNMENT, Word, word_count},
    simd::BLOCK_SLOTS,
};

/// Where a slot has no document.
pub const VACANT: u32 = u32::MAX;

layout! {
    Tail {
        /// The dimensions after the rotation.
        width: U32,
        vectors: U32,
        blocks: U32,
        /// Those of the lists come first, then those of the groups, then any other anchors.
        centroids: U32,
        lists: U32,
        groups: U32,
    }

    Centroid {
        /// Of a list, its first block and its vectors, which fill the slots from there on. Of a
        /// group, its first list and its lists.
        first: U32,
        count: U32,
        /// Its coordinates are its bytes, less 64, times this.
        scale: F32,
        length: F32,
    }

    /// Follows the signs of a block: the [`Estimator`](super::code::Estimator) of each slot.
    Factors {
        weight: [F32; BLOCK_SLOTS],
        offset: [F32; BLOCK_SLOTS],
        error: [F32; BLOCK_SLOTS],
    }

    /// Comes before a vector's levels: the place of their centroid, and their estimator.
    Detail {
        anchor: U32,
        weight: F32,
        offset: F32,
        error: F32,
    }
}

pub fn detail_bytes(width: usize) -> usize {
    size_of::<Detail>() + width / 2
}

pub fn block_bytes(width: usize) -> usize {
    width * BLOCK_SLOTS / 8 + size_of::<Factors>()
}

/// Where each part starts. They follow the details, which are in the order of their documents.
pub struct Layout {
    pub blocks: usize,
    /// The document in each slot.
    pub documents: usize,
    pub centroid_bytes: usize,
    pub centroids: usize,
    /// A bitmap of the documents that have a vector.
    pub presence: usize,
    /// For each word of that, how many vectors come before it.
    pub ranks: usize,
    pub block_bytes: usize,
}

impl Layout {
    pub fn new(tail: Tail, ordinals: &Range<u32>) -> Self {
        let [width, vectors, block_count, centroid_count] =
            [tail.width, tail.vectors, tail.blocks, tail.centroids].map(|it| it.get() as usize);
        let block_bytes = block_bytes(width);
        let blocks = (vectors * detail_bytes(width)).next_multiple_of(ALIGNMENT);
        let documents = blocks + block_count * block_bytes;
        let centroid_bytes = documents + block_count * BLOCK_SLOTS * size_of::<U32>();
        let centroids = centroid_bytes + centroid_count * width;
        let presence = centroids + centroid_count * size_of::<Centroid>();
        let ranks = presence + word_count(ordinals) * size_of::<Word>();
        Self { blocks, documents, centroid_bytes, centroids, presence, ranks, block_bytes }
    }
}

impl Centroid {
    #[inline]
    pub fn squared_length(&self) -> f32 {
        self.length.get() * self.length.get()
    }

    /// Of a list.
    pub fn blocks(&self) -> Range<usize> {
        let first = self.first.get() as usize;
        first..first + (self.count.get() as usize).div_ceil(BLOCK_SLOTS)
    }

    /// Of a group.
    pub fn lists(&self) -> Range<usize> {
        self.first.get() as usize..self.first.get() as usize + self.count.get() as usize
    }
}
