//! Merges neighbouring sets, rewrites those that hold much garbage, and deletes what they replace.
//!
//! One merge runs at a time. It finds its inputs in the catalog by name when it swaps, which is
//! all that rebasing over a flush takes.

use std::{
    cell::{Cell, RefCell},
    io::{self, Write},
    ops::Range,
    rc::Rc,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_index::{Build, Chain, ExtentSet, Input, Read, SetSummary, Source, Sweep, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Error, ErrorCode, FieldReader, Result, Timestamp,
    interrupt::{self, Interrupt},
};
use tokio::sync::Mutex;

use super::retention::Retainer;
use crate::{
    backoff::backoff,
    catalog::Catalog,
    instance::{CatalogKeeper, Chore, Context, NewSet},
    storage::{Layers, Storage},
};

/// In the background, a set is rewritten alone once this percentage of it is garbage.
const GARBAGE_PERCENT: u64 = 30;
/// So much of a set may be padding and tables, which must not keep a small set's garbage on disk.
const OVERHEAD_BYTES: u64 = 64 << 10;
/// Looking for garbage takes at most one part in this many of the time.
const SURVEY_REST: u32 = 50;
/// How often to look whether reads have let go of replaced sets.
const RELEASE_CHECK: Duration = Duration::from_millis(100);
/// How often to look whether the disk has room for a merge that waits for it.
const ROOM_CHECK: Duration = Duration::from_millis(500);
/// What a rewrite must leave free, for the swap that publishes it.
const SWAP_BYTES: u64 = 64 << 10;

/// A set that has left the catalog, and is deleted once no read holds it.
struct Replaced {
    name: String,
    bytes: u64,
    set: Weak<ExtentSet>,
}

pub struct Merger<E> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    retainer: Rc<Retainer<E>>,
    /// Held by whoever merges: the background task or a request to compact.
    turn: Mutex<()>,
    replaced: RefCell<Vec<Replaced>>,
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
            None => self.replaced.borrow().iter().map(|replaced| replaced.bytes).sum(),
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
            self.merge_by_policy().await.map(drop)
        };
        let outcome = outcome.await;
        self.context.check_open()?;
        self.context.report(Chore::Merge, &outcome);
        self.delete_released().await;
        outcome
    }

    /// A set stays listed until its file is gone, so that nobody returns before that.
    pub async fn delete_released(&self) {
        let next = || {
            let replaced = self.replaced.borrow();
            replaced.iter().find(|it| it.set.strong_count() == 0).map(|it| it.name.clone())
        };
        while let Some(name) = next() {
            self.catalog.files.delete(&name).await;
            self.replaced.borrow_mut().retain(|replaced| replaced.name != name);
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
        if !is_survey_due && self.next_merge(0).is_none() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        self.retainer.advance(None).await?;
        let merged = self.merge_by_policy().await;
        if is_survey_due {
            self.rewrite_garbage(GARBAGE_PERCENT).await?;
        }
        // Puts may be waiting for that merge, and are told what it lacks.
        merged?.map_or(Ok(()), Err)
    }

    /// The policy's choice among the sets from `first` on.
    fn next_merge(&self, first: usize) -> Option<Range<usize>> {
        let sizes = self.layers.state().published_sizes();
        let run = self.layers.merge_policy().next_merge(sizes.get(first..)?)?;
        Some(first + run.start..first + run.end)
    }

    /// A merge that the disk has no room for does not start, but smaller ones may.
    /// Gives the refusal if one is left waiting.
    async fn merge_by_policy(&self) -> Result<Option<Error>> {
        let Context { disk, host, .. } = &*self.context;
        let (mut first, mut refusal) = (0, None);
        while let Some(inputs) = self.next_merge(first) {
            let bytes: u64 = self.layers.state().published_sizes()[inputs.clone()].iter().sum();
            let space = disk.measure().await?;
            if space.merge_bytes < bytes {
                refusal = Some(space.refusal().context(format!("a merge needs {bytes} bytes")));
                first = inputs.start + 1;
                continue;
            }
            let _room = host.obligations.promise_to_merge(bytes);
            self.merge(inputs).await?;
            (first, refusal) = (0, None);
        }
        Ok(refusal)
    }

    /// Oldest first, since a tombstone can go only after what it hides. These rewrites may use the
    /// room that is kept from puts: it is kept for them.
    async fn rewrite_garbage(&self, percent: u64) -> Result<()> {
        let Context { env, disk, host, .. } = &*self.context;
        let (mut index, mut survey_time, mut outcome) = (0, Duration::ZERO, Ok(()));
        let size_of = |index: usize| self.catalog.current().sets.get(index).map(|set| set.bytes);
        while let Some(set_bytes) = size_of(index) {
            self.context.check_open()?;
            let (sweep, began) = (self.sweep().await?, env.uptime());
            let sets = self.published();
            if sets[index].window().first > sweep.horizon {
                break;
            }
            let survey = move |_| Ok(sweep.garbage(Chain(&sets), index, index)?.bytes);
            let garbage_bytes = env.offload(Lane::Merge, move || on_helper(survey)).await?;
            survey_time += env.uptime() - began;

            let mut is_kept = true;
            if garbage_bytes > set_bytes.saturating_sub(OVERHEAD_BYTES) / 100 * percent {
                let (bytes, space) =
                    (set_bytes.saturating_sub(garbage_bytes), disk.measure().await?);
                if space.free_bytes >= bytes + SWAP_BYTES {
                    let _room = host.obligations.promise_to_merge(bytes.max(1));
                    is_kept = self.merge(index..index + 1).await?;
                } else {
                    outcome =
                        Err(space.refusal().context(format!("compaction needs {bytes} bytes")));
                }
            }
            index += usize::from(is_kept);
        }
        self.survey_time.set(survey_time);
        outcome
    }

    /// False if nothing was left of the inputs.
    async fn merge(&self, inputs: Range<usize>) -> Result<bool> {
        self.context.check_open().and(interrupt::check())?;
        let interrupt = Interrupt::current();
        let entries = self.catalog.current().sets[inputs.clone()].to_vec();
        let (sweep, sets) = (self.sweep().await?, self.published());
        let (cancelled, reader) = (Arc::clone(&self.context.cancelled), self.layers.reader());
        let build = move |salt, out: &mut dyn Write| {
            let mut out = Cancellable { out, cancelled: &cancelled, interrupt };
            write_merged(Chain(&sets), inputs, sweep, &reader, salt, &mut out)
        };
        let NewSet { entry, set, is_empty, reaped } =
            self.catalog.files.write(Lane::Merge, build).await?;
        self.context.tally(|written| written.merge_bytes += entry.bytes);
        if is_empty {
            self.catalog.files.delete(&entry.name).await;
        }

        let output = (!is_empty).then_some(entry);
        let edit = |catalog: &mut Catalog| {
            let start = catalog.sets.windows(entries.len()).position(|run| run == entries);
            let start =
                start.ok_or_else(|| ErrorCode::Unavailable.with("a merge lost an input"))?;
            catalog.sets.splice(start..start + entries.len(), output.clone());
            catalog.reaped = catalog.reaped.max(reaped);
            Ok(start..start + entries.len())
        };
        let inputs = self.catalog.publish(output.as_ref(), edit).await?;
        let replaced = self.layers.merged(inputs, (!is_empty).then_some(set));
        self.replaced.borrow_mut().extend(entries.into_iter().zip(replaced).map(|(entry, set)| {
            Replaced { name: entry.name, bytes: entry.bytes, set: Arc::downgrade(&set) }
        }));
        self.delete_released().await;
        Ok(!is_empty)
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

fn write_merged(
    chain: Chain<'_>,
    inputs: Range<usize>,
    sweep: Sweep,
    reader: &FieldReader,
    salt: u64,
    out: &mut dyn Write,
) -> Result<SetSummary> {
    let input = |index: usize| {
        Ok(Input { source: &*chain.0[index], garbage: sweep.garbage(chain, index, inputs.start)? })
    };
    let build = on_helper(|_| {
        let supersessions = chain.supersessions_from(inputs.clone())?;
        Ok(Build {
            inputs: inputs.clone().map(input).collect::<Read<_>>()?,
            supersessions,
            reader,
            salt,
        })
    })?;
    build.write(out)
}

/// Ends a merge at its next write when its collection closes, or its request is interrupted.
struct Cancellable<'a> {
    out: &'a mut dyn Write,
    cancelled: &'a AtomicBool,
    interrupt: Option<Interrupt>,
}

impl Write for Cancellable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.cancelled.load(Relaxed) || self.interrupt.as_ref().is_some_and(Interrupt::is_raised)
        {
            return Err(io::Error::other("the merge is no longer wanted"));
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
