//! Makes, repoints and drops collections.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    AliasStatus, CollectionId, CollectionInfo, CollectionName, CollectionOptions, ErrorCode, Result,
};

use crate::{
    catalog::not_found,
    host::{Edit, Edited, Placement},
    shard::{REOPENING, Shard},
    upkeep::Reach,
};

impl<E: Env> Shard<E> {
    /// The collection may be placed on any core.
    pub async fn create(
        &self,
        name: CollectionName,
        options: &CollectionOptions,
    ) -> Result<CollectionInfo> {
        options.check()?;
        if self.host.locate(&name).is_err() {
            self.disk.request(0).await?;
        }
        let info = self.host.create(&self.env, name, options).await?;
        self.registry().declare().await;
        Ok(info)
    }

    /// Makes the collection that a snapshot import fills, and gives it as `name@id`. An unfinished
    /// import with the same `label` and options is resumed, and any other is dropped. If the name
    /// has a core, it must be this one.
    pub async fn begin_import(
        self: &Rc<Self>,
        name: &CollectionName,
        options: &CollectionOptions,
        label: Option<&str>,
    ) -> Result<CollectionInfo> {
        options.check()?;
        self.disk.request(0).await?;
        loop {
            let begun = self.registrar().await.begin_import(name, options, label).await?;
            match begun {
                Ok(id) => return Ok(CollectionInfo { name: name.with_id(id), id }),
                Err(other) => match self.host.locate(&name.with_id(other))? {
                    placement if placement.core == self.core => {
                        self.drop_collection(&placement).await?
                    }
                    _ => return Err(ErrorCode::Unavailable.with("another import has just begun")),
                },
            }
        }
    }

    /// Points the name, which must be on this core, at another of its collections: by default, the
    /// one that it last left.
    pub async fn repoint(
        self: &Rc<Self>,
        name: &CollectionName,
        to: Option<CollectionId>,
    ) -> Result<AliasStatus> {
        self.host.check_writer()?;
        let alias = self.host.names.alias(name).ok_or_else(|| not_found(name))?;
        alias.refuse_view(name)?;
        let none =
            || ErrorCode::NotFound.with(format!("{name} has pointed to no other collection"));
        let id = to.or(alias.former.last().copied()).ok_or_else(none)?;
        if alias.erasing_after.is_some() {
            return Err(ErrorCode::NotReady.with(format!("an erasure of {name} is under way")));
        }
        let kinship = self.host.kinship.lock().await;
        // They stay with the name, for a later restore.
        let erasures = match alias.current {
            Some(current) => self.host.read_erasures(&self.env, &name.alias(), current).await?,
            None => Vec::new(),
        };
        let frontier = {
            let target = self.open_named(&name.with_id(id), Duration::ZERO).await?;
            let writable = target.catalog().check_writable();
            writable.map_err(|it| ErrorCode::InvalidArgument.with(it.message()))?;
            target.eraser().record(erasures, Reach::Nothing, self.env.uptime() + REOPENING).await?;
            (target.shipped_frontier().await?, target.clock())
        };
        let repointed = async {
            let mut registrar = self.registrar().await;
            self.host.locate(&name.with_id(id))?;
            registrar.repoint(&name.alias(), id, frontier, Vec::new()).await?;
            self.host.alias(name)
        };
        let repointed = repointed.await;
        drop(kinship);
        self.registry().declare().await;
        self.views().restart(&name.alias()).await;
        repointed
    }

    /// As [`drop_collection`](Self::drop_collection), and also for a name that points nowhere yet.
    pub async fn drop_named(self: &Rc<Self>, name: &CollectionName) -> Result<()> {
        let alias = self.host.alias(name)?;
        let id =
            name.physical_id().or(alias.id).or(alias.importing).or(alias.former.last().copied());
        let mut placement = self.locate_here(&name.with_id(id.ok_or_else(|| not_found(name))?))?;
        placement.info.name = name.clone();
        self.drop_collection(&placement).await
    }

    /// Drops all the collections of a name, or the one whose id it has. `placement` must be on this
    /// core.
    pub async fn drop_collection(self: &Rc<Self>, placement: &Placement) -> Result<()> {
        assert_eq!(placement.core, self.core, "a collection is dropped on its own core");
        let info = &placement.info;
        self.views().release(info).await;
        let kinship = self.hand_erasures_down(info).await?;
        let Edited { outcome, unnamed } =
            self.host.edit_names(&self.env, Edit::Drop(placement.clone())).await;
        drop(kinship);
        self.discard(&info.name, unnamed, outcome.is_ok()).await;
        self.maintainers.find(&info.name).inspect(|maintainer| maintainer.urge());
        outcome
    }
}
