//! What a delta adds to a count.
//!
//! Each version adds one if it is visible and takes one away if the version that it superseded
//! was. Over a key's versions that sums to: its winner here, less its winner in the older layers.
//! The latter is looked up when a count first needs it, so writes never read.
//!
//! This applies the rule of [`esker_index::visibility`] but for range tombstones: the delta must
//! have none at the snapshot, and the caller applies those of the older layers.

use std::sync::atomic::Ordering::Relaxed;

use esker_index::{
    Access, HashedKey, Read, Run, Work,
    visibility::{has_happened, hidden_from, is_unexpired_put},
};
use esker_model::{KeyRange, Timestamp};

use super::{Delta, Entry, lock, running_count::RunningCount};

/// Marks a predecessor that has not been looked up. One with this very expiry is looked up again.
pub const UNKNOWN: u64 = 1;

/// Gives `hidden_from` of a key's newest version in the older layers, or zero if it has none.
type Older<'a> = &'a dyn Fn(HashedKey<'_>) -> Read<Timestamp>;

impl Delta {
    /// How many more keys in `range` are visible at `snapshot` than the older layers alone show.
    pub fn count_change(
        &self,
        range: &KeyRange,
        snapshot: Timestamp,
        access: Access,
        older: Older<'_>,
    ) -> Read<i64> {
        if range.is_all() {
            return self.change_over_all(snapshot, access, older);
        }
        let mut change = 0;
        for run in self.sorted_runs(access)? {
            let ranks = run.ranks(range, access)?;
            access.allow(Work::LookedUpKeys(ranks.len()))?;
            for first in ranks.map(|rank| run.first_entry(rank)) {
                if let Some(winner) = self.winner_of(first, snapshot) {
                    let was_visible =
                        !has_happened(self.superseded(self.entry(first), older)?, snapshot);
                    change +=
                        i64::from(is_unexpired_put(&winner, snapshot)) - i64::from(was_visible);
                }
            }
        }
        Ok(change)
    }

    fn change_over_all(&self, snapshot: Timestamp, access: Access, older: Older<'_>) -> Read<i64> {
        let kept = *lock(&self.count);
        let holds = (kept.snapshot..kept.valid_until).contains(&snapshot);
        let mut count = RunningCount { snapshot, ..if holds { kept } else { Default::default() } };

        let ahead = (count.covered..self.length()).map(|ordinal| self.entry(ordinal));
        for (done, entry) in
            ahead.take_while(|entry| has_happened(entry.commit_ts, snapshot)).enumerate()
        {
            access.allow(Work::LookedUpKeys(done + 1))?;
            count.weigh(hidden_from(&entry.row().version()), 1);
            count.weigh(self.superseded(entry, older)?, -1);
            count.covered += 1;
        }
        if snapshot > kept.snapshot {
            *lock(&self.count) = count;
        }
        Ok(count.change)
    }

    /// `hidden_from` of the version that `entry` superseded.
    fn superseded(&self, entry: &Entry, older: Older<'_>) -> Read<Timestamp> {
        if entry.depth > 0 {
            return Ok(hidden_from(&self.entry(entry.previous).row().version()));
        }
        if entry.predecessor.load(Relaxed) == UNKNOWN {
            entry.predecessor.store(older(HashedKey::new(entry.row().key()))?.0, Relaxed);
        }
        Ok(Timestamp(entry.predecessor.load(Relaxed)))
    }
}
