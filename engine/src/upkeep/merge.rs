//! Merges neighbouring sets, rewrites those that hold much garbage, and deletes what they replace.
//!
//! One merge runs at a time. It finds its inputs in the catalog by name when it swaps, which is
//! all that rebasing over a flush takes.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    mem,
    ops::Range,
    rc::Rc,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_index::{
    Chain, ExtentSet, Garbage, Input, MergePolicy, Read, Recipe, RowPolicy, SealedFile, SetWriter,
    Source, Sweep, on_helper,
};
use esker_io::{Env, Lane};
use esker_model::{
    Error, ErrorCode, Result, Timestamp,
    interrupt::{self, Interrupt},
};
use tokio::sync::Mutex;

use super::retention::Retainer;
use crate::{
    backoff::backoff,
    catalog::{Catalog, FileEntry, SetEntry},
    instance::{CatalogKeeper, Chore, Context, NewSet},
    read::Erasures,
    storage::{Layers, Storage},
};

/// In the background, a set is rewritten alone once this percentage of it is garbage.
const GARBAGE_PERCENT: u64 = 30;
/// Looking for garbage takes at most one part in this many of the time.
const SURVEY_REST: u32 = 50;
/// How often to look whether reads have let go of replaced sets.
const RELEASE_CHECK: Duration = Duration::from_millis(100);
/// How often to look whether the disk has room for a merge that waits for it.
const ROOM_CHECK: Duration = Duration::from_millis(500);
/// What a rewrite must leave free, for the swap that publishes it.
const SWAP_BYTES: u64 = 64 << 10;

/// A file that has left the catalog, and is deleted once no read holds it.
struct Replaced {
    entry: FileEntry,
    file: Weak<SealedFile>,
}

/// How the search for garbage goes on from a set.
enum Step {
    Next,
    /// Another set has its place, or it may have more to drop.
    Again,
    Refused(Error),
}

pub struct Merger<E> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    retainer: Rc<Retainer<E>>,
    /// Held by whoever merges: the background task or a request to compact.
    turn: Mutex<()>,
    replaced: RefCell<Vec<Replaced>>,
    /// Shared with whoever needs the files by their names.
    keepers: Rc<()>,
    survey_time: Cell<Duration>,
}

impl<E: Env> Merger<E> {
    pub fn start(storage: &Storage<E>, retainer: &Rc<Retainer<E>>) -> Rc<Self> {
        let Storage { context, catalog, layers, .. } = storage.clone();
        let merger = Rc::new(Self {
            context,
            catalog,
            layers,
            retainer: Rc::clone(retainer),
            turn: Mutex::new(()),
            replaced: RefCell::default(),
            keepers: Rc::default(),
            survey_time: Cell::default(),
        });
        let context = &merger.context;
        context.spawn(Rc::clone(&merger).delete_when_released());
        if context.config().merge.enabled && !context.host.follows() {
            context.spawn(Rc::clone(&merger).run());
        }
        merger
    }

    pub fn is_busy(&self) -> bool {
        self.turn.try_lock().is_err()
    }

    pub fn retained_bytes(&self) -> u64 {
        match self.catalog.attachment() {
            Some(attachment) => attachment.retained_bytes(),
            None => self.replaced.borrow().iter().map(|replaced| replaced.entry.bytes).sum(),
        }
    }

    /// Drops all garbage, and does every merge that the policy asks for and the disk has room for.
    pub async fn settle(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let outcome = async {
            self.rewrite_garbage(0).await?;
            // The commit note that names a load's author can go only after that load's rows.
            if self.catalog.current().ledger.author_clock() > Timestamp::ZERO {
                self.rewrite_garbage(0).await?;
            }
            self.merge_by_policy(|| self.layers.merge_policy()).await.map(drop)
        };
        let outcome = outcome.await;
        self.context.check_open()?;
        self.context.report(Chore::Merge, &outcome);
        self.delete_released().await;
        outcome
    }

