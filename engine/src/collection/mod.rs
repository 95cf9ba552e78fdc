//! An open collection: the requests that its parts answer together.

mod embedding;
mod follower;
mod image;
mod lag;
mod moments;
mod parts;
mod reader;
mod recovery;
mod report;
mod undo;
mod watch;

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Read};
use esker_io::Env;
use esker_model::{
    Clock, CollectionGauges, CollectionInfo, CollectionOptions, CollectionStatus, Consistency,
    Durability, Error, ErrorCode, FieldReader, Indexes, Moment, Pin, ReadOptions, Result, Schema,
    SnapshotRequest, Timestamp, Write,
};
use futures_util::FutureExt;

pub use self::{image::Image, watch::Watch};
use self::{parts::Parts, report::Reporter};
use crate::{
    bulk::Loads,
    catalog::{Catalog, Checkpoint},
    instance::Context,
    read,
    snapshot::Snapshot,
    storage::Holds,
    store::Readers,
    upkeep::{Expirer, Retainer},
    write::{Admitted, Ticket},
};

/// Deadlines are in the uptime of the core's [`Env`], and bound only the wait for admission.
pub struct Collection<E: Env> {
    parts: Parts<E>,
    reporter: Reporter,
    is_view: bool,
    last_used: Cell<Duration>,
}

impl<E: Env> Collection<E> {
    pub(crate) async fn open(context: Rc<Context<E>>, core: usize) -> Result<Self> {
        let parts = Parts::open(context).await?;
        let (context, catalog) = (&parts.storage.context, parts.storage.catalog.current());
        // How fresh a view or a follower is, only its own core can find out.
        if !catalog.is_view && parts.follower.is_none() {
            let after_losses = catalog.store.lost.iter().map(|it| it.through.next(Timestamp::ZERO));
            context.publication.set_floor(after_losses.fold(catalog.created_at, Timestamp::max));
            context.publish();
        }
        Ok(Self {
            reporter: Reporter::new(core),
            is_view: catalog.is_view,
            last_used: context.env.uptime().into(),
            parts,
        })
    }

    #[inline]
    pub fn info(&self) -> &CollectionInfo {
        &self.context().info
    }

