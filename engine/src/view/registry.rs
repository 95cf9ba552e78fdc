//! Registers views in the root, and their generations.

use std::time::Duration;

use esker_io::Env;
use esker_model::{
    CollectionId, CollectionName, CollectionOptions, Error, ErrorCode, RebuildReason, Result,
    Retention, ViewDefinition, limits,
};

use super::projection::Selection;
use crate::{
    cas::CasHandle,
    catalog::{Alias, Catalog, Generation, Registration, not_found, stamp},
    host::{Host, Registrar, new_id},
    shard::Shard,
};

/// A history view never changes a row, so it keeps old snapshots only for scans in progress.
const HISTORY_RETENTION: Retention = Retention::For(Duration::from_hours(1));

pub struct Registry<'a, E> {
    pub host: &'a Host,
    pub env: &'a E,
}

impl<E: Env> Registry<'_, E> {
    pub async fn register(&self, name: &CollectionName, definition: &ViewDefinition) -> Result<()> {
        definition.check(name)?;
        let mut root = Registrar::lock(self.host, self.env).await;
        if self.host.names.alias(name).is_some() {
            return Err(ErrorCode::AlreadyExists.with(format!("collection {name} exists")));
        }
        self.add(&mut root, name, definition).await
    }

    /// Brings the root into line with the views that the settings declare. One whose source does
    /// not exist waits for it, and one that is no longer declared stays until it is dropped.
    pub async fn declare(&self) {
        for (name, definition) in self.host.config.views.iter().filter(|_| !self.host.follows()) {
            if self.host.locate(&definition.source).is_ok()
                && let Err(error) = self.declare_one(name, definition).await
            {
                tracing::error!(view = %name, %error, "a declared view cannot be set up");
            }
        }
    }

    /// Registers a new generation of an ordinary view, unless another has taken the place of `replacing`. Gives one
    /// that was never swapped in, and so is no longer named.
    pub async fn renew(
        &self,
        name: &CollectionName,
        replacing: CollectionId,
        reason: RebuildReason,
    ) -> Result<Option<CollectionId>> {
        let mut root = Registrar::lock(self.host, self.env).await;
        let (alias, old) = self.find(name)?;
        if old.generation.id != replacing {
            return Ok(None);
        }
        let source = self.host.locate(&old.definition.source)?.info.id;
        if let Some(index) = old.kept.iter().position(|kept| kept.source == source) {
            let mut view = old;
            std::mem::swap(&mut view.generation, &mut view.kept[index]);
            let unnamed = alias.current.filter(|&id| id != replacing);
            let next = Alias { current: Some(view.generation.id), view: Some(view), ..alias };
            return root.change(name, next).await.map(|()| unnamed);
        }
        let (catalog, generation) = self.plan(&old.definition).await?;
        let mut view = Registration { generation, ..old };
        view.note_rebuild(name, reason, self.env.wall_clock());
        let next = Alias { view: Some(view), ..alias };
        let unnamed = Some(replacing).filter(|&id| !next.holds(id));
        root.add(name, &catalog, next).await.map(|()| unnamed)
    }

    /// Changes the registration of a history, if that is still `generation`. Gives the collections
    /// that it no longer names.
    pub async fn amend(
        &self,
        name: &CollectionName,
        generation: CollectionId,
        change: impl FnOnce(&mut Registration) -> Result<()>,
    ) -> Result<Vec<CollectionId>> {
        let mut root = Registrar::lock(self.host, self.env).await;
        let (alias, mut view) = self.find(name)?;
        if view.generation.id == generation {
            change(&mut view)?;
        }
        let next = Alias { view: Some(view), ..alias.clone() };
        let unnamed = alias.ids().filter(|&id| !next.holds(id)).collect();
        if next != alias {
            root.change(name, next).await?;
        }
        Ok(unnamed)
    }

    /// Points the name at `generation`, if that is still the newest. Gives the one that it leaves.
    pub async fn swap_in(
        &self,
        name: &CollectionName,
        generation: CollectionId,
    ) -> Result<Option<CollectionId>> {
        let mut root = Registrar::lock(self.host, self.env).await;
        let (alias, view) = self.find(name)?;
        let left = alias.current;
        if view.generation.id != generation || left == Some(generation) {
            return Ok(None);
        }
        let next = Alias { current: Some(generation), ..alias };
        root.change(name, next).await.map(|()| left)
    }

    async fn declare_one(&self, name: &CollectionName, wanted: &ViewDefinition) -> Result<()> {
        let mut root = Registrar::lock(self.host, self.env).await;
        if self.host.names.alias(name).is_none() {
            return self.add(&mut root, name, wanted).await;
        }
        let (alias, old) = self.find(name)?;
        if old.definition == *wanted {
            return Ok(());
        }
        if (old.definition.history, &old.definition.source) != (wanted.history, &wanted.source) {
            return Err(ErrorCode::AlreadyExists.with(
                "it exists with another source or kind; take it out of the settings, and drop it",
            ));
        }
        self.plan(wanted).await?;
        let view = Some(Registration { definition: wanted.clone(), ..old });
        root.change(name, Alias { view, ..alias }).await
    }

    async fn add(
        &self,
        root: &mut Registrar<'_, E>,
        name: &CollectionName,
        definition: &ViewDefinition,
    ) -> Result<()> {
        let source = &definition.source;
        let alias = self.host.names.alias(source).ok_or_else(|| not_found(source))?;
        if alias.view.is_some() {
            return Err(ErrorCode::InvalidArgument.with(format!("{source} is a view itself")));
        }
        let views = self.host.names.views_of(source).len() + 1;
        limits::check("views of a collection", views, limits::MAX_VIEWS)?;
        let (catalog, generation) = self.plan(definition).await?;
        let view = Registration::new(definition.clone(), generation);
        let alias = Alias { current: Some(catalog.id), view: Some(view), ..Alias::default() };
        root.add(name, &catalog, alias).await
    }

    /// Refuses a definition that does not suit its source's fields.
    async fn plan(&self, definition: &ViewDefinition) -> Result<(Catalog, Generation)> {
        let source = self.host.locate(&definition.source)?.info;
        if let Some(first) = self.host.unopened_catalog(&source)? {
            return self.plan_on(first, definition);
        }
        let stored =
            CasHandle::read::<Catalog>(&self.host.layout.collection(self.env, source.id)).await?;
        let (_, stored) = stored.ok_or_else(|| not_found(&definition.source))?;
        self.plan_on(stored, definition)
    }

    /// An empty generation that follows the collection of the catalog given.
    pub fn plan_on(
        &self,
        source: Catalog,
        definition: &ViewDefinition,
    ) -> Result<(Catalog, Generation)> {
        let mut options = CollectionOptions::default().retention(HISTORY_RETENTION);
        if !definition.history {
            Selection::check_unchanged(definition, [&source.schema, source.target_schema()])?;
            options = options.retention(source.retention).source_clock(1);
        }
        let mut catalog = Catalog::new(new_id(self.env), self.host.epoch(), &options);
        (catalog.is_view, catalog.erasures.latest) = (true, source.erasures.latest);
        if !definition.history {
            catalog.schema = source.schema;
        }
        let generation = Generation {
            id: catalog.id,
            source: source.id,
            stamp: stamp(definition),
            starts_at_horizon: definition.history,
        };
        Ok((catalog, generation))
    }

    fn find(&self, name: &CollectionName) -> Result<(Alias, Registration)> {
        let alias = self.host.names.alias(name).ok_or_else(|| not_found(name))?;
        let view = alias.view.clone().ok_or_else(|| not_a_view(name))?;
        Ok((alias, view))
    }
}

pub fn not_a_view(name: &CollectionName) -> Error {
    ErrorCode::InvalidArgument.with(format!("{name} is not a view"))
}

impl<E: Env> Shard<E> {
    pub(crate) fn registry(&self) -> Registry<'_, E> {
        Registry { host: &self.host, env: &self.env }
    }
}
