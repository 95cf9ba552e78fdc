//! Changes to the root, one at a time.

use std::collections::BTreeSet;

use esker_io::Env;
use esker_model::{
    Clock, CollectionId, CollectionInfo, CollectionName, CollectionOptions, ErrorCode,
    RebuildReason, Result, Timestamp,
};
use tokio::sync::MutexGuard;
use xxhash_rust::xxh3::xxh3_64;

use super::{directory::Placement, state::Host};
use crate::{
    catalog::{Alias, Ancestor, Catalog, Cutover, Import, PendingImport, Root},
    lock::lock,
    store::{RootKeeper, read_root},
};

/// While it lives, nobody else changes the root or the directory.
pub struct Registrar<'a, E> {
    host: &'a Host,
    env: &'a E,
    stored: MutexGuard<'a, RootKeeper>,
}

impl<'a, E: Env> Registrar<'a, E> {
    pub async fn lock(host: &'a Host, env: &'a E) -> Self {
        Self { host, env, stored: host.root.lock().await }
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

    /// Gives `name` to a branch, whose files are in place.
    pub async fn name_branch(
        mut self,
        (origin, at): (&CollectionInfo, Timestamp),
        name: &CollectionName,
        id: CollectionId,
    ) -> Result<()> {
        self.host.check_free(name)?;
        self.host.names.check_exists(origin)?;
        let mut alias = self.host.names.alias(&origin.name).unwrap_or_default();
        let family = *alias.family.get_or_insert_with(|| self.env.random());
        let mut ancestors = alias.ancestors.clone();
        ancestors.push(Ancestor { name: origin.name.alias(), family, at });
        let branch = Alias { current: Some(id), ancestors, ..Alias::default() };
        self.change_all(vec![(origin.name.alias(), alias), (name.clone(), branch)]).await
    }

    /// The files come first, so the root never names a collection that cannot be opened.
    pub async fn add(
        &mut self,
        name: &CollectionName,
        catalog: &Catalog,
        next: Alias,
    ) -> Result<()> {
        let (host, env) = (self.host, self.env);
        host.create_named(env, name, catalog, self.change(name, next)).await
    }

    pub async fn change(&mut self, name: &CollectionName, next: Alias) -> Result<()> {
        self.change_all(vec![(name.clone(), next)]).await
    }

    /// Swaps the root, and brings the directory into line. A name with no collection goes.
    pub async fn change_all(&mut self, changes: Vec<(CollectionName, Alias)>) -> Result<()> {
        self.host.check_writer()?;
        let root = &mut self.stored.root;
        let apply = |(name, next): &(CollectionName, Alias)| {
            let before = root.set(name, next);
            let touched: Vec<_> = before.ids().chain(next.ids()).collect();
            root.note_dropped(name, &touched);
            (before, touched)
        };
        let before: Vec<_> = changes.iter().map(apply).collect();
        let swapped = self.swap().await;
        for ((name, next), (before, touched)) in changes.into_iter().zip(before) {
            let after = match &swapped {
                Ok(()) => next,
                Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                    let after = before.in_doubt_with(&next);
                    if after.current.is_none() {
                        self.host.names.unsettle(&name);
                    }
                    after
                }
                Err(_) => before,
            };
            self.stored.root.set(&name, &after);
            self.stored.root.note_dropped(&name, &touched);
            self.host.names.place(&name, after);
        }
        swapped
    }

    /// For a follower, which has read `found` from the store.
    pub fn adopt(mut self, found: Root) {
        let root = &mut self.stored.root;
        if (found.head.epoch, found.head.version) > (root.head.epoch, root.head.version) {
            self.host.names.place_anew(&found, root.differences(&found));
            self.host.sharing().note_writer(&found.head);
            *root = found;
        }
    }

    /// Records a collection that has no name yet as dropped, so that a crash leaves it to be deleted.
    pub async fn disown(mut self, id: CollectionId) -> Result<()> {
        self.stored.root.head.term.iter_mut().for_each(|term| _ = term.dropped.insert(id));
        self.swap().await
    }

    /// Undoes any swap of unknown outcome.
    pub async fn confirm(&mut self) -> Result<()> {
        if self.stored.is_in_doubt() { self.swap().await } else { Ok(()) }
    }

    /// The collections that the root names, or is about to.
    pub fn kept(&self) -> BTreeSet<CollectionId> {
        self.stored.root.ids().chain(lock(&self.host.names.unfinished).iter().copied()).collect()
    }

    /// The collections that no root can name again, and that may have objects left in a store.
    pub async fn dropped(mut self) -> Vec<CollectionId> {
        if self.confirm().await.is_err() {
            return Vec::new();
        }
        let is_unfinished = |id| lock(&self.host.names.unfinished).contains(id);
        let dropped = self.stored.root.head.term.iter().flat_map(|term| &term.dropped);
        dropped.filter(|id| !is_unfinished(id)).copied().collect()
    }

    /// Replaces a root in which a name may point elsewhere than it does in the directory.
    pub async fn settle(mut self) -> Result<()> {
        if self.host.names.has_unsettled() { self.swap().await } else { Ok(()) }
    }

    /// For a standby that has waited out a writer that was none.
    pub async fn note_leased(mut self) -> Result<()> {
        match &mut self.stored.root.head.term {
            Some(term) if !term.is_leased => term.is_leased = true,
            _ => return Ok(()),
        }
        self.swap().await
    }

    /// Nothing is left of a dropped collection. The next swap records that.
    pub fn purged(mut self, id: CollectionId) {
        if let Some(term) = &mut self.stored.root.head.term {
            term.dropped.remove(&id);
        }
    }

    async fn swap(&mut self) -> Result<()> {
        let (host, env) = (self.host, self.env);
        let max_bytes = host.config.collections.head_bytes;
        let swapped = self.stored.swap(env, &host.layout.store(env), max_bytes).await;
        swapped.inspect(|()| host.names.settle()).inspect_err(|error| host.heed(error))
    }
}

pub fn new_id(env: &impl Env) -> CollectionId {
    CollectionId(u128::from(env.random()) << 64 | u128::from(env.random()))
}

impl Host {
    /// As [`locate`](Self::locate), but it makes sure before it says no: another writer may have
    /// made the name, or the disk may still have it.
    pub async fn find(&self, env: &impl Env, name: &CollectionName) -> Result<Placement> {
        if self.locate(name).is_err() {
            self.refresh(env).await?;
            if let Err(refusal) = self.names.check_settled(&name.alias()) {
                Registrar::lock(self, env).await.settle().await.map_err(|_| refusal)?;
            }
        }
        self.locate(name)
    }

    /// Returns when the names are no older than the call.
    pub async fn refresh(&self, env: &impl Env) -> Result<()> {
        match &self.sharing {
            Some(sharing) if sharing.follows => {
                let known = self.root.lock().await.root.runs.clone();
                let found = read_root(env, &sharing.remote, &known).await?;
                Registrar::lock(self, env).await.adopt(found);
                Ok(())
            }
            _ => self.confirm_lease(env, env.uptime() + self.config.net.default_timeout).await,
        }
    }
}
