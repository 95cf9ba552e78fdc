//! Waits until a view is as fresh as a read asks.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    Clock, CollectionId, CollectionName, Consistency, ErrorCode, Moment, ReadOptions, Result,
    Timestamp,
};

use super::{Registration, archive::Archive, following};
use crate::{Collection, Placement, Shard, Snapshot};

/// How often a request starts again because its view was replaced.
const MAX_RENAMES: usize = 100;

/// Each name must be on the shard's core.
pub struct ViewReader<'a, E: Env>(pub &'a Rc<Shard<E>>);

impl<E: Env> ViewReader<'_, E> {
    /// A snapshot of a view, once that is as fresh as `read` asks.
    pub async fn snapshot(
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
        read: &ReadOptions,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        let (mut view, mut read) = (self.0.open_named(name, deadline).await?, read.clone());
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
    pub async fn archive(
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
        let base = source.retainer().view_pin(view.info().id).map_or(Timestamp::ZERO, |it| it.base);
        Ok(Some(Archive { rows, through, base, preview_bytes }))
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

    /// Waits until the newest generation has been swapped in, and has `source` up to `needed`. Gives
    /// it, and how far it has got.
    pub(super) async fn reach(
        &self,
        name: &CollectionName,
        source: CollectionId,
        needed: Timestamp,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Timestamp)> {
        let host = self.0.host();
        if host.follows() {
            return following::reach(self.0, name, source, needed, deadline).await;
        }
        loop {
            let Registration { definition, generation, .. } = self.0.views().find(name)?;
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
                match self.0.open_named(&name.with_id(generation.id), deadline).await {
                    Err(_) if self.0.views().find(name)?.generation.id != generation.id => continue,
                    Ok(view)
                        if !view.is_open()
                            && self.0.views().find(name)?.generation.id != generation.id =>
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
}
