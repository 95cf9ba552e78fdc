//! Turns frozen windows into published sets, oldest first.
//!
//! The order is what makes a crash harmless at every point: write the set, make it durable, swap
//! the catalog, and only then let go of the delta and of its part of the WAL.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_index::{Chain, ExtentSet, Input, Source, Stretch, on_helper};
use esker_io::{Env, Lane, wal::Segments};
use esker_model::{ErrorCode, Result, Timestamp};

use super::spill::Spiller;
use crate::{
    backoff::backoff,
    catalog::{Catalog, Import, SetEntry},
    instance::{CatalogKeeper, Chore, Context, NewSet},
    resolve::CopiedLoad,
    storage::{Bulk, Checkpoint, Layers, Storage, ends_by},
    write::Committer,
};

/// Free segments of the WAL wait this long for the next burst of writes. To make new ones would
/// hold its commits up.
const SPARE_FOR: Duration = Duration::from_secs(5);

pub struct Flusher<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    segments: Rc<Segments<E>>,
    spiller: Rc<Spiller<E>>,
    /// How many attempts have begun, and which one failed last.
    attempts: Cell<u64>,
    last_failed: Cell<u64>,
    is_hurried: Cell<bool>,
}

impl<E: Env> Flusher<E> {
    pub fn new(storage: &Storage<E>, spiller: &Rc<Spiller<E>>) -> Rc<Self> {
        let Storage { context, catalog, layers, segments } = storage.clone();
        Rc::new(Self {
            context,
            catalog,
            layers,
            segments,
            spiller: Rc::clone(spiller),
            attempts: 0.into(),
            last_failed: 0.into(),
            is_hurried: false.into(),
        })
    }

    pub async fn run(self: Rc<Self>) {
        let (mut failures, has_work) = (0, || self.layers.checkpoint_count() > 0);
        while self.context.wait_until(has_work).await {
            self.is_hurried.set(false);
            self.attempts.update(|attempts| attempts + 1);
            let written_before = self.context.written().wal_bytes;
            let outcome = self.flush_oldest().await;
            self.context.report(Chore::Flush, &outcome);
            if outcome.is_ok() {
                failures = 0;
                self.trim_wal(self.context.disk.is_tight()).await;
                self.context.pause(SPARE_FOR, has_work).await;
                if self.context.written().wal_bytes == written_before
                    && !has_work()
                    && !self.context.has_ended()
                {
                    self.trim_wal(true).await;
                }
            } else {
                failures += 1;
                self.last_failed.set(self.attempts.get());
                self.context.changed.notify();
                self.context.pause(backoff(failures), || self.is_hurried.get()).await;
            }
        }
    }

    /// Waits until the frontier is in the catalog, or an attempt that began after the call fails.
    pub async fn flush_through(&self, committer: &Committer<E>) -> Result<()> {
        let target = committer.frontier();
        if self.catalog.current().flushed_ts >= target {
            return Ok(());
        }
        committer.request_checkpoint();
        let begun = self.attempts.get();
        self.is_hurried.set(true);
        self.context.changed.notify();
        let outcome = || match self.context.trouble_with(Chore::Flush) {
            _ if self.catalog.current().flushed_ts >= target => Some(Ok(())),
            Some(error) if self.last_failed.get() > begun => Some(Err(error)),
            _ => self.context.check_open().err().map(Err),
        };
        self.context.changed.wait_for(outcome).await
    }

