//! Erased keys that are no longer kept in plain, since a key may itself name a person.
//!
//! A hash tells whether a given key was erased, which is all that a late copy or a restore asks.

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

pub type KeyHash = [u8; 16];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyHashes {
    pub salt: u64,
    /// Sorted.
    pub hashes: Vec<KeyHash>,
}

/// Those of several erasures. Most have one salt, so a key is mostly hashed once.
#[derive(Default)]
pub struct HashIndex(Vec<(u64, Vec<(KeyHash, u32)>)>);

impl KeyHashes {
    pub fn new<'a>(salt: u64, keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut hashes = Vec::from_iter(keys.map(|key| hash(salt, key)));
        hashes.sort_unstable();
        Self { salt, hashes }
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }
}

impl HashIndex {
    pub fn new<'a>(all: impl Iterator<Item = &'a KeyHashes>) -> Self {
        let mut by_salt = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (place, KeyHashes { salt, hashes }) in (0..).zip(all).filter(|it| !it.1.is_empty()) {
            by_salt.entry(*salt).or_default().extend(hashes.iter().map(|&hash| (hash, place)));
        }
        by_salt.values_mut().for_each(|hashes| hashes.sort_unstable());
        Self(by_salt.into_iter().collect())
    }

    /// The places of those that have the key.
    pub fn find(&self, key: &[u8]) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(move |(salt, hashes)| {
            let wanted = hash(*salt, key);
            let from = &hashes[hashes.partition_point(|it| it.0 < wanted)..];
            from.iter().take_while(move |it| it.0 == wanted).map(|it| it.1 as usize)
        })
    }
}

fn hash(salt: u64, key: &[u8]) -> KeyHash {
    let mut digest = Context::new(&SHA256);
    digest.update(&salt.to_le_bytes());
    digest.update(key);
    *digest.finish().as_ref().first_chunk().expect("it has 32 bytes")
}
