//! The shape of a block of codes, which every kernel shares.

/// The vectors whose codes are interleaved, and scored together.
pub const BLOCK_SLOTS: usize = 32;
