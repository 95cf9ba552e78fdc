//! The bytes of a semantic segment.

use std::ops::Range;

use zerocopy::little_endian::{F32, U32};

use crate::{
    layout::layout,
    segment::{Word, word_count},
    simd::BLOCK_SLOTS,
};

/// Where a slot has no document.
pub const VACANT: u32 = u32::MAX;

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

    /// Follows the signs of a block: the [`Estimator`](super::code::Estimator) of each slot.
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

pub fn detail_bytes(width: usize) -> usize {
    size_of::<Detail>() + width / 2
}

/// Where each part starts. They follow the header in this order.
pub struct Layout {
    pub centroids: usize,
    pub blocks: usize,
    /// In the order of their documents.
    pub details: usize,
    pub lists: usize,
    /// The document in each slot.
    pub documents: usize,
    /// A bitmap of the documents that have a vector.
    pub presence: usize,
    /// For each word of that, how many vectors come before it.
    pub ranks: usize,
    pub end: usize,
    pub block_bytes: usize,
}

impl Layout {
    pub fn new(header: Header, ordinals: &Range<u32>) -> Self {
        let [width, list_count, block_count, vectors] =
            [header.width, header.lists, header.blocks, header.vectors].map(|it| it.get() as usize);
        let block_bytes = width * BLOCK_SLOTS / 8 + size_of::<Factors>();
        let words = word_count(ordinals);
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

impl List {
    #[inline]
    pub fn squared_length(&self) -> f32 {
        self.length.get() * self.length.get()
    }

    pub fn blocks(&self) -> Range<usize> {
        let first = self.first_block.get() as usize;
        first..first + (self.vectors.get() as usize).div_ceil(BLOCK_SLOTS)
    }
}
