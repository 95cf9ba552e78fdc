//! Finding a set's keys: by hash for a get, by rank for a scan or a merge.

use esker_model::{Timestamp, Version};

use super::{
    ExtentSet, filter,
    key_block::{BLOCK_KEYS, KeyBlock},
    key_table::Slot,
};
use crate::{Access, Columns, HashedKey, Read, Run, SplitKey, bisect::partition_point};

/// A scan asks for the body of the key that is this far ahead.
const BODIES_AHEAD: u32 = 3;

impl ExtentSet {
    /// False only if no version of the key is here.
    #[inline]
    pub(crate) fn may_hold(&self, key: HashedKey<'_>, access: Access) -> Read<bool> {
        let index = self.bucket_of(key);
        let bucket = self.file.array(self.contents.key_filter, index..index + 1, access)?;
        Ok(filter::may_hold(&bucket[0], key.hash))
    }

    #[inline]
    pub(crate) fn rank_of(&self, key: HashedKey<'_>, access: Access) -> Read<Option<u32>> {
        self.find_candidate(key.hash, access, |rank| {
            // The record is on its way while the key is compared.
            self.contents.records.prefetch(&self.file, rank as usize);
            Ok(self.key(rank, access)?.is(key.bytes))
        })
    }

    /// The first rank whose key may have this hash, and that `is_wanted`.
    #[inline]
    pub(super) fn find_candidate(
        &self,
        hash: u64,
        access: Access,
        is_wanted: impl Fn(u32) -> Read<bool>,
    ) -> Read<Option<u32>> {
        for index in self.key_table.probe(hash) {
            let slot: Slot = self.file.array(self.contents.key_table, index..index + 1, access)?[0];
            if slot == Slot::ZERO {
                break;
            }
            if let Some(rank) = self.key_table.candidate(slot, hash)
                && is_wanted(rank)?
            {
                return Ok(Some(rank));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(super) fn bucket_of(&self, key: HashedKey<'_>) -> usize {
        filter::bucket_of(key.hash, filter::bucket_count(self.key_count() as usize))
    }

    /// Where a block of keys starts, and its length.
    #[inline]
    pub(super) fn key_block_at(&self, block: usize, access: Access) -> Read<(usize, usize)> {
        let mut ends = self.contents.key_blocks.rows(&self.file, block..block + 2, access)?;
        let [start, end] = [(); 2].map(|()| ends.next().expect("there are two").get(0) as usize);
        Ok((start, end.wrapping_sub(start)))
    }
}

impl Run for ExtentSet {
    #[inline]
    fn key_count(&self) -> u32 {
        self.contents.key_count
    }

    #[inline]
    fn key(&self, rank: u32, access: Access) -> Read<SplitKey<'_>> {
        let (block, index) = (rank as usize / BLOCK_KEYS, rank as usize % BLOCK_KEYS);
        let (start, length) = self.key_block_at(block, access)?;
        let count = BLOCK_KEYS.min(self.key_count() as usize - block * BLOCK_KEYS);
        let key = KeyBlock::parse(self.file.read(start, length, access)?, count)
            .and_then(|it| it.key(index));
        key.ok_or_else(|| self.file.damage(start, "a block of keys is cut short"))
    }

    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32> {
        let is_below = |rank: usize| Ok(self.key(rank as u32, access)?.compare(key).is_lt());
        Ok(partition_point(0..self.key_count() as usize, is_below)? as u32)
    }

    fn winner<'a>(
        &'a self,
        (rank, key): (u32, &'a [u8]),
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        // Neighbouring keys have their bodies in many row files.
        if rank + BODIES_AHEAD < self.key_count() {
            self.prefetch_body(rank + BODIES_AHEAD);
        }
        self.winner_of((rank, key), snapshot, columns, access)
    }
}