    /// For one task at a time.
    pub async fn flush_oldest(&self) -> Result<()> {
        let Some(checkpoint) = self.layers.oldest_checkpoint() else { return Ok(()) };
        let (through, mut written) = (checkpoint.through, Vec::new());
        let (entry, set) = self.write_set(through).await?.map(|new| (new.entry, new.set)).unzip();
        written.extend(entry.clone());
        let bulk = self.layers.barriers.claim(through);
        let published = async {
            let stamped = match &bulk {
                Some(bulk) => self.stamp(bulk, through, set.as_ref(), &mut written).await?,
                None => Vec::new(),
            };
            let entries = entry.iter().chain(stamped.iter().map(|it| &it.0)).cloned().collect();
            self.catalog
                .update(|catalog| record(catalog, &checkpoint, entries, bulk.as_deref()))
                .await?;
            Ok(stamped.into_iter().map(|it| it.1).collect())
        };
        let stamped = match self.context.contain_change(published).await {
            Ok(stamped) => stamped,
            Err(error) => {
                self.catalog.dispose(written.iter().flat_map(SetEntry::files), &error).await;
                if let Some(bulk) = bulk {
                    // Reads must not pass a barrier whose outcome is unknown.
                    if error.code() == ErrorCode::OutcomeUnknown {
                        self.context.fail(&error);
                    }
                    bulk.outcome.get_or_init(|| Err(error.clone()));
                    self.context.changed.notify();
                }
                return Err(error);
            }
        };
        let retired = self.layers.flushed(set);
        if let Some(bulk) = bulk {
            bulk.outcome.get_or_init(|| Ok(()));
            self.layers.bulk_published(stamped);
            self.layers.set_horizon(self.catalog.current().horizon);
        }
        self.segments.release(self.catalog.current().anchor);
        self.context.tally(|written| {
            written.flush_bytes += entry.as_ref().map_or(0, SetEntry::stored_bytes)
        });

        self.spiller.remove_through(through).await;
        if let Some(delta) = retired {
            self.layers.free(delta, Lane::Flush).await;
        }
        Ok(())
    }

    /// Opens a bulk commit's sets at their timestamp. What it supersedes among the writes that came
    /// while they were built, up to those of `flushed`, goes into one more set, which has no rows.
    /// Where those writes overrule a copied commit, further sets amend it.
    async fn stamp(
        &self,
        bulk: &Bulk,
        at: Timestamp,
        flushed: Option<&Arc<ExtentSet>>,
        written: &mut Vec<SetEntry>,
    ) -> Result<Vec<(SetEntry, Arc<ExtentSet>)>> {
        let open = async |entry: &SetEntry| -> Result<_> {
            let mut entry = entry.clone();
            (entry.commit_ts, entry.attribution) =
                (Some(at), Some(bulk.write().attribution().into()));
            let set = self.catalog.files.open(&entry, Lane::Flush).await?;
            Ok((entry, set))
        };
        let mut stamped = Vec::new();
        for entry in &bulk.sets {
            stamped.push(open(entry).await?);
        }
        let sets: Vec<_> = stamped.iter().map(|it| Arc::clone(&it.1)).collect();
        let older: Vec<_> =
            self.layers.state().published_sets().iter().chain(flushed).cloned().collect();
        let (after, reaped) = (bulk.compared_through, self.catalog.current().reaped);
        let amend = |copy: &Arc<CopiedLoad>| {
            copy.second_pass((&self.layers.state(), older.clone()), (after, sets.clone()), reaped)
        };
        let amendments = bulk.copy.as_ref().map(amend);
        let recipe = self.context.recipe(self.layers.reader());
        let workspace = Arc::clone(&recipe.workspace);
        let compare = move |_| Chain(&older).superseded_since(after, Chain(&sets), &workspace);
        let supersessions =
            self.context.env.offload(Lane::Flush, move || on_helper(compare)).await?;
        if !supersessions.is_empty() {
            let no_rows = Input::whole(Arc::new(Stretch::empty(&recipe.workspace)));
            let plan = move || recipe.plan(vec![no_rows], supersessions);
            let seam = written.push_mut(self.catalog.files.write(Lane::Flush, plan).await?.entry);
            stamped.push(open(seam).await?);
        }
        if let Some(pass) = amendments {
            let first = written.len();
            pass.write((&self.context, &self.catalog), Lane::Flush, written, || Ok(())).await?;
            for entry in &written[first..] {
                stamped.push(open(entry).await?);
            }
        }
        Ok(stamped)
    }

