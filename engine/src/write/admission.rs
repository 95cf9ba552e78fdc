//! Gives a batch its place in the order, once nothing stands in its way.
//!
//! An attempt never waits, so nothing comes between its checks and that place. Whatever takes time
//! happens between attempts. A batch that is too much work for that is admitted by `exclusive`.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Stop, Work, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Action, Author, Clock, ErrorCode, FieldReader, Op, Provenance, Result, Timestamp, Write,
    WriteId, interrupt,
};

use super::{
    committer::Committer,
    exclusive::{Admitted, Exclusive, Reservation},
    judge::{Candidate, Effect, Halt, Judge},
    modalities::Modalities,
    room::{Room, Shortage},
    ticket::Ticket,
};
use crate::{
    catalog::Recall,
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
/// Filters that match more keys are too much work for a core.
const MAX_MATCHES: usize = 2048;

pub struct Admission<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    modalities: Rc<Modalities<E>>,
    judge: Rc<Judge<E>>,
    room: Rc<Room<E>>,
    exclusive: Exclusive<E>,
}

impl<E: Env> Admission<E> {
    pub fn new(
        storage: &Storage<E>,
        committer: &Rc<Committer<E>>,
        modalities: &Rc<Modalities<E>>,
    ) -> Rc<Self> {
        let Storage { context, catalog, layers, segments } = storage.clone();
        let room = Rc::new(Room::new(&context, &layers, &segments, committer, modalities));
        let judge = Rc::new(Judge::new(storage, committer));
        Rc::new(Self {
            exclusive: Exclusive::new(storage, (committer, modalities), &judge, &room),
            committer: Rc::clone(committer),
            modalities: Rc::clone(modalities),
            context,
            catalog,
            layers,
            judge,
            room,
        })
    }

    #[inline]
    pub fn try_admit(&self, write: Write<'_>) -> Result<Option<Ticket>> {
        let Some(rounded) = RoundedVectors::try_of(write.ops, &self.layers.reader_ref()) else {
            return Ok(None);
        };
        let ops = &rounded.put_into(write.ops);
        let batch = self.well_formed(Write { ops, ..write })?;
        if !batch.try_check(&self.layers.reader_ref())? {
            return Ok(None);
        }
        self.context.check_open()?;
        Ok(match self.attempt(&batch, None, None) {
            Ok(ticket) => Some(ticket),
            Err(Halt::Settled(verdict)) => Some(self.committer.settle(verdict)),
            Err(_) => None,
        })
    }

    pub async fn admit(&self, write: Write<'_>, deadline: Duration) -> Result<Admitted<'_, E>> {
        loop {
            let reader = self.layers.reader();
            let rounded = RoundedVectors::of(write.ops, &reader).await;
            let ops = &rounded.put_into(write.ops);
            let batch = self.well_formed(Write { ops, ..write })?;
            let on_excess = |refusal| if batch.is_copy() { Ok(()) } else { Err(refusal) };
            batch.check(&self.context.env, &reader, on_excess).await?;
            if let Some(admitted) = self.persist(&batch, (Some(&reader), None), deadline).await? {
                return Ok(admitted);
            }
        }
    }

    /// Keeps other writes out, and returns when the earlier ones are durable.
    pub async fn reserve(
        &self,
        write: Write<'_>,
        deadline: Duration,
    ) -> Result<Reservation<'_, E>> {
        let reservation = self.exclusive.reserve(&Batch::new(write)?, deadline).await?;
        self.committer.settled().await.map(|()| reservation)
    }

    pub async fn admit_projected(&self, write: Write<'_>, deadline: Duration) -> Result<Ticket> {
        self.persist_unfiltered(&Batch::projected(write), None, deadline).await
    }

    /// Admits the empty commit at which `bulk` is to appear, and raises its barrier.
    pub async fn admit_barrier(&self, bulk: &Rc<Bulk>, deadline: Duration) -> Result<Ticket> {
        // Its id counts only once the load is in the catalog.
        let batch = Batch { id: None, ..Batch::new(bulk.write())? };
        self.persist_unfiltered(&batch, Some(bulk), deadline).await
    }

    /// What has become of earlier tries of a write, among all that has been admitted.
    pub fn recall(&self, id: &WriteId, now: Timestamp) -> Result<Recall> {
        self.judge.recall(id, now)
    }

    /// What is known here of the commits of `author`.
    pub fn arrival(&self, author: &Author) -> Arrival {
        self.judge.arrival(author)
    }

    /// Moves the frontier up to the wall clock with an empty commit. False if it could not.
    pub async fn tick(&self, deadline: Duration) -> bool {
        !self.context.host.follows() && self.try_tick(deadline).await.is_ok()
    }

    pub async fn try_tick(&self, deadline: Duration) -> Result<()> {
        let late = || ErrorCode::Timeout.with("an empty commit was not made in time");
        let Admitted::Enqueued(ticket) = self.admit((&[]).into(), deadline).await? else {
            return Err(late());
        };
        self.context.env.until(deadline, ticket.wait()).await.ok_or_else(late)?.map(drop)
    }

