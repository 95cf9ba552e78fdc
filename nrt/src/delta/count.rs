//! What a delta adds to a count.
//!
//! Each version adds one if it is visible and takes one away if the version that it superseded
//! was. Over a key's versions that sums to: its winner here, less its winner in the older layers.
//! The latter is looked up when a count first needs it, so writes never read.

use std::sync::atomic::Ordering::Relaxed;

use esker_index::{Access, HashedKey, Read, Run, Work};
use esker_model::{KeyRange, Timestamp};

use super::{Delta, Entry, lock};

/// Marks a predecessor that has not been looked up. One with this very expiry is looked up again.
pub const UNKNOWN: u64 = 1;

/// The count over all keys, which the next one carries forward.
#[derive(Clone, Copy)]
pub struct RunningCount {
    snapshot: Timestamp,
    /// The first later snapshot at which a counted version expires.
    valid_until: Timestamp,
    covered: u32,
    change: i64,
}

impl Default for RunningCount {
    fn default() -> Self {
        Self { snapshot: Timestamp::ZERO, valid_until: Timestamp::MAX, covered: 0, change: 0 }
    }
}

impl RunningCount {
    fn weigh(&mut self, hidden_from: Timestamp, weight: i64) {
        if self.snapshot < hidden_from {
            self.change += weight;
            self.valid_until = self.valid_until.min(hidden_from);
        }
    }
}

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
                    let was_visible = snapshot < self.superseded(self.entry(first), older)?;
                    change += i64::from(winner.is_visible_at(snapshot)) - i64::from(was_visible);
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
        for (done, entry) in ahead.take_while(|entry| entry.commit_ts <= snapshot).enumerate() {
            access.allow(Work::LookedUpKeys(done + 1))?;
            count.weigh(entry.row().version().hidden_from(), 1);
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
            return Ok(self.entry(entry.previous).row().version().hidden_from());
        }
        if entry.predecessor.load(Relaxed) == UNKNOWN {
            entry.predecessor.store(older(HashedKey::new(entry.row().key()))?.0, Relaxed);
        }
        Ok(Timestamp(entry.predecessor.load(Relaxed)))
    }
}
