//! A round of a history view: it records the first era of its lineage as far as that goes.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    CollectionId, CollectionName, CollectionOptions, ErrorCode, Moment, ReadOptions, RebuildReason,
    Result, Retention, Span, Timestamp, VersionId,
};

use super::{
    drain::{Drain, Objection, Output},
    mending, opening,
    sink::Sink,
};
use crate::{
    catalog::{Checkpoint, Coverage, Cutover, Era, Lineage, Registration},
    collection::{Collection, Watch},
    read::KeyForm,
    shard::Shard,
};

/// How long the writes that a former collection has admitted may take to become durable.
const LAST_WRITES: Duration = Duration::from_secs(2);

pub struct Recorder<'a, E: Env> {
    pub shard: &'a Rc<Shard<E>>,
    pub name: &'a CollectionName,
    pub registration: &'a Registration,
    pub objection: Objection<'a>,
    /// For a collection to open, and for its snapshot.
    pub deadline: Duration,
}

impl<E: Env> Recorder<'_, E> {
    /// Gives how far it has caught up with the present era, or `None` if the lineage has changed.
    pub async fn round(&self) -> Result<Option<(Watch<E>, Timestamp)>> {
        let Registration { definition, generation, lineage, .. } = self.registration;
        let names = &self.shard.host().names;
        let is_current = names.locate(&definition.source)?.info.id == generation.source;
        let Some(lineage) = lineage.as_ref().filter(|_| is_current) else {
            return self.upgrade().await.map(|()| None);
        };
        let (era, view) = (lineage.first(), self.open(self.name, generation.id).await?);
        let owner = if era.is_inheritance() { self.name } else { &definition.source };
        let recorded = async {
            let source = self.open(owner, era.source).await?;
            if !era.is_inheritance() {
                return self.record(&view, &source, lineage).await;
            }
            mending::inherit(self.shard.env(), &view, &source, lineage.number).await?;
            view.ship().await?;
            self.amend(None, |lineage| lineage.retire(Timestamp::ZERO)).await.map(|()| None)
        };
        match recorded.await {
            // A collection is often replaced because it is damaged. The history must go on.
            Err(error)
                if lineage.present().is_none()
                    && (error.code() == ErrorCode::Corruption
                        || names.locate(&owner.with_id(era.source)).is_err()) =>
            {
                tracing::warn!(view = %self.name, %error, "going on without a former collection");
                let next = lineage.eras.iter().skip(1).find_map(|era| era.cutover());
                let gap = next.map_or(Timestamp::ZERO, |it| it.at).max(Timestamp(1));
                let give_up = |lineage: &mut Lineage| {
                    lineage.coverage.note_gap(gap);
                    lineage.retire(Timestamp::ZERO);
                };
                self.amend(None, give_up).await.map(|()| None)
            }
            recorded => recorded,
        }
    }

    async fn record(
        &self,
        view: &Collection<E>,
        source: &Collection<E>,
        lineage: &Lineage,
    ) -> Result<Option<(Watch<E>, Timestamp)>> {
        let (env, id, era) = (self.shard.env(), view.info().id, lineage.first());
        let checkpoint = view.checkpoint().of_era(lineage.number);
        let base = self.pin(source, era, checkpoint).await?;
        let is_present = lineage.present().is_some();
        if !is_present {
            env.until(env.uptime() + LAST_WRITES, source.watch().settles()).await;
        }
        let frontier = source.rows(&ReadOptions::default(), self.deadline).await?.at();
        // The name may have left and come back meanwhile. What was written since is of a later era.
        if self.shard.host().names.view(self.name).and_then(|it| it.lineage).as_ref()
            != Some(lineage)
        {
            return Ok(None);
        }
        // So a takeover never leaves a view with a commit that its source has lost.
        source.ship().await?;
        view.follow_erasures(source, KeyForm::History, self.deadline).await?;

        let readable = |at: Timestamp| source.catalog().store.last_readable(at.min(frontier));
        let cutover = era.cutover().map(|it| Cutover { base: readable(it.base), ..it });
        // What the first era lacks is known from its pin, which does not outlast it.
        let (unseen, base) = cutover.map_or((base, base), |it| (Timestamp::ZERO, it.base));
        let skip = async |reason, to: Option<Cutover>| {
            let skip = |lineage: &mut Lineage| {
                lineage.coverage.note_gap(unseen);
                to.into_iter().for_each(|to| lineage.skip_to(to));
            };
            self.amend(Some(reason), skip).await.map(|()| None)
        };
        let whole = checkpoint.whole.unwrap_or(base);
        if whole > frontier {
            let present = Cutover::new(frontier, source.clock(), env.wall_clock());
            return skip(RebuildReason::Interrupted, Some(present)).await;
        }
        if whole < source.horizon() {
            return skip(RebuildReason::BelowHorizon, Some(Cutover::as_of(source.horizon()))).await;
        }
        let begun = checkpoint.piece.map_or(whole, |piece| piece.commit_ts);
        let through = lineage.return_point().map_or(frontier, |it| readable(it).max(begun));
        let is_unopened =
            checkpoint.whole.is_none() && (base > Timestamp::ZERO || cutover.is_some());

        let window = source.catalog().history.window;
        if window != lineage.coverage.window() && (is_unopened || through > whole) {
            let after = match is_unopened {
                true => source.resolve(&Moment::ServerTime(env.wall_clock().0)).await?,
                false => begun.max(cutover.map_or(base, |it| it.at)),
            };
            return self.change_window(view, window, after).await.map(|()| None);
        }

        let objection = || (self.objection)().filter(|_| is_present);
        let (output, sink) = (Output::History(window), Sink::new(env, view, lineage.number));
        let mut drain = Drain::new(env, source, output, sink, &objection);
        let drained = async {
            let last_piece = checkpoint.piece.map_or(0, |piece| piece.position);
            match cutover {
                _ if !is_unopened => {}
                Some(cutover) => opening::record(&mut drain, view, cutover, last_piece).await?,
                None => drain.fill(base, last_piece).await?,
            }
            drain.follow(checkpoint.next(base).unwrap_or(VersionId::after(base)), through).await
        };
        let drained = drained.await;
        let finished = drain.sink.finish().await;
        if let (true, Ok(None), Ok(())) = (era.is_mended && !is_present, &drained, &finished) {
            // What the source no longer has cannot be checked.
            let forewarn = async || {
                self.amend(None, |lineage| lineage.coverage.note_gap(source.horizon())).await
            };
            let may_expire = lineage.coverage.may_expire();
            mending::mend(&mut drain, view, [base, through], may_expire, forewarn).await?;
            drain.sink.finish().await?;
        }
        // The pin may pass only what the next writer's view will have.
        let reached = view.checkpoint().of_era(lineage.number).whole;
        if let Some(reached) = reached {
            view.ship().await?;
            source.retainer().mark_view(id, reached);
        }

        if let Some(reason) = finished.and(drained)? {
            let to = overdue(source, reached.unwrap_or(base), frontier).await?;
            return skip(reason, to.map(Cutover::as_of)).await;
        }
        if is_present {
            return Ok(Some((source.watch(), through)));
        }
        let retire = |lineage: &mut Lineage| {
            lineage.coverage.note_gap(unseen);
            lineage.retire(through);
        };
        self.amend(None, retire).await.map(|()| None)
    }

    /// Holds the source's horizon, and gives the base of the pin.
    async fn pin(
        &self,
        source: &Collection<E>,
        era: Era,
        checkpoint: Checkpoint,
    ) -> Result<Timestamp> {
        let generation = &self.registration.generation;
        let needed = checkpoint.whole.or(era.cutover().map(|it| it.base));
        let pin = match (source.retainer().view_pin(generation.id), needed) {
            (Some(pin), _) => pin,
            (None, Some(at)) => source.retainer().pin_view(generation.id, at, true).await?,
            (None, None) => {
                let unfilled = Checkpoint::default();
                self.shard.views().pin(source, generation, unfilled, self.deadline).await?
            }
        };
        Ok(pin.base)
    }

    /// An expired revision leaves the disk once the view's own retention has passed too.
    async fn change_window(
        &self,
        view: &Collection<E>,
        window: Span,
        after: Timestamp,
    ) -> Result<()> {
        if matches!(view.catalog().retention, Retention::For(kept) if kept > window.0)
            && window != Span::default()
        {
            view.alter(&CollectionOptions::default().retention(Retention::For(window.0))).await?;
        }
        let now = self.shard.env().wall_clock();
        self.amend(None, |lineage| lineage.coverage.note_window(window, now, after)).await
    }

    /// Format 1 had no lineage, and left a repoint to the maintainer.
    async fn upgrade(&self) -> Result<()> {
        let Registration { definition, generation, .. } = self.registration;
        let source = self.shard.open_named(&definition.source, self.deadline).await?;
        let (id, cutover) = (source.info().id, self.shard.views().cutover_to(&source).await?);
        let upgrade = |view: &mut Registration| {
            if self.shard.host().locate(&definition.source)?.info.id != id {
                return Ok(());
            }
            if view.lineage.is_none() {
                let policy = source.catalog().history;
                view.lineage_mut().coverage = Coverage::presumed(policy, cutover.base);
            }
            if view.generation.source == id {
                return Ok(());
            }
            view.lineage_mut().coverage.note_gap(cutover.base);
            view.turn_to(id, cutover)
        };
        self.shard.registry().amend(self.name, generation.id, upgrade).await.map(drop)
    }

    async fn open(&self, name: &CollectionName, id: CollectionId) -> Result<Rc<Collection<E>>> {
        self.shard.open(&self.shard.locate_here(&name.with_id(id))?, self.deadline).await
    }

    /// Others only add eras, so the first is still the one that this round has worked on.
    async fn amend(
        &self,
        reason: Option<RebuildReason>,
        change: impl FnOnce(&mut Lineage),
    ) -> Result<()> {
        let (id, now) = (self.registration.generation.id, self.shard.env().wall_clock());
        let amend = |view: &mut Registration| {
            reason.inspect(|&reason| view.note_rebuild(self.name, reason, now));
            change(view.lineage_mut());
            Ok(())
        };
        let unnamed = self.shard.registry().amend(self.name, id, amend).await?;
        self.shard.discard(self.name, unnamed, true).await;
        Ok(())
    }
}

/// For a view that is late, and has `source` up to `reached`: how far the retention would have moved
/// the horizon, if the view has yet to take a commit below that.
async fn overdue<E: Env>(
    source: &Collection<E>,
    reached: Timestamp,
    frontier: Timestamp,
) -> Result<Option<Timestamp>> {
    let Retention::For(span) = source.catalog().retention else { return Ok(None) };
    let then = source.context().env.wall_clock().saturating_sub(span);
    let limit = source.resolve(&Moment::ServerTime(then.0)).await?.min(frontier);
    let snapshot = source.rows(&ReadOptions::as_of(frontier), Duration::ZERO).await?;
    let find = move |access| {
        let mut next = None;
        snapshot.log(access).walk(VersionId::after(reached), |version| {
            next = Some(version.id.commit_ts);
            Ok(false)
        })?;
        Ok(next)
    };
    let is_overdue = source.read(find).await?.is_some_and(|next| next <= limit);
    Ok(is_overdue.then(|| source.catalog().store.last_readable(limit)))
}
