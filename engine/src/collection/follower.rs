//! Keeps a collection that takes no writes up with the store.
//!
//! A round reads chunks, then the catalog, and only then applies them. Whatever that catalog has not
//! passed cannot have been deleted before it was read, so no object that a superseded writer has put
//! in the place of a deleted one is ever applied, and no absence is mistaken for the end.
//!
//! The journal is read before all that. So if a chunk is absent, the journal had all of its groups.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use esker_io::{
    Env, Lane,
    wal::{CommitRecord, Position},
};
use esker_model::{
    AttributionRef, Consistency, ErrorCode, FieldReader, Moment, ReadOptions, Result, Timestamp,
    VersionId,
};
use esker_nrt::{Delta, DeltaWriter, Pressure};
use futures_util::future::{join, try_join_all};

use crate::{
    backoff::backoff,
    catalog::Catalog,
    instance::{Attachment, CatalogKeeper, Chore, Context},
    storage::{Layers, Storage, open_sets},
    store::{Chunk, Entry, PARALLEL_REQUESTS, Sharing, Versions},
    write::{Committer, Sequencer},
};

/// A round reads no more chunks once it has this much.
const ROUND_BYTES: u64 = 8 << 20;

pub struct Follower<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    attachment: Rc<Attachment<E>>,
    next_chunk: Cell<u64>,
    /// How many groups of that chunk it has from the journal.
    applied_groups: Cell<u64>,
    /// The last object that the log had at the start. No absence before it is the end.
    last_listed: u64,
    /// Bulk commits of which only a later catalog or fence can tell whether they happened.
    barriers: RefCell<BTreeSet<Timestamp>>,
    /// How many rounds have begun, the last that found the end of the log, and the last that a read
    /// has asked for.
    begun: Cell<u64>,
    current: Cell<u64>,
    wanted: Cell<u64>,
    /// When that last round began.
    current_at: Cell<Duration>,
}

enum Progress {
    Current,
    Behind,
    /// Only a newer catalog can make room for more.
    Full,
}

impl<E: Env> Follower<E> {
    /// Returns once it has what the store held.
    pub async fn start(
        storage: &Storage<E>,
        committer: &Rc<Committer<E>>,
        attachment: &Rc<Attachment<E>>,
    ) -> Result<Rc<Self>> {
        let Storage { context, catalog, layers, .. } = storage;
        let last_listed = attachment.place.log.list().await?.last().map_or(0, |it| it.0);
        let follower = Rc::new(Self {
            context: Rc::clone(context),
            catalog: Rc::clone(catalog),
            layers: Rc::clone(layers),
            committer: Rc::clone(committer),
            attachment: Rc::clone(attachment),
            next_chunk: catalog.current().store.first_chunk.into(),
            applied_groups: 0.into(),
            last_listed,
            barriers: RefCell::default(),
            begun: 0.into(),
            current: 0.into(),
            wanted: 0.into(),
            current_at: context.env.uptime().into(),
        });
        let mut sequencer = Sequencer::new(context, layers, &catalog.current());
        while let Progress::Behind = follower.round(&mut sequencer).await? {}
        context.spawn(Rc::clone(&follower).run(sequencer));
        Ok(follower)
    }

    pub fn next_chunk(&self) -> u64 {
        self.next_chunk.get()
    }

    /// How long ago it last knew that it had all that the store held.
    pub fn lag(&self) -> Duration {
        self.context.env.uptime().saturating_sub(self.current_at.get())
    }

    /// Whether a read must wait for a round that begins after it.
    #[inline]
    pub fn is_behind_for(&self, options: &ReadOptions, has_token: bool) -> bool {
        match (&options.as_of, options.consistency) {
            _ if has_token => false,
            (Some(Moment::Timestamp(at)), _) => *at > self.committer.frontier(),
            (_, Consistency::Strict) => true,
            (_, Consistency::Bounded(lag)) => self.current.get() == 0 || self.lag() > lag,
            (_, Consistency::BestEffort) => false,
        }
    }

    /// Waits until it has all that the store holds now.
    pub async fn catch_up(&self, deadline: Duration) -> Result<()> {
        let (context, round) = (&*self.context, self.begun.get() + 1);
        self.wanted.set(round);
        context.changed.notify();
        context.env.until(deadline, context.wait_until(|| self.current.get() >= round)).await;
        if self.current.get() >= round {
            return Ok(());
        }
        context.check_open()?;
        let why = context.trouble_with(Chore::Store).map(|it| format!(": {}", it.message()));
        Err(ErrorCode::NotReady.with(format!(
            "the follower has not caught up with the store{}",
            why.unwrap_or_default()
        )))
    }

    async fn run(self: Rc<Self>, mut sequencer: Sequencer<E>) {
        let (context, mut failures) = (&*self.context, 0);
        let mut outcome: Result<_> = Ok(Progress::Current);
        loop {
            let poll = context.config().store.poll_interval;
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            match outcome {
                Ok(Progress::Behind) => {}
                Ok(Progress::Current) => {
                    context.pause(poll, || self.wanted.get() > self.begun.get()).await
                }
                Ok(Progress::Full) => context.pause(poll, || false).await,
                Err(gone) if gone.code() == ErrorCode::CollectionNotFound => context.end(gone),
                Err(_) => context.pause(backoff(failures), || false).await,
            }
            if context.has_ended() {
                return;
            }
            outcome = self.round(&mut sequencer).await;
        }
    }