    /// Refuses what would be refused whatever is stored. The documents are checked apart.
    #[inline]
    fn well_formed<'a>(&self, write: Write<'a>) -> Result<Batch<'a>> {
        // The collection that an earlier try went to may have had another schema.
        if let Some(id) = write.provenance.and_then(|it| it.id.as_ref())
            && id.retry.is_some()
        {
            self.recall(id, self.context.env.wall_clock())?;
        }
        let batch = Batch::new(write)?;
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

    /// For a batch that has no delete by filter.
    async fn persist_unfiltered(
        &self,
        batch: &Batch<'_>,
        bulk: Option<&Rc<Bulk>>,
        deadline: Duration,
    ) -> Result<Ticket> {
        match self.persist(batch, (None, bulk), deadline).await? {
            Some(Admitted::Enqueued(ticket)) => Ok(ticket),
            _ => unreachable!("it has no filter, and has been checked against no schema"),
        }
    }

    /// `None` if the schema is no longer that of the `reader` which has checked the batch.
    async fn persist(
        &self,
        batch: &Batch<'_>,
        (reader, bulk): (Option<&Arc<FieldReader>>, Option<&Rc<Bulk>>),
        deadline: Duration,
    ) -> Result<Option<Admitted<'_, E>>> {
        let (env, _running) = (&self.context.env, self.context.enter()?);
        let (mut looked_up, mut late_efforts) = (None, 0);
        loop {
            self.context.check_open()?;
            if reader.is_some_and(|it| !Arc::ptr_eq(it, &self.layers.reader())) {
                return Ok(None);
            }
            let outcome = match self.attempt(batch, looked_up.as_ref(), bulk) {
                Err(Halt::TooLong) => Box::pin(self.exclusive.attempt(batch)).await,
                outcome => outcome.map(Admitted::Enqueued),
            };
            let halt = match outcome {
                Ok(admitted) => return Ok(Some(admitted)),
                Err(halt) => halt,
            };
            let is_late = env.uptime() >= deadline;
            late_efforts += usize::from(is_late);
            let cleared = match halt {
                Halt::Settled(verdict) => {
                    return Ok(Some(Admitted::Enqueued(self.committer.settle(verdict))));
                }
                Halt::Failed(error) => return Err(error),
                Halt::TooLong => unreachable!("an exclusive attempt takes as long as it needs"),
                Halt::Excluded => self.exclusive.wait(batch, deadline).await,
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
        let place = self.judge.place(batch)?;
        let commit_ts = place.commit_ts;
        if self.exclusive.is_taken() {
            return Err(Halt::Excluded);
        }
        if let Some(bulk) = bulk {
            return self.exclusive.attempt_barrier(bulk, commit_ts);
        }
        // On a source clock, it may close the timestamps of all that waits.
        let bytes = batch.user_bytes + self.committer.waiting_bytes() as usize;
        if !(Work::WrittenRows { count: batch.ops.len(), bytes }).fits_core() {
            return Err(Halt::TooLong);
        }
        if let Some(entry) = self.judge.simple_entry(batch, place) {
            self.room.take(batch, batch.row_bytes).map_err(Halt::Short)?;
            return Ok(self.committer.enqueue(&entry, batch, batch.versions(commit_ts, commit_ts)));
        }
        self.attempt_in_full(batch, self.judge.candidate(batch, place)?, looked_up)
    }

    fn attempt_in_full(
        &self,
        batch: &Batch<'_>,
        candidate: Candidate<'_>,
        looked_up: Option<&Lookups>,
    ) -> Result<Ticket, Halt> {
        let commit_ts = candidate.place.commit_ts;
        let resolve = |author| self.resolve(batch, commit_ts, author, looked_up);
        let mut draft = candidate.author.as_ref().map(resolve).transpose()?;
        if let (Some(draft), Some(author), true) =
            (&mut draft, &candidate.author, candidate.is_signed)
        {
            draft.sign(author);
        }
        let effect = draft.as_ref().map(Effect::of).unwrap_or_default();
        let entry = self.judge.entry(batch, candidate, effect)?;
        let row_bytes = draft.as_ref().map_or(batch.row_bytes, Draft::row_bytes);
        self.room.take(batch, RECEIPT_BYTES + row_bytes).map_err(Halt::Short)?;
        Ok(match &draft {
            Some(draft) => self.committer.enqueue(&entry, batch, draft.versions(commit_ts)),
            None => self.committer.enqueue(&entry, batch, batch.versions(commit_ts, commit_ts)),
        })
    }

    fn resolve(
        &self,
        batch: &Batch<'_>,
        commit_ts: Timestamp,
        author: &Author,
        looked_up: Option<&Lookups>,
    ) -> Result<Draft, Halt> {
        if !(Work::ResolvedRows { count: batch.ops.len(), bytes: batch.user_bytes }).fits_core() {
            return Err(Halt::TooLong);
        }
        let (state, sequencer) = (self.layers.state(), self.committer.sequencer());
        let looked_up = looked_up.filter(|looked_up| looked_up.hold_for(&state));
        let resolver = Resolver {
            state: &state,
            waiting: sequencer.waiting.latest().map(|(at, draft)| (at, &**draft)),
            looked_up,
            commit_ts,
            author,
            reaped: self.catalog.current().reaped,
            access: Access::Core,
            set_cache: &self.layers.set_cache,
            has_more: batch.has_more(),
        };
        let draft = resolver.resolve(batch.ops, self.judge.arrival_of(batch).as_ref());
        draft.map_err(|stop| match stop {
            Stop::NeedsHelper if looked_up.is_some() => Halt::TooLong,
            Stop::NeedsHelper => Halt::NeedsLookups,
            Stop::Failed(error) => error.into(),
        })
    }

    async fn inquire(&self, batch: &Batch<'_>) -> Result<Lookups> {
        let plan = LookupPlan::new(batch.ops, self.judge.arrival_of(batch))?;
        let (state, indexed) = (self.layers.state(), self.modalities.safe_ts());
        let admitted = self.committer.clock();
        let answer = move || on_helper(|_| plan.answer(&state, indexed, admitted, MAX_MATCHES));
        self.context.env.offload(Lane::Query, interrupt::inherit(answer)).await
    }
}
