//! Which of a set's puts are their key's winner at a snapshot, worked out without a key lookup.
//!
//! A mask is the rule of [`visibility`](crate::visibility), less expiry, for all rows at once.
//!
//! The answer for a snapshot never changes, so masks are cached for as long as their set lives,
//! and the mask of the present is carried forward by applying only the newer supersessions.

use std::sync::Arc;

use esker_model::Timestamp;
use fixedbitset::FixedBitSet;
use zerocopy::little_endian::U32;

use super::{
    ExtentSet,
    format::{CommitEntry, PastEntry, Section, SupersessionEntry},
    mask_cache::Mask,
};
use crate::{Access, Read, Source, Supersession, Work, visibility::has_happened};

impl ExtentSet {
    /// `newer` are the sets that follow this one, and they must cover every commit up to `snapshot`.
    pub(crate) fn mask(
        &self,
        snapshot: Timestamp,
        newer: &[Arc<Self>],
        access: Access,
    ) -> Read<Mask> {
        let start = match self.masks.at_or_below(snapshot) {
            Some(mask) if mask.snapshot == snapshot => return Ok(mask),
            // Past the window, winners are only ever lost.
            cached => cached.filter(|mask| mask.snapshot >= self.window.last),
        };
        access.allow(Work::Unbounded)?;
        // The sets of a bulk commit may share this set's last timestamp.
        let applied_through = start.as_ref().map(|mask| mask.snapshot);
        let mut mask = match start {
            Some(mask) => mask,
            None => self.own_mask(snapshot.min(self.window.last), access)?,
        };
        for set in newer {
            if Some(set.window.last) > applied_through && set.window.first <= snapshot {
                self.for_each_superseded(set, access, |record, ordinal| {
                    if has_happened(record.at, snapshot) && mask.winners.contains(ordinal) {
                        Arc::make_mut(&mut mask.winners).remove(ordinal);
                        mask.count -= 1;
                    }
                })?;
                if !set.erasures.is_empty() {
                    let winners = Arc::make_mut(&mut mask.winners);
                    self.erase(set, snapshot, winners, access)?;
                    mask.count = winners.count_ones(..) as u64;
                }
            }
        }
        mask.snapshot = snapshot;
        self.masks.keep(mask.clone());
        Ok(mask)
    }

    /// The ordinals of the versions committed at or below `snapshot`.
    pub(crate) fn committed_by(&self, snapshot: Timestamp, access: Access) -> Read<FixedBitSet> {
        let mut committed = FixedBitSet::with_capacity(self.version_count() as usize);
        if snapshot >= self.window.last {
            committed.insert_range(..);
        } else {
            let commits = self.whole::<CommitEntry>(Section::Commits, access)?;
            let early = commits
                .iter()
                .take_while(|entry| has_happened(entry.id.get(self.stamp).commit_ts, snapshot));
            committed.extend(early.map(|entry| entry.ordinal.get() as usize));
        }
        Ok(committed)
    }

    fn own_mask(&self, snapshot: Timestamp, access: Access) -> Read<Mask> {
        let mut winners = self.committed_by(snapshot, access)?;
        let first_past = self.current_count() as usize;
        if snapshot >= self.window.last {
            winners.remove_range(first_past..);
        } else {
            let past = self.whole::<PastEntry>(Section::PastIndex, access)?;
            for (ordinal, entry) in (first_past..).zip(past) {
                if has_happened(Timestamp(entry.superseded_at.get()), snapshot) {
                    winners.remove(ordinal);
                }
            }
        }
        for ordinal in self.whole::<U32>(Section::Tombstones, access)? {
            winners.remove(ordinal.get() as usize);
        }
        self.erase(self, snapshot, &mut winners, access)?;
        Ok(Mask { snapshot, count: winners.count_ones(..) as u64, winners: winners.into() })
    }

    /// Visits each record of `newer` whose target is still here, with the target's ordinal.
    pub(crate) fn for_each_superseded(
        &self,
        newer: &Self,
        access: Access,
        mut visit: impl FnMut(Supersession, usize),
    ) -> Read<()> {
        let count_while = |holds: &dyn Fn(Timestamp) -> bool| {
            newer.count_while(Section::Supersessions, access, |entry: SupersessionEntry| {
                holds(entry.get(newer.stamp).target.commit_ts)
            })
        };
        let ours = count_while(&|target| target < self.window.first)?..count_while(&|target| {
            target <= self.window.last
        })?;
        if ours.is_empty() {
            return Ok(());
        }
        let records = newer.entries::<SupersessionEntry>(Section::Supersessions, ours, access)?;
        let mut commits = self.whole::<CommitEntry>(Section::Commits, access)?;
        for record in records.iter().map(|entry| entry.get(newer.stamp)) {
            commits = skip_while(commits, |entry| entry.id.get(self.stamp) < record.target);
            if let Some(target) =
                commits.first().filter(|entry| entry.id.get(self.stamp) == record.target)
            {
                visit(record, target.ordinal.get() as usize);
            }
        }
        Ok(())
    }
}

/// Gallops, so that joining two sorted lists costs little whichever is the longer.
fn skip_while<T>(sorted: &[T], holds: impl Fn(&T) -> bool) -> &[T] {
    let mut reach = 1;
    while sorted.get(reach).is_some_and(&holds) {
        reach *= 2;
    }
    &sorted[sorted[..reach.min(sorted.len())].partition_point(holds)..]
}
