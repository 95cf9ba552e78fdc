//! Changes to the root, one at a time.

use esker_io::Env;
use esker_model::{
    Clock, CollectionId, CollectionInfo, CollectionName, CollectionOptions, ErrorCode,
    RebuildReason, Result, Timestamp,
};
use tokio::sync::MutexGuard;
use xxhash_rust::xxh3::xxh3_64;

use super::{directory::Placement, state::Host};
use crate::{
    cas::CasHandle,
    catalog::{Alias, Catalog, Cutover, Import, PendingImport, Registration, Root},
    lock::lock,
    store::read_root,
};

/// While it lives, nobody else changes the root or the directory.
pub struct Registrar<'a, E> {
    host: &'a Host,
    env: &'a E,
    stored: MutexGuard<'a, (CasHandle, Root)>,
}

impl<'a, E: Env> Registrar<'a, E> {
    pub async fn lock(host: &'a Host, env: &'a E) -> Self {
        Self { host, env, stored: host.root.lock().await }
    }

    pub async fn create(
        mut self,
        name: CollectionName,
        options: &CollectionOptions,
    ) -> Result<CollectionInfo> {
        let alias = self.host.names.alias(&name).unwrap_or_default();
        if alias.current.is_some() {
            return Err(ErrorCode::AlreadyExists.with(format!("collection {name} exists")));
        }
        let mut catalog = self.host.new_catalog(new_id(self.env), options)?;
        catalog.created_at = self.env.wall_clock();
        self.add(&name, &catalog, alias.pointing_to(catalog.id)).await?;
        Ok(CollectionInfo { name, id: catalog.id })
    }

    /// Points `name` at collection `id`, which has reached `frontier` on its `clock`. The same swap
    /// makes the `others` changes, and gives each history that is not among them a new era.
    ///
    /// After `outcome-unknown` the name stays where it was, and takes no writes until the disk agrees.
    pub async fn repoint(
        &mut self,
        name: &CollectionName,
        id: CollectionId,
        (frontier, clock): (Timestamp, Clock),
        mut others: Vec<(CollectionName, Alias)>,
    ) -> Result<()> {
        let (env, names) = (self.env, &self.host.names);
        let alias = names.alias(name).unwrap_or_default();
        alias.refuse_view(name)?;
        for (view, mut history) in names.views_of(name) {
            let is_behind = history.definition.history && history.generation.source != id;
            if is_behind && others.iter().all(|(other, _)| *other != view) {
                history.turn_to(id, Cutover::new(frontier, clock, env.wall_clock()))?;
                history.note_rebuild(&view, RebuildReason::SourceRepointed, env.wall_clock());
                let alias = names.alias(&view).unwrap_or_default();
                others.push((view, Alias { view: Some(history), ..alias }));
            }
        }
        let has_been_away = alias.ids().any(|it| it != id) && alias.current != Some(id);
        let frontier = (has_been_away && clock == Clock::Server).then_some(frontier);
        let next = || {
            let mut next = alias.pointing_to(id);
            frontier.inspect(|&after| next.note_absence(id, after, env.wall_clock()));
            next
        };
        others.insert(0, (name.clone(), next()));
        self.change_all(others).await.map_err(|error| match error.code() {
            ErrorCode::OutcomeUnknown => {
                names.unsettle(name);
                error.context(format_args!(
                    "{name} stays where it was, unless the daemon ends before it has recorded that"
                ))
            }
            _ => error,
        })?;
        if frontier.is_some() {
            // The former collection took writes during the swap. If this fails, only a feed that had
            // got as far as those goes on unwarned.
            let _ = self.change(name, next()).await;
        }
        Ok(())
    }

