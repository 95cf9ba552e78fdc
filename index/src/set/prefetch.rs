//! Looks many keys up together. Each step is a loop of its own, so that its cache misses overlap.

use std::sync::Arc;

use esker_model::pace::{give_way, give_way_at};
use smallvec::SmallVec;

use super::{ExtentSet, filter, format::Section, key_table::Slot};
use crate::{
    Access, HashedKey, Read,
    row::{self, Row},
    simd::prefetch,
};

/// Older sets than these are left to the get.
const NEWEST_SETS: usize = 16;
/// Further into a row, the processor reads ahead by itself.
const ROW_BYTES: usize = 512;

/// The keys whose misses are in flight together.
const GROUP: usize = 32;

type Group<T> = SmallVec<[T; GROUP]>;

/// Brings into the cache what the gets of `keys` are about to read. It runs on a core, and leaves
/// whatever is not resident, or is damaged, for the get itself to find. `sets` are oldest first.
pub fn prefetch_gets(sets: &[Arc<ExtentSet>], keys: &[&[u8]]) {
    let mut unplaced: Group<_> = keys.iter().map(|key| HashedKey::new(key)).collect();
    let mut placed = Group::<(&ExtentSet, HashedKey<'_>)>::new();
    for set in sets.iter().rev().take(NEWEST_SETS) {
        unplaced
            .iter()
            .for_each(|key| set.prefetch_home::<filter::Bucket>(Section::KeyFilter, key));
        unplaced.retain(|key| {
            let is_likely = matches!(set.may_hold(*key, Access::Core), Ok(true));
            if is_likely {
                placed.push((set, *key));
            }
            !is_likely
        });
    }
    placed.iter().for_each(|(set, key)| set.prefetch_home::<Slot>(Section::KeyTable, key));

    let mut rows = Group::new();
    for (set, key) in placed {
        if let Ok(Some(offset)) = set.first_candidate(key.hash, Access::Core) {
            rows.push((set, offset));
        }
    }
    // Most of these miss the TLB too, and a tight loop keeps the page walks going side by side.
    let headers: Group<_> =
        rows.iter().map(|&(set, at)| set.blocks.address(at..at + row::HEADER_BYTES)).collect();
    headers.into_iter().for_each(prefetch);
    for (set, offset) in rows {
        let header = set.blocks.read(offset, row::HEADER_BYTES, Access::Core);
        if let Some((_, bytes)) = header.ok().and_then(Row::measure) {
            prefetch(set.blocks.address(offset..offset + bytes.min(ROW_BYTES)));
        }
    }
}

impl ExtentSet {
    /// Takes out the keys that have a row here, and shows its head. For helper threads.
    pub(crate) fn take_held<T: Copy>(
        &self,
        keys: &mut Vec<(HashedKey<'_>, T)>,
        mut visit: impl FnMut(Row<'_>, T),
    ) -> Read<()> {
        let (mut likely, mut kept) = (Vec::new(), 0);
        for index in 0..keys.len() {
            give_way_at(index);
            if let Some((later, _)) = keys.get(index + GROUP) {
                self.prefetch_home::<filter::Bucket>(Section::KeyFilter, later);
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
            for (key, _) in group {
                self.prefetch_home::<Slot>(Section::KeyTable, key);
                prefetch(key.bytes);
            }
            let mut heads = Group::new();
            for (key, _) in group {
                let (offset, bytes) = (
                    self.first_candidate(key.hash, Access::Helper)?,
                    row::HEADER_BYTES + key.bytes.len(),
                );
                heads.extend(offset.map(|at| self.blocks.address(at..at + bytes)));
            }
            heads.into_iter().for_each(prefetch);
            for &(key, payload) in group {
                match self.find_head(key, Access::Helper)? {
                    Some(head) => visit(head.row, payload),
                    None => keys.push((key, payload)),
                }
            }
        }
        Ok(())
    }

    /// The entry of a hashed section at which the search for `key` starts.
    #[inline]
    fn prefetch_home<T>(&self, section: Section, key: &HashedKey<'_>) {
        let index = filter::bucket_of(key.hash, self.entry_count::<T>(section));
        let start = self.section(section).start + index * size_of::<T>();
        prefetch(self.blocks.address(start..start + 1));
    }
}
