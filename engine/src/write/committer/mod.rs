//! Gives admitted batches their timestamps and makes them durable, a group at a time.
//!
//! Invariants:
//! - A batch enters the active delta at admission, or on a source clock when its timestamp closes.
//!   No reader sees it until the frontier passes it.
//! - One task owns the WAL, and has one write in flight. Whatever is admitted meanwhile is the
//!   next group, so groups grow with the load and no timer is involved.
//! - A group that is on its way to a store's journal does not hold up the next. Groups are
//!   acknowledged in their order.
//! - While a large batch enters in turns, nothing is written or frozen, so it is never cut in two.
//! - A frozen delta goes to the flusher once all of it is durable, with a position in the WAL that
//!   is at or before every later version.

mod windows;
mod writing;

use std::{
    cell::{Cell, Ref, RefCell},
    collections::VecDeque,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use esker_index::row::{self, GroupCoder};
use esker_io::{
    Env, Signal,
    wal::{Position, Segments, WalWriter},
};
use esker_model::{AttributionRef, Clock, ErrorCode, Provenance, Result, Timestamp, Version};

use super::{
    entry::{Entry, log_attribution},
    flag::Raised,
    headroom::Headroom,
    sequencer::Sequencer,
    ticket::{Progress, Ticket, Verdict},
};
use crate::{
    catalog::{Closes, Ledger},
    instance::Context,
    resolve::{Batch, Draft},
    storage::{Bulk, Layers},
};

/// A group takes no more batches once it is this long.
pub const MAX_GROUP_BYTES: usize = 2 << 20;

/// The commits since the last checkpoint.
#[derive(Clone, Copy)]
struct OpenWindow {
    began: Duration,
    wal_bytes: u64,
}

/// A window that is frozen, and not yet durable.
struct Frozen {
    through: Timestamp,
    /// `None` stands for the end of the write that takes its last batch.
    anchor: Option<Position>,
    ledger: Ledger,
    /// The last batch that the ledger tells of.
    awaits: u64,
}

pub struct Committer<E: Env> {
    context: Rc<Context<E>>,
    layers: Rc<Layers<E>>,
    segments: Rc<Segments<E>>,
    headroom: Rc<Headroom<E>>,
    progress: Rc<Progress>,
    sequencer: RefCell<Sequencer<E>>,
    /// How many batches have been admitted.
    admitted: Cell<u64>,
    /// How many of them have been taken for a write.
    taken: Cell<u64>,
    /// The receipts and rows of the batches that wait for the next write.
    group: RefCell<Vec<u8>>,
    coder: RefCell<GroupCoder>,
    /// That of the last batch in the group, as it is stored.
    attribution: RefCell<Vec<u8>>,
    /// Those receipts alone, and the ledger that they join once they are durable.
    receipts: RefCell<Vec<u8>>,
    /// Its answers are not kept up, since only admission asks for those.
    durable: RefCell<Ledger>,
    /// Where the WAL ended after the last write.
    position: Cell<Position>,
    frozen: RefCell<VecDeque<Frozen>>,
    /// The soonest expiry admitted since it was last taken.
    soonest_expiry: Cell<Timestamp>,
    window: Cell<Option<OpenWindow>>,
    last_write: Cell<Duration>,
    is_sealed: Cell<bool>,
    is_checkpoint_requested: Cell<bool>,
    /// Until the WAL has left its tainted segments.
    is_padding: Cell<bool>,
    /// While a batch is partly in the group.
    is_paused: Cell<bool>,
    work: Signal,
}

impl<E: Env> Committer<E> {
    pub fn start(
        context: &Rc<Context<E>>,
        layers: &Rc<Layers<E>>,
        segments: &Rc<Segments<E>>,
        Recovered { wal, sequencer, open_bytes }: Recovered<E>,
    ) -> Rc<Self> {
        let (now, frontier) = (context.env.uptime(), sequencer.clock());
        let committer = Rc::new(Self {
            context: Rc::clone(context),
            layers: Rc::clone(layers),
            segments: Rc::clone(segments),
            headroom: Headroom::new(context, segments),
            progress: Rc::default(),
            durable: sequencer.ledger.clone().into(),
            sequencer: sequencer.into(),
            admitted: 0.into(),
            taken: 0.into(),
            receipts: RefCell::default(),
            position: wal.as_ref().map(WalWriter::end).unwrap_or_default().into(),
            frozen: RefCell::default(),
            group: RefCell::default(),
            coder: RefCell::default(),
            soonest_expiry: Timestamp::MAX.into(),
            window: (open_bytes > 0)
                .then_some(OpenWindow { began: now, wal_bytes: open_bytes })
                .into(),
            last_write: now.into(),
            is_sealed: wal.as_ref().is_none_or(WalWriter::is_sealed).into(),
            is_checkpoint_requested: false.into(),
            attribution: RefCell::default(),
            is_padding: false.into(),
            is_paused: false.into(),
            work: Signal::default(),
        });
        committer.advance(0, frontier);
        if let Some(wal) = wal {
            let this = Rc::clone(&committer);
            context.spawn(async move {
                if let Err(panic) = this.context.contain(Rc::clone(&this).run(wal)).await {
                    this.progress.fail(this.admitted.get(), panic);
                }
            });
        }
        committer
    }

    /// In a follower, which commits nothing itself: `sequencer` has applied more of the log.
    pub fn follow(&self, sequencer: &Sequencer<E>) {
        self.durable.borrow_mut().clone_from(&sequencer.ledger);
        self.progress.advance(0, sequencer.clock());
    }

    #[inline]
    pub fn frontier(&self) -> Timestamp {
        self.progress.frontier()
    }

    /// What the frontier will be once all that is admitted is durable.
    #[inline]
    pub fn clock(&self) -> Timestamp {
        self.sequencer.borrow().clock()
    }

    pub async fn reached(&self, moment: Timestamp) {
        self.progress.moved.wait_until(|| self.frontier() >= moment).await;
    }

    /// What the frontier will be after the write in flight. All of that is in the layers.
    pub fn issued(&self) -> Timestamp {
        self.progress.issued()
    }

    /// Returns when the frontier has reached what has been issued by now.
    pub async fn await_issued(&self, deadline: Duration) -> Result<()> {
        let (issued, context) = (self.issued(), &*self.context);
        let is_over = || self.frontier() >= issued || context.has_ended();
        context.env.until(deadline, self.progress.moved.wait_until(is_over)).await;
        if self.frontier() >= issued {
            return Ok(());
        }
        context.check_open()?;
        Err(ErrorCode::StoreUnavailable
            .with("the store has not said whether it has the last commit"))
    }

    /// How much this instance has logged to get there.
    #[inline]
    pub(super) fn issued_bytes(&self) -> u64 {
        self.progress.issued_bytes()
    }

    pub async fn issued_past(&self, moment: Timestamp) {
        self.progress.issue_moved.wait_until(|| self.issued() > moment).await;
    }

    pub fn frames_written(&self) -> u64 {
        self.position.get().sequence
    }

    pub fn durable_ledger(&self) -> Ref<'_, Ledger> {
        self.durable.borrow()
    }

    #[inline]
    pub fn waiting_bytes(&self) -> u64 {
        self.sequencer.borrow().waiting.bytes()
    }

    pub fn check_form(&self, provenance: &Provenance) -> Result<()> {
        self.ledger().check_form(provenance)
    }

    pub fn check_seal(&self, provenance: &Provenance) -> Result<()> {
        self.ledger().check_seal(provenance)
    }

    /// The catalog has taken a bulk commit, and its source's position with it.
    pub fn record_bulk(&self, commit_ts: Timestamp, Bulk { provenance, deleted, .. }: &Bulk) {
        self.sequencer.borrow_mut().ledger.apply_load(commit_ts, provenance, *deleted);
        self.durable.borrow_mut().apply_load(commit_ts, provenance, *deleted);
        // Any of its rows may be about to expire.
        self.soonest_expiry.set(commit_ts);
        self.publish_expiry();
    }

    #[inline]
    pub fn soonest_expiry(&self) -> &Cell<Timestamp> {
        &self.soonest_expiry
    }

    /// Asks for everything admitted so far to be handed to the flusher.
    pub fn request_checkpoint(&self) {
        self.is_checkpoint_requested.set(true);
        self.work.notify();
    }

    /// Asks for the WAL to go on past its tainted segments, and for a checkpoint after that.
    pub fn leave_tainted(&self) {
        self.is_padding.set(true);
        self.work.notify();
    }

    /// Returns when all that has been admitted is durable.
    pub async fn settled(&self) -> Result<()> {
        self.settle(Verdict::Repeats(self.clock())).wait().await.map(drop)
    }

    /// The latest clock among the authors of all that has been admitted.
    pub fn author_clock(&self) -> Timestamp {
        self.ledger().author_clock().max(self.clock())
    }

    /// On a source clock, the commits that have not closed.
    pub fn waiting_drafts(&self) -> Vec<Arc<Draft>> {
        self.sequencer().waiting.drafts()
    }

    pub fn tick(&self) {
        if self.context.has_ended() || self.is_seal_due() || self.is_checkpoint_due() {
            self.work.notify();
        }
    }

    #[inline]
    pub(super) fn group_bytes(&self) -> usize {
        self.group.borrow().len()
    }

    #[inline]
    pub(super) fn sequencer(&self) -> Ref<'_, Sequencer<E>> {
        self.sequencer.borrow()
    }

    /// Of all that has been admitted.
    #[inline]
    pub(super) fn ledger(&self) -> Ref<'_, Ledger> {
        Ref::map(self.sequencer(), |sequencer| &sequencer.ledger)
    }

    /// Whether the batch's partition is one of those that hold the frontier back.
    pub(super) fn is_at_frontier(&self, provenance: Option<&Provenance>) -> bool {
        let partition = provenance.and_then(|it| it.source.as_ref()).map_or(0, |it| it.partition);
        let ledger = self.ledger();
        ledger.closed().get(partition as usize) == Some(&ledger.frontier())
    }

    pub(super) async fn next_group(&self) {
        let durable = self.progress.durable();
        self.progress.moved.wait_until(|| self.progress.durable() > durable).await;
    }

    /// `commit_ts` must be open, and the WAL must have room for the group with this batch.
    #[inline]
    pub(super) fn enqueue<'v>(
        &self,
        entry: &Entry<'_>,
        batch: &Batch<'_>,
        versions: impl Iterator<Item = Version<'v>>,
    ) -> Ticket {
        batch.prefetch_in(self.layers.active().delta());
        self.begin(entry, batch);
        versions.for_each(|version| self.add(entry, &version));
        self.finish(entry, batch)
    }

    /// The first step of [`enqueue`](Self::enqueue). Only a pause allows a wait between the steps.
    #[inline]
    pub(super) fn begin(&self, Entry { receipt, answer, .. }: &Entry<'_>, batch: &Batch<'_>) {
        let (sequencer, group) = (&mut *self.sequencer.borrow_mut(), &mut *self.group.borrow_mut());
        self.admitted.update(|admitted| admitted + 1);
        let logged = &mut *self.attribution.borrow_mut();
        if AttributionRef::decode(logged) != batch.attribution {
            logged.clear();
            batch.attribution.append_to(logged);
            log_attribution(logged, group);
        }
        self.layers.active().attribute(batch.attribution);
        if let Some(receipt) = receipt {
            let start = group.len();
            receipt.encode(group);
            self.receipts.borrow_mut().extend_from_slice(&group[start..]);
            sequencer.ledger.apply(receipt);
        }
        if let Some(answer) = answer {
            answer.encode(group);
            sequencer.ledger.answers.record(answer);
        }
    }

    #[inline]
    pub(super) fn add(&self, entry: &Entry<'_>, version: &Version<'_>) {
        let group = &mut *self.group.borrow_mut();
        match &entry.receipt {
            Some(receipt) if self.layers.clock() == Clock::Source => {
                row::encode(version, group);
                let waiting = &mut self.sequencer.borrow_mut().waiting;
                let logged = self.attribution.borrow();
                let parked = waiting.park(
                    version,
                    (receipt.partition, AttributionRef::decode(&logged)),
                    self.position.get(),
                );
                parked.expect("its note was encoded just now");
            }
            _ => {
                self.coder.borrow_mut().write(self.layers.active().append(version), group);
                self.soonest_expiry.update(|soonest| soonest.min(version.expires_at));
            }
        }
    }

    /// On a source clock, the oldest commit that has closed, for the caller to put in the delta.
    pub(super) fn take_closed(&self) -> Option<(Timestamp, Draft)> {
        let sequencer = &mut *self.sequencer.borrow_mut();
        let barrier = self.layers.barriers.first_above(sequencer.clock());
        sequencer
            .waiting
            .release(sequencer.ledger.frontier().min(barrier.unwrap_or(Timestamp::MAX)))
    }

    #[inline]
    pub(super) fn finish(&self, entry: &Entry<'_>, batch: &Batch<'_>) -> Ticket {
        let (sequencer, commit_ts) = (&mut *self.sequencer.borrow_mut(), entry.commit_ts);
        match &entry.receipt {
            Some(receipt) if self.layers.clock() == Clock::Source => {
                if receipt.is_barrier && commit_ts > sequencer.clock() {
                    let logged_from = self.position.get();
                    sequencer.waiting.park_barrier(commit_ts, receipt.partition, logged_from);
                }
                if receipt.closes == Closes::Everywhere && commit_ts == sequencer.clock() {
                    self.freeze_at_barrier(sequencer);
                }
                self.release(sequencer);
            }
            receipt => {
                assert!(sequencer.clock() < commit_ts, "the clock never goes back");
                sequencer.advance(commit_ts);
                if receipt.as_ref().is_some_and(|receipt| receipt.is_barrier) {
                    self.freeze_at_barrier(sequencer);
                }
            }
        }
        self.context.tally(|written| written.user_bytes += batch.user_bytes as u64);
        self.work.notify();
        self.settle(Verdict::Commits(commit_ts)).having_deleted(entry.deleted)
    }

    /// Until the answer is dropped, the group may grow by `bytes`, and is not written.
    pub(super) fn pause(&self, bytes: usize) -> Raised<'_> {
        self.group.borrow_mut().reserve(bytes);
        Raised::new(&self.is_paused, &self.work)
    }

    #[inline]
    pub(super) fn settle(&self, verdict: Verdict) -> Ticket {
        Ticket::new(&self.progress, self.admitted.get(), verdict)
    }

    /// Lets what every partition has closed into the delta, ending a window at each barrier.
    fn release(&self, sequencer: &mut Sequencer<E>) {
        let closed = sequencer.ledger.frontier();
        while let Some(at) =
            self.layers.barriers.first_above(sequencer.clock()).filter(|&at| at <= closed)
        {
            sequencer.advance(at);
            self.freeze_at_barrier(sequencer);
        }
        sequencer.advance(closed);
    }

    #[inline]
    fn advance(&self, durable: u64, frontier: Timestamp) {
        self.publish_expiry();
        self.layers.publish_barriers();
        self.context.publication.set_frontier(frontier);
        self.progress.advance(durable, frontier);
    }

    /// A source moves its own clock, so nothing falls due between its commits.
    #[inline]
    fn publish_expiry(&self) {
        if self.layers.clock() == Clock::Server {
            self.context.publication.add_expiry(self.soonest_expiry.get());
        }
    }
}

pub struct Recovered<E: Env> {
    /// A follower has none.
    pub wal: Option<WalWriter<E>>,
    pub sequencer: Sequencer<E>,
    /// How much of the WAL follows the last checkpoint.
    pub open_bytes: u64,
}