    /// Makes the collection that a snapshot import fills, or finds the one that an import with the
    /// same label and options has made. Gives `Err` with another import's, which must go first.
    pub async fn begin_import(
        mut self,
        name: &CollectionName,
        options: &CollectionOptions,
        label: Option<&str>,
    ) -> Result<Result<CollectionId, CollectionId>> {
        let (env, mut alias) = (self.env, self.host.names.alias(name).unwrap_or_default());
        alias.refuse_view(name)?;
        let settings = serde_json::to_vec(&(label, options)).expect("options have string keys");
        let label = label.map_or_else(|| env.random(), |_| xxh3_64(&settings));
        let pending = |id| Some(PendingImport { id, label, began: env.wall_clock() });
        match alias.import {
            Some(PendingImport { id, label: theirs, .. }) if theirs != label => Ok(Err(id)),
            Some(PendingImport { id, .. }) => {
                alias.import = pending(id);
                self.change(name, alias).await.map(|()| Ok(id))
            }
            None => {
                alias.check_room()?;
                let mut catalog = self.host.new_catalog(new_id(env), options)?;
                (catalog.import, alias.import) = (Some(Import::default()), pending(catalog.id));
                self.add(name, &catalog, alias).await.map(|()| Ok(catalog.id))
            }
        }
    }

    /// Takes a name out of the root with all its collections, or one of them if the name has an id.
    /// After `outcome-unknown` they are gone from this process too: a write to one could be
    /// acknowledged and then lost. Adds them to `unnamed`.
    pub async fn unname(
        mut self,
        info: &CollectionInfo,
        unnamed: &mut Vec<CollectionId>,
    ) -> Result<()> {
        let names = &self.host.names;
        self.host.check_writer()?;
        names.check_exists(info)?;
        let alias = names.alias(&info.name).unwrap_or_default();
        let next = info.name.physical_id().map(|id| alias.without(id)).unwrap_or_default();
        self.check_droppable(&info.name, &alias, &next)?;
        let (mut ids, mut changes) = (Vec::from_iter(alias.ids()), Vec::new());
        for (name, mut view) in names.views_of(&info.name.alias()) {
            let orphans: Vec<_> =
                view.kept.extract_if(.., |kept| !next.holds(kept.source)).collect();
            if !orphans.is_empty() {
                ids.extend(orphans.iter().map(|orphan| orphan.id));
                let alias = Alias { view: Some(view), ..names.alias(&name).unwrap_or_default() };
                changes.push((name, alias));
            }
        }
        changes.push((info.name.alias(), next));
        let changed = self.change_all(changes).await;
        unnamed.extend(ids.into_iter().filter(|&id| !self.stored.1.ids().any(|kept| kept == id)));
        changed
    }

    /// The files come first, so the root never names a collection that cannot be opened.
    pub async fn add(
        &mut self,
        name: &CollectionName,
        catalog: &Catalog,
        next: Alias,
    ) -> Result<()> {
        let (host, env) = (self.host, self.env);
        if name.physical_id().is_some() {
            return Err(ErrorCode::InvalidArgument
                .with(format!("a new collection cannot choose its id: {name}")));
        }
        host.check_writer()?;
        if let Err(error) = host.create_files(env, catalog).await {
            host.layout.delete(env, catalog.id).await;
            let is_doubt = error.code() == ErrorCode::OutcomeUnknown;
            return Err(if is_doubt { ErrorCode::Io.with(error.message()) } else { error });
        }
        let changed = self.change(name, next).await;
        if let Err(error) = &changed
            && !matches!(error.code(), ErrorCode::OutcomeUnknown | ErrorCode::WriterSuperseded)
        {
            host.layout.delete(env, catalog.id).await;
        }
        changed
    }

    pub async fn change(&mut self, name: &CollectionName, next: Alias) -> Result<()> {
        self.change_all(vec![(name.clone(), next)]).await
    }

