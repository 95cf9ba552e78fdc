//! Restores. The collection and its views are built apart, and then named by one swap of the root.
//! What the names pointed to is kept, the views' generations included, so that it can be undone. A
//! history goes on instead, and takes over what the backup has of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use esker_io::{Env, Remote};
use esker_model::{
    BackupId, CollectionId, CollectionName, ErrorCode, RebuildReason, Restore, RestoreReport,
    Result, Timestamp, ViewDefinition, limits,
};

use super::{
    choice::choose,
    copy::{Copier, Cut},
    repository::{Backup, Repository, SavedView},
};
use crate::{
    catalog::{Alias, Catalog, Checkpoint, Cutover, Generation, Registration, ViewPin},
    read::{Erasure, KeyForm},
    shard::Shard,
    store::{Identity, download_erasures},
    view::SavedHistory,
};

/// A view that the restored collection is to have.
struct WantedView {
    definition: ViewDefinition,
    /// As the backup has it, if it does.
    saved: Option<SavedView>,
}

struct RestoredView {
    name: CollectionName,
    registration: Registration,
    /// The generation in the backup.
    original: Option<CollectionId>,
}

pub struct Restoration<'a, E: Env> {
    pub shard: &'a Rc<Shard<E>>,
    pub name: &'a CollectionName,
}

