//! What passes from a collection to the one that a snapshot import puts in its place: its settings,
//! and its pins. A pin stays with the rows that it keeps, and is found there through the name.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    CollectionId, CollectionName, CollectionOptions, ErrorCode, KeyRange, Pin, ReadOptions, Result,
};

use crate::{collection::Collection, host::Placement, shard::Shard};

impl<E: Env> Shard<E> {
    /// The options for an import under `name`, which must be on this core if it has one.
    pub async fn inherit(
        self: &Rc<Self>,
        name: &CollectionName,
        options: &CollectionOptions,
    ) -> Result<CollectionOptions> {
        if self.host.locate(name).is_err() {
            return Ok(options.clone());
        }
        Ok(options.inheriting(&self.open_named(name, Duration::ZERO).await?.status()))
    }

    /// Refuses to cut over to a finished import that has no documents, as a failed pipe leaves it.
    pub async fn refuse_empty_import(
        self: &Rc<Self>,
        name: &CollectionName,
        to: Option<CollectionId>,
        deadline: Duration,
    ) -> Result<()> {
        let alias = self.host.alias(name)?;
        let Some(id) = to.filter(|_| to == alias.importing && alias.id.is_some()) else {
            return Ok(());
        };
        let new = self.open_named(&name.with_id(id), deadline).await?;
        if new.catalog().check_writable().is_err() {
            return Ok(());
        }
        let snapshot = new.rows(&ReadOptions::default(), deadline).await?;
        if new.read(move |access| snapshot.count(&KeyRange::all(), None, access)).await? > 0 {
            return Ok(());
        }
        Err(ErrorCode::InvalidArgument
            .with(format!("the import has no documents; allow_empty replaces {name} all the same")))
    }

    /// By name. Of two with one name, the later collection's counts.
    pub async fn pins(self: &Rc<Self>, collection: &Collection<E>) -> Vec<Pin> {
        let mut pins = collection.pins();
        pins.extend(self.predecessors(collection).await.iter().flat_map(|it| it.pins()));
        pins.sort_by(|a, b| a.name.cmp(&b.name));
        pins.dedup_by(|a, b| a.name == b.name);
        pins
    }

    /// The collection from which this one has inherited the pin, if it has.
    pub async fn keeper_of_pin(
        self: &Rc<Self>,
        collection: &Collection<E>,
        pin: &str,
    ) -> Option<Rc<Collection<E>>> {
        let has_it = |it: &Collection<E>| it.catalog().pins.contains_key(pin);
        if has_it(collection) {
            return None;
        }
        self.predecessors(collection).await.into_iter().find(|it| has_it(it))
    }

    /// Where to run a read that names the snapshot of an inherited pin, in whichever way.
    pub async fn keeper_of_snapshot(
        self: &Rc<Self>,
        collection: &Collection<E>,
        options: &ReadOptions,
        token: Option<&[u8]>,
    ) -> Option<Placement> {
        let has_it = |former: &Rc<Collection<E>>| {
            let at = former.named_snapshot(options, token);
            former.catalog().pins.values().any(|&pinned| Some(pinned) == at)
        };
        let keeper = self.predecessors(collection).await.into_iter().find(has_it)?;
        Some(Placement { info: keeper.info().clone(), core: self.core })
    }

    /// The collections that imports have replaced on the way to this one, the latest first. One that
    /// cannot be opened ends the list, since its damage may be the very reason for the import.
    async fn predecessors(self: &Rc<Self>, collection: &Collection<E>) -> Vec<Rc<Collection<E>>> {
        let (info, mut found) = (collection.info(), Vec::new());
        let alias = self.host.alias(&info.name.alias()).ok().filter(|it| it.id == Some(info.id));
        let mut is_import = collection.catalog().import.is_some();
        for id in alias.map(|it| it.former).unwrap_or_default().into_iter().rev() {
            if !is_import {
                break;
            }
            let Ok(former) = self.open_named(&info.name.with_id(id), Duration::ZERO).await else {
                break;
            };
            is_import = former.catalog().import.is_some();
            found.push(former);
        }
        found
    }
}
