//! Moves frozen deltas to the spill area, oldest first, while memory is short and a flush is stuck.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use esker_index::{Chain, Source};
use esker_io::{Env, Lane};
use esker_model::{Result, Timestamp};
use esker_nrt::{Pressure, SpillFile};

use crate::{
    backoff::backoff,
    instance::{Chore, Context},
    storage::Layers,
};

/// A flush that only lacks processor time ends soon, once writers are held back. A spill would take
/// its time from that flush, and write every row once more. So a flush may keep memory short for
/// thrice as long as the last one did, within these.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATIENCE: Duration = Duration::from_secs(10);

pub struct Spiller<E> {
    context: Rc<Context<E>>,
    layers: Rc<Layers<E>>,
    /// Oldest first, each with its last commit.
    files: RefCell<VecDeque<(Timestamp, SpillFile)>>,
    /// The end of the oldest unflushed window, and when memory was first short behind it.
    awaited: Cell<Option<(Timestamp, Duration)>>,
    patience: Cell<Duration>,
}

impl<E: Env> Spiller<E> {
    pub fn new(context: &Rc<Context<E>>, layers: &Rc<Layers<E>>) -> Rc<Self> {
        Rc::new(Self {
            context: Rc::clone(context),
            layers: Rc::clone(layers),
            files: RefCell::default(),
            awaited: Cell::default(),
            patience: LEAST_PATIENCE.into(),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.files.borrow().iter().map(|(_, file)| file.bytes()).sum()
    }

    pub fn tick(&self) {
        if self.is_needed() {
            self.context.changed.notify();
        }
    }

    pub async fn run(self: Rc<Self>) {
        let mut failures = 0;
        while self.context.wait_until(|| self.is_needed()).await {
            let outcome = self.spill_oldest().await;
            self.context.report(Chore::Spill, &outcome);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            if outcome != Ok(true) {
                self.context.pause(backoff(failures), || false).await;
            }
        }
    }

    /// False if there is no room or nothing to spill. For one task at a time.
    pub async fn spill_oldest(&self) -> Result<bool> {
        let Context { env, host, disk, .. } = &*self.context;
        let Some(delta) = self.layers.oldest_frozen() else { return Ok(false) };
        // In the data directory, a spill must not take the room that the flush will need.
        if host.config.spill.dir.is_none() && disk.request(delta.memory_bytes()).await.is_err() {
            return Ok(false);
        }
        if !self.layers.oldest_frozen().is_some_and(|oldest| Arc::ptr_eq(&oldest, &delta)) {
            return Ok(true);
        }
        let _build = self.layers.begin_build();
        let recipe = self.context.temporary_recipe(self.layers.reader());
        let most_bytes = delta.most_set_bytes(&recipe.reader);
        let (older, frozen) = (self.layers.state().sets.clone(), Arc::clone(&delta));
        let plan = move || frozen.plan_set(Chain(&older), recipe);
        let Some((file, set)) = host.spill.spill(env, most_bytes, plan).await? else {
            return Ok(false);
        };
        self.context.tally(|written| written.spill_bytes += file.bytes());
        let last = set.window().last;
        if self.layers.spilled(&delta, set) {
            self.files.borrow_mut().push_back((last, file));
        } else {
            self.remove(file).await;
        }
        self.layers.free(delta, Lane::Spill).await;
        Ok(true)
    }

    pub async fn remove_through(&self, flushed_ts: Timestamp) {
        let waited = self.awaited.take().map(|(_, since)| self.context.env.uptime() - since);
        self.patience.set((3 * waited.unwrap_or_default()).clamp(LEAST_PATIENCE, MOST_PATIENCE));
        let next = || self.files.borrow_mut().pop_front_if(|(last, _)| *last <= flushed_ts);
        while let Some((_, file)) = next() {
            self.remove(file).await;
        }
        if self.files.borrow().is_empty() && self.layers.frozen_deltas() == 0 {
            // Flushes have caught up, so a spill that failed will not be tried again.
            self.context.report(Chore::Spill, &Ok(()));
        }
    }

    pub async fn remove_all(&self) {
        self.remove_through(Timestamp::MAX).await;
    }

    fn is_needed(&self) -> bool {
        self.layers.checkpoint_count() > 0
            && self.context.config().spill.budget > 0
            && self.context.memory.pressure() >= Pressure::Spill
            && self.layers.oldest_frozen().is_some()
            && self.is_flush_stuck()
    }

    fn is_flush_stuck(&self) -> bool {
        let Some(oldest) = self.layers.oldest_checkpoint() else { return false };
        let (now, known) = (self.context.env.uptime(), self.awaited.get());
        let (through, since) =
            known.filter(|it| it.0 == oldest.through).unwrap_or((oldest.through, now));
        self.awaited.set(Some((through, since)));
        now - since >= self.patience.get() || self.context.trouble_with(Chore::Flush).is_some()
    }

    async fn remove(&self, file: SpillFile) {
        if let Err(error) = file.remove(&self.context.env).await {
            tracing::warn!(%error, "a spill file stays until the next start or erasure");
        }
    }
}
