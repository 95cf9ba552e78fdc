//! A collection's sets, oldest first, read as one.

use std::{ops::Range, sync::Arc};

use esker_model::{KeyRange, Timestamp, Version, VersionId, pace::give_way_at};
use fixedbitset::FixedBitSet;

use crate::{
    Access, Columns, Documents, ExtentSet, HashedKey, Live, Read, Run, Source, Supersession,
    Supersessions, Window, Work, Workspace,
    set::{Mask, record::Record},
};

/// A flush looks up this many keys together, so that each set's filter stays in the cache.
const LOOKUP_GROUP: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Chain<'a>(pub &'a [Arc<ExtentSet>]);

impl<'a> Chain<'a> {
    /// The sets that hold any commit at or below `snapshot`.
    #[inline]
    pub fn up_to(self, snapshot: Timestamp) -> Self {
        match self.0.last() {
            Some(last) if last.window().first > snapshot => {
                Self(&self.0[..self.0.partition_point(|set| set.window().first <= snapshot)])
            }
            _ => self,
        }
    }

    /// The key's highest version at or below `snapshot`, visible or not.
    #[inline]
    pub fn winner(
        self,
        key: HashedKey<'a>,
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        self.up_to(snapshot).search(key, access, |index, rank| {
            self.0[index].winner_of((rank, key.bytes), snapshot, columns, access)
        })
    }

    /// Makes gets of these keys cheaper, if they follow at once.
    pub fn prefetch_gets(self, keys: &[&[u8]]) {
        crate::set::prefetch_gets(self.0, keys);
    }

    /// Whether a range tombstone above `commit_ts`, and at or below `snapshot`, covers the key.
    pub fn range_hides(self, key: &[u8], commit_ts: Timestamp, snapshot: Timestamp) -> bool {
        let mut later = self.0.iter().rev().take_while(|set| set.window().last > commit_ts);
        later.any(|set| set.range_tombstones().hides(key, commit_ts, snapshot))
    }

