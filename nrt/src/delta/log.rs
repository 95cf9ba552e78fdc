//! A delta's versions in the order of their commits.

use std::{
    iter,
    sync::{Arc, atomic::Ordering::Acquire},
};

use esker_index::{HashedKey, RangeTombstone};
use esker_model::{Timestamp, Version, VersionId};

use super::{Delta, Entry, lock};

/// A key's versions are linked from new to old, so they are turned round this many at a time.
const STRIDE: u32 = 128;

impl Delta {
    /// Those whose ids are not below `first`.
    pub fn log_from(&self, first: VersionId) -> impl Iterator<Item = Version<'_>> {
        (self.count_before(first)..self.length()).map(|ordinal| self.entry(ordinal).row().version())
    }

    /// The newest commit here that is at or below `limit`.
    pub fn last_commit(&self, limit: Timestamp) -> Option<Timestamp> {
        Some(self.entry(self.count_before(VersionId::after(limit)).checked_sub(1)?).commit_ts)
    }

    /// Of a commit that has a version here.
    pub fn attribution_of(&self, commit_ts: Timestamp) -> Arc<[u8]> {
        let runs = lock(&self.attributions);
        let begun = &runs[..runs.partition_point(|run| run.0 <= commit_ts)];
        begun.last().map(|run| Arc::clone(&run.1)).unwrap_or_default()
    }

    fn count_before(&self, id: VersionId) -> u32 {
        let (mut start, mut end) = (0, self.length());
        while start < end {
            let middle = start.midpoint(end);
            if self.entry(middle).row().id() < id { start = middle + 1 } else { end = middle }
        }
        start
    }

    /// Those of one key that were not committed before `first`.
    pub fn versions_of<'a>(
        &'a self,
        key: HashedKey<'_>,
        first: Timestamp,
    ) -> impl Iterator<Item = Version<'a>> + use<'a> {
        self.find(key).into_iter().flat_map(move |oldest| {
            let newest = self.entry(self.entry(oldest).newest.load(Acquire));
            let skipped = self.winning_ordinal(oldest, first.previous());
            let start = skipped.map_or(0, |ordinal| self.entry(ordinal).depth + 1);
            (start..=newest.depth).step_by(STRIDE as usize).flat_map(move |depth| {
                let last = self.ancestor(newest, depth + STRIDE - 1);
                let older = |it: &&'a Entry| (it.depth > depth).then(|| self.entry(it.previous));
                let stride: Vec<_> = iter::successors(Some(last), older).collect();
                stride.into_iter().rev().map(|entry| entry.row().version())
            })
        })
    }

    /// The range tombstones above `commit_ts` that cover the key, in no order.
    pub fn range_tombstones_over(&self, key: &[u8], commit_ts: Timestamp) -> Vec<RangeTombstone> {
        lock(&self.range_tombstones).over(key, commit_ts)
    }

    /// The newest version from `entry` back that has at most `depth` older ones.
    fn ancestor<'a>(&'a self, mut entry: &'a Entry, depth: u32) -> &'a Entry {
        while entry.depth > depth {
            let far = self.entry(entry.jump);
            entry = if far.depth >= depth { far } else { self.entry(entry.previous) };
        }
        entry
    }
}
