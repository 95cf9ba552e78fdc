//! Turns a copied commit that has been staged as a load into sets.
//!
//! The first pass resolves all of it against the published sets, while other writes go on. The
//! flush that publishes it makes a second, over only the keys that have been written since. Where
//! that changes the outcome, one more set *amends* the commit with a later version of the key.

use std::sync::Arc;

use esker_index::{
    Access, Chain, Columns, ExtentSet, HashedKey, RangeTombstone, RangeTombstones, Read, Run,
    Source,
};
use esker_io::{Env, Lane};
use esker_model::{Annotation, COMMIT_NOTE_KEY, CommitNote, KeyRange, Result, Timestamp, Version};
use esker_nrt::{Delta, VisibleCache};

use super::{
    Arrival,
    edit::Edit,
    ranges::{Cover, RangeDeletes, Spans},
};
use crate::{
    catalog::SetEntry,
    instance::{CatalogKeeper, Context},
    read::ReadState,
    resolve::{
        batch::in_key,
        draft::Change,
        prior::Prior,
        register::Register,
        sets::{Rows, SetWriter},
    },
};

/// All that a load has been given.
pub struct Staged {
    /// Oldest first. The buffer is newer than all.
    pub runs: Vec<Arc<ExtentSet>>,
    pub buffer: Arc<Delta>,
    /// Each with the number of runs that came before it.
    pub ranges: Vec<(KeyRange, usize)>,
}

pub struct CopiedLoad {
    arrival: Arrival,
    staged: Staged,
    deletes: RangeDeletes,
    /// What its range deletes take back of its own runs, whose places stand for timestamps.
    taken_back: RangeTombstones,
}

/// One pass over the keys.
pub struct Pass {
    load: Arc<CopiedLoad>,
    arrival: Arrival,
    /// It has sets alone.
    stored: ReadState,
    /// In the second pass: how far the first has looked, and the sets that it has made.
    first: Option<(Timestamp, Vec<Arc<ExtentSet>>)>,
}

impl CopiedLoad {
    pub fn new(arrival: Arrival, staged: Staged, state: &ReadState) -> Arc<Self> {
        let ranges = staged.ranges.iter().map(|it| it.0.clone()).collect();
        let stored = of_sets(state, state.published_sets().to_vec());
        let (deletes, mut taken_back) =
            (RangeDeletes::new(ranges, &arrival, &stored), RangeTombstones::default());
        let tombstone = |(range, runs): &(KeyRange, usize)| RangeTombstone {
            at: Timestamp(*runs as u64),
            range: range.clone(),
            author: None,
        };
        taken_back.add(staged.ranges.iter().map(tombstone).collect());
        Arc::new(Self { arrival, staged, deletes, taken_back })
    }

    /// `state` must be the one that it was made with.
    pub fn first_pass(self: &Arc<Self>, state: &ReadState) -> Pass {
        let stored = of_sets(state, state.published_sets().to_vec());
        Pass { load: Arc::clone(self), arrival: self.arrival.clone(), stored, first: None }
    }

    /// `older` has every commit before its own. `made` was resolved against those up to `after`.
    pub fn second_pass(
        self: &Arc<Self>,
        (state, older): (&ReadState, Vec<Arc<ExtentSet>>),
        (after, made): (Timestamp, Vec<Arc<ExtentSet>>),
        reaped: Timestamp,
    ) -> Pass {
        let (arrival, stored) = (Arrival { reaped, ..self.arrival.clone() }, of_sets(state, older));
        Pass { load: Arc::clone(self), arrival, stored, first: Some((after, made)) }
    }

    /// `holders` are places in `runs`, newest first.
    fn edit(
        &self,
        key: &[u8],
        runs: &[&dyn Run],
        holders: impl Iterator<Item = Read<(usize, u32)>>,
    ) -> Read<Option<Edit>> {
        let mut whole: Option<Edit> = None;
        for holder in holders {
            let (run, rank) = holder?;
            if whole.as_ref().is_some_and(Edit::stands_alone)
                || self.taken_back.hides(key, Timestamp(run as u64), Timestamp::MAX)
            {
                break;
            }
            let row =
                runs[run].winner((rank, key), Timestamp::MAX, Columns::All, Access::Helper)?;
            let earlier = Edit::from_staged(&row.expect("a key has a version"))?;
            whole = Some(match whole {
                Some(later) => later.after(Some(earlier)).map_err(|error| in_key(key, error))?,
                None => earlier,
            });
        }
        Ok(whole)
    }
}

fn of_sets(state: &ReadState, sets: Vec<Arc<ExtentSet>>) -> ReadState {
    ReadState {
        published: sets.len(),
        sets_delete_ranges: sets.iter().any(|set| !set.range_tombstones().is_empty()),
        sets,
        deltas: Vec::new(),
        visible: VisibleCache::default(),
        ..state.clone()
    }
}

impl Pass {
    /// Writes its sets, which have no timestamp yet, and adds each to `written`. `go_on` may stop it.
    pub async fn write<E: Env>(
        self,
        (context, catalog): (&Context<E>, &CatalogKeeper<E>),
        lane: Lane,
        written: &mut Vec<SetEntry>,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let made = self.first.iter().flat_map(|(_, made)| made);
        let writer = SetWriter {
            context,
            catalog,
            lane,
            reader: Arc::clone(&self.stored.reader),
            older: self.stored.sets.iter().chain(made.clone()).cloned().collect(),
            keys_before: made.map(|set| set.key_count() as usize).sum(),
            has_puts: true,
        };
        writer.write(move |start, rows| self.fill(start, rows), written, go_on).await
    }

