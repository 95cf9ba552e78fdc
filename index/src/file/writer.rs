//! Writes a file from front to back, checksums its blocks, and ends it with the footer.

use std::{io::Write, sync::Arc};

use esker_model::{HUGE_PAGE_BYTES, Result, pace::give_way};

use super::end::{BLOCK_BYTES, End, MAGIC, block_checksum};
use crate::{Heap, Window, Workspace, scratch::Scratch};

const WRITE_BYTES: usize = 128 << 10;

/// Where an index is written: a file, or memory.
pub trait Sink {
    fn offset(&self) -> usize;

    fn put(&mut self, bytes: &[u8]) -> Result<()>;

    /// Gives the offset that it has come to.
    fn align(&mut self, alignment: usize) -> Result<usize> {
        let offset = self.offset().next_multiple_of(alignment);
        self.put(&[0; 64][..offset - self.offset()]).map(|()| offset)
    }
}

impl Sink for Scratch<u8> {
    fn offset(&self) -> usize {
        self.len()
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.extend(bytes)
    }
}

pub struct FileWriter<'a> {
    out: &'a mut dyn Write,
    salt: u64,
    /// Every write but the last has this length.
    write_bytes: usize,
    written_bytes: usize,
    /// What follows those.
    pending: Vec<u8>,
    checksums: Scratch<u8>,
}

impl<'a> FileWriter<'a> {
    pub fn new(out: &'a mut dyn Write, salt: u64, workspace: &Arc<dyn Workspace>) -> Self {
        let (pending, checksums) = (MAGIC.to_vec(), Scratch::new(workspace));
        Self { out, salt, write_bytes: WRITE_BYTES, written_bytes: 0, pending, checksums }
    }

    /// For keys and indexes. Reads jump about in them, and would mostly wait for the page table.
    /// Rows are too many for it: a huge page goes to the disk at once, ahead of the WAL's writes.
    pub fn in_huge_pages(self) -> Self {
        Self { write_bytes: HUGE_PAGE_BYTES, ..self }
    }

    /// Gives the file's length.
    pub fn finish(mut self, window: Window, contents: Vec<u8>) -> Result<u64> {
        self.write_out()?;
        let end = End { window, checked_bytes: self.written_bytes, contents }.encode(self.salt);
        self.checksums.extend(&end)?;
        self.out.write_all(&self.checksums)?;
        Ok((self.written_bytes + self.checksums.len()) as u64)
    }

    fn write_out(&mut self) -> Result<()> {
        let blocks = self.pending.chunks(BLOCK_BYTES);
        for (number, block) in (self.written_bytes / BLOCK_BYTES..).zip(blocks) {
            give_way();
            self.checksums.extend(&block_checksum(self.salt, number, block))?;
        }
        self.out.write_all(&self.pending)?;
        self.written_bytes += self.pending.len();
        self.pending.clear();
        Ok(())
    }

    fn put_across_blocks(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            give_way();
            let room = WRITE_BYTES.min(self.write_bytes - self.pending.len());
            self.pending
                .extend_from_slice(bytes.split_off(..room.min(bytes.len())).expect("it has them"));
            if self.pending.len() == self.write_bytes {
                self.write_out()?;
            }
        }
        Ok(())
    }
}

/// Writes a file that has just these bytes. Gives its length.
pub fn seal(content: &[u8], salt: u64, out: &mut dyn Write) -> Result<u64> {
    let mut file = FileWriter::new(out, salt, &Heap::workspace());
    file.put(content)?;
    file.finish(Window::default(), Vec::new())
}

/// The content of such a file, which has been verified.
pub fn unseal(file: &[u8]) -> &[u8] {
    file.get(MAGIC.len()..End::implied_checked_bytes(file.len())).unwrap_or_default()
}

impl Sink for FileWriter<'_> {
    #[inline]
    fn offset(&self) -> usize {
        self.written_bytes + self.pending.len()
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if self.pending.len() % BLOCK_BYTES + bytes.len() >= BLOCK_BYTES {
            return self.put_across_blocks(bytes);
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }
}