    /// Deletes the WAL's free segments: all of them, or those that the present pace does not need.
    async fn trim_wal(&self, all: bool) {
        if let Err(error) = self.segments.trim(all).await {
            tracing::warn!(%error, "a free segment stays until its collection is opened again");
        }
    }

    /// Flushes a collection that takes no more writes, and leaves it without segments. Failing
    /// that, records how many frames the WAL has, so that damage to its end is not taken for a tear.
    pub async fn finish(&self, committer: &Committer<E>) -> Result<()> {
        let (frames, mut flushed) = (committer.frames_written(), Ok(()));
        // Another standby is waiting to take over, and can do so from the log.
        let host = &self.context.host;
        let is_awaited = host.config.store.standby && host.is_stopping.load(Relaxed);
        while !is_awaited && flushed.is_ok() && self.layers.checkpoint_count() > 0 {
            flushed = self.flush_oldest().await;
        }
        let anchor = self.segments.past_the_end(frames);
        let is_spent = !is_awaited && flushed.is_ok() && committer.waiting_bytes() == 0;
        let edit = |catalog: &mut Catalog| {
            catalog.known_frames = frames;
            if is_spent {
                catalog.anchor = anchor;
            }
            Ok(())
        };
        self.catalog.update(edit).await?;
        if is_spent { self.segments.clear(anchor).await } else { flushed }
    }

    /// Writes the oldest unpublished layer, if it ends by `through`.
    async fn write_set(&self, through: Timestamp) -> Result<Option<NewSet>> {
        // Only what the build reads is held: the state would keep newer deltas in memory.
        let (sets, published, delta) = {
            let state = self.layers.state();
            let needed = state.sets.iter().take(state.published + 1).cloned().collect::<Arc<[_]>>();
            (needed, state.published, Arc::clone(&state.deltas[0]))
        };
        let recipe = self.context.recipe(self.layers.reader());
        let Some(spilled) = sets.get(published) else {
            if !ends_by(&delta, through) {
                return Ok(None);
            }
            let plan = move || delta.plan_set(Chain(&sets), recipe);
            return self.catalog.files.write(Lane::Flush, plan).await.map(Some);
        };
        drop(delta);
        if spilled.window().last > through {
            return Ok(None);
        }
        let plan = move || {
            let supersessions = Chain(&sets).supersessions_from(
                published..published + 1,
                Timestamp::MAX,
                &recipe.workspace,
            )?;
            recipe.plan(vec![Input::whole(sets[published].clone())], supersessions)
        };
        let written = self.catalog.files.write(Lane::Flush, plan).await;
        if let Err(error) = &written
            && error.code() == ErrorCode::Corruption
        {
            // The spill file may be what is damaged, and the WAL holds the same versions.
            self.context.fail(error);
        }
        written.map(Some)
    }
}

fn record(
    catalog: &mut Catalog,
    checkpoint: &Checkpoint,
    sets: Vec<SetEntry>,
    bulk: Option<&Bulk>,
) -> Result<()> {
    let Checkpoint { through, anchor, ledger } = checkpoint;
    catalog.sets.extend(sets);
    catalog.flushed_ts = *through;
    // An anchor may be earlier than it need be, and the one before it holds good for what follows.
    catalog.anchor = std::cmp::max_by_key(*anchor, catalog.anchor, |it| it.sequence);
    catalog.ledger.absorb(ledger);
    if let Some(bulk) = bulk {
        catalog.ledger.apply_load(*through, &bulk.provenance, bulk.deleted);
        if bulk.ends_import {
            catalog.import = Some(Import { sealed_at: Some(*through), ..Import::default() });
            // Its name had other rows before, so to show none there would be a wrong answer.
            let start = catalog.pins.values().copied().fold(through.previous(), Timestamp::min);
            catalog.horizon = catalog.horizon.max(start);
        }
    }
    Ok(())
}