    /// Resolves the keys from `start` on, and gives the first that `rows` has no room for.
    fn fill(&self, start: &[u8], rows: &mut Rows) -> Read<Option<Vec<u8>>> {
        let Staged { runs, buffer, .. } = &self.load.staged;
        let buffered: Vec<_> = buffer.sorted_runs(Access::Helper)?.collect();
        let mut staged: Vec<_> = runs.iter().map(|run| &**run as &dyn Run).collect();
        staged.extend(buffered.iter().map(|run| run as &dyn Run));
        match &self.first {
            None => self.resolve_all(&staged, start, rows),
            Some((after, made)) => self.amend(&staged, (*after, made), start, rows),
        }
    }

    fn resolve_all(
        &self,
        staged: &[&dyn Run],
        start: &[u8],
        rows: &mut Rows,
    ) -> Read<Option<Vec<u8>>> {
        let deletes = &self.load.deletes;
        if let (COMMIT_NOTE_KEY, deleted_ranges) = (start, deletes.tombstones())
            && !deleted_ranges.is_empty()
        {
            let author = Some(self.arrival.author.clone());
            let note = CommitNote { deleted_ranges, author, ..CommitNote::default() }
                .encode()
                .map(Into::into);
            let commit_note =
                Version { note, ..Version::tombstone(rows.next_id(), COMMIT_NOTE_KEY) };
            rows.push_version(commit_note);
        }
        let runs = [staged, &deletes.sets_to_search(&self.stored)].concat();
        deletes.spans.walk((&runs, staged.len()), start, |key, holders| {
            if rows.is_full() {
                return Ok(false);
            }
            let holders = holders.iter().filter(|(run, _)| *run < staged.len());
            let edit = self.load.edit(key, staged, holders.copied().map(Ok))?;
            self.resolve(key, edit.as_ref())?.inspect(|version| rows.push(key, version));
            Ok(true)
        })
    }

    fn amend(
        &self,
        staged: &[&dyn Run],
        (after, made): (Timestamp, &[Arc<ExtentSet>]),
        start: &[u8],
        rows: &mut Rows,
    ) -> Read<Option<Vec<u8>>> {
        let access = Access::Helper;
        let recent: Vec<_> =
            self.stored.sets.iter().filter(|it| it.window().last > after).collect();
        let range_tombstones = recent.iter().flat_map(|set| set.range_tombstones().iter());
        let deleted_ranges = range_tombstones.filter(|it| it.at > after).map(|it| it.range.clone());
        let deleted_ranges = Spans::new(deleted_ranges.collect());
        let runs: Vec<_> = recent.iter().copied().chain(made).map(|it| &**it as &dyn Run).collect();
        deleted_ranges.walk((&runs, recent.len()), start, |key, holders| {
            if rows.is_full() {
                return Ok(false);
            }
            let (run, rank) = holders[0];
            let newest = runs[run].winner((rank, key), Timestamp::MAX, Columns::Body, access)?;
            if newest.is_none_or(|it| it.id.commit_ts <= after) && !deleted_ranges.contain(key) {
                return Ok(true);
            }
            let find = |(place, run): (usize, &&dyn Run)| {
                let rank = run.lower_bound(key, access)?;
                let is_held = rank < run.key_count() && run.key(rank, access)?.is(key);
                Ok(is_held.then_some((place, rank)))
            };
            let holders = staged.iter().enumerate().rev().map(find).filter_map(Read::transpose);
            let right = self.resolve(key, self.load.edit(key, staged, holders)?.as_ref())?;
            let built =
                Chain(made).winner(HashedKey::new(key), Timestamp::MAX, Columns::All, access)?;
            if right != built.map(|it| Change::of(&it, true)).transpose()? {
                rows.push(key, &right.map_or_else(|| self.restate(key), Ok)?);
            }
            Ok(true)
        })
    }

    /// The version that the commit gives the key, if it needs one.
    fn resolve(&self, key: &[u8], edit: Option<&Edit>) -> Read<Option<Change>> {
        let cover = self.load.deletes.cover(key);
        if edit.is_none() && cover == Cover::Outside {
            return Ok(None);
        }
        let register = self.register(key, cover == Cover::Covered)?;
        let outcome = self.arrival.apply(register, edit, cover, &self.stored.reader);
        Ok(outcome.map_err(|error| in_key(key, error))?.version.map(|it| self.signed(it)))
    }

    /// A version that leaves the key as it is.
    fn restate(&self, key: &[u8]) -> Read<Change> {
        let (author, reader) = (&self.arrival.author, &self.stored.reader);
        let mut register = self.register(key, true)?;
        if self.load.deletes.cover(key) != Cover::Outside {
            register.raise_floor(author);
        }
        let floor = register.floor().cloned();
        let mut version = register.into_version(author, None, reader)?;
        if version.note.crdt.is_none() {
            // A write between the two passes may be earlier than this commit, and must rank so.
            version.note.outranked_by = floor.filter(|floor| floor != author);
        }
        version.note.is_restated = true;
        Ok(self.signed(version))
    }

    fn register(&self, key: &[u8], with_body: bool) -> Read<Register> {
        let prior = Prior::in_sets(&self.stored, key, with_body, Access::Helper)?;
        Ok(Register::of(&self.stored, key, prior, self.arrival.reaped))
    }

    fn signed(&self, mut version: Change) -> Change {
        version.note.author = Some(self.arrival.author.clone());
        version
    }
}
