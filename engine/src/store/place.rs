//! Where one collection's objects are.

use std::sync::Arc;

use esker_io::{Bucket, Env, Remote, Store};
use esker_model::{CollectionId, Error, ErrorCode, Result};

use super::{chunk::Log, root_keeper::RootKeeper};
use crate::{
    cas::{CasHandle, Epochal},
    catalog::{Catalog, Head, NameRun, Root},
};

pub const COLLECTIONS: &str = "collections";
pub const READERS: &str = "readers";

#[derive(Clone)]
pub struct Place<E> {
    pub id: CollectionId,
    /// Holds the catalog.
    pub home: Bucket<E>,
    pub sets: Bucket<E>,
    pub log: Log<E>,
    pub readers: Bucket<E>,
    pub borrowers: Bucket<E>,
    env: E,
    root: Remote,
}

impl<E: Env> Place<E> {
    pub fn new(env: &E, store: &Remote, id: CollectionId) -> Self {
        let home = store.child(COLLECTIONS).child(&id.to_string()).on(env);
        Self {
            sets: home.child("sets"),
            log: Log::new(home.child("log"), id),
            readers: store.child(READERS).child(&id.to_string()).on(env),
            borrowers: home.child("borrowers"),
            env: env.clone(),
            root: store.clone(),
            home,
            id,
        }
    }

    /// Of another collection in the same store.
    pub fn of(&self, id: CollectionId) -> Self {
        Self::new(&self.env, &self.root, id)
    }

    pub fn store(&self) -> Store<E> {
        Store::Shared(self.home.clone())
    }

    pub fn locate_catalog(&self) -> String {
        self.home.locate(Catalog::NAME)
    }

    pub async fn read_catalog(&self) -> Result<(CasHandle, Catalog)> {
        Catalog::read(&self.store(), self.id).await
    }

    pub fn contended(&self) -> Error {
        ErrorCode::Unavailable.with(format!("{} keeps changing", self.locate_catalog()))
    }
}

/// Of a store that a writer or a backup has made. The runs that are `known` are not read again.
pub async fn read_root(env: &impl Env, store: &Remote, known: &[Arc<NameRun>]) -> Result<Root> {
    let found = RootKeeper::read(&Store::Shared(store.on(env)), known).await?;
    found.map(|it| it.root).filter(|it| it.head.term.is_some()).ok_or_else(|| no_store(store))
}

/// The same without its runs.
pub async fn read_head(env: &impl Env, store: &Remote) -> Result<Head> {
    let found = CasHandle::read::<Head>(&Store::Shared(store.on(env))).await?;
    found.map(|it| it.1).filter(|head| head.term.is_some()).ok_or_else(|| no_store(store))
}

fn no_store(store: &Remote) -> Error {
    ErrorCode::NotFound.with(format!("there is no Esker store at {}", store.url()))
}
