//! Removes old backups. Nothing else deletes anything from a repository.
//!
//! A backup is marked first, and the reader records are read after that. A restore writes its
//! records first, and then reads its backup again. So one of the two sees the other.

use std::collections::BTreeSet;

use esker_io::Env;
use esker_model::{BackupId, CollectionId, CollectionName, Result};

use super::{
    repository::{Backup, Repository},
    turns::{TURN, with_turns},
};
use crate::{
    cas::Epochal,
    catalog::{Alias, Catalog, Head},
    store::record,
};

/// Keeps the newest `keep` of the name, and gives the others. Another daemon may have a collection
/// of that name, so only those count that this one took, or that are of its `own` collections.
pub async fn prune<E: Env>(
    repository: &Repository<'_, E>,
    nonce: u64,
    name: &CollectionName,
    own: &Alias,
    keep: usize,
) -> Result<Vec<BackupId>> {
    let (mut kept, mut removed, mut ids) = (0, Vec::new(), BTreeSet::new());
    for (id, backup) in repository.read_all(name).await?.into_iter().rev() {
        match backup {
            Ok(backup) if !backup.is_of(nonce, own) => continue,
            Ok(backup) => {
                ids.extend(backup.catalogs().map(|catalog| catalog.id));
                if backup.is_removed {
                    continue;
                } else if kept < keep {
                    kept += 1;
                    continue;
                }
                repository.mark_removed(name, id).await?;
            }
            // Nobody can tell which sets it needs.
            Err(damage) if kept < keep => return Err(damage.context("nothing was removed")),
            Err(_) => repository.delete(name, vec![id]).await?,
        }
        removed.insert(0, id);
    }
    with_turns(repository, nonce, &ids, sweep(repository, name, &ids)).await.map(|()| removed)
}

/// Deletes what no backup of the name needs of those collections, and the marked backups after it.
pub async fn sweep<E: Env>(
    repository: &Repository<'_, E>,
    name: &CollectionName,
    ids: &BTreeSet<CollectionId>,
) -> Result<()> {
    let (mut needed, mut done) = (Vec::new(), Vec::new());
    for (id, backup) in repository.read_all(name).await? {
        let backup = backup?;
        let is_ours = backup.catalogs().all(|catalog| ids.contains(&catalog.id));
        if backup.is_removed && is_ours && !is_being_read(repository, &backup).await? {
            done.push(id);
        } else {
            needed.push(backup);
        }
    }
    let catalogs_of = |id| needed.iter().flat_map(Backup::catalogs).filter(move |it| it.id == id);
    let is_gone = |id: &CollectionId| ids.contains(id) && catalogs_of(*id).next().is_none();
    let forget = |root: &mut Head| {
        root.names.entry(name.alias()).and_modify(|alias| alias.former.retain(|id| !is_gone(id)));
        Ok(())
    };
    repository.change_root(forget).await?;

    for id in ids {
        let place = repository.place(*id);
        let latest = if is_gone(id) { None } else { Some(place.read_catalog().await?.1) };
        let mut named = latest.as_ref().map(Catalog::file_names).unwrap_or_default();
        for catalog in catalogs_of(*id) {
            named.extend(catalog.file_names());
        }
        let listed = place.sets.list().await?.into_iter().map(|listed| listed.name);
        place.sets.delete(listed.filter(|file| !named.contains(&**file))).await?;
        if is_gone(id) {
            place.home.delete([Catalog::NAME]).await?;
        }
    }
    repository.delete(name, done).await
}

async fn is_being_read<E: Env>(repository: &Repository<'_, E>, backup: &Backup) -> Result<bool> {
    for Catalog { id, version, .. } in backup.catalogs() {
        let readers = record::read_all(&repository.place(*id).readers).await?;
        if readers.iter().any(|it| it.reader != TURN && (it.oldest..=it.newest).contains(version)) {
            return Ok(true);
        }
    }
    Ok(false)
}
