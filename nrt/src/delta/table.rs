//! From a key's hash to its first entry: open addressing, with one writer and any readers.
//!
//! It grows by filling a level of twice the size. The old level stays, since a reader may still be
//! in it, and it holds every key that such a reader's snapshot can show.

use std::sync::{
    OnceLock,
    atomic::{
        AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use esker_index::prefetch;

const FIRST_LEVEL_SLOTS: usize = 32;
const LEVELS: usize = 28;
/// A slot is the high half of a hash above an ordinal plus one. Zero is empty.
const HASH_BITS: u64 = !0 << 32;

#[derive(Default)]
pub struct KeyTable {
    levels: [OnceLock<Box<[AtomicU64]>>; LEVELS],
    current: AtomicUsize,
}

impl KeyTable {
    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(u32) -> bool) -> Option<u32> {
        let slots = probe(self.slots()?, hash).map(|slot| slot.load(Acquire));
        slots
            .take_while(|&slot| slot != 0)
            .filter(|slot| (slot ^ hash) & HASH_BITS == 0)
            .map(|slot| slot as u32 - 1)
            .find(|&ordinal| is_match(ordinal))
    }

    #[inline]
    pub fn prefetch(&self, hashes: impl Iterator<Item = u64>) {
        let Some(slots) = self.slots() else { return };
        hashes.for_each(|hash| prefetch(&slots[home(slots, hash)..][..1]));
    }

    /// Adds a key that is not among the `key_count` here.
    #[inline]
    pub fn insert(&self, hash: u64, ordinal: u32, key_count: usize) {
        let slots = match self.slots() {
            Some(slots) if key_count < slots.len() / 2 => slots,
            full => self.grow(full),
        };
        place(slots, hash & HASH_BITS | u64::from(ordinal + 1));
    }

    /// Of all levels.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.slots().map_or(0, |slots| 2 * size_of_val(slots))
    }

    #[inline]
    fn slots(&self) -> Option<&[AtomicU64]> {
        self.levels[self.current.load(Acquire)].get().map(|slots| &**slots)
    }

    #[cold]
    fn grow(&self, full: Option<&[AtomicU64]>) -> &[AtomicU64] {
        let level = self.current.load(Relaxed) + usize::from(full.is_some());
        let empty = || (0..FIRST_LEVEL_SLOTS << level).map(|_| AtomicU64::new(0)).collect();
        let slots = self.levels[level].get_or_init(empty);
        let taken = full.into_iter().flatten().map(|slot| slot.load(Relaxed));
        taken.filter(|&slot| slot != 0).for_each(|slot| place(slots, slot));
        self.current.store(level, Release);
        slots
    }
}

/// By the top bits, so that growing reads and writes both levels in order.
#[inline]
fn home(slots: &[AtomicU64], hash: u64) -> usize {
    (hash >> (64 - slots.len().ilog2())) as usize
}

#[inline]
fn probe(slots: &[AtomicU64], hash: u64) -> impl Iterator<Item = &AtomicU64> {
    let (before, after) = slots.split_at(home(slots, hash));
    after.iter().chain(before)
}

#[inline]
fn place(slots: &[AtomicU64], value: u64) {
    let free = probe(slots, value).find(|slot| slot.load(Relaxed) == 0);
    free.expect("the table is at most half full").store(value, Release);
}
