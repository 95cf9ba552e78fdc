//! Where things are in the data directory.

use std::path::{Path, PathBuf};

use esker_io::{Env, LocalStore, Remote, Store, ensure_dir};
use esker_model::{CollectionId, Error, Result};

use super::{
    place::Place,
    root_keeper::{NAMES, RootKeeper},
};
use crate::{cas::Epochal, catalog::Head};

const STORE: &str = "store";
const COLLECTIONS: &str = "collections";

pub struct Layout {
    data: PathBuf,
    /// With one, the data directory has only WALs, spills and copies.
    remote: Option<Remote>,
}

impl Layout {
    pub fn new(data: &Path, remote: Option<Remote>) -> Self {
        Self { data: data.to_owned(), remote }
    }

    pub fn data(&self) -> &Path {
        &self.data
    }

    pub async fn prepare(&self, env: &impl Env) -> Result<()> {
        if self.remote.is_none() {
            self.local(env).prepare().await?;
            self.collections(env).prepare().await?;
        }
        ensure_dir(env, &self.wals()).await
    }

    /// Holds the root.
    pub fn store<E: Env>(&self, env: &E) -> Store<E> {
        match &self.remote {
            Some(remote) => Store::Shared(remote.on(env)),
            None => Store::Local(self.local(env)),
        }
    }

    /// Holds the collection's catalog.
    pub fn collection<E: Env>(&self, env: &E, id: CollectionId) -> Store<E> {
        match &self.remote {
            Some(remote) => Place::new(env, remote, id).store(),
            None => Store::Local(self.local_collection(env, id)),
        }
    }

    pub fn local_collection<E: Env>(&self, env: &E, id: CollectionId) -> LocalStore<E> {
        self.collections(env).child(&id.to_string())
    }

    pub fn wal(&self, id: CollectionId) -> PathBuf {
        self.wals().join(id.to_string())
    }

    pub fn default_spill(&self) -> PathBuf {
        self.data.join("spill")
    }

    pub async fn free_bytes(&self, env: &impl Env) -> Result<u64> {
        Ok(env.free_bytes(&self.data).await?)
    }

    /// The collections that have any files. One may be listed twice.
    pub async fn stored_ids(&self, env: &impl Env) -> Result<Vec<CollectionId>> {
        let mut names = env.list_dir(&self.wals()).await?;
        if self.remote.is_none() {
            names.extend(self.collections(env).list().await?);
        }
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// For a data directory with its own store, and no root: fails unless it has never had a name.
    pub async fn check_unused(&self, env: &impl Env) -> Result<()> {
        let has_had_names = self.local(env).list().await?.iter().any(|it| it == NAMES);
        if has_had_names || !self.stored_ids(env).await?.is_empty() {
            let place = self.local(env).locate(Head::NAME);
            return Err(Error::corruption(place, 0, "the file is missing"));
        }
        Ok(())
    }

    /// Removes the data directory's own store, unless that holds anything but a root with no names.
    /// Gives whether it has none now.
    pub async fn remove_empty_store(&self, env: &impl Env) -> Result<bool> {
        if !env.list_dir(&self.data).await?.iter().any(|name| name == STORE) {
            return Ok(true);
        }
        let (store, folder) = (self.local(env), self.data.join(STORE));
        for name in store.list().await?.iter().filter(|&name| name != Head::NAME) {
            let is_own_folder = [NAMES, COLLECTIONS].contains(&name.as_str());
            if !is_own_folder || !store.child(name).list().await?.is_empty() {
                return Ok(false);
            }
        }
        let root = RootKeeper::read(&self.store(env), &[]).await?.unwrap_or_default().root;
        let is_empty = root.head.term.is_none() && root.names().next().is_none();
        if is_empty {
            // A start takes that folder without a root for damage, so a crash must not leave it.
            env.remove_dir(&folder.join(NAMES)).await?;
            env.remove_dir(&folder).await?;
        }
        Ok(is_empty)
    }

    /// For a collection that no root on disk can name.
    pub async fn delete(&self, env: &impl Env, id: CollectionId) {
        if let Err(error) = self.try_delete(env, id).await {
            tracing::warn!(%id, %error, "files of a dropped collection stay until the next start");
        }
    }

    pub async fn try_delete(&self, env: &impl Env, id: CollectionId) -> Result<()> {
        let deleted = self.local_collection(env, id).delete_all().await;
        deleted.and(env.remove_dir(&self.wal(id)).await.map_err(Into::into))
    }

    fn local<E: Env>(&self, env: &E) -> LocalStore<E> {
        LocalStore::new(env.clone(), self.data.join(STORE))
    }

    fn collections<E: Env>(&self, env: &E) -> LocalStore<E> {
        self.local(env).child(COLLECTIONS)
    }

    fn wals(&self) -> PathBuf {
        self.data.join("wal")
    }
}