impl<E: Env> Restoration<'_, E> {
    pub async fn run(&self, restore: &Restore) -> Result<RestoreReport> {
        let (env, host, name) = (self.shard.env(), self.shard.host(), self.name);
        host.check_writer()?;
        if name.physical_id().is_some() {
            let why = format!("a restored collection cannot choose its id: {name}");
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        let alias_of = |name| host.names.alias(name).unwrap_or_default();
        let alias = alias_of(name);
        alias.refuse_view(name)?;
        alias.check_room()?;
        let remote = Remote::connect(env, host.config.store.address(&restore.from)?).await?;
        let (repository, original) =
            (&Repository { env, remote }, restore.original.as_ref().unwrap_or(name));
        let _turn = host.backups.lock().await;
        let backups = repository.list(original).await?;
        let newest = backups.iter().rev().find_map(|it| it.1.as_ref().ok()).cloned();
        let (id, backup, end) = choose(backups, restore)?;
        let views = self.wanted_views(&backup, original)?;
        let Identity { reader, nonce, .. } =
            Identity::read_or_make(env, host.layout.data()).await?;
        let reader = (!restore.unannounced).then(|| (format!("{reader}-restore"), nonce));
        let mut copier = Copier::new(self.shard, repository, reader);
        let built = async {
            copier.attach(&backup).await?;
            if !repository.list(original).await?.iter().any(|it| it.0 == id) {
                return Err(ErrorCode::NotFound.with(format!("backup {id} has just been removed")));
            }
            let known = self.erasures_here(original).await?;
            copier.erasures.clone_from(&known);
            let is_related =
                |it: &&Backup| it.taker == backup.taker || it.catalog.id == backup.catalog.id;
            for Backup { catalog, .. } in newest.iter().filter(is_related).chain([&backup]) {
                let saved = download_erasures(env, &repository.place(catalog.id), catalog).await?;
                add_unknown(&mut copier.erasures, saved);
            }
            let (new, views) = self.build(&mut copier, &backup.catalog, end, views).await?;
            let kinship = host.kinship.lock().await;
            if self.erasures_here(original).await?.len() != known.len()
                || alias_of(name).erasing_after.is_some()
            {
                return Err(
                    ErrorCode::Unavailable.with("an erasure is under way; restore once it is done")
                );
            }
            Ok((new, views, kinship))
        };
        let outcome = match built.await {
            Ok((new, views, _kinship)) => self.name_all(&new, id, views).await,
            // No name can lead to what it has made.
            Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                Err(ErrorCode::Unavailable.with(error.message()))
            }
            Err(error) => Err(error),
        };
        let has_erased_rows =
            copier.erasures.last().is_some_and(|it| it.when > backup.catalog.erasures.latest);
        copier.finish(&outcome).await;
        if outcome.is_ok() && has_erased_rows {
            // Reads obey the erasures already. Their rows leave the files in the background.
            let mut registrar = self.shard.registrar().await;
            let marked = Alias { erasing_after: Some(Timestamp::MAX), ..alias_of(name) };
            // Without the mark, each collection still does that when it is opened.
            let _ = registrar.change(name, marked).await;
        }
        self.shard.registry().declare().await;
        self.shard.views().attend(name);
        outcome
    }

    /// Those of the name, and of the one that the backup was taken of.
    async fn erasures_here(&self, original: &CollectionName) -> Result<Vec<Erasure>> {
        let (env, host, mut all) = (self.shard.env(), self.shard.host(), Vec::new());
        for name in BTreeSet::from([self.name.clone(), original.alias()]) {
            if let Some(id) = host.names.alias(&name).and_then(|alias| alias.current) {
                add_unknown(&mut all, host.read_erasures(env, &name, id).await?);
            }
        }
        Ok(all)
    }

    /// Those of the backup, and those that the name has now, whose definitions prevail.
    fn wanted_views(
        &self,
        backup: &Backup,
        original: &CollectionName,
    ) -> Result<BTreeMap<CollectionName, WantedView>> {
        let (host, name, mut wanted) = (self.shard.host(), self.name, BTreeMap::new());
        for saved in backup.views.iter().cloned() {
            let mut view = saved.name.clone();
            if original.alias() != *name {
                view = format!("{name}.{}", view.as_str().rsplit('/').next().unwrap_or_default())
                    .parse()?;
            }
            let mut definition = saved.registration.definition.clone();
            definition.source = name.clone();
            wanted.insert(view, WantedView { definition, saved: Some(saved) });
        }
        for (view, Registration { definition, generation, .. }) in host.names.views_of(name) {
            let saved = wanted
                .remove(&view)
                .and_then(|it| it.saved)
                .filter(|it| it.registration.generation.stamp == generation.stamp);
            wanted.insert(view, WantedView { definition, saved });
        }
        limits::check("views of a collection", wanted.len(), limits::MAX_VIEWS)?;
        wanted.keys().try_for_each(|view| self.check_view_name(view)).map(|()| wanted)
    }

    fn check_view_name(&self, view: &CollectionName) -> Result<()> {
        match self.shard.host().names.alias(view).map(|alias| alias.view) {
            Some(found) if found.as_ref().is_none_or(|it| it.definition.source != *self.name) => {
                Err(ErrorCode::AlreadyExists
                    .with(format!("the backup has a view {view}, and that name is taken")))
            }
            _ => Ok(()),
        }
    }

    async fn build(
        &self,
        copier: &mut Copier<'_, E>,
        saved: &Catalog,
        end: Timestamp,
        wanted: BTreeMap<CollectionName, WantedView>,
    ) -> Result<(Catalog, Vec<RestoredView>)> {
        let (mut new, mut views) = (copier.unnamed.plan(saved, end), Vec::new());
        new.erasures.latest =
            copier.erasures.iter().map(|it| it.when).fold(new.erasures.latest, Timestamp::max);
        for (name, WantedView { definition, saved: view }) in wanted {
            let copied = match &view {
                Some(view) if definition.history => {
                    let now = self.shard.env().wall_clock();
                    copy_history(copier, &name, view, saved, &mut new, now).await?
                }
                Some(view) => copy_view(copier, &name, view, saved, &mut new).await?,
                None => None,
            };
            let registration = match copied {
                Some(copied) => Registration { definition, ..copied },
                None => {
                    let planned = self.shard.registry().plan_on(new.clone(), &definition);
                    let (empty, generation) = planned.map_err(|it| it.context(&name))?;
                    copier.unnamed.create(&empty).await?;
                    Registration::new(definition, generation)
                }
            };
            views.push(RestoredView { name, registration, original: view.map(|it| it.catalog.id) });
        }
        let cut = if end < saved.flushed_ts { Cut::CommitsAbove(end) } else { Cut::Nothing };
        copier.copy(self.name, saved, &new, (cut, KeyForm::Plain)).await.map(|()| (new, views))
    }

    async fn name_all(
        &self,
        new: &Catalog,
        backup: BackupId,
        views: Vec<RestoredView>,
    ) -> Result<RestoreReport> {
        let (host, name, mut registrar) =
            (self.shard.host(), self.name, self.shard.registrar().await);
        let former = host.names.alias(name).and_then(|alias| alias.current);
        let (mut changes, mut unnamed) = (Vec::new(), Vec::new());
        let (clock, now) = (new.ledger.clock(), self.shard.env().wall_clock());
        for RestoredView { name: view, mut registration, original } in views {
            self.check_view_name(&view)?;
            let old = host.names.alias(&view).unwrap_or_default();
            if let Some(mut history) = old.view.clone().filter(|it| it.definition.history) {
                history.take_over(
                    registration,
                    original,
                    Cutover::new(new.flushed_ts, clock, now),
                )?;
                history.note_rebuild(&view, RebuildReason::SourceRepointed, now);
                changes.push((view, Alias { view: Some(history), ..old }));
                continue;
            }
            registration.kept.extend(old.view.iter().flat_map(Registration::generations));
            let next = Alias {
                current: Some(registration.generation.id),
                view: Some(registration),
                ..Alias::default()
            };
            // A rebuild may have been about to replace it.
            unnamed.extend(old.current.filter(|&id| !next.holds(id)));
            changes.push((view, next));
        }
        let views = changes.iter().map(|(view, _)| view.clone()).collect();
        registrar.repoint(name, new.id, (new.flushed_ts, clock), changes).await?;
        drop(registrar);
        self.shard.discard(name, unnamed, true).await;
        Ok(RestoreReport {
            name: name.clone(),
            id: new.id,
            backup,
            restored_ts: new.flushed_ts,
            former,
            views,
        })
    }
}