    /// Writes anew each set that holds anything of the pending erasures, and just those of its row
    /// files that do. It may use the room that is kept from puts.
    pub async fn purge(&self, erasures: &Arc<Erasures>) -> Result<()> {
        let (_turn, mut index) = (self.turn.lock().await, 0);
        while let Some(set) = self.published().get(index).cloned() {
            self.context.check_open()?;
            let (erasures, own_bytes) = (Arc::clone(erasures), set.merged_bytes());
            let find = move || on_helper(|_| Garbage::of_erasure(&set, &*erasures));
            let mut is_kept = true;
            if let Some(garbage) = self.context.env.offload(Lane::Merge, find).await? {
                let mut recipe = self.context.recipe(self.layers.reader());
                recipe.rows.max_moved_bytes = 0;
                is_kept = self
                    .merge(index..index + 1, (recipe, Some(garbage)), own_bytes)
                    .await?
                    .is_some();
            }
            index += usize::from(is_kept);
        }
        Ok(())
    }

    /// Only an erasure deletes a replaced file while the result lives. To hold a set is not enough,
    /// since the set that takes its place maps the same files anew.
    pub fn keep_files(&self) -> Rc<()> {
        Rc::clone(&self.keepers)
    }

    pub async fn delete_released(&self) {
        self.delete_replaced(|file| {
            file.strong_count() == 0 && Rc::strong_count(&self.keepers) == 1
        })
        .await;
    }

    /// A file stays listed until it is gone, so that nobody returns before that. A read that still
    /// holds one goes on, since a mapping outlives its name.
    pub async fn delete_replaced(&self, is_due: impl Fn(&Weak<SealedFile>) -> bool) {
        let next =
            || self.replaced.borrow().iter().find(|it| is_due(&it.file)).map(|it| it.entry.clone());
        while let Some(entry) = next() {
            self.catalog.files.delete([&entry]).await;
            self.replaced.borrow_mut().retain(|replaced| replaced.entry != entry);
        }
    }

    async fn delete_when_released(self: Rc<Self>) {
        while self.context.wait_until(|| !self.replaced.borrow().is_empty()).await {
            self.context.pause(RELEASE_CHECK, || false).await;
            self.delete_released().await;
        }
    }