    async fn round(&self, sequencer: &mut Sequencer<E>) -> Result<Progress> {
        let context = &*self.context;
        self.begun.update(|begun| begun + 1);
        let (round, began) = (self.begun.get(), context.env.uptime());
        // A read that waits must also find its name where the root has it now.
        let is_wanted = self.wanted.get() > self.current.get();
        let names =
            async { if is_wanted { context.host.refresh(&context.env).await } else { Ok(()) } };
        // Polls share a reading of the journal that is recent enough.
        let slack = if is_wanted { Duration::ZERO } else { context.config().store.poll_interval };
        let (asked_at, mut age) = (context.env.monotonic_clock(), Duration::ZERO);
        let tailed = async {
            let Sharing { tail, remote, .. } = &*self.attachment.sharing;
            let reading =
                tail.refresh(&context.env, remote, asked_at.saturating_sub(slack)).await?;
            let entries = reading.entries(context.info.id, self.place());
            age = asked_at.saturating_sub(reading.began());
            drop(reading);
            self.tail(sequencer, &entries).await
        };
        let (tailed, named) = join(tailed, names).await;
        let outcome = named.and(tailed);
        match &outcome {
            Ok(Progress::Full) => {
                let why =
                    "the writer's unflushed commits do not fit in this follower's memory budget";
                context.report(Chore::Store, &Err::<(), _>(ErrorCode::Backpressure.with(why)));
            }
            outcome => context.report(Chore::Store, outcome),
        }
        if let Ok(Progress::Current) = outcome {
            self.current.set(round);
            self.current_at.update(|at| at.max(began.saturating_sub(age)));
            context.changed.notify();
        }
        self.tidy().await;
        outcome
    }

    async fn tail(&self, sequencer: &mut Sequencer<E>, entries: &[Entry]) -> Result<Progress> {
        let is_full = self.is_full();
        let (chunks, absent) = if is_full { (Vec::new(), None) } else { self.fetch().await? };
        let (_, latest) = self.attachment.place.read_catalog().await?;
        let current = self.catalog.current();
        if latest.version > current.version {
            let oldest = self.attachment.holdings.oldest(&current);
            self.move_to(sequencer, self.attachment.secure(Some(oldest), latest).await?).await?;
        }
        for chunk in chunks.iter().skip_while(|chunk| chunk.number() < self.next_chunk()) {
            if !self.apply(sequencer, chunk).await.inspect_err(|error| self.context.fail(error))? {
                return Ok(Progress::Behind);
            }
        }
        Ok(match absent == Some(self.next_chunk()) {
            true if self.next_chunk() < self.last_listed => {
                return Err(self.attachment.place.log.missing(self.next_chunk()));
            }
            true => {
                let applied = self.apply_entries(sequencer, entries).await;
                let is_through = applied.inspect_err(|error| self.context.fail(error))?;
                if is_through { Progress::Current } else { Progress::Behind }
            }
            false if is_full && self.is_full() => Progress::Full,
            false => Progress::Behind,
        })
    }

    /// Gives the next objects of the log, and the number after them if that was absent.
    async fn fetch(&self) -> Result<(Vec<Chunk>, Option<u64>)> {
        let (log, mut chunks, mut bytes) = (&self.attachment.place.log, Vec::new(), 0);
        let most_bytes = ROUND_BYTES.min(self.context.config().memory.for_collection() / 8);
        while bytes <= most_bytes {
            let first = self.next_chunk() + chunks.len() as u64;
            // As many at once as have been found so far, so that an idle log costs one request.
            let count = chunks.len().clamp(1, PARALLEL_REQUESTS) as u64;
            for found in try_join_all((first..first + count).map(|number| log.read(number))).await?
            {
                let Some(chunk) = found else {
                    let absent = self.next_chunk() + chunks.len() as u64;
                    return Ok((chunks, Some(absent)));
                };
                bytes += chunk.bytes();
                chunks.push(chunk);
            }
        }
        Ok((chunks, None))
    }

    fn is_full(&self) -> bool {
        self.context.memory.pressure() == Pressure::HoldBack
    }

    /// False if it has stopped short for want of memory.
    async fn apply(&self, sequencer: &mut Sequencer<E>, chunk: &Chunk) -> Result<bool> {
        for (payload, record) in chunk.groups().skip(self.applied_groups.get() as usize) {
            if self.is_full() {
                self.show(sequencer);
                return Ok(false);
            }
            self.replay(sequencer, payload, record).await?;
        }
        // The instance that raised them can publish nothing after a fence.
        if chunk.is_fence() {
            self.barriers.take();
        }
        self.move_on(chunk.tip.next);
        self.show(sequencer);
        Ok(true)
    }

