//! The claims on free disk space that all cores share.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use esker_model::CollectionId;
use esker_nrt::{Account, Charge};

use crate::lock::lock;

pub struct Obligations {
    largest_sets: Mutex<LargestSets>,
    pub(super) merges: Arc<Account>,
}

/// For each collection, the room that a compaction of its largest set needs.
#[derive(Default)]
struct LargestSets {
    by_collection: BTreeMap<CollectionId, u64>,
    by_size: BTreeSet<(u64, CollectionId)>,
}

impl LargestSets {
    fn remove(&mut self, id: CollectionId) {
        if let Some(bytes) = self.by_collection.remove(&id) {
            self.by_size.remove(&(bytes, id));
        }
    }
}

impl Default for Obligations {
    fn default() -> Self {
        Self { largest_sets: Mutex::default(), merges: Account::root(u64::MAX) }
    }
}

impl Obligations {
    pub fn set_largest(&self, id: CollectionId, bytes: u64) {
        let mut largest = lock(&self.largest_sets);
        largest.remove(id);
        largest.by_collection.insert(id, bytes);
        largest.by_size.insert((bytes, id));
    }

    /// Of the largest set of all.
    pub fn largest_bytes(&self) -> u64 {
        lock(&self.largest_sets).by_size.last().map_or(0, |&(bytes, _)| bytes)
    }

    pub fn forget(&self, id: CollectionId) {
        lock(&self.largest_sets).remove(id);
    }

    pub fn promise_to_merge(&self, bytes: u64) -> Charge {
        self.merges.charge(bytes)
    }

    pub fn is_merging(&self) -> bool {
        self.merges.used_bytes() > 0
    }
}
