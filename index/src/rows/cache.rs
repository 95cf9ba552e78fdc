//! The bodies that a core has unpacked lately, so that a hot row costs a copy and no more.
//!
//! They lie in a ring, where each new one overwrites the oldest. Nothing is ever invalidated: a
//! file never changes, and no two openings have one serial number.

use std::cell::RefCell;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Read, SealedFile};

const MAX_BODY_BYTES: usize = 64 << 10;
/// The table has a slot for so many bytes of the ring, which keeps it in the processor's cache.
const BYTES_A_SLOT: usize = 256;
/// A slot has so many bits of its row's hash, below what `end` was when the row went in.
const TAG_BITS: u32 = 12;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

/// Gives the calling thread a cache of about that size. It takes no memory until it is used.
pub fn cache_bodies(bytes: usize) {
    CACHE.set(Cache { ring_bytes: 1 << bytes.max(2 * MAX_BODY_BYTES).ilog2(), ..Cache::default() });
}

#[derive(Default)]
struct Cache {
    /// A power of two, or zero if the thread has no cache.
    ring_bytes: usize,
    buckets: Vec<[usize; 4]>,
    ring: Vec<u8>,
    /// Grows by what goes into the ring.
    end: usize,
}

/// A body follows it in the ring.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Label {
    /// The serial number of its file, and its offset there.
    row: [u64; 2],
    bytes: usize,
}

#[inline]
pub fn get_or_unpack(
    file: &SealedFile,
    offset: usize,
    unpack: impl FnOnce() -> Read<Vec<u8>>,
) -> Read<Vec<u8>> {
    // By the salt, so that what is evicted does not depend on what else the process has opened.
    let hash = ((file.salt() ^ offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize;
    let row = [file.serial(), offset as u64];
    CACHE.with_borrow_mut(|cache| match cache.get(hash, row) {
        Some(body) => Ok(body.to_vec()),
        None => unpack().inspect(|body| cache.insert(hash, row, body)),
    })
}

impl Cache {
    #[inline]
    fn get(&self, hash: usize, row: [u64; 2]) -> Option<&[u8]> {
        let bucket = self.buckets.get(self.bucket_of(hash))?;
        let start = bucket.iter().find(|&&slot| tag(slot) == tag(hash))? >> TAG_BITS;
        if self.end - start > self.ring_bytes {
            return None;
        }
        let (label, rest) =
            Label::read_from_prefix(&self.ring[start & (self.ring_bytes - 1)..]).ok()?;
        (label.row == row).then(|| &rest[..label.bytes])
    }

    fn insert(&mut self, hash: usize, row: [u64; 2], body: &[u8]) {
        if body.len() > MAX_BODY_BYTES || self.ring_bytes == 0 {
            return;
        }
        if self.ring.is_empty() || self.end >> (usize::BITS - TAG_BITS) != 0 {
            // A body that starts near the end runs on past it. An empty slot is too old to count.
            self.ring = vec![0; self.ring_bytes + size_of::<Label>() + MAX_BODY_BYTES];
            (self.buckets, self.end) =
                (vec![[0; 4]; self.ring_bytes / BYTES_A_SLOT / 4], 2 * self.ring_bytes);
        }
        let (label, rest) =
            self.ring[self.end & (self.ring_bytes - 1)..].split_at_mut(size_of::<Label>());
        label.copy_from_slice(Label { row, bytes: body.len() }.as_bytes());
        rest[..body.len()].copy_from_slice(body);
        let bucket = self.bucket_of(hash);
        self.buckets[bucket].rotate_right(1);
        self.buckets[bucket][0] = self.end << TAG_BITS | tag(hash);
        self.end += size_of::<Label>() + body.len();
    }

    #[inline]
    fn bucket_of(&self, hash: usize) -> usize {
        (hash * self.buckets.len()) >> 32
    }
}

#[inline]
fn tag(bits: usize) -> usize {
    bits & ((1 << TAG_BITS) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_whole_for_as_long_as_it_is_found() {
        let (mut cache, mut rng) =
            (Cache { ring_bytes: 16 << 20, ..Cache::default() }, fastrand::Rng::with_seed(1));
        let body = |number: u64| vec![number as u8; 1 + number as usize * 7919 % MAX_BODY_BYTES];
        let hash = |number: u64| (number as u32).wrapping_mul(0x9E37_79B9) as usize;
        let mut found = 0;
        for number in 0..2000 {
            cache.insert(hash(number), [1, number], &body(number));
            let earlier = rng.u64(number.saturating_sub(700)..=number);
            if let Some(cached) = cache.get(hash(earlier), [1, earlier]) {
                assert!(cached == body(earlier));
                found += 1;
            }
            assert!(cache.get(hash(earlier), [2, earlier]).is_none());
        }
        assert!((1000..1900).contains(&found), "{found}");
    }
}
