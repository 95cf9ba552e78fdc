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

use esker_model::Result;

pub use self::{
    bucket::{Bucket, Remote},
    cache::{Cache, Cached, Original},
    local::LocalStore,
};
pub(crate) use self::{connect::connect, local::missing_is_corruption};
use crate::{Env, Tag};

/// The replaceable objects under one prefix, of either kind of store.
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
