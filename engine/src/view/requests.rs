//! Creates, rebuilds and reconciles the views of one core.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    CollectionId, CollectionInfo, CollectionName, ErrorCode, ReadOptions, RebuildReason,
    Reconciliation, Result, Schema, Timestamp, ViewDefinition, ViewInfo, ViewStatus,
};

use super::{projection::Selection, reconcile, registry::not_a_view};
use crate::{
    catalog::{Checkpoint, Cutover, Generation, Registration, ViewPin},
    collection::Collection,
    shard::Shard,
};

/// How long a change to a source waits for its views, so that it finds them up to date.
const COURTESY: Duration = Duration::from_secs(2);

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

    /// Returns once the new generation, or a history's new era, is registered.
    pub async fn rebuild(&self, name: &CollectionName, deadline: Duration) -> Result<ViewInfo> {
        self.redo(name, self.find(name)?.generation.id, RebuildReason::Operator, deadline).await?;
        self.begin(name, deadline).await
    }

    pub async fn reconcile(
        &self,
        name: &CollectionName,
        repair: bool,
        deadline: Duration,
    ) -> Result<Reconciliation> {
        let reader = self.0.view_reader();
        let compare = async || reconcile::run(self.0, name, deadline).await;
        let (generation, report) = reader.across_renames(compare).await?;
        let rebuilt = repair && !report.is_clean();
        if rebuilt {
            let deadline = self.0.env().uptime() + COURTESY;
            self.redo(name, generation, RebuildReason::Reconciled, deadline).await?;
            self.begin(name, deadline).await?;
        }
        Ok(Reconciliation { rebuilt, ..report })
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
                let _ = self
                    .0
                    .view_reader()
                    .reach(&name, info.id, source.watch().frontier(), deadline)
                    .await;
            }
        }
    }

    /// Refuses a schema under which a view of `source` would have other rows.
    pub(crate) fn check_schema(&self, source: &Collection<E>, target: &Schema) -> Result<()> {
        let schema = &source.catalog().schema;
        for (name, view) in self.0.host().names.views_of(&source.info().name) {
            let check = |target| Selection::check_unchanged(&view.definition, [schema, target]);
            // A replacement may lack what a view uses. That view has no rows that could change.
            if check(schema).is_ok() {
                check(target).map_err(|it| {
                    it.context(format_args!("view {name} is in the way, and must be dropped first"))
                })?;
            }
        }
        Ok(())
    }

    /// Starts the maintainers of the views of `source`, and has each of them run a round. A name that
    /// a restore has just made may be on another core, which then does so.
    pub(crate) fn attend(&self, source: &CollectionName) {
        if self.0.locate_here(source).is_err() {
            return self.0.host().names.note_unattended(source);
        }
        for (name, _) in self.0.host().names.views_of(source) {
            self.0.maintainers.attend(self.0, &name).urge();
        }
    }

    /// Gives the histories of a name some time to record a former collection of it.
    pub(crate) async fn release(&self, former: &CollectionInfo) {
        let deadline = self.0.env().uptime() + self.0.host().config.net.default_timeout;
        for (name, view) in self.0.host().names.views_of(&former.name.alias()) {
            if former.name.physical_id().is_some_and(|id| view.has_set_aside(id)) {
                // Its new era takes them over. If this fails, the drop is refused.
                let _ =
                    self.redo(&name, view.generation.id, RebuildReason::Operator, deadline).await;
                self.0.maintainers.attend(self.0, &name).urge();
            }
            let is_needed = || {
                let view = self.0.host().names.view(&name);
                view.is_some_and(|it| {
                    it.generation.source != former.id && it.has_yet_to_record(former.id)
                })
            };
            if is_needed() {
                let progress = self.0.maintainers.attend(self.0, &name);
                progress.urge();
                self.0.env().until(deadline, progress.changed.wait_until(|| !is_needed())).await;
            }
        }
    }

    /// To the present of `source`.
    pub(super) async fn cutover_to(&self, source: &Collection<E>) -> Result<Cutover> {
        let base = source.shipped_frontier().await?;
        Ok(Cutover::new(base, source.clock(), self.0.env().wall_clock()))
    }

    /// Begins the rebuilds that a repointed name calls for, so that later writes keep their timestamps.
    pub(crate) async fn restart(&self, source: &CollectionName) {
        self.attend(source);
        let (host, deadline) = (self.0.host(), self.0.env().uptime() + COURTESY);
        for (name, view) in host.names.views_of(source) {
            let reason = host.locate(source).ok().and_then(|it| view.misfit(it.info.id));
            // The maintainer does the same, and reports any failure.
            if let Some(reason) = reason.filter(|_| !view.definition.history)
                && self.renew(&name, view.generation.id, reason).await.is_ok()
            {
                let _ = self.begin(&name, deadline).await;
            }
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
            (None, None) => (source.rows(&ReadOptions::default(), deadline).await?.at(), true),
            (whole, _) => (whole.unwrap_or_default(), false),
        };
        source.retainer().pin_view(generation.id, at, may_rise).await
    }

    /// A history is mended where it is, and then compared with the present of its source.
    async fn redo(
        &self,
        name: &CollectionName,
        generation: CollectionId,
        reason: RebuildReason,
        deadline: Duration,
    ) -> Result<()> {
        let definition = self.find(name)?.definition;
        if !definition.history {
            return self.renew(name, generation, reason).await;
        }
        let source = self.0.open_named(&definition.source, deadline).await?;
        self.0.open_named(name, deadline).await.map_err(|error| match error.code() {
            ErrorCode::Corruption => error.context(format_args!(
                "a rebuild cannot bring back the revisions of {name}; drop it, and restore it from \
                 a backup or create it anew"
            )),
            _ => error,
        })?;
        let cutover = self.cutover_to(&source).await?;
        let redo = |view: &mut Registration| {
            // Otherwise the name has just been repointed, which leads to the same comparison.
            if view.generation.source != source.info().id {
                return Ok(());
            }
            view.note_rebuild(name, reason, self.0.env().wall_clock());
            let lineage = view.lineage_mut();
            lineage.eras.last_mut().expect("it is never empty").is_mended = true;
            if reason == RebuildReason::Reconciled {
                lineage.coverage.note_gap(source.horizon());
            }
            view.turn_to(source.info().id, cutover)
        };
        self.0.registry().amend(name, generation, redo).await.map(drop)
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

    /// Fixes the base of a new generation, so that no write after the answer is folded into it.
    async fn begin(&self, name: &CollectionName, deadline: Duration) -> Result<ViewInfo> {
        let view = self.find(name)?;
        self.0.maintainers.attend(self.0, name).urge();
        let source = self.0.open_named(&view.definition.source, deadline).await?;
        if source.info().id == view.generation.source && view.present_era() == Some(0) {
            self.pin(&source, &view.generation, Checkpoint::default(), deadline).await?;
        }
        Ok(view.info(name, self.0.host()))
    }

    pub(super) fn find(&self, name: &CollectionName) -> Result<Registration> {
        self.0.locate_here(name)?;
        self.0.host().names.view(name).ok_or_else(|| not_a_view(name))
    }
}

impl<E: Env> Shard<E> {
    pub fn views<'a>(self: &'a Rc<Self>) -> Views<'a, E> {
        Views(self)
    }
}
