//! The memory budgets that all cores share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use esker_config::Config;
use esker_model::CollectionName;
use esker_nrt::Account;

use crate::lock::lock;

/// Bulk loads buffer in at most one part in this many of the memory budget.
const LOAD_SHARE: u64 = 4;
/// The same for the working memory of flushes, merges and loads.
pub const WORK_SHARE: u64 = 8;
/// The same for the large sets that are being changed.
const SET_CACHE_SHARE: u64 = 8;
/// The same for batches that wait for their timestamp to close, but beside the budget. No flush frees
/// those, so within it a silent partition could hold back every other collection for good.
pub const WAITING_SHARE: u64 = 4;

pub struct Budgets {
    pub set_caches: Arc<Account>,
    pub loads: Arc<Account>,
    pub work: Arc<Account>,
    pub waiting: Arc<Account>,
    all: Arc<Account>,
    namespaces: Mutex<BTreeMap<String, Weak<Account>>>,
}

impl Budgets {
    pub fn new(config: &Config) -> Self {
        let all = Account::root(config.memory.budget);
        Self {
            set_caches: all.child(config.memory.budget / SET_CACHE_SHARE),
            loads: all.child(config.memory.budget / LOAD_SHARE),
            work: all.child(config.memory.budget / WORK_SHARE),
            waiting: Account::root(config.memory.budget / WAITING_SHARE),
            all,
            namespaces: Mutex::default(),
        }
    }

    pub fn unflushed_bytes(&self) -> u64 {
        let others = [&self.set_caches, &self.loads, &self.work].map(|it| it.used_bytes());
        self.all.used_bytes().saturating_sub(others.iter().sum()) + self.waiting.used_bytes()
    }

    pub fn used_bytes(&self) -> u64 {
        self.all.used_bytes()
    }

    /// A new account for a collection of this name, under its namespace's.
    pub fn open_account(&self, name: &CollectionName, config: &Config) -> Arc<Account> {
        let mut namespaces = lock(&self.namespaces);
        let known = namespaces.get(name.namespace()).and_then(Weak::upgrade);
        let namespace = known.unwrap_or_else(|| {
            namespaces.retain(|_, account| account.strong_count() > 0);
            let account = self.all.child(config.memory.for_namespace());
            namespaces.insert(name.namespace().to_owned(), Arc::downgrade(&account));
            account
        });
        namespace.child(config.memory.for_collection())
    }
}
