//! Copies the groups of a WAL to the store's log, in order, one chunk at a time.
//!
//! With `local` durability each chunk also names a ceiling, `store.max_lag` above its last commit,
//! and no timestamp beyond that is acknowledged before another chunk is in the store.
//! So a successor knows all that this writer can have issued, whatever their wall clocks say.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    mem,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use esker_io::{Env, wal::CommitRecord};
use esker_model::{Clock, Durability, Error, ErrorCode, Result, Timestamp};
use tokio::sync::Mutex;

use super::{
    chunk::{Draft, Log, Tip},
    sharing::Standing,
};
use crate::{
    collection::{Catalog, Chore, Context},
    fenced::superseded,
    upkeep::backoff,
};

/// A chunk takes no more groups once it is this long.
const CHUNK_BYTES: usize = 4 << 20;
/// With this much waiting, commits wait too.
const MAX_UNSHIPPED_BYTES: u64 = 32 << 20;

/// A chunk that is not known to be in the store.
struct Parcel {
    draft: Draft,
    /// Once it has been sent, it can only be sent again as it is.
    sealed: Option<(Bytes, Tip)>,
    bytes: u64,
    frames: u64,
    frontier: Timestamp,
    since: Duration,
}

pub struct Shipper<E> {
    log: Log<E>,
    standing: Arc<Standing>,
    durability: Cell<Durability>,
    clock: Clock,
    /// Oldest first.
    parcels: RefCell<VecDeque<Parcel>>,
    /// Held while one is sent.
    turn: Mutex<()>,
    tip: Cell<Tip>,
    /// For each chunk that the catalog has not passed: the frames up to its end, and the next number.
    marks: RefCell<VecDeque<(u64, u64)>>,
    is_stalled: Cell<bool>,
}

impl<E: Env> Shipper<E> {
    pub fn new(log: Log<E>, standing: Arc<Standing>, catalog: &Catalog, tip: Tip) -> Self {
        Self {
            log,
            standing,
            durability: catalog.store.durability.into(),
            clock: catalog.ledger.clock(),
            parcels: RefCell::default(),
            turn: Mutex::new(()),
            tip: tip.into(),
            marks: VecDeque::from([(tip.frames, tip.next)]).into(),
            is_stalled: false.into(),
        }
    }

    pub fn tip(&self) -> Tip {
        self.tip.get()
    }

    /// It must be `remote` whenever the catalog in the store may say so.
    pub fn set_durability(&self, durability: Durability) {
        self.durability.set(durability);
    }

