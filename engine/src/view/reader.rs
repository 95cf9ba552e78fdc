//! Waits until a view is as fresh as a read asks.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    Clock, CollectionId, CollectionName, Consistency, ErrorCode, Indexes, Moment, ReadOptions,
    Result, SnapshotRequest, Timestamp,
};

use super::{
    caught_up::{CaughtUp, History, extent},
    following,
};
use crate::{
    catalog::Registration,
    collection::Collection,
    host::Placement,
    shard::{Reached, Shard},
    snapshot::Snapshot,
};

/// How often a request starts again because its view was replaced.
const MAX_RENAMES: usize = 100;

/// Each name must be on the shard's core.
pub struct ViewReader<'a, E: Env>(pub &'a Rc<Shard<E>>);

impl<E: Env> ViewReader<'_, E> {
    /// The present of a view, if that is already as fresh as `request` asks.
    pub fn try_snapshot(
        &self,
        view: &Collection<E>,
        request: SnapshotRequest<'_>,
        token: Option<&[u8]>,
    ) -> Result<Option<Snapshot>> {
        let (name, read) = (view.info().name.alias(), request.options);
        let is_named = self.0.host().locate(&name).is_ok_and(|it| it.info.id == view.info().id);
        let is_fresh = || {
            read.as_of.is_none()
                && read.at_least.is_none()
                && view.filled_through().is_some()
                && (!self.is_strict(&name, read.consistency) || self.has_caught_up(&name, view))
        };
        if !(is_named && view.is_open() && (token.is_some() || is_fresh())) {
            return Ok(None);
        }
        let snapshot = view.try_own_snapshot(request, token)?;
        snapshot.map(|it| it.at_most(view.checkpoint().readable)).transpose()
    }

    /// A snapshot of a view, once that is as fresh as `read` asks.
    pub async fn snapshot(
        &self,
        name: &CollectionName,
        read: SnapshotRequest<'_>,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        self.across_renames(async || self.snapshot_of_current(name, read, token, deadline).await)
            .await
    }

    /// Starts `request` again if a rebuild or a drop may have taken a view away under it.
    pub async fn across_renames<T>(&self, request: impl AsyncFn() -> Result<T>) -> Result<T> {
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
        SnapshotRequest { options, indexes }: SnapshotRequest<'_>,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        let (mut view, mut read) = (self.0.open_named(name, deadline).await?, options.clone());
        if let Some(snapshot) = self.try_snapshot(&view, read.using(indexes), token)? {
            return Ok((view, snapshot));
        }
        if token.is_none() {
            let Registration { definition, .. } = self.0.views().find(name)?;
            let mut floor = None;
            for moment in read.as_of.iter_mut().chain(&mut read.at_least) {
                let at = self.resolve(&view, moment, deadline).await?;
                (*moment, floor) = (at.into(), floor.max(Some(at)));
            }
            // The timestamps of a history view are its own.
            let floor = floor.filter(|_| !definition.history);
            let is_strict = read.as_of.is_none() && self.is_strict(name, read.consistency);
            if is_strict || floor.is_some() || view.filled_through().is_none() {
                let source = self.0.open_named(&definition.source, deadline).await?;
                let consistency =
                    if is_strict { Consistency::Strict } else { Consistency::BestEffort };
                let wanted = ReadOptions {
                    consistency,
                    at_least: floor.map(Into::into),
                    ..ReadOptions::default()
                };
                let present = source.rows(&wanted, deadline).await?.at();
                let needed = if is_strict { present } else { floor.unwrap_or_default() };
                view = self.reach(name, source.info().id, needed, deadline).await?.view;
            }
        }
        let snapshot = view.snapshot(read.using(indexes), token, deadline).await?;
        let readable = view.checkpoint().readable;
        Ok((view, snapshot.at_most(readable)?))
    }

    /// The history view of `source`, if it has one, once that has what a read at `at` needs. Of
    /// several it is the one that was `asked`, or else the one that reaches furthest back.
    pub async fn history(
        &self,
        source: &Collection<E>,
        asked: &CollectionName,
        at: Timestamp,
        read: &ReadOptions,
        preview_bytes: usize,
        deadline: Duration,
    ) -> Result<Option<History>> {
        let (info, host) = (source.info(), self.0.host());
        let histories =
            host.names.views_of(&info.name).into_iter().filter(|it| it.1.definition.history);
        let found =
            histories.min_by_key(|(name, view)| (name != asked, extent(view, source).1.gap()));
        let Some((name, view)) =
            found.filter(|_| host.locate(&info.name).is_ok_and(|it| it.info.id == info.id))
        else {
            return Ok(None);
        };
        let needed = match &read.at_least {
            _ if self.is_strict(&name, read.consistency) => at,
            Some(moment) => source.resolve(moment).await?,
            None => Timestamp::ZERO,
        };
        // The root learns of a window before any revision is taken under it.
        if extent(&view, source).1.window() != source.catalog().history.window {
            host.refresh(self.0.env()).await?;
        }
        let caught_up = self.reach(&name, info.id, needed, deadline).await?;
        caught_up.history(source, preview_bytes).await.map(Some)
    }

    /// The collection whose history a request to `placement` is about.
    pub fn subject_of(&self, placement: &Placement) -> Result<Placement> {
        match self.0.host().names.view(&placement.info.name) {
            Some(view) if view.definition.history => self.0.host().locate(&view.definition.source),
            _ => Ok(placement.clone()),
        }
    }

    /// An ordinary view has its source's timestamps, so server time is the source's to tell.
    pub async fn resolve(
        &self,
        collection: &Collection<E>,
        moment: &Moment,
        deadline: Duration,
    ) -> Result<Timestamp> {
        match (self.0.host().names.view(&collection.info().name), moment, collection.clock()) {
            (Some(view), Moment::ServerTime(_), Clock::Source) => {
                self.0.open_named(&view.definition.source, deadline).await?.resolve(moment).await
            }
            _ => collection.resolve(moment).await,
        }
    }

    /// Waits until the newest generation has been swapped in, and has `source` up to `needed`.
    pub(super) async fn reach(
        &self,
        name: &CollectionName,
        source: CollectionId,
        needed: Timestamp,
        deadline: Duration,
    ) -> Result<CaughtUp<E>> {
        let host = self.0.host();
        if host.follows() {
            return following::reach(self.0, name, source, needed, deadline).await;
        }
        loop {
            let registration = self.0.views().find(name)?;
            let Registration { definition, generation, .. } = &registration;
            self.0.check_running()?;
            following::check_source(host, definition, source)?;
            let progress = self.0.maintainers.attend(self.0, name);
            let before = progress.reached.get();
            let is_enough = |it: &Reached| {
                it.is_of(&registration) && it.source == source && it.through >= needed
            };
            if let Some(Reached { through, .. }) = before.filter(is_enough) {
                match self.0.open_named(&name.with_id(generation.id), deadline).await {
                    Err(_) if self.0.views().find(name)?.generation.id != generation.id => continue,
                    Ok(view)
                        if !view.is_open()
                            && self.0.views().find(name)?.generation.id != generation.id =>
                    {
                        continue;
                    }
                    opened => return Ok(CaughtUp { view: opened?, registration, through }),
                }
            }
            progress.urge();
            let has_news = || progress.reached.get() != before || progress.has_retired.get();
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

    /// Whether `view` is known, without any wait, to have all that a strict read of its source sees.
    fn has_caught_up(&self, name: &CollectionName, view: &Collection<E>) -> bool {
        let is_enough = || {
            let (host, reached) = (self.0.host(), self.0.maintainers.find(name)?.reached.get()?);
            let registration = host.names.view(name).filter(|it| reached.is_of(it))?;
            let source = host.locate(&registration.definition.source).ok()?.info.id;
            let strict = ReadOptions::default();
            let present =
                self.0.slots.find(source)?.try_snapshot(strict.using(Indexes::NONE), None);
            let present = present.ok()??.at();
            let is_of_both = (reached.generation, reached.source) == (view.info().id, source);
            Some(is_of_both && reached.through >= present)
        };
        is_enough().unwrap_or(false)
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
}

impl<E: Env> Shard<E> {
    pub(crate) fn view_reader<'a>(self: &'a Rc<Self>) -> ViewReader<'a, E> {
        ViewReader(self)
    }
}
