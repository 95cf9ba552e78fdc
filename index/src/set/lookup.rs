//! Finding a set's current rows: by hash for a get, by rank for a scan or a merge.

use esker_model::{Timestamp, Version, VersionId};
use zerocopy::little_endian::U64;

use super::{
    ExtentSet, filter,
    format::{KEY_SAMPLE_SPACING, KeySample, Section, key_sample},
    key_table::{self, Slot},
};
use crate::{
    Access, HashedKey, Read, Run, Source, Stored, Window,
    bisect::partition_point,
    row::{self, Row},
};

/// A current row whose body has not been verified, and so is not part of `row`.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub row: Row<'a>,
    pub offset: usize,
    total_bytes: usize,
}

impl ExtentSet {
    /// False only if no version of the key is here.
    #[inline]
    pub(crate) fn may_hold(&self, key: HashedKey<'_>, access: Access) -> Read<bool> {
        let buckets = self.entry_count::<filter::Bucket>(Section::KeyFilter);
        let bucket =
            self.entry(Section::KeyFilter, filter::bucket_of(key.hash, buckets), access)?;
        Ok(filter::may_hold(&bucket, key.hash))
    }

    /// The offset of the first row whose key may have this hash.
    #[inline]
    pub(super) fn first_candidate(&self, hash: u64, access: Access) -> Read<Option<usize>> {
        for index in key_table::probe(hash, self.entry_count::<Slot>(Section::KeyTable)) {
            let slot = self.entry(Section::KeyTable, index, access)?;
            if slot == Slot::ZERO {
                break;
            }
            if let Some(offset) = key_table::candidate(slot, hash) {
                return Ok(Some(offset));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(crate) fn find_head(&self, key: HashedKey<'_>, access: Access) -> Read<Option<Head<'_>>> {
        for index in key_table::probe(key.hash, self.entry_count::<Slot>(Section::KeyTable)) {
            let slot = self.entry(Section::KeyTable, index, access)?;
            if slot == Slot::ZERO {
                break;
            }
            if let Some(offset) = key_table::candidate(slot, key.hash) {
                let head = self.head_at(offset, access)?;
                if head.row.key() == key.bytes {
                    return Ok(Some(head));
                }
            }
        }
        Ok(None)
    }

    #[inline]
    pub(crate) fn winner_under<'a>(
        &'a self,
        head: Head<'a>,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        if head.row.id().commit_ts <= snapshot {
            return Ok(Some(self.whole_row(head, access)?.version()));
        }
        self.past_winner(head.row, snapshot, access)
    }

    #[inline]
    pub(crate) fn head(&self, rank: u32, access: Access) -> Read<Head<'_>> {
        self.head_at(self.row_offset(rank, access)?, access)
    }

    #[inline]
    pub(super) fn row_offset(&self, rank: u32, access: Access) -> Read<usize> {
        Ok(self.entry::<U64>(Section::RowOffsets, rank as usize, access)?.get() as usize)
    }

    #[inline]
    fn head_at(&self, offset: usize, access: Access) -> Read<Head<'_>> {
        let header = self.blocks.read(offset, row::HEADER_BYTES, access)?;
        let (head_bytes, total_bytes) = Row::measure(header).expect("the header is whole");
        let row = Row::new(self.blocks.read(offset, head_bytes, access)?).stamped(self.stamp);
        Ok(Head { row, offset, total_bytes })
    }

    #[inline]
    pub(super) fn whole_row(&self, head: Head<'_>, access: Access) -> Read<Row<'_>> {
        Ok(Row::new(self.blocks.read(head.offset, head.total_bytes, access)?).stamped(self.stamp))
    }
}

impl Run for ExtentSet {
    fn key_count(&self) -> u32 {
        self.current_count()
    }

    fn key(&self, rank: u32, access: Access) -> Read<&[u8]> {
        Ok(self.head(rank, access)?.row.key())
    }

    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32> {
        let wanted = key_sample(key);
        let sample_at = |index| self.entry::<KeySample>(Section::KeySamples, index, access);
        let samples = self.entry_count::<KeySample>(Section::KeySamples);
        let below = partition_point(0..samples, |index| Ok(sample_at(index)? < wanted))?;
        let mut not_above = below;
        if below < samples && sample_at(below)? == wanted {
            not_above = partition_point(below..samples, |index| Ok(sample_at(index)? == wanted))?;
        }
        let spacing = KEY_SAMPLE_SPACING as usize;
        let end = (not_above * spacing).min(self.current_count() as usize);
        let ranks = below.saturating_sub(1) * spacing..end;
        Ok(partition_point(ranks, |rank| Ok(self.key(rank as u32, access)? < key))? as u32)
    }

    fn winner(&self, rank: u32, snapshot: Timestamp, access: Access) -> Read<Option<Version<'_>>> {
        self.winner_under(self.head(rank, access)?, snapshot, access)
    }
}

impl Source for ExtentSet {
    #[inline]
    fn window(&self) -> Window {
        self.window
    }

    fn version_count(&self) -> u32 {
        self.current_count() + self.past_count()
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32)) -> Read<()> {
        visit(rank);
        let past = self.head(rank, Access::Helper)?.row.past();
        past.for_each(|index| visit(self.current_count() + index));
        Ok(())
    }

    fn stored(&self, ordinal: u32) -> Read<Stored<'_>> {
        let access = Access::Helper;
        match ordinal.checked_sub(self.current_count()) {
            None => Ok(self.whole_row(self.head(ordinal, access)?, access)?.stored()),
            Some(index) => Ok(self.past_row(index, access)?.stored),
        }
    }

    fn committed(&self, index: u32) -> Read<(VersionId, u32)> {
        self.commit(index, Access::Helper)
    }
}
