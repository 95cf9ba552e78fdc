//! Looks many keys up together. Each step is a loop of its own, so that its cache misses overlap.

use std::sync::Arc;

use esker_model::pace::{give_way, give_way_at};
use smallvec::SmallVec;

use super::{ExtentSet, filter, key_block::BLOCK_KEYS, key_table::Slot, record::Record};
use crate::{Access, HashedKey, Read, simd::prefetch};

/// Older sets than these are left to the get.
const NEWEST_SETS: usize = 24;
/// Of a block of keys, which is seldom longer.
const KEY_BLOCK_BYTES: usize = 256;

/// The keys whose misses are in flight together.
const GROUP: usize = 32;

type Group<T> = SmallVec<[T; GROUP]>;

/// Brings into the cache what the gets of `keys` are about to read. It runs on a core, and leaves
/// whatever is not resident, or is damaged, for the get itself to find. `sets` are oldest first.
pub fn prefetch_gets(sets: &[Arc<ExtentSet>], keys: &[&[u8]]) {
    let mut unplaced: Group<_> = keys.iter().map(|key| HashedKey::new(key)).collect();
    let mut placed = Group::<(&ExtentSet, HashedKey<'_>)>::new();
    for set in sets.iter().rev().take(NEWEST_SETS) {
        unplaced.iter().for_each(|&key| set.prefetch_bucket(key));
        unplaced.retain(|key| {
            let is_likely = matches!(set.may_hold(*key, Access::Core), Ok(true));
            if is_likely {
                placed.push((set, *key));
            }
            !is_likely
        });
    }
    for (set, rank) in prefetch_records(&placed) {
        set.prefetch_body(rank);
    }
}

/// Gives the ranks that the keys are likely to have.
fn prefetch_records<'a>(keys: &[(&'a ExtentSet, HashedKey<'_>)]) -> Group<(&'a ExtentSet, u32)> {
    keys.iter().for_each(|&(set, key)| set.prefetch_slot(key));
    let mut ranks = Group::new();
    for &(set, key) in keys {
        if let Ok(Some(rank)) = set.find_candidate(key.hash, Access::Core, |_| Ok(true)) {
            set.contents.records.prefetch(&set.file, rank as usize);
            set.contents.key_blocks.prefetch(&set.file, rank as usize / BLOCK_KEYS);
            ranks.push((set, rank));
        }
    }
    for (set, rank) in &ranks {
        if let Ok((start, length)) = set.key_block_at(*rank as usize / BLOCK_KEYS, Access::Core) {
            prefetch(set.file.address(start, length.min(KEY_BLOCK_BYTES)));
        }
    }
    ranks
}

impl ExtentSet {
    /// Takes out the keys that have a version here, and shows the newest. For helper threads.
    pub(crate) fn take_held<T: Copy>(
        &self,
        keys: &mut Vec<(HashedKey<'_>, T)>,
        mut visit: impl FnMut(Record<'_>, T) -> Read<()>,
    ) -> Read<()> {
        let (mut likely, mut kept) = (Vec::new(), 0);
        for index in 0..keys.len() {
            give_way_at(index);
            if let Some(&(later, _)) = keys.get(index + GROUP) {
                self.prefetch_bucket(later);
            }
            if self.may_hold(keys[index].0, Access::Helper)? {
                likely.push(keys[index]);
            } else {
                keys[kept] = keys[index];
                kept += 1;
            }
        }
        keys.truncate(kept);

        for group in likely.chunks(GROUP) {
            give_way();
            group.iter().for_each(|(key, _)| prefetch(key.bytes));
            prefetch_records(&group.iter().map(|&(key, _)| (self, key)).collect::<Group<_>>());
            for &(key, payload) in group {
                let newest =
                    self.rank_of(key, Access::Helper)?.map(|it| self.newest(it, Access::Helper));
                match newest.transpose()?.flatten() {
                    Some(ordinal) => visit(self.record(ordinal, Access::Helper)?, payload)?,
                    None => keys.push((key, payload)),
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn prefetch_bucket(&self, key: HashedKey<'_>) {
        let offset = self.bucket_of(key) * size_of::<filter::Bucket>();
        prefetch(self.file.address(self.contents.key_filter.wrapping_add(offset), 1));
    }

    #[inline]
    pub(crate) fn prefetch_slot(&self, key: HashedKey<'_>) {
        let offset = filter::bucket_of(key.hash, self.key_table.slot_count) * size_of::<Slot>();
        prefetch(self.file.address(self.contents.key_table.wrapping_add(offset), 1));
    }
}