    /// Swaps the root, and brings the directory into line. A name with no collection goes.
    async fn change_all(&mut self, changes: Vec<(CollectionName, Alias)>) -> Result<()> {
        self.host.check_writer()?;
        let root = &mut self.stored.1;
        let before: Vec<_> = changes.iter().map(|(name, next)| root.set(name, next)).collect();
        let aliases = before.iter().chain(changes.iter().map(|(_, next)| next));
        let touched: Vec<_> = aliases.flat_map(Alias::ids).collect();
        root.note_dropped(&touched);
        let swapped = self.swap().await;
        for ((name, next), before) in changes.into_iter().zip(before) {
            let after = match &swapped {
                Ok(()) => next,
                Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                    before.in_doubt_with(&next)
                }
                Err(_) => before,
            };
            self.stored.1.set(&name, &after);
            self.host.names.place(&name, after);
        }
        self.stored.1.note_dropped(&touched);
        swapped
    }

    /// For a follower, which has read `found` from the store.
    pub fn adopt(mut self, found: Root) {
        let root = &mut self.stored.1;
        if (found.epoch, found.version) > (root.epoch, root.version) {
            self.host.names.place_all(&found);
            *root = found;
        }
    }

    /// Records a collection that has no name yet as dropped, so that a crash leaves it to be deleted.
    pub async fn disown(mut self, id: CollectionId) -> Result<()> {
        self.stored.1.note_dropped(&[id]);
        self.swap().await
    }

    /// The collections that no root can name again, and that may have objects left in a store.
    pub async fn dropped(mut self) -> Vec<CollectionId> {
        if self.stored.0.is_in_doubt() && self.swap().await.is_err() {
            return Vec::new();
        }
        let is_unfinished =
            |id| self.host.sharing.iter().any(|it| lock(&it.unfinished).contains(id));
        let dropped = self.stored.1.term.iter().flat_map(|term| &term.dropped);
        dropped.filter(|id| !is_unfinished(id)).copied().collect()
    }

    /// Replaces a root in which a name may have been repointed by one in which it has not.
    pub async fn settle(mut self) -> Result<()> {
        if self.host.names.has_unsettled() { self.swap().await } else { Ok(()) }
    }

    /// Nothing is left of a dropped collection. The next swap records that.
    pub fn purged(mut self, id: CollectionId) {
        if let Some(term) = &mut self.stored.1.term {
            term.dropped.remove(&id);
        }
    }

    fn check_droppable(&self, name: &CollectionName, alias: &Alias, next: &Alias) -> Result<()> {
        let views = self.host.names.views_of(&name.alias());
        let is_needed = |view: &Registration| {
            next.current.is_some()
                && name
                    .physical_id()
                    .is_some_and(|id| view.has_yet_to_record(id) || view.has_set_aside(id))
        };
        if let Some((history, _)) = views.iter().find(|(_, view)| is_needed(view)) {
            let why = format!("view {history} has yet to record the last revisions of {name}");
            return Err(ErrorCode::NotReady.with(why));
        }
        let views: Vec<_> = views.iter().map(|(view, _)| view.as_str()).collect();
        let problem = match &alias.view {
            Some(_) if name.physical_id().is_some() => return alias.refuse_view(name),
            Some(_) if self.host.config.views.contains_key(name) => {
                format!(
                    "view {name} is declared in the daemon's settings; take it out of them first"
                )
            }
            None if next.current.is_none() && !views.is_empty() => {
                format!("{name} has views, which must be dropped first: {}", views.join(", "))
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::InvalidArgument.with(problem))
    }

    async fn swap(&mut self) -> Result<()> {
        let (host, (cas, root)) = (self.host, &mut *self.stored);
        root.version += 1;
        let swapped = cas.swap(&host.layout.store(self.env), root).await;
        swapped.inspect(|()| host.names.settle()).inspect_err(|error| host.heed(error))
    }
}

pub fn new_id(env: &impl Env) -> CollectionId {
    CollectionId(u128::from(env.random()) << 64 | u128::from(env.random()))
}

impl Host {
    /// As [`locate`](Self::locate), but with a shared store it makes sure before it says no.
    pub async fn find(&self, env: &impl Env, name: &CollectionName) -> Result<Placement> {
        if self.locate(name).is_err() {
            self.refresh(env).await?;
        }
        self.locate(name)
    }

    /// Returns when the names are no older than the call.
    pub async fn refresh(&self, env: &impl Env) -> Result<()> {
        match &self.sharing {
            Some(sharing) if sharing.follows => {
                let found = read_root(env, &sharing.remote).await?;
                Registrar::lock(self, env).await.adopt(found);
                Ok(())
            }
            _ => self.confirm_lease(env, env.uptime() + self.config.net.default_timeout).await,
        }
    }
}
