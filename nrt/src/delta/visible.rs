//! Which versions of every layer one snapshot shows, as bits by ordinal.
//!
//! Sets know what they supersede. A delta does not, since writes never read: its keys are looked
//! up here, once, when a search first needs them. A later snapshot is reached from an earlier one
//! by applying only what lies between them. So the rule of [`esker_index::visibility`] is applied
//! event by event: a commit sets a bit, and a supersession, an expiry or a range tombstone clears it.

use std::sync::{Arc, Mutex, atomic::Ordering::Acquire};

use esker_index::{
    Access, Chain, Erased, HashedKey, Live, RangeTombstone, Read, Run, Source, Work,
    visibility::{has_happened, is_unexpired_put},
};
use esker_model::{COMMIT_NOTE_KEY, Timestamp};

use super::{Delta, lock};

/// How many snapshots are kept.
const CACHED: usize = 4;

#[derive(Clone)]
pub struct Visible {
    snapshot: Timestamp,
    /// The current and the past rows of each set that the snapshot reaches.
    pub sets: Vec<[Arc<Live>; 2]>,
    pub deltas: Vec<Arc<Live>>,
    /// For each delta, how many entries have been applied.
    applied: Vec<u32>,
    /// No live version of a delta expires before this.
    next_expiry: Timestamp,
}

/// For one list of sets and deltas. A clone starts out empty, as it is made to be changed.
#[derive(Default)]
pub struct VisibleCache(Arc<Mutex<Vec<Arc<Visible>>>>);

