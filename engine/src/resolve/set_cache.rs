//! The large sets of a collection that were changed lately, so that the next change need not read one whole.
//!
//! An entry is the state of one admitted version, and is brought forward from the stored ones when
//! it is next used. So a batch that is refused leaves nothing here, and no entry is ever wrong.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use esker_index::{Access, Read, Work};
use esker_model::{IndexedSet, Timestamp};
use esker_nrt::{Account, Charge};

use crate::lock::lock;

pub struct SetCache {
    account: Arc<Account>,
    /// A helper takes it only while no batch is resolved on the core.
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Vec<u8>, Entry>,
    /// The keys, by when they were last used.
    by_use: BTreeMap<u64, Vec<u8>>,
    uses: u64,
}

struct Entry {
    commit_ts: Timestamp,
    set: IndexedSet,
    last_use: u64,
    _memory: Charge,
}

impl SetCache {
    pub fn new(account: &Arc<Account>) -> Self {
        Self { account: Arc::clone(account), entries: Mutex::default() }
    }

    /// The version of the key whose state is here.
    pub fn version_of(&self, key: &[u8]) -> Option<Timestamp> {
        lock(&self.entries).by_key.get(key).map(|entry| entry.commit_ts)
    }

    pub fn take(&self, key: &[u8]) -> Option<IndexedSet> {
        lock(&self.entries).remove(key)
    }

    /// Stops on a core if that is too much to free.
    pub fn forget(&self, key: &[u8], access: Access) -> Read<()> {
        lock(&self.entries).forget(key, access)
    }

    /// The key must have no entry. Others make room for it, the least recently used first.
    pub fn keep(
        &self,
        key: &[u8],
        commit_ts: Timestamp,
        set: IndexedSet,
        access: Access,
    ) -> Read<()> {
        let (entries, bytes) = (&mut *lock(&self.entries), set.memory_bytes() + 2 * key.len());
        let _memory = loop {
            match (self.account.try_charge(bytes as u64), entries.by_use.values().next()) {
                (Some(memory), _) => break memory,
                (None, Some(oldest)) => entries.forget(&oldest.clone(), access)?,
                (None, None) => return Ok(()),
            }
        };
        entries.uses += 1;
        entries.by_use.insert(entries.uses, key.to_vec());
        entries
            .by_key
            .insert(key.to_vec(), Entry { commit_ts, set, last_use: entries.uses, _memory });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.entries).by_key.is_empty()
    }

    /// For helper threads.
    pub fn clear(&self) {
        *lock(&self.entries) = Entries::default();
    }
}

impl Entries {
    fn remove(&mut self, key: &[u8]) -> Option<IndexedSet> {
        let entry = self.by_key.remove(key)?;
        self.by_use.remove(&entry.last_use);
        Some(entry.set)
    }

    fn forget(&mut self, key: &[u8], access: Access) -> Read<()> {
        let bytes = self.by_key.get(key).map_or(0, |entry| entry.set.memory_bytes());
        access.allow(Work::Bytes(bytes)).map(|()| drop(self.remove(key)))
    }
}
