//! Admits a batch that is too much work for one turn of its core.
//!
//! Other writes to the collection are kept out meanwhile, so nothing that the batch has read can
//! change. A helper resolves it, and it enters the delta in turns. Reads and other collections go on.

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Read, on_helper, row};
use esker_io::{Env, Lane, Signal};
use esker_model::{
    AttributionRef, Author, Clock, ErrorCode, Result, Timestamp, Version, VersionId, interrupt,
};
use esker_nrt::{Delta, DeltaWriter};

use super::{
    committer::Committer,
    entry::Entry,
    flag::Raised,
    judge::{Candidate, Effect, Halt, Judge},
    modalities::Modalities,
    room::{Room, Shortage},
    ticket::Ticket,
};
use crate::{
    resolve::{Batch, LookupPlan, OwnedOps, RECEIPT_BYTES, Resolver},
    storage::{Bulk, Storage},
    turns::Turns,
};

/// The filters of a batch may match one key for so many bytes of a full delta, or this few.
/// More are written as sets.
const DELTA_BYTES_A_MATCH: u64 = 4096;
const MIN_MATCHES: u64 = 256;
/// On a source clock they cannot be, since a crash at a barrier would close the batch's timestamp
/// without it. There they may match one key for so many bytes of the collection's budget.
const BUDGET_BYTES_A_MATCH: u64 = 512;

pub enum Admitted<'a, E: Env> {
    Enqueued(Ticket),
    Oversized(Oversized<'a, E>),
}

/// Other writes are kept out until this is dropped.
pub struct Reservation<'a, E: Env> {
    exclusive: &'a Exclusive<E>,
    _taken: Raised<'a>,
    _build: Rc<()>,
    /// Of the commit that its holder may make.
    pub commit_ts: Timestamp,
}

/// A batch that is to commit, and whose filters match too many keys for memory.
pub struct Oversized<'a, E: Env> {
    pub reservation: Reservation<'a, E>,
    pub ops: Arc<OwnedOps>,
    pub has_puts: bool,
    /// The versions of the keys that its operations name, and how many of those its filters delete.
    pub named: Arc<Delta>,
    pub deleted: u64,
}

struct Resolved {
    versions: Arc<Delta>,
    row_bytes: usize,
    effect: Effect,
    /// False if it has only the keys that the operations name.
    is_whole: bool,
}

pub struct Exclusive<E: Env> {
    storage: Storage<E>,
    committer: Rc<Committer<E>>,
    modalities: Rc<Modalities<E>>,
    judge: Rc<Judge<E>>,
    room: Rc<Room<E>>,
    is_taken: Cell<bool>,
    /// The client and the number of the batch that has taken it last.
    holder: Cell<Option<(u64, u64)>>,
    freed: Signal,
}

impl<E: Env> Exclusive<E> {
    pub fn new(
        storage: &Storage<E>,
        (committer, modalities): (&Rc<Committer<E>>, &Rc<Modalities<E>>),
        judge: &Rc<Judge<E>>,
        room: &Rc<Room<E>>,
    ) -> Self {
        Self {
            storage: storage.clone(),
            committer: Rc::clone(committer),
            modalities: Rc::clone(modalities),
            judge: Rc::clone(judge),
            room: Rc::clone(room),
            is_taken: false.into(),
            holder: None.into(),
            freed: Signal::default(),
        }
    }

    #[inline]
    pub fn is_taken(&self) -> bool {
        self.is_taken.get()
    }

    /// For a batch that is kept out.
    pub async fn wait(&self, batch: &Batch<'_>, deadline: Duration) -> Result<()> {
        let freed = self.freed.wait_until(|| !self.is_taken());
        match self.storage.context.env.until(deadline, freed).await {
            Some(()) => Ok(()),
            None if batch
                .id
                .is_some_and(|id| self.holder.get() == Some((id.client, id.number))) =>
            {
                Err(ErrorCode::OutcomeUnknown
                    .with("an earlier try of this write is still under way"))
            }
            None => Err(self.room.backpressure("a large batch is being committed")),
        }
    }

