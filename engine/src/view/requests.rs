//! What clients ask of the views of one core.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::on_helper;
use esker_io::{Env, Lane};
use esker_model::{
    Clock, CollectionId, CollectionName, Consistency, ErrorCode, Moment, ReadOptions,
    RebuildReason, Reconciliation, Result, Timestamp, ViewDefinition, ViewInfo, ViewStatus,
};

use super::{
    Checkpoint, Registration, ViewPin,
    archive::Archive,
    following,
    projection::{Projection, Selection},
    reconcile,
    registry::{Generation, not_a_view},
};
use crate::{Collection, Placement, Shard, Snapshot, log::Shape};

/// How long a change to a source waits for its views, so that it finds them up to date.
const COURTESY: Duration = Duration::from_secs(2);
/// How often a request starts again because its view was replaced.
const MAX_RENAMES: usize = 100;

/// Each name must be on the shard's core, as must the source of a new view.
pub struct Views<'a, E: Env>(pub(crate) &'a Rc<Shard<E>>);

impl<E: Env> Views<'_, E> {
    pub async fn create(
        &self,
        name: &CollectionName,
        definition: &ViewDefinition,
        deadline: Duration,
    ) -> Result<ViewInfo> {
        self.0.disk.request(0).await?;
        self.0.registry().register(name, definition).await?;
        self.begin(name, deadline).await
    }

    /// Returns once the new generation is registered.
    pub async fn rebuild(&self, name: &CollectionName, deadline: Duration) -> Result<ViewInfo> {
        self.renew(name, self.find(name)?.generation.id, RebuildReason::Operator).await?;
        self.begin(name, deadline).await
    }

    pub async fn reconcile(
        &self,
        name: &CollectionName,
        repair: bool,
        deadline: Duration,
    ) -> Result<Reconciliation> {
        self.across_renames(async || self.reconcile_current(name, repair, deadline).await).await
    }

    async fn reconcile_current(
        &self,
        name: &CollectionName,
        repair: bool,
        deadline: Duration,
    ) -> Result<Reconciliation> {
        let Registration { definition, .. } = self.find(name)?;
        let source = self.open(&definition.source, deadline).await?;
        let truth = source.snapshot(&ReadOptions::default(), None, deadline).await?;
        let (env, at) = (self.0.env(), truth.at());
        let (view, through) = self.reach(name, source.info().id, at, deadline).await?;
        let report = if definition.history {
            let rows = view.snapshot(&ReadOptions::default(), None, deadline).await?;
            let (archive, shape) =
                (Archive { rows, through, preview_bytes: 0 }, Shape::now(&source, 0).await?);
            let base = source.retainer().view_pin(view.info().id).map_or(at, |pin| pin.base);
            let (after, may_expire) =
                (base.max(truth.horizon()), source.catalog().history.has_been_bounded);
            // A rebuild has overtaken the snapshot, and what it started from is all that it has.
            let compare = move |_| match after > at {
                true => Ok(Reconciliation::default()),
                false => reconcile::history(&truth, &archive, shape, after, may_expire),
            };
            env.offload(Lane::Query, move || on_helper(compare)).await?
        } else {
            let rows = match view.snapshot(&ReadOptions::as_of(at), None, deadline).await {
                // A rebuild or a compaction has overtaken the snapshot.
                Err(it) if it.code() == ErrorCode::SnapshotTooOld && env.uptime() < deadline => {
                    drop(truth);
                    return Box::pin(self.reconcile_current(name, repair, deadline)).await;
                }
                rows => rows?,
            };
            let by = Projection::Ordinary(Arc::new(Selection::new(&definition, source.fields())?));
            let compare = move |_| reconcile::ordinary(&truth, &rows, &by);
            env.offload(Lane::Query, move || on_helper(compare)).await?
        };
        let rebuilt = repair && !report.is_clean();
        if rebuilt {
            self.renew(name, view.info().id, RebuildReason::Reconciled).await?;
            self.begin(name, env.uptime() + COURTESY).await?;
        }
        Ok(Reconciliation { snapshot: at, rebuilt, ..report })
    }

    /// `None` if the collection is no view.
    pub fn status(&self, collection: &Collection<E>) -> Option<ViewStatus> {
        let name = &collection.info().name;
        let progress = self.0.maintainers.find(name).unwrap_or_default();
        Some(ViewStatus {
            info: self.0.host().names.view(name)?.info(name, self.0.host()),
            checkpoint: collection.checkpoint().whole.unwrap_or_default(),
            lag_seconds: progress.lag(self.0.env().uptime()).as_secs_f64(),
            error: progress.trouble.borrow().as_ref().map(ToString::to_string),
        })
    }

    /// Gives the views of `source` a moment to take what it has committed. Otherwise their pins
    /// would hold back a compaction, and a new history policy would shape earlier writes, by chance.
    pub async fn settle(&self, source: &Collection<E>) {
        let (info, deadline) = (source.info(), self.0.env().uptime() + COURTESY);
        for (name, view) in self.0.host().names.views_of(&info.name) {
            if view.generation.source == info.id {
                // One that does not keep up says so in its own status.
                let _ = self.reach(&name, info.id, source.watch().frontier(), deadline).await;
            }
        }
    }

    /// Starts the maintainers of the views of `source`, and has each of them run a round.
    pub(crate) fn attend(&self, source: &CollectionName) {
        for (name, _) in self.0.host().names.views_of(source) {
            self.0.maintainers.attend(self.0, &name).urge();
        }
    }

    /// Begins the rebuilds that a repointed name calls for, so that later writes keep their revisions.
    pub(crate) async fn restart(&self, source: &CollectionName) {
        self.attend(source);
        let (host, deadline) = (self.0.host(), self.0.env().uptime() + COURTESY);
        for (name, view) in host.names.views_of(source) {
            let reason = host.locate(source).ok().and_then(|it| view.misfit(it.info.id));
            // The maintainer does the same, and reports any failure.
            if let Some(reason) = reason
                && self.renew(&name, view.generation.id, reason).await.is_ok()
            {
                let _ = self.begin(&name, deadline).await;
            }
        }
    }

    /// A snapshot of a view, once that is as fresh as `read` asks.
    pub(crate) async fn snapshot(
        &self,
        name: &CollectionName,
        read: &ReadOptions,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        self.across_renames(async || self.snapshot_of_current(name, read, token, deadline).await)
            .await
    }

    /// Starts `request` again if a rebuild or a drop may have taken a view away under it.
    pub(crate) async fn across_renames<T>(
        &self,
        request: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let names = &self.0.host().names;
        for _ in 0..MAX_RENAMES {
            let began_with = names.generation();
            match request().await {
                Err(error)
                    if error.code() == ErrorCode::CollectionNotFound
                        && names.generation() != began_with => {}
                outcome => return outcome,
            }
        }
        Err(ErrorCode::Unavailable.with("the view keeps being replaced"))
    }

    async fn snapshot_of_current(
        &self,
        name: &CollectionName,
        read: &ReadOptions,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        let (mut view, mut read) = (self.open(name, deadline).await?, read.clone());
        if token.is_none() {
            let Registration { definition, .. } = self.find(name)?;
            let mut floor = None;
            for moment in read.as_of.iter_mut().chain(&mut read.at_least) {
                let at = self.resolve(&view, moment, deadline).await?;
                (*moment, floor) = (at.into(), floor.max(Some(at)));
            }
            // The timestamps of a history view are its own.
            let floor = floor.filter(|_| !definition.history);
            let is_strict = read.as_of.is_none() && self.is_strict(name, read.consistency);
            if is_strict || floor.is_some() || view.filled_through().is_none() {
                let source = self.open(&definition.source, deadline).await?;
                let consistency =
                    if is_strict { Consistency::Strict } else { Consistency::BestEffort };
                let wanted = ReadOptions {
                    consistency,
                    at_least: floor.map(Into::into),
                    ..ReadOptions::default()
                };
                let present = source.snapshot(&wanted, None, deadline).await?.at();
                let needed = if is_strict { present } else { floor.unwrap_or_default() };
                view = self.reach(name, source.info().id, needed, deadline).await?.0;
            }
        }
        let snapshot = view.snapshot(&read, token, deadline).await?;
        let readable = view.checkpoint().readable;
        Ok((view, snapshot.at_most(readable)?))
    }

    /// The history view of `source`, if it has one, once that has what a read at `at` needs. Of
    /// several it is the one that was `asked`, or else the one that reaches furthest back.
    pub(crate) async fn archive(
        &self,
        source: &Collection<E>,
        asked: &CollectionName,
        at: Timestamp,
        read: &ReadOptions,
        preview_bytes: usize,
        deadline: Duration,
    ) -> Result<Option<Archive>> {
        let (info, host) = (source.info(), self.0.host());
        let histories =
            host.names.views_of(&info.name).into_iter().filter(|it| it.1.definition.history);
        let found = histories.min_by_key(|(name, view)| {
            let pin = source.retainer().view_pin(view.generation.id);
            (name != asked, pin.map_or(Timestamp::MAX, |pin| pin.base))
        });
        let Some((name, _)) =
            found.filter(|_| host.locate(&info.name).is_ok_and(|it| it.info.id == info.id))
        else {
            return Ok(None);
        };
        let needed = match &read.at_least {
            _ if self.is_strict(&name, read.consistency) => at,
            Some(moment) => source.resolve(moment).await?,
            None => Timestamp::ZERO,
        };
        let (view, through) = self.reach(&name, info.id, needed, deadline).await?;
        // It has no modality to wait for, and a follower need not ask the store again.
        let at_once =
            ReadOptions { consistency: Consistency::BestEffort, ..ReadOptions::default() };
        let rows = view.snapshot(&at_once, None, deadline).await?;
        Ok(Some(Archive { rows, through, preview_bytes }))
    }

    /// The collection whose history a request to `placement` is about.
    pub(crate) fn subject_of(&self, placement: &Placement) -> Result<Placement> {
        match self.0.host().names.view(&placement.info.name) {
            Some(view) if view.definition.history => self.0.host().locate(&view.definition.source),
            _ => Ok(placement.clone()),
        }
    }

    /// An ordinary view has its source's timestamps, so server time is the source's to tell.
    pub(crate) async fn resolve(
        &self,
        collection: &Collection<E>,
        moment: &Moment,
        deadline: Duration,
    ) -> Result<Timestamp> {
        match (self.0.host().names.view(&collection.info().name), moment, collection.clock()) {
            (Some(view), Moment::ServerTime(_), Clock::Source) => {
                self.open(&view.definition.source, deadline).await?.resolve(moment).await
            }
            _ => collection.resolve(moment).await,
        }
    }

    /// The generation's pin, which is made if there is none. A new one fixes its base.
    pub(super) async fn pin(
        &self,
        source: &Collection<E>,
        generation: &Generation,
        checkpoint: Checkpoint,
        deadline: Duration,
    ) -> Result<ViewPin> {
        if let Some(pin) = source.retainer().view_pin(generation.id) {
            return Ok(pin);
        }
        let (at, may_rise) = match (checkpoint.whole, checkpoint.piece) {
            (None, None) if generation.starts_at_horizon => (Timestamp::ZERO, true),
            (None, None) => {
                (source.snapshot(&ReadOptions::default(), None, deadline).await?.at(), true)
            }
            (whole, _) => (whole.unwrap_or_default(), false),
        };
        source.retainer().pin_view(generation.id, at, may_rise).await
    }

    pub(super) async fn renew(
        &self,
        name: &CollectionName,
        replacing: CollectionId,
        reason: RebuildReason,
    ) -> Result<()> {
        self.0.disk.request(0).await?;
        let unnamed = self.0.registry().renew(name, replacing, reason).await?;
        self.0.discard(name, unnamed, true).await;
        Ok(())
    }

    pub(super) async fn swap_in(&self, name: &CollectionName, id: CollectionId) -> Result<()> {
        if self.0.host().locate(name)?.info.id != id {
            let left = self.0.registry().swap_in(name, id).await?;
            self.0.discard(name, left, true).await;
        }
        Ok(())
    }

    /// Fixes the base of a new generation, so that no write after the answer is collapsed into it.
    async fn begin(&self, name: &CollectionName, deadline: Duration) -> Result<ViewInfo> {
        let view = self.find(name)?;
        self.0.maintainers.attend(self.0, name).urge();
        let source = self.open(&view.definition.source, deadline).await?;
        if source.info().id == view.generation.source {
            self.pin(&source, &view.generation, Checkpoint::default(), deadline).await?;
        }
        Ok(view.info(name, self.0.host()))
    }

    /// Waits until the newest generation has been swapped in, and has `source` up to `needed`. Gives
    /// it, and how far it has got.
    async fn reach(
        &self,
        name: &CollectionName,
        source: CollectionId,
        needed: Timestamp,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Timestamp)> {
        let host = self.0.host();
        if host.follows() {
            return following::reach(self, name, source, needed, deadline).await;
        }
        loop {
            let Registration { definition, generation, .. } = self.find(name)?;
            self.0.check_running()?;
            if host.locate(&definition.source)?.info.id != source {
                let why = format!("{} has just been repointed", definition.source);
                return Err(ErrorCode::Unavailable.with(why));
            }
            let progress = self.0.maintainers.attend(self.0, name);
            let latest = || progress.reached.get().map(|it| (it.generation, it.source, it.through));
            let before = latest();
            if let Some((_, _, through)) =
                before.filter(|it| (it.0, it.1) == (generation.id, source) && it.2 >= needed)
            {
                match self.open(&name.with_id(generation.id), deadline).await {
                    Err(_) if self.find(name)?.generation.id != generation.id => continue,
                    Ok(view)
                        if !view.is_open() && self.find(name)?.generation.id != generation.id =>
                    {
                        continue;
                    }
                    opened => return Ok((opened?, through)),
                }
            }
            progress.urge();
            let has_news = || latest() != before || progress.has_retired.get();
            if self.0.env().until(deadline, progress.changed.wait_until(has_news)).await.is_none() {
                let cause = progress.trouble.borrow().as_ref().map(|it| format!(": {it}"));
                return Err(ErrorCode::NotReady.with(format!(
                    "view {name} has not caught up with {} yet{}",
                    definition.source,
                    cause.unwrap_or_default()
                )));
            }
        }
    }

    /// Whether a read must wait for all that the source has.
    fn is_strict(&self, name: &CollectionName, consistency: Consistency) -> bool {
        let lag = || self.0.maintainers.find(name).filter(|it| it.reached.get().is_some());
        match consistency {
            Consistency::Strict => true,
            Consistency::Bounded(bound) => {
                lag().is_none_or(|it| it.lag(self.0.env().uptime()) > bound)
            }
            Consistency::BestEffort => false,
        }
    }

    pub(super) async fn open(
        &self,
        name: &CollectionName,
        deadline: Duration,
    ) -> Result<Rc<Collection<E>>> {
        self.0.open_named(name, deadline).await
    }

    pub(super) fn find(&self, name: &CollectionName) -> Result<Registration> {
        self.0.locate_here(name)?;
        self.0.host().names.view(name).ok_or_else(|| not_a_view(name))
    }
}
