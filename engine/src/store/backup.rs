//! Backups. One is laid out as a store that has no writer and no log, so whatever reads or verifies
//! a store does a backup too. Sets never change, so a later run copies only the new ones.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_io::{Env, Lane, Remote, Store};
use esker_model::{
    BackupReport, CollectionInfo, CollectionName, Error, ErrorCode, Result, StoreUrl,
};

use super::{
    Identity, MAX_ROUNDS, Place, StoreState, Tenure,
    holdings::{download, is_stored, upload},
    record::{Announcer, Versions},
    state::{Objects, retire},
    survey::Survey,
};
use crate::{
    Placement, Shard,
    collection::{Catalog, Image, SetEntry},
    fenced::Fence,
    names::{Alias, Root},
    view::Registration,
};

/// Only one process can have the record of this name, so it keeps backups of a collection apart.
const TURN: &str = "backup";

pub async fn back_up<E: Env>(
    shard: &Rc<Shard<E>>,
    placement: &Placement,
    to: &StoreUrl,
    repair: bool,
    deadline: Duration,
) -> Result<BackupReport> {
    let (env, host) = (shard.env(), shard.host());
    let collection = match host.names.view(&placement.info.name) {
        Some(view) => shard.open_named(&view.definition.source, deadline).await?,
        None => shard.open(placement, deadline).await?,
    };
    let patience = deadline.saturating_sub(env.uptime());
    let remote = Remote::connect(env, host.config.store.address(to)?).await?;
    let _turn = host.backups.lock().await;
    let nonce = Identity::read_or_make(env, host.layout.data()).await?.nonce;
    let backup = Backup { env, remote, nonce, repair };
    let info = collection.info();
    shard.views().settle(&collection).await;
    let mut views = host.names.views_of(&info.name);
    views.retain(|(_, view)| view.generation.source == info.id);
    register(&mut backup.read_root().await?.1, info, &views)?;
    backup.remote.on(env).probe().await?;

    // A restore can cut a view back to its source, and not the other way. So the views are taken
    // after the source, and saved before it.
    let deadline = || env.uptime() + patience;
    let (image, mut parts) = (collection.image(deadline()).await?, Vec::new());
    for (name, view) in &views {
        let generation = shard.open_named(&name.with_id(view.generation.id), deadline()).await?;
        parts.push(backup.save(generation.info(), generation.image(deadline()).await?).await?);
    }
    let mut report = backup.save(info, image).await?;
    for part in parts {
        (report.sets, report.bytes) = (report.sets + part.sets, report.bytes + part.bytes);
        report.copied_sets += part.copied_sets;
        report.copied_bytes += part.copied_bytes;
        report.views.push(part.name);
    }
    backup.publish(info, &views).await.map(|()| report)
}

/// A collection that the name pointed to before stays in the backup, as `name@id`. Its views do not.
fn register(
    root: &mut Root,
    info: &CollectionInfo,
    views: &[(CollectionName, Registration)],
) -> Result<()> {
    let taken = |name: &CollectionName| {
        Err(ErrorCode::AlreadyExists
            .with(format!("the backup has another kind of collection called {name}")))
    };
    for (name, _) in root.views_of(&info.name) {
        root.names.remove(&name);
    }
    let alias = root.names.entry(info.name.alias()).or_default();
    if alias.view.is_some() {
        return taken(&info.name);
    }
    *alias = alias.pointing_to(info.id);
    for (name, view) in views {
        let (current, view) = (Some(view.generation.id), view.for_backup());
        if root
            .names
            .insert(name.clone(), Alias { current, view: Some(view), ..Alias::default() })
            .is_some()
        {
            return taken(name);
        }
    }
    Ok(())
}

struct Backup<'a, E> {
    env: &'a E,
    remote: Remote,
    nonce: u64,
    repair: bool,
}