impl Clone for VisibleCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl VisibleCache {
    /// The same cache, for a copy of the same list.
    pub fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Only the sets may hold versions that are `erased`.
    pub fn at(
        &self,
        snapshot: Timestamp,
        (chain, erased): (Chain<'_>, Option<&dyn Erased>),
        deltas: &[Arc<Delta>],
        access: Access,
    ) -> Read<Arc<Visible>> {
        let sets_end = chain.0.last().map_or(Timestamp::ZERO, |set| set.window().last);
        let leads_there = |it: &&Arc<Visible>| {
            it.snapshot == snapshot || (sets_end..snapshot).contains(&it.snapshot)
        };
        let start = lock(&self.0).iter().filter(leads_there).max_by_key(|it| it.snapshot).cloned();
        let mut visible = match &start {
            Some(found) if found.snapshot == snapshot => return Ok(Arc::clone(found)),
            Some(earlier) => Visible::clone(earlier),
            None => Visible::in_sets(snapshot, (chain, erased), deltas.len(), access)?,
        };
        visible.advance(snapshot, chain, deltas, access)?;

        let (visible, mut cached) = (Arc::new(visible), lock(&self.0));
        // The present moves with every write, and must not push all other snapshots out.
        let newest = cached.iter().map(|it| it.snapshot).max();
        cached.retain(|it| Some(it.snapshot) != newest || it.snapshot > snapshot);
        if cached.len() == CACHED {
            let evicted = usize::from(Some(cached[0].snapshot) == newest);
            cached.remove(evicted);
        }
        cached.push(Arc::clone(&visible));
        Ok(visible)
    }
}

impl Visible {
    fn in_sets(
        snapshot: Timestamp,
        (chain, erased): (Chain<'_>, Option<&dyn Erased>),
        deltas: usize,
        access: Access,
    ) -> Read<Self> {
        let reached = chain.up_to(snapshot).0.len();
        if reached > 0 {
            access.allow(Work::Unbounded)?;
        }
        let live = |index: usize| {
            let mut halves = chain.live(index, snapshot, access)?.map(Arc::new);
            if let Some(erased) = erased {
                chain.0[index]
                    .erased_rows(erased)?
                    .ones()
                    .for_each(|it| hide_in_set(&mut halves, it as u32));
            }
            Ok(halves)
        };
        Ok(Self {
            snapshot,
            sets: (0..reached).map(live).collect::<Read<_>>()?,
            deltas: (0..deltas).map(|_| Arc::default()).collect(),
            applied: vec![0; deltas],
            next_expiry: Timestamp::MAX,
        })
    }

    fn advance(
        &mut self,
        snapshot: Timestamp,
        chain: Chain<'_>,
        deltas: &[Arc<Delta>],
        access: Access,
    ) -> Read<()> {
        for (set, halves) in chain.0.iter().zip(&mut self.sets) {
            let expiring = set.expiring(self.snapshot, snapshot, access)?;
            access.allow(Work::HiddenRows(expiring.len()))?;
            expiring.for_each(|ordinal| hide_in_set(halves, ordinal));
        }
        self.snapshot = snapshot;
        if has_happened(self.next_expiry, snapshot) {
            self.hide_expired(deltas, access)?;
        }
        for (index, delta) in deltas.iter().enumerate() {
            let ahead = self.applied[index]..delta.length();
            for (done, ordinal) in ahead
                .take_while(|&it| has_happened(delta.entry(it).commit_ts, snapshot))
                .enumerate()
            {
                access.allow(Work::LookedUpKeys(done + 1))?;
                self.apply(chain, &deltas[..=index], ordinal, access)?;
            }
        }
        Ok(())
    }

    /// For an entry of the last of `deltas`.
    fn apply(
        &mut self,
        chain: Chain<'_>,
        deltas: &[Arc<Delta>],
        ordinal: u32,
        access: Access,
    ) -> Read<()> {
        let index = deltas.len() - 1;
        let entry = deltas[index].entry(ordinal);
        let version = entry.row().version();
        let key = HashedKey::new(&version.key);
        let in_delta = |older: usize| {
            Some((older, deltas[older].entry(deltas[older].find(key)?).newest.load(Acquire)))
        };
        if version.key == COMMIT_NOTE_KEY {
            RangeTombstone::of(&version)?
                .iter()
                .try_for_each(|it| self.delete_range(chain, deltas, it, access))?;
        } else if entry.depth > 0 {
            hide(&mut self.deltas[index], entry.previous);
        } else if let Some((older, superseded)) = (0..index).rev().find_map(in_delta) {
            hide(&mut self.deltas[older], superseded);
        } else if let Some((set, superseded)) = chain.locate(key, access)? {
            // Its bits may have to be copied.
            access.allow(Work::BitmapSteps(chain.0[set].key_count() as usize / 64))?;
            hide_in_set(&mut self.sets[set], superseded);
        }
        if is_unexpired_put(&version, self.snapshot) {
            Arc::make_mut(&mut self.deltas[index]).set(ordinal, true);
            self.next_expiry = self.next_expiry.min(version.expires_at);
        }
        self.applied[index] = ordinal + 1;
        Ok(())
    }

    /// A commit note is first in its commit, so whatever is live in its ranges is older.
    fn delete_range(
        &mut self,
        chain: Chain<'_>,
        deltas: &[Arc<Delta>],
        RangeTombstone { at, range, .. }: &RangeTombstone,
        access: Access,
    ) -> Read<()> {
        for (set, [current, past]) in chain.0.iter().zip(&mut self.sets) {
            let ranks = set.ranks(range, access)?;
            access.allow(Work::CountedRows(ranks.len()))?;
            if past.count() > 0 {
                Arc::make_mut(past).clear(set.past_ordinals(&ranks, access)?);
            }
            if !ranks.is_empty() {
                Arc::make_mut(current).clear(ranks);
            }
        }
        for (delta, live) in deltas.iter().zip(&mut self.deltas) {
            for run in delta.sorted_runs(access)? {
                let ranks = run.ranks(range, access)?;
                access.allow(Work::LookedUpKeys(ranks.len()))?;
                let older = |rank| delta.winning_ordinal(run.first_entry(rank), at.previous());
                ranks.filter_map(older).for_each(|ordinal| hide(live, ordinal));
            }
        }
        Ok(())
    }

    fn hide_expired(&mut self, deltas: &[Arc<Delta>], access: Access) -> Read<()> {
        self.next_expiry = Timestamp::MAX;
        for (delta, live) in deltas.iter().zip(&mut self.deltas) {
            access.allow(Work::HiddenRows(live.count()))?;
            for ordinal in Arc::clone(live).ordinals() {
                match delta.entry(ordinal).row().version() {
                    version if !is_unexpired_put(&version, self.snapshot) => hide(live, ordinal),
                    version => self.next_expiry = self.next_expiry.min(version.expires_at),
                }
            }
        }
        Ok(())
    }
}

/// Copies the layer's bits only if they change, since other snapshots share them.
fn hide(live: &mut Arc<Live>, ordinal: u32) {
    if live.contains(ordinal) {
        Arc::make_mut(live).set(ordinal, false);
    }
}

/// In a set that a branch has cut short, a past row may be the newest of its key.
fn hide_in_set(halves: &mut [Arc<Live>; 2], ordinal: u32) {
    halves.iter_mut().for_each(|live| hide(live, ordinal));
}
