//! A mapped file whose bytes are handed out only once they are resident and verified.
//!
//! A block is verified when it is first read, and again only after it has come from the disk again.

#![allow(unsafe_code)]

use std::{
    ops::{Range, RangeInclusive},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_model::{Error, ErrorCode, FileBytes, Pages, Result, pace::give_way};

use super::{
    end::{BLOCK_BYTES, CHECKSUM_BYTES, End, FORMAT, MAGIC, Trailer, block_checksum},
    flags::Flags,
};
use crate::{
    Access, Read, Stop, Work,
    layout::{Entry, array},
    on_helper,
};

/// Residency is first asked about this much at a time.
const CHUNK_BYTES: usize = 64 << 10;
/// A reader that has just had this many blocks in a row is likely to go on.
const SEQUENTIAL_BLOCKS: usize = 8;
const READ_AHEAD_BYTES: usize = 512 << 10;

static OPENED: AtomicU64 = AtomicU64::new(0);

pub struct SealedFile {
    name: String,
    bytes: FileBytes,
    pages: Arc<dyn Pages>,
    salt: u64,
    format: u32,
    serial: u64,
    /// The length of the blocks. Their checksums follow.
    checked_bytes: usize,
    verified_blocks: Flags,
    /// Those that are verified, and taken to be in memory.
    ready_blocks: Flags,
    resident_chunks: Flags,
}

impl SealedFile {
    /// Reads nothing, so a set opens quickly however many row files it has.
    pub fn of_rows(name: String, bytes: FileBytes, pages: Arc<dyn Pages>, salt: u64) -> Self {
        let (length, serial) = (bytes.length(), OPENED.fetch_add(1, Relaxed) + 1);
        let blocks = || Flags::new(length.div_ceil(BLOCK_BYTES));
        Self {
            name,
            bytes,
            pages,
            salt,
            format: FORMAT,
            serial,
            checked_bytes: End::implied_checked_bytes(length),
            verified_blocks: blocks(),
            ready_blocks: blocks(),
            resident_chunks: Flags::new(length.div_ceil(CHUNK_BYTES)),
        }
    }

    /// For a file with a table of contents. May wait for the disk.
    pub(crate) fn open(
        name: String,
        (bytes, pages): (FileBytes, Arc<dyn Pages>),
        (salt, format): (u64, u32),
    ) -> Result<(Self, End)> {
        let file = Self { format, ..Self::of_rows(name, bytes, pages, salt) };
        let end = file.end()?;
        Ok((Self { checked_bytes: end.checked_bytes, ..file }, end))
    }

    /// For a file of any kind. May wait for the disk.
    pub fn of_any(
        name: String,
        mapped: (FileBytes, Arc<dyn Pages>),
        salt: u64,
        format: u32,
    ) -> Result<Self> {
        Ok(Self::open(name, mapped, (salt, format))?.0)
    }

    pub fn length(&self) -> u64 {
        self.bytes.length() as u64
    }

    pub fn salt(&self) -> u64 {
        self.salt
    }

    /// No other opening of any file in this process has the same, and none has zero.
    #[inline]
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    #[inline]
    pub(crate) fn read(&self, offset: usize, length: usize, access: Access) -> Read<&[u8]> {
        let end = offset.saturating_add(length);
        if end > self.checked_bytes {
            return Err(self.damage(offset, "a reference leads past the end"));
        }
        if length > 0 && !self.ready_blocks.all(units(offset..end, BLOCK_BYTES)) {
            self.make_ready(offset..end, access)?;
        }
        // SAFETY: every block of the range has matched its checksum, and so equals the original.
        Ok(unsafe { self.bytes.settled(offset..end) })
    }

    /// Some `entries` of the array that starts at `offset`.
    #[inline]
    pub(crate) fn array<T: Entry>(
        &self,
        offset: usize,
        entries: Range<usize>,
        access: Access,
    ) -> Read<&[T]> {
        let start = offset.saturating_add(entries.start * size_of::<T>());
        self.read(start, entries.len() * size_of::<T>(), access).map(array)
    }

    /// Of bytes that may be damaged or not resident. Only for a prefetch.
    #[inline]
    pub(crate) fn address(&self, offset: usize, length: usize) -> *const [u8] {
        self.bytes.address(offset..offset.saturating_add(length))
    }

    /// What a file was sealed with. For helper threads.
    pub fn content(&self) -> Result<&[u8]> {
        on_helper(|access| {
            self.read(MAGIC.len(), self.checked_bytes.saturating_sub(MAGIC.len()), access)
        })
    }

    /// The last bytes, which tell the file from any other. For helper threads.
    pub fn trailer(&self) -> Result<Vec<u8>> {
        let length = self.bytes.length();
        self.end().and_then(|_| self.unchecked(length - size_of::<Trailer>()..length))
    }

    /// The whole file, having checked every block. For helper threads.
    pub fn verified_bytes(&self) -> Result<Bytes> {
        struct Verified(FileBytes);
        impl AsRef<[u8]> for Verified {
            fn as_ref(&self) -> &[u8] {
                // SAFETY: the blocks, their checksums and the footer have all matched.
                unsafe { self.0.settled(0..self.0.length()) }
            }
        }
        on_helper(|access| {
            if self.end()?.checked_bytes != self.checked_bytes {
                return Err(self.damage(self.checked_bytes, "the file is not a row file"));
            }
            self.read(0, self.checked_bytes, access)
        })?;
        Ok(Bytes::from_owner(Verified(self.bytes.clone())))
    }

    /// Call when the system may have evicted pages: reads will ask again before they touch any.
    pub fn forget_residency(&self) {
        self.resident_chunks.clear();
        self.ready_blocks.clear();
    }

    #[cold]
    pub(crate) fn damage(&self, offset: usize, what: &str) -> Stop {
        Error::corruption(&self.name, offset as u64, what).into()
    }

    fn end(&self) -> Result<End> {
        let (file, expected) = ((&*self.name, self.bytes.length()), (self.salt, self.format));
        match End::read(file, expected, |range| self.unchecked(range)) {
            Err(error) if error.code() == ErrorCode::Corruption && self.bytes.is_copy() => {
                let anew = |range: Range<usize>| {
                    self.pages.refill(range.clone()).and_then(|()| self.unchecked(range))
                };
                End::read(file, expected, anew)
            }
            outcome => outcome,
        }
    }

    fn unchecked(&self, range: Range<usize>) -> Result<Vec<u8>> {
        self.fetch(range.clone())?;
        Ok(self.bytes.inspect(|file| file[range].to_vec()))
    }

    #[cold]
    fn make_ready(&self, range: Range<usize>, access: Access) -> Read<()> {
        let mut bytes = 0;
        for block in units(range.clone(), BLOCK_BYTES).filter(|&it| !self.ready_blocks.get(it)) {
            give_way();
            let data = block * BLOCK_BYTES..self.checked_bytes.min((block + 1) * BLOCK_BYTES);
            if !self.is_resident(data.clone()) {
                access.allow(Work::Unbounded)?;
                self.fetch_from(block, range.end)?;
            }
            let is_verified = self.verified_blocks.get(block);
            bytes += if is_verified { BLOCK_BYTES / 64 } else { BLOCK_BYTES };
            access.allow(Work::Bytes(bytes))?;
            if !is_verified {
                self.verify(block, data, access)?;
                self.verified_blocks.set(block);
            }
            self.ready_blocks.set(block);
        }
        Ok(())
    }

    /// Reads no more than is `wanted` from the disk, unless the reader is going through the file.
    fn fetch_from(&self, block: usize, wanted_end: usize) -> Result<()> {
        let (start, before) = (block * BLOCK_BYTES, block.checked_sub(SEQUENTIAL_BLOCKS));
        let is_sequential = before.is_some_and(|first| self.ready_blocks.all(first..=block - 1));
        let farthest = start + READ_AHEAD_BYTES;
        let end = if is_sequential { farthest } else { farthest.min(wanted_end) };
        let span = start..end.next_multiple_of(BLOCK_BYTES).min(self.checked_bytes);
        units(span.clone(), BLOCK_BYTES).for_each(|block| self.verified_blocks.unset(block));
        self.fetch(span)
    }

    fn fetch(&self, range: Range<usize>) -> Result<()> {
        self.pages.fetch(range).map_err(|error| Error::from(error).context(&self.name))
    }

    fn is_resident(&self, range: Range<usize>) -> bool {
        let is_whole = |chunk: usize| {
            let span = chunk * CHUNK_BYTES..self.bytes.length().min((chunk + 1) * CHUNK_BYTES);
            if !self.resident_chunks.get(chunk) && self.pages.is_resident(span) {
                self.resident_chunks.set(chunk);
            }
            self.resident_chunks.get(chunk)
        };
        units(range.clone(), CHUNK_BYTES).all(is_whole) || self.pages.is_resident(range)
    }

    fn verify(&self, block: usize, data: Range<usize>, access: Access) -> Read<()> {
        let checksum_at = self.checked_bytes + block * CHECKSUM_BYTES;
        let checksum = checksum_at..checksum_at + CHECKSUM_BYTES;
        if !self.is_resident(checksum.clone()) {
            access.allow(Work::Unbounded)?;
            self.fetch(checksum.clone())?;
        }
        let matches = |file: &[u8]| {
            file[checksum.clone()] == block_checksum(self.salt, block, &file[data.clone()])
        };
        let mut suspects = [data.clone(), checksum.clone()].into_iter();
        while !match access {
            Access::Core => self.bytes.try_inspect(matches).ok_or(Stop::NeedsHelper)?,
            Access::Helper => self.bytes.inspect(matches),
        } {
            let Some(suspect) = suspects.next().filter(|_| self.bytes.is_copy()) else {
                return Err(self.damage(data.start, "the block does not match its checksum"));
            };
            access.allow(Work::Unbounded)?;
            self.pages.refill(suspect)?;
        }
        Ok(())
    }
}

/// The units of `size` that a non-empty `range` touches.
#[inline]
fn units(range: Range<usize>, size: usize) -> RangeInclusive<usize> {
    range.start / size..=(range.end - 1) / size
}
