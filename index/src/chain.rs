//! A collection's sets, oldest first, read as one.

use std::{ops::Range, sync::Arc};

use esker_model::{KeyRange, Timestamp, Version, VersionId};
use fixedbitset::FixedBitSet;

use crate::{
    Access, Documents, ExtentSet, HashedKey, Live, Read, Run, Source, Supersession, Work, row::Row,
    set::Mask,
};

/// A flush looks up this many keys together, so that each set's filter stays in the cache.
const LOOKUP_GROUP: usize = 1 << 16;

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
        key: HashedKey<'_>,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        self.up_to(snapshot).search(key, access, |set| match set.find_head(key, access)? {
            Some(head) => set.winner_under(head, snapshot, access),
            None => Ok(None),
        })
    }

    /// Makes gets of these keys cheaper, if they follow at once.
    pub fn prefetch_gets(self, keys: &[&[u8]]) {
        crate::set::prefetch_gets(self.0, keys);
    }

    /// Whether a range tombstone above `commit_ts`, and at or below `snapshot`, covers the key.
    pub fn erases(self, key: &[u8], commit_ts: Timestamp, snapshot: Timestamp) -> bool {
        let mut later = self.0.iter().rev().take_while(|set| set.window().last > commit_ts);
        later.any(|set| set.erasures().hides(key, commit_ts, snapshot))
    }

    /// The records for a set of a bulk commit that will follow this chain.
    pub fn superseded_by_bulk(self, set: &dyn Run) -> Read<Vec<Supersession>> {
        let key = |rank| Ok((set.key(rank, Access::Helper)?, Timestamp::ZERO));
        let ranks = if self.0.is_empty() { 0..0 } else { 0..set.key_count() };
        self.superseded_by(ranks.map(key).collect::<Read<Vec<_>>>()?.into_iter())
    }

    /// The records for a bulk commit, `bulk`, of what it supersedes among the commits above `after`.
    pub fn superseded_since(self, after: Timestamp, bulk: Self) -> Read<Vec<Supersession>> {
        let (mut records, access) = (Vec::new(), Access::Helper);
        for set in self.0.iter().filter(|set| set.window().last > after) {
            for index in set.commits_before(VersionId::after(after), access)?..set.version_count() {
                let (target, ordinal) = set.commit(index, access)?;
                if bulk.newest(HashedKey::new(set.key_at(ordinal, access)?))?.is_some() {
                    records.push(Supersession { target, at: Timestamp::ZERO });
                }
            }
        }
        Ok(records)
    }

    /// The id of the key's newest version, and whether that is a put.
    pub(crate) fn newest(self, key: HashedKey<'_>) -> Read<Option<(VersionId, bool)>> {
        self.search(key, Access::Helper, |set| {
            let head = set.find_head(key, Access::Helper)?;
            Ok(head.map(|head| (head.row.id(), !head.row.is_tombstone())))
        })
    }

    /// The place in the chain, and the ordinal there, of the key's newest version.
    pub fn locate(self, key: HashedKey<'_>, access: Access) -> Read<Option<(usize, u32)>> {
        self.search(key, access, |set| {
            let index = self.0.iter().rposition(|it| std::ptr::eq(&**it, set)).expect("it is here");
            Ok(set.newest_ordinal(key, access)?.map(|ordinal| (index, ordinal)))
        })
    }

    /// The current and the past rows of a set that `snapshot` would show if no commit followed.
    pub fn live(self, index: usize, snapshot: Timestamp, access: Access) -> Read<[Live; 2]> {
        let set = &self.0[index];
        let mut past = Arc::unwrap_or_clone(self.mask(index, snapshot, access)?.winners);
        set.expired(snapshot, access)?
            .iter()
            .for_each(|put| past.remove(put.ordinal.get() as usize));
        let length = set.key_count() as usize;
        let mut current =
            FixedBitSet::with_capacity_and_blocks(length, past.as_slice().iter().copied());
        past.remove_range(..length);
        // The last word came with the first past rows in it.
        current.difference_with(&past);
        Ok([current, if past.is_clear() { FixedBitSet::new() } else { past }].map(Live::new))
    }

    /// Asks the sets that may hold the key, newest first, until one answers.
    #[inline]
    fn search<T>(
        self,
        key: HashedKey<'_>,
        access: Access,
        mut ask: impl FnMut(&'a ExtentSet) -> Read<Option<T>>,
    ) -> Read<Option<T>> {
        if let [only] = self.0 {
            return ask(only);
        }
        for set in self.0.iter().rev() {
            if set.may_hold(key, access)?
                && let Some(found) = ask(set)?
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
                if snapshot < set.window().last {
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
            total -= expired.iter().map(|put| put.ordinal.get()).filter(was_counted).count() as u64;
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
    ) -> Read<Vec<Supersession>> {
        let mut records = Vec::new();
        self.for_each_newest(keys, |row, at| {
            if !row.is_tombstone() {
                records.push(Supersession { target: row.id(), at });
            }
        })?;
        Ok(records)
    }

    /// Whether any of the keys has a version here. For helper threads.
    pub fn holds_any<'k>(self, keys: impl Iterator<Item = &'k [u8]>) -> Read<bool> {
        let mut is_held = false;
        self.for_each_newest(keys.map(|key| (key, ())), |_, ()| is_held = true).map(|()| is_held)
    }

    /// Shows the head of each key's newest version, if it has one, in no order.
    fn for_each_newest<'k, T: Copy>(
        self,
        keys: impl Iterator<Item = (&'k [u8], T)>,
        mut visit: impl FnMut(Row<'_>, T),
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
    pub fn supersessions_from(self, inputs: Range<usize>) -> Read<Vec<Supersession>> {
        let mut records = Vec::new();
        for newer in &self.0[inputs.clone()] {
            for older in &self.0[..inputs.start] {
                older
                    .for_each_superseded(newer, Access::Helper, |record, _| records.push(record))?;
            }
        }
        Ok(records)
    }
}