    /// False once it has been evicted or dropped, or has failed. It then refuses every request.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.context().has_ended()
    }

    /// Admits a batch, unless it would have to wait. Batches commit in the order of admission.
    #[inline]
    pub fn try_write<'a>(&self, batch: impl Into<Write<'a>>) -> Result<Option<Ticket>> {
        self.touch();
        self.parts.storage.catalog.check_writable()?;
        // Even a refusal tells of what is stored.
        if !self.context().host.holds_lease(&self.context().env, Duration::ZERO) {
            return Ok(None);
        }
        self.contain_now(|| self.parts.writes.admission.try_admit(batch.into()))?
    }

    /// Returns when the batch is admitted. The ticket says when it is durable.
    pub async fn write<'a>(
        &self,
        batch: impl Into<Write<'a>>,
        deadline: Duration,
    ) -> Result<Ticket> {
        self.touch();
        self.parts.storage.catalog.check_writable()?;
        self.context().host.confirm_lease(&self.context().env, deadline).await?;
        let (Parts { writes, loads, .. }, batch) = (&self.parts, batch.into());
        match self.contain(writes.admission.admit(batch, deadline)).await? {
            Admitted::Enqueued(ticket) => Ok(ticket),
            Admitted::Oversized(oversized) => {
                let commit = Box::pin(loads.commit_oversized(oversized, batch));
                self.context().contain_change(commit).await
            }
        }
    }

    pub fn loads(&self) -> &Rc<Loads<E>> {
        self.touch();
        &self.parts.loads
    }

    /// Ends when every read can see the batch, or says that it is durable all the same.
    pub fn visible(
        &self,
        ticket: Ticket,
        deadline: Duration,
    ) -> impl Future<Output = Result<Timestamp>> + use<E> {
        Rc::clone(&self.parts.writes.modalities).visible(ticket, deadline)
    }

    /// Makes gets of these keys cheaper, if they follow at once.
    pub fn prefetch_gets(&self, keys: &[&[u8]]) {
        self.parts.storage.layers.state().prefetch_gets(keys);
    }

    /// The same for puts.
    pub fn prefetch_puts(&self, keys: &[&[u8]]) {
        self.parts.storage.layers.active().delta().prefetch(keys.iter().copied());
    }

    /// The snapshot that a read asks for, unless it would have to wait. A `continuation` token
    /// overrides the options.
    #[inline]
    pub fn try_snapshot<'a>(
        &self,
        request: impl Into<SnapshotRequest<'a>>,
        continuation: Option<&[u8]>,
    ) -> Result<Option<Snapshot>> {
        // How fresh a view is depends on its source, which only the shard can ask.
        if self.is_view { Ok(None) } else { self.try_own_snapshot(request.into(), continuation) }
    }

    /// Of a view, it may lack what the source has.
    #[inline]
    pub(crate) fn try_own_snapshot(
        &self,
        request: SnapshotRequest<'_>,
        continuation: Option<&[u8]>,
    ) -> Result<Option<Snapshot>> {
        self.touch();
        if self.must_ask_store(request.options, continuation.is_some())
            || continuation.is_none() && self.may_trail_followers(request.options)
        {
            return Ok(None);
        }
        self.parts.reader.try_snapshot(request, continuation)
    }

    pub async fn snapshot<'a>(
        &self,
        request: impl Into<SnapshotRequest<'a>>,
        continuation: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<Snapshot> {
        let request = request.into();
        self.touch();
        if self.must_ask_store(request.options, continuation.is_some()) {
            match &self.parts.follower {
                Some(follower) => follower.catch_up(deadline).await?,
                None => self.context().host.confirm_lease(&self.context().env, deadline).await?,
            }
        }
        if continuation.is_none() && self.may_trail_followers(request.options) {
            self.parts.writes.committer.await_issued(deadline).await?;
        }
        self.parts.reader.snapshot(request, continuation, deadline).await
    }

    /// A snapshot for reading by key and from the log, which waits for no index.
    pub(crate) async fn rows(&self, options: &ReadOptions, deadline: Duration) -> Result<Snapshot> {
        self.snapshot(options.using(Indexes::NONE), None, deadline).await
    }

    /// A follower can show a commit before its writer has heard that the store has it. The clients of
    /// standbys move between them, and no strict read may go back behind another.
    #[inline]
    fn may_trail_followers(&self, options: &ReadOptions) -> bool {
        let committer = &self.parts.writes.committer;
        committer.issued() > committer.frontier()
            && self.context().config().store.standby
            && (options.consistency, &options.as_of) == (Consistency::Strict, &None)
            && self.catalog().store.durability == Durability::Remote
    }

    /// Whether another daemon may have committed something that the read has to see.
    #[inline]
    fn must_ask_store(&self, options: &ReadOptions, has_token: bool) -> bool {
        let Context { host, env, .. } = &**self.context();
        if let Some(follower) = &self.parts.follower {
            return follower.is_behind_for(options, has_token);
        }
        let is_fixed = match options.as_of {
            Some(Moment::Timestamp(_)) => true,
            Some(Moment::ServerTime(_)) => self.clock() == Clock::Server,
            Some(Moment::Pin(_)) | None => false,
        };
        match options.consistency {
            _ if has_token || is_fixed => false,
            Consistency::Strict => !host.holds_lease(env, Duration::ZERO),
            Consistency::Bounded(lag) => !host.holds_lease(env, lag),
            Consistency::BestEffort => false,
        }
    }

    /// Runs `read` on the core and, if it stops for a helper, again on a helper thread.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl Fn(Access) -> Read<T> + Send + 'static,
    ) -> Result<T> {
        self.contain(read::run(&self.context().env, read)).await
    }

    /// For a read that has already stopped on the core.
    pub async fn read_on_helper<T: Send + 'static>(
        &self,
        read: impl Fn(Access) -> Read<T> + Send + 'static,
    ) -> Result<T> {
        self.contain(read::run_on_helper(&self.context().env, read)).await
    }

    /// If `work` panics, this instance is closed, and the next request reads it from disk anew.
    pub fn contain<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        self.context().contain(work).map(Result::flatten)
    }

    #[inline]
    pub fn contain_now<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        self.context().contain_now(work)
    }

    /// Returns when everything up to the frontier is in the catalog.
    pub async fn flush(&self) -> Result<()> {
        self.touch();
        let _running = self.context().enter()?;
        self.context().host.check_writer()?;
        self.parts.flusher.flush_through(&self.parts.writes.committer).await
    }

    /// Flushes, moves the horizon, and returns when nothing is left to merge, drop or delete.
    ///
    /// A `horizon` overrides the retention, but neither the pins nor the present.
    pub async fn compact(&self, horizon: Option<&Moment>, deadline: Duration) -> Result<()> {
        let _running = self.context().enter()?;
        let wanted = match horizon {
            Some(moment) => Some(self.parts.reader.resolve(moment).await?),
            None => None,
        };
        let is_ahead = wanted.is_some_and(|wanted| wanted > self.parts.writes.committer.frontier());
        if is_ahead || self.parts.expirer.is_due(Duration::ZERO) {
            self.parts.writes.admission.tick(deadline).await;
        }
        self.flush().await?;
        self.parts.retainer.advance(wanted).await?;
        self.parts.eraser.hash_keys().await?;
        self.parts.merger.settle().await?;
        match self.parts.storage.catalog.attachment() {
            Some(attachment) => {
                attachment.sweep(&self.parts.storage.catalog, Readers::Heeded).await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// A change of the schema that needs new indexes goes on after it has returned.
    pub async fn alter(&self, options: &CollectionOptions) -> Result<()> {
        self.touch();
        let _running = self.context().enter()?;
        options.check_alterable()?;
        if !options.embed.is_empty() && self.clock() == Clock::Source {
            let why = "a source clock has no timestamps to fill in vectors at; give --embed to an import with --lane replace";
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        let durability = self.context().host.chosen_durability(options)?;
        let edit = |catalog: &mut Catalog| {
            catalog.retention = options.retention.unwrap_or(catalog.retention);
            catalog.store.durability = durability.unwrap_or(catalog.store.durability);
            catalog.merge = catalog.merge.altered(options);
            if options.sync.is_some() || options.no_sync {
                catalog.sync.clone_from(&options.sync);
            }
            let history = catalog.history.altered(options);
            if catalog.is_view && history != catalog.history {
                return Err(ErrorCode::InvalidArgument
                    .with("what a history keeps is a setting of its source"));
            }
            catalog.history = history;
            if options.changes_schema() {
                catalog
                    .check_writable()
                    .map_err(|it| it.context("its schema cannot be changed"))?;
                catalog.change_schema(catalog.altered_schema(options)?);
                catalog.schema_error = None;
            }
            Ok(())
        };
        self.parts.alterer.update(edit).await?;
        self.parts.storage.layers.altered(&self.catalog());
        Ok(())
    }

    /// For an ordinary view. It has the vectors of its source at once, since any row may bring them.
    pub(crate) async fn follow_schema(&self, source: &Self) -> Result<()> {
        let _running = self.context().enter()?;
        let edit = |catalog: &mut Catalog| {
            let source = source.catalog();
            let with_fields_of = |it: &Schema| {
                let mut schema = source.schema.clone();
                (schema.fields, schema.dynamic) = (it.fields.clone(), it.dynamic);
                schema
            };
            catalog.schema = with_fields_of(&catalog.schema);
            catalog.change_schema(with_fields_of(source.target_schema()));
            Ok(())
        };
        let mut next = (*self.catalog()).clone();
        edit(&mut next)?;
        if next.reads_as(&self.catalog()) { Ok(()) } else { self.parts.alterer.update(edit).await }
    }

    /// Pins the snapshot `at`, or the present.
    pub async fn add_pin(&self, name: &str, at: Option<Moment>, deadline: Duration) -> Result<Pin> {
        esker_model::check_pin_name(name)?;
        let _running = self.context().enter()?;
        // A pin would keep the horizon from the view's base.
        if self.is_view && self.filled_through().is_none() {
            return Err(ErrorCode::NotReady.with("the view has not been filled yet"));
        }
        let options = ReadOptions { as_of: at, ..ReadOptions::default() };
        let at = self.rows(&options, deadline).await?.at();
        self.parts.retainer.add_pin(name, at, options.as_of.is_none()).await
    }

    pub async fn drop_pin(&self, name: &str) -> Result<()> {
        esker_model::check_pin_name(name)?;
        self.touch();
        let _running = self.context().enter()?;
        self.parts.retainer.drop_pin(name).await
    }

    pub fn pins(&self) -> Vec<Pin> {
        let pins = &self.catalog().pins;
        pins.iter().map(|(name, &at)| Pin { name: name.clone(), at }).collect()
    }

    pub fn status(&self) -> CollectionStatus {
        self.touch();
        self.reporter.status(&self.parts)
    }

    /// Looking does not count as using it.
    pub(crate) fn gauges(&self) -> CollectionGauges {
        self.reporter.gauges(&self.parts)
    }

    /// Has every write that was acknowledged before the call, or on a follower was in the store.
    pub(crate) async fn image(&self, deadline: Duration) -> Result<Image> {
        if !self.is_view {
            self.catalog().check_writable()?;
        }
        match self.parts.follower {
            Some(_) => drop(self.snapshot(&ReadOptions::default(), None, deadline).await?),
            None => self.flush().await?,
        }
        self.purged_image(deadline).await
    }

    /// Of what is flushed. None of its files holds what has been erased.
    pub(crate) async fn purged_image(&self, deadline: Duration) -> Result<Image> {
        self.parts.eraser.purged(deadline).await?;
        Image::take(&self.parts).await
    }

    /// The one way into a view.
    pub(crate) async fn write_projected(
        &self,
        batch: Write<'_>,
        deadline: Duration,
    ) -> Result<Ticket> {
        self.touch();
        self.contain(self.parts.writes.admission.admit_projected(batch, deadline)).await
    }

    /// Of a view. Only what is durable counts.
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(&self.parts.writes.committer.durable_ledger())
    }

    /// Of a view: how far it has its source, once it has been filled and may be read.
    pub(crate) fn filled_through(&self) -> Option<Timestamp> {
        self.checkpoint().whole.filter(|_| self.horizon() >= self.catalog().base)
    }

    /// Returns when a shared store, if there is one, has all that is durable.
    pub(crate) async fn ship(&self) -> Result<()> {
        let Some(shipper) = self.context().shipper.get() else { return Ok(()) };
        let _running = self.context().enter()?;
        shipper.ship_unjournaled(self.context()).await
    }

    /// The present, for the root to name. If a takeover lost it, a source clock would reach that
    /// timestamp again with other commits.
    pub(crate) async fn shipped_frontier(&self) -> Result<Timestamp> {
        let frontier = self.watch().frontier();
        self.ship().await.map(|()| frontier)
    }

    #[inline]
    pub(crate) fn is_view(&self) -> bool {
        self.is_view
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.parts.storage.layers.holds
    }

    /// For a reader of the log after `at`, which the horizon has passed under a hold.
    pub(crate) fn held_log(&self, at: Timestamp) -> Option<Snapshot> {
        let passed = self.holds().passed_log(at)?;
        Snapshot::new(passed.state, passed.through).ok()
    }

    pub fn clock(&self) -> Clock {
        self.parts.storage.layers.clock()
    }

    pub(crate) fn horizon(&self) -> Timestamp {
        self.parts.storage.layers.horizon()
    }

    pub(crate) fn fields(&self) -> Arc<FieldReader> {
        self.parts.storage.layers.reader()
    }

    pub(crate) fn retainer(&self) -> &Retainer<E> {
        &self.parts.retainer
    }

    pub(crate) fn expirer(&self) -> &Expirer<E> {
        &self.parts.expirer
    }

    pub(crate) fn watch(&self) -> Watch<E> {
        Watch {
            context: Rc::clone(self.context()),
            committer: Rc::clone(&self.parts.writes.committer),
        }
    }

    pub(crate) async fn resolve(&self, moment: &Moment) -> Result<Timestamp> {
        self.parts.reader.resolve(moment).await
    }

    pub(crate) fn catalog(&self) -> Rc<Catalog> {
        self.parts.storage.catalog.current()
    }

    pub(crate) fn last_used(&self) -> Duration {
        self.last_used.get()
    }

    pub(crate) fn is_busy(&self) -> bool {
        let catalog = self.catalog();
        let has_work = self.parts.follower.is_none()
            && (catalog.schema_change.is_some() || catalog.erasures.is_pending());
        has_work || self.parts.merger.is_busy() || self.parts.loads.is_busy()
    }

    pub(crate) fn tick(&self, were_pages_evicted: bool) {
        if self.context().publication.take_use() {
            self.touch();
        }
        let _ = self.contain_now(|| {
            self.parts.tick(were_pages_evicted);
            self.reporter.tick(&self.parts);
        });
    }

    pub(crate) fn end(&self, reason: Error) {
        self.parts.end(reason);
    }

    pub(crate) async fn close(&self) {
        let _ = self.context().contain(self.parts.close()).await;
    }

    #[inline]
    fn touch(&self) {
        self.last_used.set(self.context().env.uptime());
    }

    #[inline]
    pub(crate) fn context(&self) -> &Rc<Context<E>> {
        &self.parts.storage.context
    }
}
