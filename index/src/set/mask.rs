//! Which of a set's puts are their key's winner at a snapshot, worked out without a key lookup.
//!
//! A mask is the rule of [`visibility`](crate::visibility), less expiry, for all rows at once.
//!
//! The answer for a snapshot never changes, so masks are cached for as long as their set lives,
//! and the mask of the present is carried forward by applying only the newer supersessions.

use std::sync::Arc;

use esker_model::{Timestamp, VersionId};
use fixedbitset::FixedBitSet;

use super::{ExtentSet, mask_cache::Mask, supersessions::Supersessions};
use crate::{Access, Read, Run, Source, Supersession, Work, Workspace, visibility::has_happened};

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
                let mut passed = 0;
                for record in self.superseded_in(set, access)? {
                    if has_happened(record.at, snapshot)
                        && let Some(ordinal) = self.find(record.target, &mut passed, access)?
                        && mask.winners.contains(ordinal)
                    {
                        Arc::make_mut(&mut mask.winners).remove(ordinal);
                        mask.count -= 1;
                    }
                }
                if !set.range_tombstones.is_empty() {
                    let winners = Arc::make_mut(&mut mask.winners);
                    self.delete_range(set, snapshot, winners, access)?;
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
        if snapshot >= self.window.last && !self.is_cut() {
            committed.insert_range(..);
        } else {
            let early = 0..self.commits_before(VersionId::after(snapshot), access)? as usize;
            let ordinals = self.contents.commits.rows(&self.file, early, access)?;
            committed.extend(ordinals.map(|ordinal| ordinal.get(0) as usize));
        }
        Ok(committed)
    }

    fn own_mask(&self, snapshot: Timestamp, access: Access) -> Read<Mask> {
        let mut winners = self.committed_by(snapshot, access)?;
        let past = self.key_count()..self.version_count();
        if snapshot >= self.window.last && !self.is_cut() {
            winners.remove_range(past.start as usize..);
        } else {
            // From old to new, so that each row's successor still says whether it has been committed.
            for ordinal in past.clone().rev() {
                let rank = self.record(ordinal, access)?.link();
                let is_first =
                    ordinal == past.start || self.record(ordinal - 1, access)?.link() != rank;
                if winners.contains(if is_first { rank } else { ordinal - 1 } as usize) {
                    winners.remove(ordinal as usize);
                }
            }
        }
        self.tombstones(access)?.for_each(|ordinal| winners.remove(ordinal as usize));
        self.delete_range(self, snapshot, &mut winners, access)?;
        Ok(Mask { snapshot, count: winners.count_ones(..) as u64, winners: winners.into() })
    }

    /// All its records, for a set that is to take its place. For helper threads.
    pub fn supersessions(&self, workspace: &Arc<dyn Workspace>) -> Read<Supersessions> {
        let mut records = Supersessions::new(workspace);
        for record in self.contents.supersessions.all(&self.file, Access::Helper)? {
            let target =
                VersionId { commit_ts: Timestamp(record.get(0)), position: record.get(1) as u32 };
            let at = self.stamp.on(record.get(2));
            if at <= self.window.last {
                records.push(Supersession { target, at })?;
            }
        }
        Ok(records)
    }

    /// The records of `newer` whose targets lie in this set's window, in the order of those.
    pub(crate) fn superseded_in<'a>(
        &self,
        newer: &'a Self,
        access: Access,
    ) -> Read<impl Iterator<Item = Supersession> + use<'a>> {
        let records = &newer.contents.supersessions;
        let ours = records.count_while(&newer.file, access, |it| it.get(0) < self.window.first.0)?
            ..records.count_while(&newer.file, access, |it| it.get(0) <= self.window.last.0)?;
        let records = records.rows(&newer.file, ours, access)?.map(|record| Supersession {
            target: VersionId {
                commit_ts: Timestamp(record.get(0)),
                position: record.get(1) as u32,
            },
            at: newer.stamp.on(record.get(2)),
        });
        // A branch may have cut that commit off.
        Ok(records.filter(|it| !newer.is_cut() || it.at <= newer.window.last))
    }

    /// A version's ordinal, if it is still here. `passed` counts versions that were committed before it.
    pub(crate) fn find(
        &self,
        id: VersionId,
        passed: &mut u32,
        access: Access,
    ) -> Read<Option<usize>> {
        *passed = self.commits_before_from(*passed, id, access)?;
        let next = (*passed < self.version_count()).then(|| self.commit(*passed, access));
        Ok(next.transpose()?.filter(|it| it.0 == id).map(|it| it.1 as usize))
    }
}
