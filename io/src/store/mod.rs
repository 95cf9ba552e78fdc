//! Where the root, the catalogs and the extent sets live: named objects, in a local directory or in
//! a store that machines share.
//!
//! An object is either immutable and created once, or small and replaced by compare-and-swap.

mod bucket;
mod cache;
mod cloud;
mod connect;
mod directory;
mod local;
mod parts;

use esker_model::Result;

pub use self::{
    bucket::{Bucket, Remote},
    cache::{Cache, Cached, Original},
    local::LocalStore,
};
pub(crate) use self::{connect::connect, local::missing_is_corruption};
use crate::{Env, Lane, Tag};

/// The small objects under one prefix, of either kind of store.
#[derive(Clone)]
pub enum Store<E> {
    Local(LocalStore<E>),
    Shared(Bucket<E>),
}

impl<E: Env> Store<E> {
    /// Where an object is, for messages.
    pub fn locate(&self, name: &str) -> String {
        match self {
            Self::Local(store) => store.locate(name),
            Self::Shared(bucket) => bucket.locate(name),
        }
    }

    pub fn child(&self, name: &str) -> Self {
        match self {
            Self::Local(store) => Self::Local(store.child(name)),
            Self::Shared(bucket) => Self::Shared(bucket.child(name)),
        }
    }

    /// Readies the prefix to hold objects. Its parent must be ready.
    pub async fn prepare(&self) -> Result<()> {
        match self {
            Self::Local(store) => store.prepare().await,
            Self::Shared(_) => Ok(()),
        }
    }

    /// Creates a durable, immutable object. False if the name is taken, perhaps by this call's own
    /// first attempt. After an error a part of it may remain.
    pub async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        Ok(match self {
            Self::Local(store) => store
                .create(name, Lane::File, move |out| Ok(out.write_all(&bytes)?))
                .await?
                .is_some(),
            Self::Shared(bucket) => bucket.put(name, None, bytes.into()).await?.is_some(),
        })
    }

    pub async fn list(&self) -> Result<Vec<String>> {
        match self {
            Self::Local(store) => store.list().await,
            Self::Shared(bucket) => {
                Ok(bucket.list().await?.into_iter().map(|it| it.name).collect())
            }
        }
    }

    pub async fn delete(&self, names: &[String]) -> Result<()> {
        match self {
            Self::Local(store) => {
                for name in names {
                    store.delete(name).await?;
                }
                Ok(())
            }
            Self::Shared(bucket) => bucket.delete(names).await,
        }
    }

    pub async fn read(&self, name: &str) -> Result<Option<(Vec<u8>, Tag)>> {
        match self {
            Self::Local(store) => store.read(name).await,
            Self::Shared(bucket) => Ok(bucket.get(name).await?.map(|it| (it.0.into(), it.1))),
        }
    }

    /// Replaces the object if it is still at `expected`, where `None` means absent. Unless it gives
    /// a tag, the swap may or may not have happened.
    pub async fn swap(
        &self,
        name: &str,
        expected: Option<&Tag>,
        bytes: Vec<u8>,
    ) -> Result<Option<Tag>> {
        match self {
            Self::Local(store) => store.swap(name, expected, bytes).await,
            Self::Shared(bucket) => bucket.put(name, expected, bytes.into()).await,
        }
    }

    /// Whether a swap that has failed may yet take effect.
    pub fn may_act_late(&self) -> bool {
        matches!(self, Self::Shared(_))
    }
}