fn add_unknown(all: &mut Vec<Erasure>, mut more: Vec<Erasure>) {
    more.retain(|new| all.iter().all(|it| it.id != new.id));
    all.extend(more);
    all.sort_by_key(|it| it.when);
}

/// Cuts an ordinary view back to the end of `source`, and pins it there. `None` if it did not reach
/// back that far, so that it has to be filled anew.
async fn copy_view<E: Env>(
    copier: &mut Copier<'_, E>,
    name: &CollectionName,
    SavedView { registration, catalog: saved, .. }: &SavedView,
    saved_source: &Catalog,
    source: &mut Catalog,
) -> Result<Option<Registration>> {
    let Registration { definition, generation, .. } = registration;
    let (Some(whole), Some(&ViewPin { base, .. })) =
        (Checkpoint::of(&saved.ledger).whole, saved_source.view_pins.get(&generation.id))
    else {
        return Ok(None);
    };
    let at = whole.min(source.flushed_ts).min(saved.flushed_ts);
    if at < base.max(source.horizon).max(saved.horizon) {
        return Ok(None);
    }
    let cut = if at < saved.flushed_ts { Cut::CommitsAbove(at) } else { Cut::Nothing };
    let new = Catalog { ledger: Checkpoint::ledger(at), ..copier.unnamed.plan(saved, at) };
    copier.copy(name, saved, &new, (cut, KeyForm::of(definition))).await?;
    source.view_pins.insert(new.id, ViewPin { base, at });
    let generation = Generation { id: new.id, source: source.id, ..*generation };
    Ok(Some(Registration::new(definition.clone(), generation)))
}

/// The same for a history, which goes on with `source` in a new era.
async fn copy_history<E: Env>(
    copier: &mut Copier<'_, E>,
    name: &CollectionName,
    SavedView { registration, catalog: rows, .. }: &SavedView,
    saved_source: &Catalog,
    source: &mut Catalog,
    now: Timestamp,
) -> Result<Option<Registration>> {
    let saved = SavedHistory { registration, rows, source: saved_source };
    let Some((cutoff, lineage)) = saved.resume(source, now) else { return Ok(None) };
    let new = copier.unnamed.plan(rows, rows.flushed_ts);
    copier.copy(name, rows, &new, (Cut::Revisions(cutoff), KeyForm::History)).await?;
    let pin = lineage.first().cutover().map(|Cutover { base, .. }| ViewPin { base, at: base });
    source.view_pins.extend(pin.map(|pin| (new.id, pin)));
    let generation = Generation { id: new.id, source: source.id, ..registration.generation };
    let restored = Registration::new(registration.definition.clone(), generation);
    Ok(Some(Registration { lineage: Some(lineage), ..restored }))
}

impl<E: Env> Shard<E> {
    /// Points `name` at a new collection. If the name has a core, it must be this one.
    pub async fn restore(
        self: &Rc<Self>,
        name: &CollectionName,
        restore: &Restore,
    ) -> Result<RestoreReport> {
        Restoration { shard: self, name }.run(restore).await
    }
}
