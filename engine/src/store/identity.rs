//! What a data directory remembers of its dealings with shared stores.

use std::path::Path;

use esker_io::{Env, read_settled, replace_file};
use esker_model::{ErrorCode, Result, StoreUrl, envelope::Enveloped};
use serde::{Deserialize, Serialize};

const FILE: &str = "identity";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// What its reader records are called, and what shows them to be its own.
    pub reader: String,
    pub nonce: u64,
    /// The store that its WALs belong to.
    pub store: Option<StoreUrl>,
    /// It is the writer if the root has any of these. All but the first are of swaps that may yet
    /// take effect.
    pub claims: Vec<u64>,
    /// The last term in which it has fenced every collection.
    #[serde(rename = "fenced_tenure")]
    pub fenced_term: u64,
}

impl Enveloped for Identity {
    const MAGIC: [u8; 8] = *b"ESKRSELF";
    const FORMAT: u32 = 1;
}

impl Identity {
    pub async fn read(env: &impl Env, data: &Path) -> Result<Option<Self>> {
        let path = data.join(FILE);
        read_settled(env, &path)
            .await?
            .map(|bytes| Self::unseal(&bytes, path.display()))
            .transpose()
    }

    pub async fn read_or_make(env: &impl Env, data: &Path) -> Result<Self> {
        if let Some(found) = Self::read(env, data).await? {
            return Ok(found);
        }
        let (reader, nonce) = (format!("{:016x}", env.random()), env.random());
        let new = Self { reader, nonce, store: None, claims: Vec::new(), fenced_term: 0 };
        new.write(env, data).await.map(|()| new)
    }

    pub async fn write(&self, env: &impl Env, data: &Path) -> Result<()> {
        replace_file(env, &data.join(FILE), self.seal()).await
    }

    /// For a daemon that has been given no store.
    pub async fn check_unshared(env: &impl Env, data: &Path) -> Result<()> {
        match Self::read(env, data).await?.and_then(|identity| identity.store) {
            None => Ok(()),
            Some(url) => Err(ErrorCode::InvalidArgument
                .with(format!("{} belongs to a store: give --store {url}", data.display()))),
        }
    }
}
