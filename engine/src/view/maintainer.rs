//! One task for each view whose source is open, which keeps it up to date in rounds.
//!
//! A round starts from what is durable and ends with all of it durable, and holds no collection
//! beyond that. So a failure, an eviction and a restart all need the same cure: another round.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_io::Env;
use esker_model::{
    CollectionName, Error, ErrorCode, ReadOptions, RebuildReason, Result, Span, Timestamp,
    VersionId,
};
use futures_lite::future::or;

use super::{
    drain::{Drain, Objection, Output},
    projection::Selection,
    recorder::Recorder,
    sink::Sink,
};
use crate::{
    backoff::backoff,
    catalog::{Generation, Registration, ViewPin, not_found},
    collection::{Collection, Watch},
    read::KeyForm,
    shard::{Maintainers, Progress, Reached, Shard},
};

/// Unless a reader waits, commits gather for this long, so that they share a sync of the view.
const LINGER: Duration = Duration::from_millis(10);
/// How long a round waits for a collection to open, or for its snapshot.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Maintainer<E: Env> {
    shard: Rc<Shard<E>>,
    name: CollectionName,
    progress: Rc<Progress>,
}

enum Round<E: Env> {
    CaughtUp(Watch<E>, Timestamp),
    Rebuild(RebuildReason),
}

impl<E: Env> Maintainer<E> {
    async fn run(self) {
        let (env, progress, mut failures) = (self.shard.env(), &self.progress, 0);
        let urged = || progress.changed.wait_until(|| progress.is_urged.get());
        while let Some(view) = self.registration() {
            progress.is_urged.set(false);
            let began = env.uptime();
            progress.behind_since.update(|since| since.or(Some(began)));
            let (watch, through) =
                match self.shard.contain(view.generation.id, self.round(&view)).await {
                    Ok(Some(caught_up)) => caught_up,
                    Ok(None) => {
                        progress.changed.notify();
                        continue;
                    }
                    // Its collections have been closed under it.
                    Err(_) if self.registration().as_ref() != Some(&view) => continue,
                    Err(error) => {
                        self.report(Some(error));
                        failures += 1;
                        // Readers may urge it on, but not into a spin.
                        env.sleep(backoff(0)).await;
                        env.until(env.uptime() + backoff(failures), urged()).await;
                        continue;
                    }
                };
            failures = 0;
            progress.behind_since.set((watch.frontier() > through).then_some(began));
            self.report(None);

            or(watch.passes(through), urged()).await;
            if watch.frontier() > through {
                progress.behind_since.update(|since| since.or(Some(env.uptime())));
                env.until(env.uptime() + self.linger(), urged()).await;
            } else if !progress.is_urged.get() {
                break;
            }
        }
        self.shard.maintainers.running.borrow_mut().remove(&self.name);
        self.shard.maintainers.retired.notify();
        progress.has_retired.set(true);
        progress.changed.notify();
    }

    /// With a shared store each round ships, so rounds keep to the pace that is set for that.
    fn linger(&self) -> Duration {
        let store = &self.shard.host().config.store;
        if store.url.is_some() { LINGER.max(store.ship_interval) } else { LINGER }
    }

    /// `None` once there is nothing to maintain.
    fn registration(&self) -> Option<Registration> {
        self.shard.check_running().and(self.shard.locate_here(&self.name)).ok()?;
        self.shard.host().names.view(&self.name)
    }

    fn report(&self, error: Option<Error>) {
        match (self.progress.trouble.replace(error.clone()), error) {
            (None, Some(error)) => tracing::warn!(view = %self.name, %error, "failed; will retry"),
            (Some(_), None) => tracing::info!(view = %self.name, "works again"),
            _ => {}
        }
        self.progress.changed.notify();
    }

    /// `None` if it has changed the view's registration.
    async fn round(&self, view: &Registration) -> Result<Option<(Watch<E>, Timestamp)>> {
        let Self { shard, name, progress } = self;
        let (env, Generation { id, source, .. }) = (shard.env(), view.generation);
        // A view that has not caught up since its last rebuild would only be rebuilt again.
        let has_served = progress.reached.get().is_some_and(|it| it.is_of(view));
        let budget = view.definition.lag_budget.filter(|_| has_served);
        let objection = &|| {
            let is_late = budget.is_some_and(|Span(it)| progress.lag(env.uptime()) > it);
            is_late.then_some(RebuildReason::LagBudgetExceeded)
        };
        let deadline = env.uptime() + PATIENCE;
        let caught_up = if view.definition.history {
            Recorder { shard, name, registration: view, objection, deadline }.round().await?
        } else {
            match self.catch_up(view, objection, deadline).await? {
                Round::Rebuild(reason) => {
                    shard.views().renew(name, id, reason).await.map(|()| None)?
                }
                Round::CaughtUp(watch, through) => Some((watch, through)),
            }
        };
        let Some((watch, through)) = caught_up else {
            progress.reached.set(None);
            return Ok(None);
        };
        shard.views().swap_in(name, id).await?;
        let era = view.present_era().unwrap_or_default();
        progress.reached.set(Some(Reached { generation: id, source, era, through }));
        Ok(Some((watch, through)))
    }

