//! Gives a batch its place in the order, once nothing stands in its way.
//!
//! An attempt never waits, so nothing comes between its checks and that place. Whatever takes time
//! happens between attempts.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use esker_index::{Stop, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Action, Author, Clock, Error, ErrorCode, FieldReader, Follows, Op, Provenance, Result,
    Timestamp, Write, WriteId, interrupt,
};

use super::{
    committer::{Committer, Rows},
    modalities::Modalities,
    room::{Room, Shortage},
    ticket::{Ticket, Verdict},
};
use crate::{
    catalog::{ANSWER_BYTES, Answer, Closes, Recall, Receipt, Skips, Tries},
    instance::{CatalogKeeper, Context},
    resolve::{
        Arrival, Batch, Draft, LookupPlan, Lookups, RECEIPT_BYTES, Resolver, RoundedVectors,
    },
    storage::{Bulk, Layers, Storage},
};

/// Relief may come from another core, so a writer that waits looks again this often.
const RETRY_AFTER: Duration = Duration::from_millis(5);
/// How often a writer past its deadline may still clear an obstacle by its own effort.
const LATE_EFFORTS: usize = 4;

/// How an attempt ends, if it does not commit.
enum Halt {
    Short(Shortage),
    NeedsLookups,
    BehindBarrier,
    /// It follows from what has been admitted, which may not be durable yet.
    Settled(Verdict),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Settled(Verdict::Refused(error))
    }
}

pub struct Admission<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    modalities: Rc<Modalities<E>>,
    room: Room<E>,
    reader: Arc<FieldReader>,
    tries: RefCell<Tries>,
    created_at: Timestamp,
}

impl<E: Env> Admission<E> {
    pub fn new(
        storage: &Storage<E>,
        committer: &Rc<Committer<E>>,
        modalities: &Rc<Modalities<E>>,
    ) -> Rc<Self> {
        let Storage { context, catalog, layers, segments } = storage.clone();
        let room = Room::new(&context, &layers, &segments, committer, modalities);
        let reader = layers.reader();
        let (committer, modalities) = (Rc::clone(committer), Rc::clone(modalities));
        let (tries, created_at) = (RefCell::default(), catalog.current().created_at);
        Rc::new(Self {
            context,
            catalog,
            layers,
            committer,
            modalities,
            room,
            reader,
            tries,
            created_at,
        })
    }

    #[inline]
    pub fn try_admit(&self, write: Write<'_>) -> Result<Option<Ticket>> {
        let rounded = RoundedVectors::of(write.ops, self.reader.schema());
        let ops = &rounded.put_into(write.ops);
        let batch = self.checked(Write { ops, ..write })?;
        self.context.check_open()?;
        Ok(match self.attempt(&batch, None, None) {
            Ok(ticket) => Some(ticket),
            Err(Halt::Settled(verdict)) => Some(self.committer.settle(verdict)),
            Err(_) => None,
        })
    }

    pub async fn admit(&self, write: Write<'_>, deadline: Duration) -> Result<Ticket> {
        let rounded = RoundedVectors::of(write.ops, self.reader.schema());
        let ops = &rounded.put_into(write.ops);
        self.persist(&self.checked(Write { ops, ..write })?, None, deadline).await
    }

    pub async fn admit_projected(&self, write: Write<'_>, deadline: Duration) -> Result<Ticket> {
        self.persist(&Batch::projected(write), None, deadline).await
    }

    /// Admits the empty commit at which `bulk` is to appear, and raises its barrier.
    pub async fn admit_barrier(&self, bulk: &Rc<Bulk>, deadline: Duration) -> Result<Ticket> {
        let write = Write { ops: &[], provenance: Some(&bulk.provenance) };
        // Its id counts only once the load is in the catalog.
        let batch = Batch { id: None, ..Batch::new(write, &self.reader)? };
        self.persist(&batch, Some(bulk), deadline).await
    }

