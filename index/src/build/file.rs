//! Lays sections out in a file, checksums its blocks, and ends it with the footer.

use std::io::Write;

use esker_model::{Result, pace::give_way};
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::{Immutable, IntoBytes, little_endian::U64};

use crate::{
    Window,
    blocks::{BLOCK_BYTES, block_checksum},
    set::format::{FORMAT, Footer, MAGIC, Section, SectionEntry, Trailer},
};

const WRITE_BYTES: usize = 128 << 10;

pub struct SetFile<'a> {
    out: &'a mut dyn Write,
    salt: u64,
    /// What follows the blocks that have a checksum.
    pending: Vec<u8>,
    checksums: Vec<U64>,
    sections: Vec<SectionEntry>,
}

impl<'a> SetFile<'a> {
    pub fn new(out: &'a mut dyn Write, salt: u64) -> Self {
        Self { out, salt, pending: MAGIC.to_vec(), checksums: Vec::new(), sections: Vec::new() }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        (self.checksums.len() * BLOCK_BYTES + self.pending.len()) as u64
    }

    pub fn begin(&mut self, section: Section) {
        self.end_section();
        self.pending.resize(self.pending.len().next_multiple_of(section.alignment()), 0);
        let (tag, offset) = ((section as u32).into(), self.offset().into());
        self.sections.push(SectionEntry { tag, offset, bytes: U64::ZERO });
    }

    #[inline]
    pub fn put_with(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let blocks = self.pending.len() / BLOCK_BYTES;
        encode(&mut self.pending);
        if self.pending.len() / BLOCK_BYTES > blocks {
            give_way();
        }
        if self.pending.len() >= WRITE_BYTES {
            self.write_out(self.pending.len() / BLOCK_BYTES * BLOCK_BYTES)?;
        }
        Ok(())
    }

    #[inline]
    pub fn put(&mut self, entry: &(impl IntoBytes + Immutable + ?Sized)) -> Result<()> {
        self.put_with(|out| out.extend_from_slice(entry.as_bytes()))
    }

    pub fn put_section<T: IntoBytes + Immutable>(
        &mut self,
        section: Section,
        entries: &[T],
    ) -> Result<()> {
        self.begin(section);
        entries.as_bytes().chunks(WRITE_BYTES).try_for_each(|chunk| self.put(chunk))
    }

    /// Gives the offset at which `bytes` start.
    pub fn put_aligned(&mut self, bytes: &[u8]) -> Result<u64> {
        self.pending.resize(self.pending.len().next_multiple_of(Section::Segments.alignment()), 0);
        let offset = self.offset();
        bytes.chunks(WRITE_BYTES).try_for_each(|chunk| self.put(chunk)).map(|()| offset)
    }

    /// Gives the file's length.
    pub fn finish(mut self, window: Window) -> Result<u64> {
        self.end_section();
        let checked_bytes = self.offset();
        self.write_out(self.pending.len())?;

        let footer = Footer {
            salt: self.salt.into(),
            first_ts: window.first.0.into(),
            last_ts: window.last.0.into(),
            checked_bytes: checked_bytes.into(),
        };
        let footer = [footer.as_bytes(), self.sections.as_bytes()].concat();
        let trailer = Trailer {
            footer_bytes: (footer.len() as u32).into(),
            format: FORMAT.into(),
            checksum: xxh3_64_with_seed(&footer, FORMAT.into()).into(),
            magic: MAGIC,
        };
        let tail = [self.checksums.as_bytes(), &footer, trailer.as_bytes()].concat();
        self.out.write_all(&tail)?;
        Ok(checked_bytes + tail.len() as u64)
    }

    fn end_section(&mut self) {
        let end = self.offset();
        if let Some(section) = self.sections.last_mut() {
            section.bytes.set(end - section.offset.get());
        }
    }

    fn write_out(&mut self, bytes: usize) -> Result<()> {
        for block in self.pending[..bytes].chunks(BLOCK_BYTES) {
            self.checksums.push(block_checksum(self.salt, self.checksums.len(), block).into());
        }
        self.out.write_all(&self.pending[..bytes])?;
        self.pending.drain(..bytes);
        Ok(())
    }
}
