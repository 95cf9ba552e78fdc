//! Restores. The collection and its views are built apart, and then named by one swap of the root.
//! What the names pointed to is kept, the views' generations included, so that it can be undone.

use std::{collections::BTreeMap, rc::Rc};

use esker_io::{Env, Remote};
use esker_model::{
    Clock, CollectionId, CollectionName, Error, ErrorCode, Moment, Restore, RestoreReport, Result,
    Timestamp, ViewDefinition, limits,
};

use super::{
    Identity,
    copy::{Copier, Cut},
    place::read_root,
};
use crate::{
    Shard,
    collection::Catalog,
    names::{Alias, Root},
    read::too_old,
    upkeep::no_such_pin,
    view::{Checkpoint, Generation, Registration, ViewPin},
};

/// A view that the restored collection is to have.
struct WantedView {
    definition: ViewDefinition,
    /// Its generation in the backup, if that has one.
    saved: Option<Generation>,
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
            return Err(invalid(format!("a restored collection cannot choose its id: {name}")));
        }
        let alias = host.names.alias(name).unwrap_or_default();
        alias.refuse_view(name)?;
        alias.check_room()?;
        let backup = Remote::connect(env, host.config.store.address(&restore.from)?).await?;
        let root = read_root(env, &backup).await?;
        if root.tenure.as_ref().is_some_and(|tenure| tenure.since > 0) {
            return Err(invalid(format!(
                "{} is a daemon's store, and no backup: `esker backup` makes one",
                restore.from
            )));
        }
        let original = restore.original.as_ref().unwrap_or(name);
        let id = root.resolve(original).map_err(|it| it.context(&restore.from))?;
        if let Some(view) = &root.names[&original.alias()].view {
            return Err(invalid(format!(
                "{original} is a view: it is restored with {}",
                view.definition.source
            )));
        }

        let _turn = host.backups.lock().await;
        let views = self.wanted_views(&root, original, id)?;
        let Identity { reader, nonce, .. } =
            Identity::read_or_make(env, host.layout.data()).await?;
        let reader = (!restore.unannounced).then(|| (format!("{reader}-restore"), nonce));
        let mut copier = Copier::new(self.shard, backup, reader);
        let outcome = match self.build(&mut copier, id, restore.at.as_ref(), views).await {
            Ok((new, views)) => self.name_all(&new, views).await,
            // No name can lead to what it has made.
            Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                Err(ErrorCode::Unavailable.with(error.message()))
            }
            Err(error) => Err(error),
        };
        copier.finish(&outcome).await;
        self.shard.registry().declare().await;
        self.shard.views().attend(name);
        outcome
    }

    /// Those of the backup, and those that the name has now, whose definitions prevail.
    fn wanted_views(
        &self,
        backup: &Root,
        original: &CollectionName,
        id: CollectionId,
    ) -> Result<BTreeMap<CollectionName, WantedView>> {
        let (host, name, mut wanted) = (self.shard.host(), self.name, BTreeMap::new());
        for (mut view, Registration { mut definition, generation, .. }) in backup.views_of(original)
        {
            if original.alias() != *name {
                view = format!("{name}.{}", view.as_str().rsplit('/').next().unwrap_or_default())
                    .parse()?;
            }
            definition.source = name.clone();
            let saved = Some(generation);
            wanted.extend(
                (generation.source == id).then_some((view, WantedView { definition, saved })),
            );
        }
        for (view, Registration { definition, generation, .. }) in host.names.views_of(name) {
            let saved = wanted
                .remove(&view)
                .and_then(|it| it.saved)
                .filter(|it| it.stamp == generation.stamp);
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
        original: CollectionId,
        at: Option<&Moment>,
        wanted: BTreeMap<CollectionName, WantedView>,
    ) -> Result<(Catalog, Vec<(CollectionName, Registration)>)> {
        let saved = copier.attach(original).await?;
        let end = choose_end(&saved, at)?;
        let (mut new, mut views) = (copier.plan(&saved, end), Vec::new());
        for (view, WantedView { definition, saved: generation }) in wanted {
            let copied = match generation {
                Some(generation) => copy_view(copier, &view, generation, &saved, &mut new).await?,
                None => None,
            };
            let generation = match copied {
                Some(generation) => generation,
                None => {
                    let registry = self.shard.registry();
                    let (empty, generation) = registry
                        .plan_on(new.clone(), &definition, definition.history)
                        .map_err(|it| it.context(&view))?;
                    copier.create(&empty).await.map(|()| generation)?
                }
            };
            views.push((
                view,
                Registration { definition, generation, last_rebuild: None, kept: Vec::new() },
            ));
        }
        let cut = if end < saved.flushed_ts { Cut::CommitsAbove(end) } else { Cut::Nothing };
        copier.copy(self.name, &saved, &new, cut).await.map(|()| (new, views))
    }

    async fn name_all(
        &self,
        new: &Catalog,
        views: Vec<(CollectionName, Registration)>,
    ) -> Result<RestoreReport> {
        let (host, name, mut registrar) =
            (self.shard.host(), self.name, self.shard.registrar().await);
        let former = host.names.alias(name).and_then(|alias| alias.current);
        let (mut changes, mut unnamed) = (Vec::new(), Vec::new());
        for (view, mut registration) in views {
            self.check_view_name(&view)?;
            let old = host.names.alias(&view).unwrap_or_default();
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
        let frontier = (new.ledger.clock() == Clock::Server).then_some(new.flushed_ts);
        registrar.repoint(name, new.id, frontier, changes).await?;
        drop(registrar);
        self.shard.discard(name, unnamed, true).await;
        Ok(RestoreReport {
            name: name.clone(),
            id: new.id,
            restored_ts: new.flushed_ts,
            former,
            views,
        })
    }
}

/// Cuts a generation back to the end of `source`, and pins it there. `None` if it did not reach back
/// that far, so that it has to be filled anew.
async fn copy_view<E: Env>(
    copier: &mut Copier<'_, E>,
    name: &CollectionName,
    generation: Generation,
    saved_source: &Catalog,
    source: &mut Catalog,
) -> Result<Option<Generation>> {
    let saved = copier.attach(generation.id).await?;
    let (checkpoint, clock) = (Checkpoint::of(&saved.ledger), saved.ledger.clock());
    let (Some(whole), Some(&ViewPin { base, .. })) =
        (checkpoint.whole, saved_source.view_pins.get(&generation.id))
    else {
        return Ok(None);
    };
    let mut at = whole.min(source.flushed_ts);
    let (end, cut) = match clock {
        Clock::Server if at == whole && checkpoint.piece.is_none() => {
            (saved.flushed_ts, Cut::Nothing)
        }
        Clock::Server => (saved.flushed_ts, Cut::RevisionsAbove(at)),
        Clock::Source => {
            at = at.min(saved.flushed_ts);
            (at, if at < saved.flushed_ts { Cut::CommitsAbove(at) } else { Cut::Nothing })
        }
    };
    if at < base.max(source.horizon) || end < saved.horizon {
        return Ok(None);
    }
    let new = Catalog { ledger: Checkpoint::ledger(at, end, clock), ..copier.plan(&saved, end) };
    copier.copy(name, &saved, &new, cut).await?;
    source.view_pins.insert(new.id, ViewPin { base, at });
    Ok(Some(Generation { id: new.id, source: source.id, ..generation }))
}

fn invalid(why: String) -> Error {
    ErrorCode::InvalidArgument.with(why)
}

fn choose_end(saved: &Catalog, at: Option<&Moment>) -> Result<Timestamp> {
    let end = match at {
        None => saved.flushed_ts,
        Some(Moment::Timestamp(at)) => *at,
        Some(Moment::Pin(name)) => *saved.pins.get(name).ok_or_else(|| no_such_pin(name))?,
        Some(Moment::ServerTime(nanos)) if saved.ledger.clock() == Clock::Server => {
            Timestamp(*nanos)
        }
        Some(Moment::ServerTime(_)) => {
            return Err(invalid(
"on a source clock, restore at a timestamp or a pin: a read of the backup as of that \
                 time gives one".into()));
        }
    };
    if end > saved.flushed_ts {
        return Err(invalid(format!("the backup ends at {}, before {end}", saved.flushed_ts)));
    }
    if end < saved.horizon {
        return Err(too_old(end, saved.horizon));
    }
    saved.store.check_not_lost(end, None).map(|()| end)
}
