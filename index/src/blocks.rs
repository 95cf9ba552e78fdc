//! A mapped file whose bytes are handed out only once they are resident and verified.

#![allow(unsafe_code)]

use std::{
    ops::{Range, RangeInclusive},
    sync::{
        Arc,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use bytes::Bytes;
use esker_model::{Error, FileBytes, Pages, pace::give_way};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::little_endian::U64;

use crate::{
    Access, Read, Stop, Work,
    layout::{Entry, array},
};

/// Each has a checksum.
pub const BLOCK_BYTES: usize = 4096;
/// Residency is asked about, and fetched, this much at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub struct Blocks {
    name: String,
    bytes: FileBytes,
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
        bytes: FileBytes,
        pages: Arc<dyn Pages>,
        salt: u64,
        checked_bytes: usize,
    ) -> Self {
        let verified_blocks = Flags::new(checked_bytes.div_ceil(BLOCK_BYTES));
        let resident_chunks = Flags::new(bytes.length().div_ceil(CHUNK_BYTES));
        Self { name, bytes, pages, salt, checked_bytes, verified_blocks, resident_chunks }
    }

    pub fn file_bytes(&self) -> u64 {
        self.bytes.length() as u64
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
        // SAFETY: every block of the range has matched its checksum, and so equals the original.
        Ok(unsafe { self.bytes.settled(offset..end) })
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
        Ok(array(bytes))
    }

    /// Of bytes that may be damaged or not resident. Only for a prefetch.
    #[inline]
    pub fn address(&self, range: Range<usize>) -> *const [u8] {
        self.bytes.address(range)
    }

    pub fn salt(&self) -> u64 {
        self.salt
    }

    /// The whole file, having checked every block. For helper threads.
    pub fn verified(&self) -> Read<Bytes> {
        struct Verified(FileBytes);
        impl AsRef<[u8]> for Verified {
            fn as_ref(&self) -> &[u8] {
                // SAFETY: the blocks and their checksums have matched, as the footer did at the start.
                unsafe { self.0.settled(0..self.0.length()) }
            }
        }
        self.read(0, self.checked_bytes, Access::Helper)?;
        Ok(Bytes::from_owner(Verified(self.bytes.clone())))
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
        access.allow(Work::Bytes(range.len()))?;
        for block in units(range, BLOCK_BYTES) {
            if self.verified_blocks.get(block) {
                continue;
            }
            give_way();
            let data = block * BLOCK_BYTES..self.checked_bytes.min((block + 1) * BLOCK_BYTES);
            let checksum_at = self.checked_bytes + block * size_of::<U64>();
            let checksum = checksum_at..checksum_at + size_of::<U64>();
            let mut suspects = [data.clone(), checksum.clone()].into_iter();
            while !self.matches_checksum(block, &data, &checksum, access)? {
                let Some(suspect) = suspects.next().filter(|_| self.bytes.is_copy()) else {
                    return Err(self.damage(data.start, "the block does not match its checksum"));
                };
                access.allow(Work::Unbounded)?;
                self.pages.refill(suspect)?;
            }
            self.verified_blocks.set(block);
        }
        Ok(())
    }

    fn matches_checksum(
        &self,
        block: usize,
        data: &Range<usize>,
        checksum: &Range<usize>,
        access: Access,
    ) -> Read<bool> {
        self.make_resident(checksum.clone(), access)?;
        self.make_resident(data.clone(), access)?;
        let matches = |file: &[u8]| {
            file[checksum.clone()]
                == block_checksum(self.salt, block, &file[data.clone()]).to_le_bytes()
        };
        match access {
            Access::Core => self.bytes.try_inspect(matches).ok_or(Stop::NeedsHelper),
            Access::Helper => Ok(self.bytes.inspect(matches)),
        }
    }

    fn make_resident(&self, range: Range<usize>, access: Access) -> Read<()> {
        for chunk in units(range, CHUNK_BYTES) {
            if self.resident_chunks.get(chunk) {
                continue;
            }
            let span = chunk * CHUNK_BYTES..self.bytes.length().min((chunk + 1) * CHUNK_BYTES);
            match access {
                Access::Core if self.pages.is_resident(span.clone()) => {}
                Access::Core => return Err(Stop::NeedsHelper),
                Access::Helper => self
                    .pages
                    .fetch(span)
                    .map_err(|error| Error::from(error).context(&self.name))?,
            }
            self.resident_chunks.set(chunk);
        }
        Ok(())
    }
}

pub fn block_checksum(salt: u64, block: usize, bytes: &[u8]) -> u64 {
    xxh3_64(bytes) ^ xxh3_64_with_seed(&(block as u64).to_le_bytes(), salt)
}

/// The units of `size` that a non-empty `range` touches.
#[inline]
fn units(range: Range<usize>, size: usize) -> RangeInclusive<usize> {
    range.start / size..=(range.end - 1) / size
}

/// Whoever sees a flag set also sees the bytes that its setter saw, which a patch may have just written.
struct Flags(Box<[AtomicU64]>);

impl Flags {
    fn new(count: usize) -> Self {
        Self((0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn get(&self, index: usize) -> bool {
        self.0[index / 64].load(Acquire) >> (index % 64) & 1 != 0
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
            !self.0[word].load(Acquire) & from_first & to_last == 0
        })
    }

    fn set(&self, index: usize) {
        self.0[index / 64].fetch_or(1 << (index % 64), Release);
    }

    fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}
