//! How a reader of a mapped file avoids waiting for the disk.

use std::{io, ops::Range};

use crate::Result;

/// A file that is written in aligned pieces of this size is mapped by as few entries of the page table.
pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The pages behind a mapped file. Ranges are byte offsets into the file.
pub trait Pages: Send + Sync {
    /// Whether `range` can be touched without waiting. Never waits itself.
    fn is_resident(&self, range: Range<usize>) -> bool;

    /// Waits until `range` is in memory, and reports a read error that touching it would have
    /// turned into a signal. For helper threads only.
    fn fetch(&self, range: Range<usize>) -> io::Result<()>;

    /// Reads `range` of a copy again from its original. For helper threads only.
    fn refill(&self, _range: Range<usize>) -> Result<()> {
        Ok(())
    }
}