    /// For a view that is no history.
    async fn catch_up(
        &self,
        registration: &Registration,
        objection: Objection<'_>,
        deadline: Duration,
    ) -> Result<Round<E>> {
        let (Registration { definition, generation, .. }, env) = (registration, self.shard.env());
        let host = self.shard.host();
        let source = host.locate(&definition.source)?;
        if let Some(reason) = registration.misfit(source.info.id) {
            return Ok(Round::Rebuild(reason));
        }
        let source = self.shard.open(&source, deadline).await?;
        let view =
            host.locate(&self.name.with_id(generation.id)).map_err(|_| not_found(&self.name))?;
        let view = self.shard.open(&view, deadline).await?;
        let checkpoint = view.checkpoint();
        let pin = match self.shard.views().pin(&source, generation, checkpoint, deadline).await {
            Err(error) if error.code() == ErrorCode::SnapshotTooOld => {
                return Ok(Round::Rebuild(RebuildReason::BelowHorizon));
            }
            pin => pin?,
        };
        let through = source.rows(&ReadOptions::default(), deadline).await?.at();
        // So a takeover never leaves a view with a commit that its source has lost.
        source.ship().await?;
        // A bulk load that fails may have closed its timestamp, and a takeover may lose commits.
        let whole = checkpoint.whole.unwrap_or_default();
        if view.watch().frontier() > whole || whole.max(pin.base) > through {
            return Ok(Round::Rebuild(RebuildReason::Interrupted));
        }
        if checkpoint.whole.unwrap_or(pin.base) < source.horizon() {
            return Ok(Round::Rebuild(RebuildReason::BelowHorizon));
        }

        view.follow_schema(&source).await?;
        view.follow_erasures(&source, KeyForm::of(definition), deadline).await?;
        let output = Output::Rows(Arc::new(Selection::new(definition, source.fields())?));
        let mut drain = Drain::new(env, &source, output, Sink::new(env, &view, 0), objection);
        let drained = drain_into(&view, &mut drain, pin, through).await;
        let finished = drain.sink.finish().await;
        // The pin may pass only what the next writer's view will have.
        if let Some(whole) = view.checkpoint().whole {
            view.ship().await?;
            source.retainer().mark_view(generation.id, whole);
        }
        Ok(match finished.and(drained)? {
            Some(reason) => Round::Rebuild(reason),
            None => Round::CaughtUp(source.watch(), through),
        })
    }
}

async fn drain_into<E: Env>(
    view: &Collection<E>,
    drain: &mut Drain<'_, E>,
    ViewPin { base, .. }: ViewPin,
    through: Timestamp,
) -> Result<Option<RebuildReason>> {
    let checkpoint = view.checkpoint();
    let next = checkpoint.next(base);
    if next.is_none() && base > Timestamp::ZERO {
        view.retainer().set_base(base).await?;
        drain.fill(base, checkpoint.piece.map_or(0, |piece| piece.position)).await?;
        drain.sink.finish().await?;
    }
    if view.horizon() < base {
        view.compact(Some(&base.into()), Duration::ZERO).await?;
    }
    drain.follow(next.unwrap_or(VersionId::after(base)), through).await
}

impl Maintainers {
    /// Starts the view's maintainer, unless that is running.
    pub fn attend<E: Env>(&self, shard: &Rc<Shard<E>>, name: &CollectionName) -> Rc<Progress> {
        if shard.host().follows() {
            return Rc::default();
        }
        self.find(name).unwrap_or_else(|| {
            let progress = Rc::new(Progress::default());
            self.running.borrow_mut().insert(name.clone(), Rc::clone(&progress));
            let maintainer = Maintainer {
                shard: Rc::clone(shard),
                name: name.clone(),
                progress: Rc::clone(&progress),
            };
            shard.env().spawn(maintainer.run());
            progress
        })
    }
}
