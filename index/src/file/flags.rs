//! A flag for each block of a file, which any thread may read or set.

use std::{
    ops::RangeInclusive,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// Whoever sees a flag set also sees the bytes that its setter saw, which a patch may have just written.
pub struct Flags(Box<[AtomicU64]>);

impl Flags {
    pub fn new(count: usize) -> Self {
        Self((0..count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    pub fn get(&self, index: usize) -> bool {
        self.0[index / 64].load(Acquire) >> (index % 64) & 1 != 0
    }

    #[inline]
    pub fn all(&self, indexes: RangeInclusive<usize>) -> bool {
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

    pub fn set(&self, index: usize) {
        self.0[index / 64].fetch_or(1 << (index % 64), Release);
    }

    pub fn unset(&self, index: usize) {
        self.0[index / 64].fetch_and(!(1 << (index % 64)), Relaxed);
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}
