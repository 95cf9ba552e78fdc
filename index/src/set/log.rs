//! A set's versions in the order of their commits.

use esker_model::{COMMIT_NOTE_KEY, Timestamp, Version, VersionId};

use super::{ExtentSet, contents::COMMIT_SAMPLE_SPACING};
use crate::{
    Access, Columns, Documents, HashedKey, Read, Source, Work,
    bisect::{gallop, partition_point},
    packed::Row,
};

impl ExtentSet {
    /// Those whose ids are not below `first`.
    pub fn log_from(
        &self,
        first: VersionId,
        access: Access,
    ) -> Read<impl Iterator<Item = Read<Version<'_>>>> {
        let indexes = self.commits_before(first, access)?..self.committed_count();
        Ok(indexes.map(move |index| {
            self.version_at(
                self.ordinal_in_commit_order(index as usize, access)?,
                Columns::All,
                access,
            )
        }))
    }

    /// Those of one key that were not committed before `first`.
    pub fn versions_of<'a>(
        &'a self,
        key: HashedKey<'_>,
        first: Timestamp,
        access: Access,
    ) -> Read<impl Iterator<Item = Read<Version<'a>>> + use<'a>> {
        let (mut newest, mut past) = (self.rank_of(key, access)?, 0..0);
        if let Some(rank) = newest {
            past = self.past_ordinals(&(rank..rank + 1), access)?;
            newest = self.newest(rank, access)?;
            past.start = newest.map_or(past.end, |newest| past.start.max(newest + 1));
            if first > Timestamp::ZERO {
                past.end = self.first_not_after(past.clone(), first.previous(), access)?;
            }
            if let Some(ordinal) = newest
                && self.record(ordinal, access)?.commit_ts() < first
            {
                newest = None;
            }
        }
        Ok(past.rev().chain(newest).map(move |it| self.version_at(it, Columns::All, access)))
    }

    /// The newest commit here that is at or below `limit`.
    pub(crate) fn last_commit(&self, limit: Timestamp, access: Access) -> Read<Option<Timestamp>> {
        let count = self.commits_before(VersionId::after(limit), access)?;
        let last = count.checked_sub(1).map(|index| self.commit(index, access));
        Ok(last.transpose()?.map(|(id, _)| id.commit_ts))
    }

    /// How many versions here have an id below `id`.
    pub fn commits_before(&self, id: VersionId, access: Access) -> Read<u32> {
        Ok(self.commits_before_from(0, id, access)?.min(self.committed_count()))
    }

    /// How many versions of a commit are puts, and how many are tombstones.
    pub fn count_commit(&self, commit_ts: Timestamp, access: Access) -> Read<[u64; 2]> {
        let [start, end] = [VersionId::first_of, VersionId::after]
            .map(|id| self.commits_before(id(commit_ts), access));
        let (indexes, mut counts) = (start?..end?, [0; 2]);
        access.allow(Work::CacheMisses(indexes.len()))?;
        for index in indexes {
            let ordinal = self.ordinal_in_commit_order(index as usize, access)?;
            let is_tombstone = self.record(ordinal, access)?.is_tombstone();
            if !is_tombstone || !self.key_at(ordinal, access)?.is(COMMIT_NOTE_KEY) {
                counts[usize::from(is_tombstone)] += 1;
            }
        }
        Ok(counts)
    }

    /// Of a commit that has a version here.
    pub fn attribution_of(&self, commit_ts: Timestamp, access: Access) -> Read<&[u8]> {
        let has_begun = |run: Row<'_, 3>| run.get(0) <= commit_ts.0;
        let runs = self.contents.attributions.count_while(&self.file, access, has_begun)?;
        let run = self.attribution_run(runs.saturating_sub(1), access)?;
        Ok(run.filter(|run| run.0 <= commit_ts).map_or(&[], |run| run.1))
    }

    pub(super) fn attribution_run(
        &self,
        index: usize,
        access: Access,
    ) -> Read<Option<(Timestamp, &[u8])>> {
        if index >= self.contents.attributions.count() {
            return Ok((index == 0).then_some((self.window.first, &self.stamped_by)));
        }
        let run = self.contents.attributions.row(&self.file, index, access)?;
        let bytes = self.file.read(run.get(1) as usize, run.get(2) as usize, access)?;
        Ok(Some((Timestamp(run.get(0)), bytes)))
    }

    /// The same, given that `known` of them do. It is quick where few others do.
    pub(super) fn commits_before_from(
        &self,
        known: u32,
        id: VersionId,
        access: Access,
    ) -> Read<u32> {
        let (samples, known) = (&self.contents.commit_samples, known as usize);
        let is_sample_before = |index| {
            let sample = samples.row(&self.file, index, access)?;
            Ok((self.stamp.on(sample.get(0)), sample.get(1)) < (id.commit_ts, id.position.into()))
        };
        let ahead = known.div_ceil(COMMIT_SAMPLE_SPACING)..samples.count();
        let end = COMMIT_SAMPLE_SPACING
            * match known {
                0 => partition_point(ahead, is_sample_before)?,
                _ => gallop(ahead, is_sample_before)?,
            };
        let start = known.max((end + 1).saturating_sub(COMMIT_SAMPLE_SPACING));
        let between = start..end.min(self.version_count() as usize);
        Ok(partition_point(between, |index| Ok(self.commit(index as u32, access)?.0 < id))? as u32)
    }

    /// The id and ordinal of the version at `index` in commit order.
    pub fn commit(&self, index: u32, access: Access) -> Read<(VersionId, u32)> {
        let ordinal = self.ordinal_in_commit_order(index as usize, access)?;
        Ok((self.record(ordinal, access)?.id(), ordinal))
    }

    #[inline]
    pub(super) fn ordinal_in_commit_order(&self, index: usize, access: Access) -> Read<u32> {
        Ok(self.contents.commits.row(&self.file, index, access)?.get(0) as u32)
    }
}
