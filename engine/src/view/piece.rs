//! The rows that a view takes in one batch.

use esker_index::{Access, Read, Work};
use esker_model::{Change, Timestamp, Version};

/// Versions and bytes.
pub type Size = (usize, usize);

/// Of a piece that is read on the core.
pub const SMALL_PIECE: Size = (1000, 256 << 10);

pub const LARGE_PIECE: Size = (8000, 2 << 20);

/// Rows, each with the commit that it comes from.
#[derive(Default)]
pub struct Piece {
    pub rows: Vec<(Timestamp, Change)>,
    versions: usize,
    bytes: usize,
}

impl Piece {
    pub fn is_full(&self, (versions, bytes): Size) -> bool {
        self.versions >= versions || self.bytes >= bytes
    }

    pub fn count(&mut self, version: &Version<'_>, access: Access) -> Read<()> {
        self.versions += 1;
        self.bytes += version.key.len() + version.content_bytes();
        access.allow(Work::ViewBytes(self.bytes))
    }
}