impl<E: Env> Backup<'_, E> {
    async fn read_root(&self) -> Result<(Fence, Root)> {
        let new =
            || (Fence::default(), Root { tenure: Some(Tenure::default()), ..Root::default() });
        let found = Fence::read::<Root>(&Store::Shared(self.remote.on(self.env)))
            .await?
            .unwrap_or_else(new);
        if found.1.tenure.as_ref().is_none_or(|tenure| tenure.since > 0) {
            let why = format!(
                "{} is a daemon's store: give a backup a prefix of its own",
                self.remote.url()
            );
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        Ok(found)
    }

    async fn publish(
        &self,
        info: &CollectionInfo,
        views: &[(CollectionName, Registration)],
    ) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let (mut fence, mut root) = self.read_root().await?;
            let before: Vec<_> = root.ids().collect();
            register(&mut root, info, views)?;
            root.version += 1;
            match fence.swap(&Store::Shared(self.remote.on(self.env)), &root).await {
                Err(error) if error.code() == ErrorCode::WriterSuperseded => continue,
                outcome => outcome?,
            }
            // Generations that have been rebuilt or dropped.
            for id in before.into_iter().filter(|&id| !root.ids().any(|kept| kept == id)) {
                let home = Place::new(self.env, &self.remote, id).home;
                home.delete(home.list().await?.into_iter().map(|listed| listed.name)).await?;
            }
            return Ok(());
        }
        Err(self.contended())
    }

    async fn save(&self, info: &CollectionInfo, image: Image) -> Result<BackupReport> {
        let place = Place::new(self.env, &self.remote, info.id);
        let mut turn = Announcer::new(self.env, &place.readers, TURN.into(), self.nonce);
        let outcome = async {
            turn.announce(Versions { oldest: 0, newest: 0 }).await?;
            self.replace(&place, info, image).await
        };
        let outcome = outcome.await;
        turn.withdraw(false).await;
        outcome
    }

    async fn replace(
        &self,
        place: &Place<E>,
        info: &CollectionInfo,
        image: Image,
    ) -> Result<BackupReport> {
        let Image { mut catalog, sets } = image;
        let (mut fence, previous) = Fence::read::<Catalog>(&place.store())
            .await?
            .unwrap_or_else(|| (Fence::default(), Catalog::new(info.id, 0, &Default::default())));
        if previous.flushed_ts > catalog.flushed_ts {
            return Err(ErrorCode::NotReady.with(format!(
                "the backup has reached {}, and this daemon only {}",
                previous.flushed_ts, catalog.flushed_ts
            )));
        }
        let listed = place.sets.list().await?;
        let (mut copied_sets, mut copied_bytes) = (0, 0);
        for (entry, set) in catalog.sets.iter().zip(sets) {
            if let Some(found) = listed.iter().find(|it| it.name == entry.name) {
                let is_there = match found.bytes == entry.bytes {
                    true if self.repair => self.is_sound(place, entry).await?,
                    // A run that failed may have left it.
                    true => {
                        previous.sets.contains(entry)
                            || is_stored(self.env, &place.sets, &entry.name, &set).await?
                    }
                    false => false,
                };
                if is_there {
                    continue;
                }
                // Only what is damaged may go, and only if there is something better.
                if previous.sets.contains(entry) {
                    let own = Arc::clone(&set);
                    self.env.offload(Lane::Upload, move || own.verified_bytes().map(drop)).await?;
                    place.sets.delete([&entry.name]).await?;
                }
            }
            upload(self.env, &place.sets, &entry.name, &set).await?;
            (copied_sets, copied_bytes) = (copied_sets + 1, copied_bytes + entry.bytes);
        }

        let StoreState { durability, lost, .. } = catalog.store;
        let mut retired = previous.store.retired.clone();
        retired.retain(|it| listed.iter().any(|set| it.objects == Objects::Set(set.name.clone())));
        catalog.store = StoreState { durability, lost, retired, ..StoreState::default() };
        catalog.version = catalog.version.max(previous.version) + 1;
        retire(&previous, &mut catalog);
        fence.swap(&place.store(), &catalog).await.map_err(|error| match error.code() {
            ErrorCode::WriterSuperseded => self.contended(),
            _ => error,
        })?;
        Survey::take(place, &catalog).await?.sweep(place, u64::MAX, |_| false).await?;
        Ok(BackupReport {
            name: info.name.alias(),
            id: info.id,
            horizon: catalog.horizon,
            end_ts: catalog.flushed_ts,
            sets: catalog.sets.len() as u64,
            bytes: catalog.sets.iter().map(|set| set.bytes).sum(),
            copied_sets,
            copied_bytes,
            views: Vec::new(),
        })
    }

    async fn is_sound(&self, place: &Place<E>, entry: &SetEntry) -> Result<bool> {
        match download(self.env, place, entry, true).await {
            Err(error) if error.code() == ErrorCode::Corruption => {
                tracing::warn!(%error, "copying a damaged set of a backup again");
                Ok(false)
            }
            read => read.map(|_| true),
        }
    }

    fn contended(&self) -> Error {
        ErrorCode::Unavailable.with(format!("another backup is writing to {}", self.remote.url()))
    }
}