    /// The records for a set of a bulk commit that will follow this chain.
    pub fn superseded_by_bulk(
        self,
        set: &dyn Run,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Supersessions> {
        let mut records = Supersessions::new(workspace);
        let ranks = if self.0.is_empty() { 0..0 } else { 0..set.key_count() };
        for first in ranks.clone().step_by(LOOKUP_GROUP) {
            let key = |rank| Ok(set.key(rank, Access::Helper)?.joined());
            let keys = (first..ranks.end).take(LOOKUP_GROUP).map(key).collect::<Read<Vec<_>>>()?;
            self.add_superseded(keys.iter().map(|key| (&**key, Timestamp::ZERO)), &mut records)?;
        }
        Ok(records)
    }

    /// The records for a bulk commit, `bulk`, of what it supersedes among the commits above `after`.
    pub fn superseded_since(
        self,
        after: Timestamp,
        bulk: Self,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Supersessions> {
        let (mut records, access) = (Supersessions::new(workspace), Access::Helper);
        for set in self.0.iter().filter(|set| set.window().last > after) {
            for index in set.commits_before(VersionId::after(after), access)?..set.committed_count()
            {
                let (target, ordinal) = set.commit(index, access)?;
                let key = set.key_at(ordinal, access)?.joined();
                if bulk.locate(HashedKey::new(&key), access)?.is_some() {
                    records.push(Supersession { target, at: Timestamp::ZERO })?;
                }
            }
        }
        Ok(records)
    }

    /// The place in the chain, and the ordinal there, of the key's newest version.
    pub fn locate(self, key: HashedKey<'_>, access: Access) -> Read<Option<(usize, u32)>> {
        self.search(key, access, |index, rank| {
            Ok(self.0[index].newest(rank, access)?.map(|it| (index, it)))
        })
    }

    /// The current and the past rows of a set that `snapshot` would show if no commit followed.
    pub fn live(self, index: usize, snapshot: Timestamp, access: Access) -> Read<[Live; 2]> {
        let set = &self.0[index];
        let mut past = Arc::unwrap_or_clone(self.mask(index, snapshot, access)?.winners);
        set.expired(snapshot, access)?.for_each(|ordinal| past.remove(ordinal as usize));
        let length = set.key_count() as usize;
        let mut current =
            FixedBitSet::with_capacity_and_blocks(length, past.as_slice().iter().copied());
        past.remove_range(..length);
        // The last word came with the first past rows in it.
        current.difference_with(&past);
        Ok([current, if past.is_clear() { FixedBitSet::new() } else { past }].map(Live::new))
    }

    /// Asks about each set that holds the key, newest first, until one answers. `ask` is given the
    /// set's place and the key's rank.
    #[inline]
    fn search<T>(
        self,
        key: HashedKey<'_>,
        access: Access,
        mut ask: impl FnMut(usize, u32) -> Read<Option<T>>,
    ) -> Read<Option<T>> {
        let is_alone = self.0.len() == 1;
        if !is_alone {
            // The oldest set is the largest, and so the likeliest to have it.
            self.0.iter().take(1).for_each(|set| set.prefetch_slot(key));
            self.0.iter().for_each(|set| set.prefetch_bucket(key));
        }
        for (index, set) in self.0.iter().enumerate().rev() {
            if (is_alone || set.may_hold(key, access)?)
                && let Some(rank) = set.rank_of(key, access)?
                && let Some(found) = ask(index, rank)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// How many keys in `range` would be visible at `snapshot` if no commit followed these sets.
    /// A set's mask and its expired puts together make the rule of [`visibility`](crate::visibility).
    pub fn count(self, range: &KeyRange, snapshot: Timestamp, access: Access) -> Read<u64> {
        let sets = self.up_to(snapshot).0;
        access.allow(Work::RangeSeeks(if range.is_all() { 0 } else { sets.len() }))?;
        let mut total = 0;
        for (index, set) in sets.iter().enumerate() {
            let mask = self.mask(index, snapshot, access)?;
            let mut spans = [0..set.version_count(), 0..0];
            if range.is_all() {
                total += mask.count;
            } else {
                spans[0] = set.ranks(range, access)?;
                if snapshot < set.window().last || set.is_cut() {
                    spans[1] = set.past_ordinals(&spans[0], access)?;
                }
                for span in &spans {
                    access.allow(Work::CountedRows(span.len()))?;
                    total += mask.winners.count_ones(span.start as usize..span.end as usize) as u64;
                }
            }
            let expired = set.expired(snapshot, access)?;
            access.allow(Work::Expiries(expired.len()))?;
            let was_counted = |ordinal: &u32| {
                mask.winners.contains(*ordinal as usize)
                    && spans.iter().any(|span| span.contains(ordinal))
            };
            total -= expired.filter(was_counted).count() as u64;
        }
        Ok(total)
    }

    pub(crate) fn mask(self, index: usize, snapshot: Timestamp, access: Access) -> Read<Mask> {
        // All snapshots past the last set share one mask.
        let end = self.0[self.0.len() - 1].window().last;
        self.0[index].mask(snapshot.min(end), &self.0[index + 1..], access)
    }

    /// The newest commit at or below `limit` that left a version in these sets.
    pub fn last_commit(self, limit: Timestamp, access: Access) -> Read<Option<Timestamp>> {
        for set in self.up_to(limit).0.iter().rev() {
            if let Some(commit_ts) = set.last_commit(limit, access)? {
                return Ok(Some(commit_ts));
            }
        }
        Ok(None)
    }

    /// The first expiry above `after`, or [`Timestamp::MAX`].
    pub fn next_expiry(self, after: Timestamp, access: Access) -> Read<Timestamp> {
        self.0.iter().try_fold(Timestamp::MAX, |soonest, set| {
            Ok(soonest.min(set.next_expiry(after, access)?))
        })
    }

    /// The records for a set that will follow this chain, given each of its keys with the
    /// timestamp of its oldest version there.
    pub fn superseded_by<'k>(
        self,
        keys: impl Iterator<Item = (&'k [u8], Timestamp)>,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Supersessions> {
        let mut records = Supersessions::new(workspace);
        self.add_superseded(keys, &mut records).map(|()| records)
    }

    fn add_superseded<'k>(
        self,
        keys: impl Iterator<Item = (&'k [u8], Timestamp)>,
        records: &mut Supersessions,
    ) -> Read<()> {
        self.for_each_newest(keys, |newest, at| match newest.is_tombstone() {
            true => Ok(()),
            false => Ok(records.push(Supersession { target: newest.id(), at })?),
        })
    }

    /// Whether any of the keys has a version here. For helper threads.
    pub fn holds_any<'k>(self, keys: impl Iterator<Item = &'k [u8]>) -> Read<bool> {
        let mut is_held = false;
        self.for_each_newest(keys.map(|key| (key, ())), |_, ()| {
            is_held = true;
            Ok(())
        })?;
        Ok(is_held)
    }

    /// Shows the record of each key's newest version, if it has one, in no order.
    fn for_each_newest<'k, T: Copy>(
        self,
        keys: impl Iterator<Item = (&'k [u8], T)>,
        mut visit: impl FnMut(Record<'_>, T) -> Read<()>,
    ) -> Read<()> {
        let mut keys = keys.map(|(key, payload)| (HashedKey::new(key), payload)).peekable();
        let mut unfound = Vec::new();
        while !self.0.is_empty() && keys.peek().is_some() {
            unfound.clear();
            unfound.extend(keys.by_ref().take(LOOKUP_GROUP));
            self.0.iter().rev().try_for_each(|set| set.take_held(&mut unfound, &mut visit))?;
        }
        Ok(())
    }

    /// The records of the sets `inputs` that still have a target in an older set. One must outlive
    /// the version that made it: nothing else says that its target is no longer the winner.
    ///
    /// Those made above `horizon` are kept without a look, since compaction has spared their targets.
    /// One whose target has gone all the same does no harm.
    pub fn supersessions_from(
        self,
        inputs: Range<usize>,
        horizon: Timestamp,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Supersessions> {
        let mut records = Supersessions::new(workspace);
        for newer in &self.0[inputs.clone()] {
            for older in &self.0[..inputs.start] {
                let (Window { first, last }, mut passed) = (older.window(), 0);
                for (index, record) in older.superseded_in(newer, Access::Helper)?.enumerate() {
                    give_way_at(index);
                    // A neighbour may share either end of the window.
                    let is_inside =
                        first < record.target.commit_ts && record.target.commit_ts < last;
                    if is_inside && record.at > horizon
                        || older.find(record.target, &mut passed, Access::Helper)?.is_some()
                    {
                        records.push(record)?;
                    }
                }
            }
        }
        Ok(records)
    }
}
