//! The key table: open addressing from a key's hash to its rank.

use zerocopy::little_endian::U32;

use super::filter::bucket_of;

/// One more than a rank, under as many bits of the hash as that leaves room for. Zero is empty.
pub type Slot = U32;

#[derive(Clone, Copy)]
pub struct KeyTable {
    pub slot_count: usize,
    rank_mask: u32,
}

impl KeyTable {
    pub fn of(keys: u32) -> Self {
        // At most 80% full, and never full, so that every probe ends.
        let rank_mask = u32::MAX.checked_shr(keys.leading_zeros()).unwrap_or(0);
        Self { slot_count: keys as usize * 5 / 4 + 1, rank_mask }
    }

    #[inline]
    pub fn insert(self, slots: &mut [Slot], hash: u64, rank: u32) {
        let free = self.probe(hash).find(|&index| slots[index] == Slot::ZERO);
        slots[free.expect("the table is never full")]
            .set(hash as u32 & !self.rank_mask | (rank + 1));
    }

    /// The slots to try, in order, until an empty one.
    #[inline]
    pub fn probe(self, hash: u64) -> impl Iterator<Item = usize> {
        let home = bucket_of(hash, self.slot_count);
        (home..self.slot_count).chain(0..home)
    }

    /// The rank in a slot that is not empty, if its key may have this hash.
    #[inline]
    pub fn candidate(self, slot: Slot, hash: u64) -> Option<u32> {
        let is_like = (slot.get() ^ hash as u32) & !self.rank_mask == 0;
        (slot.get() & self.rank_mask).checked_sub(1).filter(|_| is_like)
    }
}