    /// Waits until no other batch has it, and no bulk commit waits at its barrier.
    pub async fn reserve(
        &self,
        batch: &Batch<'_>,
        deadline: Duration,
    ) -> Result<Reservation<'_, E>> {
        let Storage { context, layers, .. } = &self.storage;
        let is_open = || layers.barriers.open_through() == Timestamp::MAX;
        while self.is_taken() || !is_open() {
            self.wait(batch, deadline).await?;
            context.env.until(deadline, context.wait_until(is_open)).await;
            context.check_open()?;
            if context.env.uptime() >= deadline && !is_open() {
                return Err(self.room.backpressure("a bulk load is being published"));
            }
        }
        let now = context.env.wall_clock().max(self.storage.catalog.current().created_at);
        Ok(self.take(batch, self.committer.clock().next(now)))
    }

    fn take(&self, batch: &Batch<'_>, commit_ts: Timestamp) -> Reservation<'_, E> {
        self.holder.set(batch.id.map(|id| (id.client, id.number)));
        let (_taken, _build) =
            (Raised::new(&self.is_taken, &self.freed), self.storage.layers.begin_build());
        Reservation { exclusive: self, _taken, _build, commit_ts }
    }

    /// It must not be taken. It is free again after a halt, so nobody waits behind a batch that
    /// waits for room.
    pub async fn attempt(&self, batch: &Batch<'_>) -> Result<Admitted<'_, E>, Halt> {
        let candidate = self.judge.candidate(batch, self.judge.place(batch)?)?;
        let commit_ts = candidate.place.commit_ts;
        let reservation = self.take(batch, commit_ts);
        let Some(author) = candidate.author.clone() else {
            let entry = self.judge.entry(batch, candidate, Effect::default())?;
            let versions = || batch.versions(commit_ts, commit_ts);
            return self.enqueue(&entry, batch, batch.row_bytes, versions).await;
        };

        // What it resolves to is lost if it must wait afterwards.
        self.room.shortage(batch, batch.row_bytes).map_or(Ok(()), |it| Err(Halt::Short(it)))?;
        let ops = Arc::new(OwnedOps::copy(batch.ops).await);
        let Resolved { versions, row_bytes, effect, is_whole } =
            self.resolve(batch, &ops, &candidate, author).await?;
        let entry = self.judge.entry(batch, candidate, effect)?;
        if !is_whole {
            return Ok(Admitted::Oversized(Oversized {
                reservation,
                ops,
                has_puts: batch.has_puts,
                named: versions,
                deleted: effect.deleted.unwrap_or(0),
            }));
        }
        drop(ops);
        let in_order = || versions.log_from(VersionId::first_of(commit_ts));
        let enqueued = self.enqueue(&entry, batch, row_bytes, in_order).await;
        self.storage.layers.free_later(versions);
        enqueued
    }

    async fn resolve(
        &self,
        batch: &Batch<'_>,
        ops: &Arc<OwnedOps>,
        candidate: &Candidate<'_>,
        author: Author,
    ) -> Result<Resolved, Halt> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        let (state, ops, arrival) = (layers.state(), Arc::clone(ops), self.judge.arrival_of(batch));
        let (indexed, admitted) = (self.modalities.safe_ts(), self.committer.clock());
        let (commit_ts, is_signed) = (candidate.place.commit_ts, candidate.is_signed);
        let (reaped, clock) = (catalog.current().reaped, layers.clock());
        let (set_cache, has_more) = (Arc::clone(&layers.set_cache), batch.has_more());
        let waiting =
            self.committer.sequencer().waiting.latest().map(|(at, it)| (at, Arc::clone(it)));
        let max_matches = match clock {
            Clock::Server => {
                (context.config().flush_bytes() / DELTA_BYTES_A_MATCH).max(MIN_MATCHES)
            }
            Clock::Source => context.config().memory.for_collection() / BUDGET_BYTES_A_MATCH,
        };
        let mut versions = DeltaWriter::new(&context.host.budgets.loads);

        // The inner error is a refusal.
        let job = move |access: Access| -> Read<Result<Resolved>> {
            let ops = ops.ops();
            let plan = LookupPlan::new(&ops, arrival.clone())?;
            let looked_up = plan.answer(&state, indexed, admitted, max_matches as usize)?;
            let is_whole = looked_up.matched.is_some();
            if !is_whole && clock == Clock::Source {
                return Ok(Err(ErrorCode::LimitExceeded.with(format!(
                    "on a source clock, the filters of a batch may match {max_matches} keys: \
                     one for each {BUDGET_BYTES_A_MATCH} bytes of memory.collection_budget"
                ))));
            }
            let resolver = Resolver {
                state: &state,
                waiting: waiting.as_ref().map(|(at, draft)| (*at, &**draft)),
                looked_up: Some(&looked_up),
                commit_ts,
                author: &author,
                reaped,
                access,
                set_cache: &set_cache,
                has_more,
            };
            Ok(on_helper(|_| resolver.resolve(&ops, arrival.as_ref())).map(|mut draft| {
                if is_signed {
                    draft.sign(&author);
                }
                let mut row_bytes = 0;
                for version in draft.versions(commit_ts) {
                    row_bytes += row::max_bytes(&version.key, version.content_bytes());
                    versions.append(&version);
                }
                let (versions, effect) = (Arc::clone(versions.delta()), Effect::of(&draft));
                Resolved { versions, row_bytes, effect, is_whole }
            }))
        };
        let resolved =
            context.env.offload(Lane::Query, interrupt::inherit(|| on_helper(job))).await;
        Ok(resolved.map_err(Halt::Failed)??)
    }

    /// `versions` is called only once there is room for them.
    async fn enqueue<'v, V: Iterator<Item = Version<'v>>>(
        &self,
        entry: &Entry<'_>,
        batch: &Batch<'_>,
        row_bytes: usize,
        versions: impl FnOnce() -> V,
    ) -> Result<Admitted<'_, E>, Halt> {
        let Storage { context, layers, .. } = &self.storage;
        let row_bytes = RECEIPT_BYTES + row_bytes;
        if let Some(wal @ Shortage::WalRoom { .. }) = self.room.shortage(batch, row_bytes) {
            // If this fails, the next attempt hears why.
            _ = self.room.relieve(wal).await;
        }
        context.check_open().map_err(Halt::Failed)?;
        self.room.take(batch, row_bytes).map_err(Halt::Short)?;

        let (_paused, mut turns) = (self.committer.pause(row_bytes), Turns::of_copying());
        let bytes = |version: &Version<'_>| version.key.len() + version.content_bytes();
        self.committer.begin(entry, batch);
        for version in versions() {
            turns.before_row(bytes(&version)).await;
            self.committer.add(entry, &version);
        }
        while let Some((commit_ts, draft)) = self.committer.take_closed() {
            layers.active().attribute(AttributionRef::decode(&draft.attribution));
            for version in draft.versions(commit_ts) {
                turns.before_row(bytes(&version)).await;
                layers.active().append(&version);
            }
            for change in draft.into_changes() {
                turns.before_row(change.content_bytes()).await;
            }
        }
        Ok(Admitted::Enqueued(self.committer.finish(entry, batch)))
    }

    /// Admits the empty commit at which `bulk` is to appear, and raises its barrier.
    pub fn attempt_barrier(&self, bulk: &Rc<Bulk>, commit_ts: Timestamp) -> Result<Ticket, Halt> {
        let batch = Batch::new(bulk.write())?;
        let (entry, draft) = self.judge.barrier(bulk, commit_ts)?;
        self.room.take(&batch, RECEIPT_BYTES + draft.row_bytes()).map_err(Halt::Short)?;
        self.storage.layers.barriers.raise(commit_ts, bulk)?;
        Ok(self.committer.enqueue(&entry, &batch, draft.versions(commit_ts)))
    }
}

impl<E: Env> Reservation<'_, E> {
    pub async fn raise_barrier(&self, bulk: &Rc<Bulk>) -> Result<Ticket> {
        let Exclusive { storage, room, .. } = self.exclusive;
        loop {
            storage.context.check_open()?;
            match self.exclusive.attempt_barrier(bulk, self.commit_ts) {
                Ok(ticket) => return Ok(ticket),
                Err(Halt::Short(shortage)) => room.relieve(shortage).await?,
                Err(_) => unreachable!("nothing has been admitted since it was judged"),
            }
        }
    }
}