    /// The same for the groups of the chunks that are not stored yet.
    async fn apply_entries(&self, sequencer: &mut Sequencer<E>, entries: &[Entry]) -> Result<bool> {
        for entry in entries.iter().skip_while(|it| (it.chunk, it.index) < self.place()) {
            if self.is_full() {
                self.show(sequencer);
                return Ok(false);
            }
            if entry.chunk == self.next_chunk() + 1 && self.applied_groups.get() > 0 {
                self.move_on(entry.chunk);
            }
            if (entry.chunk, entry.index) != self.place() {
                return Err(self.attachment.place.log.missing(self.next_chunk()));
            }
            self.replay(sequencer, &entry.payload, entry.record).await?;
        }
        if !entries.is_empty() {
            self.show(sequencer);
        }
        Ok(true)
    }

    async fn replay(
        &self,
        sequencer: &mut Sequencer<E>,
        payload: &[u8],
        record: CommitRecord,
    ) -> Result<()> {
        let start = Position { sequence: self.next_chunk(), ..Position::default() };
        let raised = sequencer.replay(payload, record, start).await?;
        self.barriers.borrow_mut().extend(raised);
        self.applied_groups.update(|groups| groups + 1);
        Ok(())
    }

    /// Of the next group in the log.
    fn place(&self) -> (u64, u64) {
        (self.next_chunk(), self.applied_groups.get())
    }

    fn move_on(&self, chunk: u64) {
        if chunk > self.next_chunk() {
            self.next_chunk.set(chunk);
            self.applied_groups.set(0);
        }
    }

    /// Running reads keep the state that they have, and with it the record's oldest version.
    async fn move_to(&self, sequencer: &mut Sequencer<E>, next: Catalog) -> Result<()> {
        let (current, held) = (self.catalog.current(), self.layers.state().sets.clone());
        let known =
            |entry: &_| Some(Arc::clone(&held[current.sets.iter().position(|it| it == entry)?]));
        let sets = open_sets(&self.context, &self.catalog.files, &next, known).await?;
        let erasures = match next.erasures != current.erasures {
            true => Some(self.catalog.files.read_erasures(&next).await?),
            false => None,
        };
        let (reader, mut rest) = ((!next.reads_as(&current)).then(|| next.reader()), None);
        if next.flushed_ts > current.flushed_ts || reader.is_some() {
            sequencer.skip_to(&next);
            let old = Arc::clone(self.layers.active().delta());
            let reader = reader.clone().unwrap_or_else(|| self.layers.reader());
            let carried =
                carry_over(&self.context, reader, old, next.flushed_ts..sequencer.clock()).await;
            rest = Some(carried.inspect_err(|error| self.context.fail(error))?);
        }

        let shown = self.committer.frontier().min(self.layers.barriers.open_through());
        self.layers.holds.pass(&self.layers.state(), next.horizon, [current.flushed_ts, shown]);
        let retired = self.layers.followed(sets, rest, &next);
        reader.into_iter().for_each(|it| self.layers.set_reader(it, self.committer.frontier()));
        erasures.into_iter().for_each(|it| self.layers.set_erasures(it));
        self.move_on(next.store.first_chunk);
        self.attachment.holdings.note(&next);
        self.catalog.adopt(next);
        self.show(sequencer);
        if let Some(delta) = retired {
            self.layers.free(delta, Lane::Flush).await;
        }
        Ok(())
    }

    /// Lets reads see what has been applied.
    fn show(&self, sequencer: &Sequencer<E>) {
        let (mut barriers, flushed_ts) =
            (self.barriers.borrow_mut(), self.catalog.current().flushed_ts);
        barriers.retain(|&at| at > flushed_ts);
        self.layers.barriers.follow(barriers.first().copied());
        self.committer.follow(sequencer);
        self.context.applied.notify();
    }

    /// Gives up what no read holds any more. What fails here is tried again in the next round.
    async fn tidy(&self) {
        let (attachment, current) = (&self.attachment, self.catalog.current());
        attachment.renew_copies(&self.catalog, &self.layers).await;
        attachment.holdings.release(&current).await;
        if let Some(announcer) = &mut *attachment.announcer.lock().await {
            let holds =
                Versions { oldest: attachment.holdings.oldest(&current), newest: current.version };
            let _ = announcer.announce(holds).await;
        }
    }
}

/// Copies the commits of `old` above `span.start` into a new delta, indexed up to `span.end`.
pub async fn carry_over<E: Env>(
    context: &Context<E>,
    reader: Arc<FieldReader>,
    old: Arc<Delta>,
    span: std::ops::Range<Timestamp>,
) -> Result<DeltaWriter> {
    let mut new = DeltaWriter::new(&context.memory);
    let copy = move || {
        let versions = old.log_from(VersionId::after(span.start));
        for version in versions.take_while(|it| it.id.commit_ts <= span.end) {
            new.attribute(AttributionRef::decode(&old.attribution_of(version.id.commit_ts)));
            new.append(&version);
        }
        for modality in reader.modalities() {
            while let Some(job) = new.delta().unindexed(modality, span.end) {
                new.delta().run_job(&job, &reader)?;
            }
        }
        Ok(new)
    };
    context.env.offload(Lane::Metadata, copy).await
}
