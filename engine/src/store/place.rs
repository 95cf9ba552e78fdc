//! Where one collection's objects are.

use esker_io::{Bucket, Env, Remote, Store};
use esker_model::{CollectionId, Error, ErrorCode, Result};

use super::chunk::Log;
use crate::{
    cas::{CasHandle, Epochal},
    catalog::{Catalog, Root},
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
}

impl<E: Env> Place<E> {
    pub fn new(env: &E, store: &Remote, id: CollectionId) -> Self {
        let home = store.child(COLLECTIONS).child(&id.to_string()).on(env);
        Self {
            sets: home.child("sets"),
            log: Log::new(home.child("log"), id),
            readers: store.child(READERS).child(&id.to_string()).on(env),
            home,
            id,
        }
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

/// Of a store that a writer or a backup has made.
pub async fn read_root(env: &impl Env, store: &Remote) -> Result<Root> {
    match CasHandle::read::<Root>(&Store::Shared(store.on(env))).await? {
        Some((_, root)) if root.term.is_some() => Ok(root),
        _ => Err(ErrorCode::NotFound.with(format!("there is no Esker store at {}", store.url()))),
    }
}