    async fn run(self: Rc<Self>) {
        let env = &self.context.env;
        let (mut failures, mut surveyed) = (0, env.uptime());
        while !self.context.has_ended() {
            let (shape, period) = (self.layers.shape(), self.retainer.period());
            let rest = period.max(self.survey_time.get() * SURVEY_REST);
            let is_survey_due = env.uptime() >= surveyed + rest;
            let outcome = self.round(is_survey_due).await;
            if self.context.has_ended() {
                return;
            }
            self.context.report(Chore::Merge, &outcome);
            if is_survey_due {
                surveyed = env.uptime();
            }
            if outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::DiskFull) {
                self.context.pause(ROOM_CHECK, || false).await;
            } else if outcome.is_err() {
                failures += 1;
                self.context.pause(backoff(failures) * failures.min(8), || false).await;
            } else {
                failures = 0;
                let has_work = || self.layers.shape() != shape || self.retainer.period() != period;
                self.context.pause((surveyed + rest).saturating_sub(env.uptime()), has_work).await;
            }
        }
    }

    async fn round(&self, is_survey_due: bool) -> Result<()> {
        if !is_survey_due && self.next_merge(self.background_policy(), 0).is_none() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        self.retainer.advance(None).await?;
        let merged = self.merge_by_policy(|| self.background_policy()).await;
        if is_survey_due {
            self.rewrite_garbage(GARBAGE_PERCENT).await?;
        }
        // Puts may be waiting for that merge, and are told what it lacks.
        merged?.map_or(Ok(()), Err)
    }

    fn background_policy(&self) -> MergePolicy {
        let (policy, shape) = (self.layers.merge_policy(), self.layers.shape());
        // A tail that is much longer would hold writers back.
        if self.layers.checkpoint_count() > 0 && shape.tail_length < 2 * shape.max_tail_length {
            policy.under_load()
        } else {
            policy
        }
    }

    /// The policy's choice among the sets from `first` on.
    fn next_merge(&self, policy: MergePolicy, first: usize) -> Option<Range<usize>> {
        let sizes = self.layers.state().published_sizes();
        let run = policy.next_merge(sizes.get(first..)?)?;
        Some(first + run.start..first + run.end)
    }

    /// A merge that the disk has no room for does not start, but smaller ones may.
    /// Gives the refusal if one is left waiting.
    async fn merge_by_policy(&self, policy: impl Fn() -> MergePolicy) -> Result<Option<Error>> {
        let (mut first, mut refusal) = (0, None);
        while let Some(inputs) = self.next_merge(policy(), first) {
            let bytes: u64 = self.layers.state().published_sizes()[inputs.clone()].iter().sum();
            let bytes = bytes + self.context.scratch_bytes(bytes);
            let space = self.context.disk.measure().await?;
            if space.merge_bytes < bytes {
                refusal = Some(space.refusal().context(format!("a merge needs {bytes} bytes")));
                first = inputs.start + 1;
                continue;
            }
            let mut recipe = self.context.recipe(self.layers.reader());
            recipe.rows.max_moved_bytes = space.merge_bytes - bytes;
            self.merge(inputs, (recipe, None), bytes).await?;
            (first, refusal) = (0, None);
        }
        Ok(refusal)
    }

    /// Oldest first, since a tombstone can go only after what it hides. These rewrites may use the
    /// room that is kept from puts: it is kept for them.
    async fn rewrite_garbage(&self, percent: u64) -> Result<()> {
        let env = &self.context.env;
        let (mut index, mut survey_time, mut outcome) = (0, Duration::ZERO, Ok(()));
        while index < self.catalog.current().sets.len() {
            self.context.check_open()?;
            let (sweep, began) = (self.sweep().await?, env.uptime());
            let sets = self.published();
            let unused_bytes = sets[index].unused_bytes(&self.layers.reader());
            if sets[index].window().first > sweep.horizon
                && unused_bytes == 0
                && !sets[index].is_cut()
            {
                index += 1;
                continue;
            }
            let set_bytes = sets[index].stored_bytes();
            let survey = move |_| Ok(sweep.garbage(Chain(&sets), index, index)?.bytes);
            let garbage_bytes =
                unused_bytes + env.offload(Lane::Merge, move || on_helper(survey)).await?;
            survey_time += env.uptime() - began;

            let mut step = Step::Next;
            if garbage_bytes > set_bytes.saturating_sub(RowPolicy::OVERHEAD_BYTES) / 100 * percent {
                step = self.rewrite(index, garbage_bytes, percent).await?;
            }
            match step {
                Step::Again => {}
                Step::Next => index += 1,
                Step::Refused(refusal) => (index, outcome) = (index + 1, Err(refusal)),
            }
        }
        self.survey_time.set(survey_time);
        outcome
    }

    /// With little room, it writes anew only some of the set's row files, which makes room for more.
    async fn rewrite(&self, index: usize, garbage_bytes: u64, percent: u64) -> Result<Step> {
        let old = self.catalog.current().sets[index].clone();
        let whole_bytes = old.stored_bytes().saturating_sub(garbage_bytes);
        let (own_bytes, space) =
            (old.file.bytes.min(whole_bytes), self.context.disk.measure().await?);
        let own_bytes = own_bytes + self.context.scratch_bytes(old.file.bytes);
        let refused = |bytes| {
            Step::Refused(space.refusal().context(format!("compaction needs {bytes} bytes")))
        };
        let Some(room) = space.free_bytes.checked_sub(own_bytes + SWAP_BYTES) else {
            return Ok(refused(own_bytes));
        };
        let mut recipe = self.context.recipe(self.layers.reader());
        recipe.rows.max_dead_percent = recipe.rows.max_dead_percent.min(percent);
        recipe.rows.max_moved_bytes = room;
        Ok(match self.merge(index..index + 1, (recipe, None), own_bytes.max(1)).await? {
            None => Step::Again,
            Some(new) if room >= old.stored_bytes() || new.dead_bytes() == 0 => Step::Next,
            Some(new) if new.stored_bytes() < old.stored_bytes() => Step::Again,
            Some(new) => refused(new.least_rewrite_bytes()),
        })
    }

    /// Gives what is left of the inputs. `own_bytes` is the room that it needs if it moves no row.
    /// Given the `garbage` of its one input, it drops no other.
    async fn merge(
        &self,
        inputs: Range<usize>,
        (recipe, garbage): (Recipe, Option<Garbage>),
        own_bytes: u64,
    ) -> Result<Option<Arc<ExtentSet>>> {
        let Context { env, host, cancelled, .. } = &*self.context;
        self.context.check_open().and(interrupt::check())?;
        let (cancelled, interrupt) = (Arc::clone(cancelled), Interrupt::current());
        let is_wanted = move || {
            !cancelled.load(Relaxed) && !interrupt.as_ref().is_some_and(Interrupt::is_raised)
        };
        let (room, _build) =
            (host.obligations.promise_to_merge(own_bytes), self.layers.begin_build());
        let entries = self.catalog.current().sets[inputs.clone()].to_vec();
        let (sweep, sets) = (self.sweep().await?, self.published());
        let plan = move |_| plan_merge(Chain(&sets), inputs, (sweep, garbage), recipe);
        let writer = env.offload(Lane::Merge, move || on_helper(plan)).await?;
        room.grow_to(writer.moved_bytes());
        let new =
            self.catalog.files.write_planned(Lane::Merge, writer, &entries, is_wanted).await?;
        self.context.tally(|written| written.merge_bytes += new.written_bytes());

        let NewSet { entry, set, mut created, is_empty, reaped } = new;
        let (output, set) = (!is_empty).then_some((entry, set)).unzip();
        if is_empty {
            self.catalog.files.delete(&mem::take(&mut created)).await;
        }
        let edit = |catalog: &mut Catalog| {
            // An input may have gained an index file meanwhile.
            let are_inputs = |run: &[SetEntry]| {
                run.iter().map(|it| &it.file).eq(entries.iter().map(|it| &it.file))
            };
            let start = catalog.sets.windows(entries.len()).position(are_inputs);
            let start =
                start.ok_or_else(|| ErrorCode::Unavailable.with("a merge lost an input"))?;
            let inputs = start..start + entries.len();
            catalog.reaped = catalog.reaped.max(reaped);
            Ok((inputs.clone(), Vec::from_iter(catalog.sets.splice(inputs, output.clone()))))
        };
        let (inputs, entries) = self.catalog.publish(&created, edit).await?;
        let kept: BTreeSet<_> = output.iter().flat_map(|it| &it.rows).map(|it| &it.name).collect();
        for (entry, old) in entries.iter().zip(self.layers.merged(inputs, set.clone())) {
            let unnamed = entry.files().zip(old.files()).filter(|it| !kept.contains(&it.0.name));
            let replaced = unnamed
                .map(|(entry, file)| Replaced { entry: entry.clone(), file: Arc::downgrade(file) });
            self.replaced.borrow_mut().extend(replaced);
        }
        self.delete_released().await;
        Ok(set)
    }

    async fn sweep(&self) -> Result<Sweep> {
        let sweep = self.retainer.sweep().await?;
        Ok(Sweep { graced: sweep.graced.min(self.layers.barriers.deletes_kept_after()), ..sweep })
    }

    /// Not the whole state, which would keep deltas in memory for as long as a merge takes.
    fn published(&self) -> Arc<[Arc<ExtentSet>]> {
        self.layers.state().published_sets().into()
    }
}

fn plan_merge(
    chain: Chain<'_>,
    inputs: Range<usize>,
    (sweep, mut given): (Sweep, Option<Garbage>),
    recipe: Recipe,
) -> Read<SetWriter> {
    // An erasure leaves no record of its rows.
    let horizon = if given.is_some() { Timestamp::MAX } else { sweep.horizon };
    let input = |index: usize| {
        let garbage = given.take().map_or_else(|| sweep.garbage(chain, index, inputs.start), Ok)?;
        Ok(Input { source: chain.0[index].clone(), garbage })
    };
    let supersessions = chain.supersessions_from(inputs.clone(), horizon, &recipe.workspace)?;
    recipe.plan(inputs.clone().map(input).collect::<Read<_>>()?, supersessions)
}
