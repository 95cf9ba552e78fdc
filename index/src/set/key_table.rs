//! The key table: open addressing from a key's hash straight to its current row.

use esker_model::pace::give_way_at;
use zerocopy::little_endian::U64;

use super::filter::bucket_of;
use crate::simd::prefetch;

const OFFSET_BITS: u32 = 40;
/// A slot is asked for this many keys before it is filled.
const WRITE_AHEAD: usize = 16;

/// The low 24 bits of a hash above a row's file offset. Zero is empty: no row starts the file.
pub type Slot = U64;

pub fn build(hashes: &[u64], offsets: &[U64]) -> Vec<Slot> {
    // At most 70% full, and never full, so that every probe ends.
    let mut slots = vec![Slot::ZERO; hashes.len() * 10 / 7 + 1];
    for (index, (&hash, offset)) in hashes.iter().zip(offsets).enumerate() {
        give_way_at(index);
        if let Some(&later) = hashes.get(index + WRITE_AHEAD) {
            prefetch(&slots[bucket_of(later, slots.len())..][..1]);
        }
        let free = probe(hash, slots.len()).find(|&index| slots[index] == Slot::ZERO);
        slots[free.expect("the table is never full")].set(hash << OFFSET_BITS | offset.get());
    }
    slots
}

/// The slots to try, in order, until an empty one.
#[inline]
pub fn probe(hash: u64, slot_count: usize) -> impl Iterator<Item = usize> {
    let home = bucket_of(hash, slot_count);
    (home..slot_count).chain(0..home)
}

/// The offset of the slot's row, if its key may have this hash.
#[inline]
pub fn candidate(slot: Slot, hash: u64) -> Option<usize> {
    let offset = slot.get() ^ hash << OFFSET_BITS;
    (offset >> OFFSET_BITS == 0).then_some(offset as usize)
}
