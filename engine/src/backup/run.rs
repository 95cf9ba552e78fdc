//! Backups. Sets never change, so the backups in one place share them, and each run copies only
//! the new ones. A run only adds: its sets, then the object that makes it a backup, and last the
//! catalogs and the root by which the newest backups read as a store.

use std::{rc::Rc, time::Duration};

use esker_io::{Env, Remote};
use esker_model::{
    BackupInfo, BackupOptions, BackupReport, CollectionInfo, CollectionName, ErrorCode, Result,
    StoreUrl,
};

use super::{
    erased::Earlier,
    prune::prune,
    repository::{Backup, Repository, SavedView},
    turns::with_turns,
    upload::{Upload, Uploaded},
};
use crate::{
    catalog::{Alias, Head, Registration},
    host::{Host, Placement},
    shard::Shard,
    store::Identity,
};

pub async fn back_up<E: Env>(
    shard: &Rc<Shard<E>>,
    placement: &Placement,
    to: &StoreUrl,
    options: BackupOptions,
    deadline: Duration,
) -> Result<BackupReport> {
    let (env, host) = (shard.env(), shard.host());
    let collection = match host.names.view(&placement.info.name) {
        // A loop over all names would keep fewer runs than it asks for.
        Some(view) if options.keep.is_some() => {
            return Err(ErrorCode::InvalidArgument.with(format!(
                "{} is a view, and shares the backups of {}: give --keep with that name, or with --all",
                placement.info.name, view.definition.source
            )));
        }
        Some(view) => shard.open_named(&view.definition.source, deadline).await?,
        None => shard.open(placement, deadline).await?,
    };
    let patience = deadline.saturating_sub(env.uptime());
    let remote = Remote::connect(env, host.config.store.address(to)?).await?;
    let (repository, _turn) = (&Repository { env, remote }, host.backups.lock().await);
    let nonce = Identity::read_or_make(env, host.layout.data()).await?.nonce;
    let info = collection.info();
    shard.views().settle(&collection).await;
    let views = host.names.views_of(&info.name).into_iter();
    let views = views.filter(|(_, view)| view.generation.source == info.id);
    let views: Vec<_> = views.map(|(name, view)| (name, view.for_backup())).collect();
    register(&mut repository.prepare().await?, info, &views)?;

    let take = async {
        let (upload, taken) = (Upload { repository, repair: options.repair }, env.wall_clock());
        let deadline = || env.uptime() + patience;
        // A restore can cut a view back to its source, and not the other way. So the views are taken
        // after the source.
        let (image, mut parts) = (collection.image(deadline()).await?, Vec::new());
        for (name, view) in &views {
            let rows = shard.open_named(&name.with_id(view.generation.id), deadline()).await?;
            parts.push(upload.run(rows.image(deadline()).await?).await?);
        }
        let catalog = parts.push_mut(upload.run(image).await?).catalog.clone();
        let saved = views.iter().cloned().zip(&parts).map(|((name, registration), part)| {
            SavedView { name, registration, catalog: part.catalog.clone() }
        });
        let is_current = !host.follows() || !collection.catalog().store.may_lack_commits();
        let backup = Backup {
            taken: Some(taken),
            is_current,
            taker: Some(nonce),
            catalog,
            views: saved.collect(),
            is_removed: false,
        };
        let listed = backup.info(repository.add(&info.name, &backup).await?);
        publish(repository, &mut parts).await?;
        repository.change_root(|root| register(root, info, &views)).await?;
        Ok(BackupReport {
            name: info.name.alias(),
            id: info.id,
            backup: listed.id,
            horizon: listed.horizon,
            end_ts: listed.snapshot,
            sets: backup.catalogs().map(|catalog| catalog.sets.len() as u64).sum(),
            bytes: listed.bytes,
            copied_sets: parts.iter().map(|part| part.copied_sets).sum(),
            copied_bytes: parts.iter().map(|part| part.copied_bytes).sum(),
            views: listed.views,
            removed: Vec::new(),
            holding_erased: 0,
            erased_from: Vec::new(),
        })
    };
    let ids = views.iter().map(|(_, view)| view.generation.id).chain([info.id]).collect();
    let mut report = with_turns(repository, nonce, &ids, take).await?;
    let own = host.names.alias(&info.name).unwrap_or_default();
    if let Some(keep) = options.keep {
        let pruned = prune(repository, nonce, &info.name, &own, keep.get()).await;
        report.removed =
            pruned.map_err(|it| it.context(format!("backup {} is made", report.backup)))?;
    }
    let erasures = collection.erasures();
    let earlier =
        Earlier { collection: &collection, repository, nonce, own: &own, erasures: erasures.all() };
    let holding = earlier.find(options.erase).await;
    match (
        holding.map_err(|it| it.context(format!("backup {} is made", report.backup)))?,
        options.erase,
    ) {
        (rewritten, true) => report.erased_from = rewritten,
        (holding, false) => report.holding_erased = holding.len() as u64,
    }
    Ok(report)
}

/// The views come first, so that a reader never finds one behind its source.
async fn publish<E: Env>(repository: &Repository<'_, E>, parts: &mut [Uploaded]) -> Result<()> {
    for Uploaded { cas, catalog, .. } in parts {
        let swapped = cas.swap(&repository.place(catalog.id).store(), catalog).await;
        swapped.map_err(|error| match error.code() {
            ErrorCode::WriterSuperseded => repository.contended(),
            _ => error,
        })?;
    }
    Ok(())
}

/// A collection that the name pointed to before stays in the root, as `name@id`. Its views do not.
fn register(
    root: &mut Head,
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
        let (current, view) = (Some(view.generation.id), view.clone());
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

impl<E: Env> Shard<E> {
    /// `placement` must be on this core. A view stands for its source.
    pub async fn back_up(
        self: &Rc<Self>,
        placement: &Placement,
        to: &StoreUrl,
        options: BackupOptions,
        deadline: Duration,
    ) -> Result<BackupReport> {
        back_up(self, placement, to, options, deadline).await
    }
}

impl Host {
    /// Oldest first.
    pub async fn list_backups(
        &self,
        env: &impl Env,
        from: &StoreUrl,
        name: &CollectionName,
    ) -> Result<Vec<BackupInfo>> {
        let remote = Remote::connect(env, self.config.store.address(from)?).await?;
        let backups = Repository { env, remote }.list(name).await?;
        let (sound, damaged): (Vec<_>, Vec<_>) = backups.into_iter().partition(|it| it.1.is_ok());
        // `verify` names the damaged ones. They must not keep the others from being found.
        let listed = if sound.is_empty() { damaged } else { sound };
        listed.into_iter().map(|(id, backup)| Ok(backup?.info(id))).collect()
    }
}
