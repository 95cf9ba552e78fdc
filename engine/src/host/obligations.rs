//! The claims on free disk space that all cores share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use esker_model::CollectionId;
use esker_nrt::{Account, Charge};

use crate::lock::lock;

pub struct Obligations {
    pub(super) largest_sets: Mutex<BTreeMap<CollectionId, u64>>,
    pub(super) merges: Arc<Account>,
}

impl Default for Obligations {
    fn default() -> Self {
        Self { largest_sets: Mutex::default(), merges: Account::root(u64::MAX) }
    }
}

impl Obligations {
    pub fn set_largest(&self, id: CollectionId, bytes: u64) {
        lock(&self.largest_sets).insert(id, bytes);
    }

    pub fn forget(&self, id: CollectionId) {
        lock(&self.largest_sets).remove(&id);
    }

    pub fn promise_to_merge(&self, bytes: u64) -> Charge {
        self.merges.charge(bytes)
    }

    pub fn is_merging(&self) -> bool {
        self.merges.used_bytes() > 0
    }
}
