//! A mapped file whose bytes are handed out only once they are resident and verified.

use std::{
    ops::{Range, RangeInclusive},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_model::{Error, Pages, pace::give_way};
use zerocopy::{FromBytes, Immutable, Unaligned, little_endian::U64};

use super::format::{BLOCK_BYTES, block_checksum};
use crate::{Access, Read, Stop};

/// Residency is asked about, and fetched, this much at a time.
const CHUNK_BYTES: usize = 64 << 10;
/// A core verifies at most this much for one read.
const MAX_CORE_BYTES: usize = 256 << 10;

pub trait Entry: FromBytes + Immutable + Unaligned + Copy {}
impl<T: FromBytes + Immutable + Unaligned + Copy> Entry for T {}

pub struct Blocks {
    name: String,
    bytes: Bytes,
    pages: Arc<dyn Pages>,
    salt: u64,
    /// The length of the blocks. Their checksums follow.
    checked_bytes: usize,
    verified_blocks: Flags,
    resident_chunks: Flags,
}

impl Blocks {
    /// `bytes` must be long enough for `checked_bytes` and their checksums.
    pub fn new(
        name: String,
        bytes: Bytes,
        pages: Arc<dyn Pages>,
        salt: u64,
        checked_bytes: usize,
    ) -> Self {
        let verified_blocks = Flags::new(checked_bytes.div_ceil(BLOCK_BYTES));
        let resident_chunks = Flags::new(bytes.len().div_ceil(CHUNK_BYTES));
        Self { name, bytes, pages, salt, checked_bytes, verified_blocks, resident_chunks }
    }

    pub fn file_bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    #[inline]
    pub fn read(&self, offset: usize, length: usize, access: Access) -> Read<&[u8]> {
        let end = offset.saturating_add(length);
        if end > self.checked_bytes {
            return Err(self.damage(offset, "a reference leads past the end"));
        }
        if length > 0 && !self.verified_blocks.all(units(offset..end, BLOCK_BYTES)) {
            self.verify(offset..end, access)?;
        }
        Ok(&self.bytes[offset..end])
    }

    /// Some `entries` of the array that starts at `offset`.
    #[inline]
    pub fn array<T: Entry>(
        &self,
        offset: usize,
        entries: Range<usize>,
        access: Access,
    ) -> Read<&[T]> {
        let start = offset + entries.start * size_of::<T>();
        let bytes = self.read(start, entries.len() * size_of::<T>(), access)?;
        Ok(<[T]>::ref_from_bytes(bytes).expect("the length is a whole number of entries"))
    }

    /// Bytes that may be damaged or not resident. Only for a prefetch.
    #[inline]
    pub fn unverified(&self, range: Range<usize>) -> &[u8] {
        self.bytes.get(range).unwrap_or_default()
    }

    pub fn salt(&self) -> u64 {
        self.salt
    }

    /// The whole file, having checked every block. For helper threads.
    pub fn verified(&self) -> Read<Bytes> {
        self.read(0, self.checked_bytes, Access::Helper).map(|_| self.bytes.clone())
    }

    /// Stops assuming that what was once in memory still is.
    pub fn forget_residency(&self) {
        self.resident_chunks.clear();
        self.verified_blocks.clear();
    }

    #[cold]
    pub fn damage(&self, offset: usize, what: &str) -> Stop {
        Error::corruption(&self.name, offset as u64, what).into()
    }

    #[cold]
    fn verify(&self, range: Range<usize>, access: Access) -> Read<()> {
        access.defer_if(range.len() > MAX_CORE_BYTES)?;
        for block in units(range, BLOCK_BYTES) {
            if self.verified_blocks.get(block) {
                continue;
            }
            give_way();
            let data = block * BLOCK_BYTES..self.checked_bytes.min((block + 1) * BLOCK_BYTES);
            let checksum_at = self.checked_bytes + block * size_of::<U64>();
            let checksum = checksum_at..checksum_at + size_of::<U64>();
            let mut suspects = [data.clone(), checksum.clone()].into_iter();
            while self.resident(checksum.clone(), access)?
                != block_checksum(self.salt, block, self.resident(data.clone(), access)?)
                    .to_le_bytes()
            {
                let Some(suspect) = suspects.next().filter(|_| self.pages.is_copy()) else {
                    return Err(self.damage(data.start, "the block does not match its checksum"));
                };
                access.defer_if(true)?;
                self.pages.refill(suspect)?;
            }
            self.verified_blocks.set(block);
        }
        Ok(())
    }

    fn resident(&self, range: Range<usize>, access: Access) -> Read<&[u8]> {
        for chunk in units(range.clone(), CHUNK_BYTES) {
            if self.resident_chunks.get(chunk) {
                continue;
            }
            let span = chunk * CHUNK_BYTES..self.bytes.len().min((chunk + 1) * CHUNK_BYTES);
            match access {
                Access::Core => access.defer_if(!self.pages.is_resident(span))?,
                Access::Helper => self
                    .pages
                    .fetch(span)
                    .map_err(|error| Error::from(error).context(&self.name))?,
            }
            self.resident_chunks.set(chunk);
        }
        Ok(&self.bytes[range])
    }
}

/// The units of `size` that a non-empty `range` touches.
#[inline]
fn units(range: Range<usize>, size: usize) -> RangeInclusive<usize> {
    range.start / size..=(range.end - 1) / size
}

/// Flags about immutable bytes, so they order no other memory.
struct Flags(Box<[AtomicU64]>);

impl Flags {
    fn new(count: usize) -> Self {
        Self((0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn get(&self, index: usize) -> bool {
        self.0[index / 64].load(Relaxed) >> (index % 64) & 1 != 0
    }

    #[inline]
    fn all(&self, indexes: RangeInclusive<usize>) -> bool {
        let (first, last) = indexes.into_inner();
        if first == last {
            return self.get(first);
        }
        (first / 64..=last / 64).all(|word| {
            let from_first = if word == first / 64 { !0 << (first % 64) } else { !0 };
            let to_last = if word == last / 64 { !0 >> (63 - last % 64) } else { !0 };
            !self.0[word].load(Relaxed) & from_first & to_last == 0
        })
    }

    fn set(&self, index: usize) {
        self.0[index / 64].fetch_or(1 << (index % 64), Relaxed);
    }

    fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}