    /// Whether a commit is waiting for a store that has failed it.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.get()
    }

    pub fn unshipped_bytes(&self) -> u64 {
        self.parcels.borrow().iter().map(|parcel| parcel.bytes).sum()
    }

    /// The age of the oldest commit that the store lacks.
    pub fn lag(&self, now: Duration) -> Duration {
        self.parcels
            .borrow()
            .front()
            .map_or(Duration::ZERO, |parcel| now.saturating_sub(parcel.since))
    }

    /// Takes a group that is in the WAL, which has `frames` with it, unless the store has it.
    pub fn push(&self, context: &Context<E>, payload: &[u8], record: CommitRecord, frames: u64) {
        if frames <= self.tip().frames {
            return;
        }
        let mut parcels = self.parcels.borrow_mut();
        if parcels.is_empty() && self.is_local() {
            context.changed.notify();
        }
        if parcels.back().is_none_or(|it| it.sealed.is_some() || it.draft.bytes() >= CHUNK_BYTES) {
            let (draft, frontier, since) =
                (Draft::default(), record.frontier, context.env.uptime());
            parcels.push_back(Parcel { draft, sealed: None, bytes: 0, frames, frontier, since });
        }
        let parcel = parcels.back_mut().expect("there is one by now");
        parcel.draft.push(payload, record);
        (parcel.frames, parcel.frontier) = (frames, record.frontier);
        parcel.bytes = parcel.draft.bytes() as u64;
    }

    /// Returns when the last group that was pushed may be acknowledged. Meanwhile `tell` hears of
    /// each failure, and then that they are over.
    pub async fn wait_for_cover(
        &self,
        context: &Context<E>,
        tell: impl Fn(Option<&Error>),
    ) -> Result<()> {
        let mut failures = 0;
        while !self.is_covered(context) {
            match self.ship(context).await {
                Ok(()) => {}
                Err(error) if context.has_ended() => return Err(error),
                Err(error) => {
                    failures += 1;
                    self.is_stalled.set(true);
                    tell(Some(&error));
                    context.pause(backoff(failures), || self.is_covered(context)).await;
                }
            }
        }
        if self.is_stalled.replace(false) {
            tell(None);
        }
        Ok(())
    }

    /// Returns when the store has all that was pushed before the call.
    pub async fn ship(&self, context: &Context<E>) -> Result<()> {
        let Some(frames) = self.parcels.borrow().back().map(|parcel| parcel.frames) else {
            return Ok(());
        };
        let _turn = self.turn.lock().await;
        while self.tip().frames < frames {
            let outcome = self.send_oldest(context).await;
            if context.is_sound() {
                context.report(Chore::Ship, &outcome);
            }
            outcome?;
        }
        Ok(())
    }

    /// Ships what no commit waits for.
    pub async fn run(context: Rc<Context<E>>) {
        let Some(shipper) = context.shipper.get() else { return };
        let (mut failures, mut last) = (0, Duration::ZERO);
        while context.wait_until(|| shipper.has_unawaited_parcels()).await {
            if shipper.parcels.borrow().len() == 1 {
                let due = last + context.config().store.ship_interval;
                context.pause(due.saturating_sub(context.env.uptime()), || false).await;
            }
            last = context.env.uptime();
            failures = if shipper.ship(&context).await.is_ok() { 0 } else { failures + 1 };
            if failures > 0 {
                context.pause(backoff(failures), || false).await;
            }
        }
    }

    /// Moves the catalog's start of the log up to its anchor. The ceilings of the chunks that it
    /// passes must not go with them.
    pub fn record_in(&self, catalog: &mut Catalog) {
        let mut marks = self.marks.borrow_mut();
        let passed = marks.partition_point(|&(frames, _)| frames <= catalog.anchor.sequence);
        if let Some(last) = passed.checked_sub(1) {
            catalog.store.first_chunk = marks[last].1;
            marks.drain(..last);
        }
        catalog.store.ceiling = catalog.store.ceiling.max(self.tip().ceiling);
    }

    fn is_local(&self) -> bool {
        self.durability.get() == Durability::Local
    }

    fn has_unawaited_parcels(&self) -> bool {
        self.is_local() && !self.parcels.borrow().is_empty()
    }

    fn is_covered(&self, context: &Context<E>) -> bool {
        let Some(frontier) = self.parcels.borrow().back().map(|parcel| parcel.frontier) else {
            return true;
        };
        self.is_local()
            && (self.clock == Clock::Source || frontier <= self.tip().ceiling)
            && self.lag(context.env.uptime()) <= context.config().store.max_lag
            && self.unshipped_bytes() < MAX_UNSHIPPED_BYTES
            && context.host.holds_lease(&context.env, Duration::ZERO)
    }

    async fn send_oldest(&self, context: &Context<E>) -> Result<()> {
        let (number, epoch) = (self.tip().next, context.host.epoch());
        let (bytes, after) = {
            let mut parcels = self.parcels.borrow_mut();
            let Parcel { draft, sealed, frames, frontier, .. } = &mut parcels[0];
            let seal = || {
                let ceiling =
                    frontier.saturating_add(context.config().store.max_lag).max(self.tip().ceiling);
                let after = Tip { next: number + 1, frames: *frames, frontier: *frontier, ceiling };
                (self.log.seal(mem::take(draft), epoch, after), after)
            };
            sealed.get_or_insert_with(seal).clone()
        };
        self.standing.needs_fence.store(true, Relaxed);
        if let Some(other) = self.log.create(number, &bytes).await? {
            let place = self.log.locate(number);
            let error = match other.epoch > epoch {
                true => superseded(&place, other.epoch, epoch),
                false => ErrorCode::Io.with(format!("{place} exists, and is not what was sent")),
            };
            context.fail(&error);
            return Err(error);
        }
        self.standing.needs_fence.store(false, Relaxed);
        self.parcels.borrow_mut().pop_front();
        self.marks.borrow_mut().push_back((after.frames, after.next));
        self.tip.set(after);
        Ok(())
    }
}