    /// What has become of earlier tries of a write, among all that has been admitted.
    #[inline]
    pub fn recall(&self, id: &WriteId, now: Timestamp) -> Result<Recall> {
        self.committer.ledger().answers.recall(id, self.context.info.id, now)
    }

    /// What is known here of the commits of `author`.
    pub fn arrival(&self, author: &Author) -> Arrival {
        let ledger = self.committer.ledger();
        Arrival {
            author: author.clone(),
            was_heard: ledger.has_heard(author),
            earliest: ledger.earliest_commit_of(author),
            reaped: self.catalog.current().reaped,
        }
    }

    /// Moves the frontier up to the wall clock with an empty commit. False if it could not.
    pub async fn tick(&self, deadline: Duration) -> bool {
        if self.context.host.follows() {
            return false;
        }
        let Ok(ticket) = self.admit((&[]).into(), deadline).await else { return false };
        matches!(self.context.env.until(deadline, ticket.wait()).await, Some(Ok(_)))
    }

    /// Refuses what would be refused whatever is stored.
    #[inline]
    fn checked<'a>(&self, write: Write<'a>) -> Result<Batch<'a>> {
        // The collection that an earlier try went to may have had another schema.
        if let Some(id) = write.provenance.and_then(|it| it.id.as_ref())
            && id.retry.is_some()
        {
            self.recall(id, self.context.env.wall_clock())?;
        }
        let batch = Batch::new(write, &self.reader)?;
        let is_source_clock = self.layers.clock() == Clock::Source;
        if batch.provenance.is_none() && !is_source_clock {
            return Ok(batch);
        }
        self.committer.check_form(write.provenance.unwrap_or(&Provenance::default()))?;
        let is_copyable = |op: &Op<'_>| {
            !matches!(op.action, Action::Patch { .. } | Action::DeleteWhere { .. })
                && op.if_version.is_none()
        };
        let problem = if batch.is_copy() && !batch.ops.iter().all(is_copyable) {
            "a replicated batch cannot hold a patch, a condition or a delete by filter"
        } else if batch.reads() && self.committer.ledger().closed().len() > 1 {
            "with several partitions, a patch, a condition, a delete by filter or a CRDT operation \
             would depend on the order of arrival"
        } else {
            return if is_source_clock { batch.refuse_ttl().map(|()| batch) } else { Ok(batch) };
        };
        Err(ErrorCode::InvalidArgument.with(problem))
    }

    async fn persist(
        &self,
        batch: &Batch<'_>,
        bulk: Option<&Rc<Bulk>>,
        deadline: Duration,
    ) -> Result<Ticket> {
        let (env, _running) = (&self.context.env, self.context.enter()?);
        let (mut looked_up, mut late_efforts) = (None, 0);
        loop {
            self.context.check_open()?;
            let halt = match self.attempt(batch, looked_up.as_ref(), bulk) {
                Ok(ticket) => return Ok(ticket),
                Err(halt) => halt,
            };
            let is_late = env.uptime() >= deadline;
            late_efforts += usize::from(is_late);
            let cleared = match halt {
                Halt::Settled(verdict) => return Ok(self.committer.settle(verdict)),
                // The batch that would bring relief may be behind this one on its connection.
                Halt::Short(Shortage::Busy(why)) if self.layers.clock() == Clock::Source => {
                    self.committer.tick();
                    return Err(self.room.backpressure(why));
                }
                Halt::BehindBarrier => {
                    Err(self.room.backpressure("a bulk load is being published"))
                }
                Halt::Short(
                    busy @ (Shortage::Busy(_) | Shortage::FullGroup | Shortage::IndexLag),
                ) => self.room.relieve(busy).await,
                _ if late_efforts > LATE_EFFORTS => {
                    Err(self.room.backpressure("others write first"))
                }
                Halt::Short(shortage) => self.room.relieve(shortage).await,
                Halt::NeedsLookups => {
                    self.inquire(batch).await.map(|found| looked_up = Some(found))
                }
            };
            let Err(refusal) = cleared else { continue };
            let is_worth_waiting = match refusal.code() {
                ErrorCode::Backpressure => true,
                ErrorCode::DiskFull => self.room.seek_disk_relief(),
                _ => false,
            };
            if is_late || !is_worth_waiting {
                return Err(refusal);
            }
            interrupt::check()?;
            self.committer.tick();
            self.context.changed.notify();
            env.until(deadline.min(env.uptime() + RETRY_AFTER), self.committer.next_group()).await;
        }
    }

    #[inline]
    fn attempt(
        &self,
        batch: &Batch<'_>,
        looked_up: Option<&Lookups>,
        bulk: Option<&Rc<Bulk>>,
    ) -> Result<Ticket, Halt> {
        let (now, mut is_overtaken) = (self.context.env.wall_clock(), false);
        if let Some(id) = batch.id {
            self.tries.borrow_mut().check_latest(id)?;
            match self.recall(id, now)? {
                Recall::Stored(ack) => {
                    let ticket = self.committer.settle(Verdict::Retries(ack.commit_ts));
                    return Ok(ticket.having_deleted(ack.deleted));
                }
                recall => is_overtaken = recall == Recall::Overtaken,
            }
        }
        let given_ts = batch.provenance.and_then(|provenance| provenance.commit_ts);
        let commit_ts =
            given_ts.unwrap_or_else(|| self.committer.clock().next(now.max(self.created_at)));
        let is_outrun = self.committer.ledger().author_clock() >= commit_ts;
        if batch.is_plain
            && batch.provenance.is_none()
            && !is_outrun
            && !is_overtaken
            && bulk.is_none()
        {
            let answer = batch.id.map(|id| Answer::new(id, commit_ts, None, now));
            self.take_room(batch, batch.row_bytes)?;
            return Ok(self.committer.enqueue(commit_ts, None, answer, Rows::Plain(batch)));
        }
        self.attempt_in_full(batch, commit_ts, looked_up, bulk, is_overtaken)
    }

    fn attempt_in_full(
        &self,
        batch: &Batch<'_>,
        commit_ts: Timestamp,
        looked_up: Option<&Lookups>,
        bulk: Option<&Rc<Bulk>>,
        is_overtaken: bool,
    ) -> Result<Ticket, Halt> {
        let local = Provenance::default();
        let provenance = batch.provenance.unwrap_or(&local);
        let mut receipt = Receipt::new(commit_ts, provenance);
        if let Some(source) = provenance.source.as_ref().filter(|_| !batch.is_projected) {
            let is_blind = source.follows == Follows::Anything;
            receipt.skips = if is_blind { Skips::Blindly } else { Skips::Knowingly };
        }
        if let Some(bulk) = bulk {
            // Its position counts only once the load is in the catalog.
            (receipt.source, receipt.is_barrier) = (None, true);
            receipt.closes = if bulk.ends_import { Closes::Everywhere } else { Closes::Commit };
        }
        let author_clock = {
            let ledger = self.committer.ledger();
            if self.layers.barriers.any(|load| ledger.hinges_on(provenance, load)) {
                let why = "a bulk load of its partition is being published";
                return Err(Halt::Short(Shortage::Busy(why)));
            }
            if let Some(original) = ledger.judge(provenance)? {
                return Err(Halt::Settled(Verdict::Repeats(original)));
            }
            ledger.check_open(&receipt)?;
            ledger.author_clock().next(commit_ts)
        };

        let own = || Author { clock: author_clock, origin: self.context.info.id.to_string() };
        let is_signed = !batch.ops.is_empty() && (batch.is_copy() || author_clock > commit_ts);
        let mut draft = None;
        if bulk.is_some() && batch.is_copy() {
            receipt.author.clone_from(&provenance.author);
        } else if bulk.is_some() && author_clock > commit_ts {
            // The rows of a load were built before their author was known.
            receipt.author = Some(own());
            draft.insert(Draft::default()).commit_note.author = Some(own());
        } else if is_signed || !batch.is_plain {
            let author = provenance.author.clone().unwrap_or_else(own);
            let draft = draft.insert(self.resolve(batch, commit_ts, &author, looked_up)?);
            // An origin is heard even if its commit changes nothing, so that a repeat is known.
            let is_news = !draft.is_empty()
                || batch.is_copy()
                    && author.origin != own().origin
                    && !self.committer.ledger().has_heard(&author);
            if batch.is_copy() && !is_news && provenance.source.is_none() {
                return Err(Halt::Settled(Verdict::Repeats(self.committer.clock())));
            }
            if is_signed && is_news {
                draft.sign(&author);
                receipt.author = Some(author);
            }
        }
        // Judged last, since whatever refused its first try most likely still does.
        if is_overtaken {
            let why = "this write is not stored, and a later one of its client is";
            return Err(ErrorCode::OutOfOrder.with(why).into());
        }
        self.take_room(
            batch,
            RECEIPT_BYTES + draft.as_ref().map_or(batch.row_bytes, Draft::row_bytes),
        )?;
        if let Some(bulk) = bulk {
            self.layers.barriers.raise(commit_ts, bulk)?;
        }
        let has_news = batch.provenance.is_some() || bulk.is_some() || receipt.author.is_some();
        let rows = draft.as_ref().map_or(Rows::Plain(batch), |draft| Rows::Drafted(batch, draft));
        let (deleted, now) =
            (draft.as_ref().and_then(|it| it.matched), self.context.env.wall_clock());
        let answer = batch.id.map(|id| Answer::new(id, commit_ts, deleted, now));
        let ticket = self.committer.enqueue(commit_ts, has_news.then_some(&receipt), answer, rows);
        Ok(ticket.having_deleted(deleted))
    }

    fn resolve(
        &self,
        batch: &Batch<'_>,
        commit_ts: Timestamp,
        author: &Author,
        looked_up: Option<&Lookups>,
    ) -> Result<Draft, Halt> {
        if batch.is_copy() && author.origin == self.context.info.id.to_string() {
            return Ok(Draft::default());
        }
        if batch.reads() && self.layers.barriers.open_through() < commit_ts {
            return Err(Halt::BehindBarrier);
        }
        let (state, sequencer) = (self.layers.state(), self.committer.sequencer());
        let looked_up = looked_up.filter(|looked_up| looked_up.hold_for(&state));
        let resolver = Resolver {
            state: &state,
            waiting: sequencer.waiting.latest(),
            looked_up,
            commit_ts,
            author,
            reaped: self.catalog.current().reaped,
            draft: Draft::default(),
            lookups: 0,
        };
        let draft = match batch.is_copy() {
            true => resolver.copy(batch.ops, &self.arrival(author)),
            false => resolver.resolve(batch.ops),
        };
        draft.map_err(|stop| match stop {
            Stop::NeedsHelper => Halt::NeedsLookups,
            Stop::Failed(error) => error.into(),
        })
    }

    #[inline]
    fn take_room(&self, batch: &Batch<'_>, row_bytes: usize) -> Result<(), Halt> {
        let row_bytes = row_bytes + batch.id.map_or(0, |_| ANSWER_BYTES);
        self.room
            .shortage(batch, row_bytes)
            .map_or(Ok(()), |shortage| Err(Halt::Short(shortage)))?;
        self.context.disk.spend(batch.disk_bytes(row_bytes));
        Ok(())
    }

    async fn inquire(&self, batch: &Batch<'_>) -> Result<Lookups> {
        let author = batch.provenance.and_then(|it| it.author.as_ref());
        let lookup_plan = LookupPlan::new(batch.ops, author.map(|author| self.arrival(author)))?;
        let (state, indexed) = (self.layers.state(), self.modalities.safe_ts());
        let admitted = self.committer.clock();
        let answer = move || on_helper(|_| lookup_plan.answer(&state, indexed, admitted));
        self.context.env.offload(Lane::Query, interrupt::inherit(answer)).await
    }
}
