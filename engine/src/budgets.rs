//! The memory budgets that all cores share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use esker_config::Config;
use esker_model::CollectionName;
use esker_nrt::Account;

use crate::lock::lock;

/// Bulk loads buffer in at most one part in this many of the memory budget, beside it.
const LOAD_SHARE: u64 = 4;
/// The same for batches that wait for their timestamp to close. No flush frees those, so within the
/// budget a silent partition could hold back every other collection for good.
pub const WAITING_SHARE: u64 = 4;

pub struct Budgets {
    pub loads: Arc<Account>,
    pub waiting: Arc<Account>,
    deltas: Arc<Account>,
    namespaces: Mutex<BTreeMap<String, Weak<Account>>>,
}

impl Budgets {
    pub fn new(config: &Config) -> Self {
        Self {
            loads: Account::root(config.memory.budget / LOAD_SHARE),
            waiting: Account::root(config.memory.budget / WAITING_SHARE),
            deltas: Account::root(config.memory.budget),
            namespaces: Mutex::default(),
        }
    }

    pub fn unflushed_bytes(&self) -> u64 {
        self.deltas.used_bytes() + self.waiting.used_bytes()
    }

    /// A new account for a collection of this name, under its namespace's.
    pub fn open_account(&self, name: &CollectionName, config: &Config) -> Arc<Account> {
        let mut namespaces = lock(&self.namespaces);
        let known = namespaces.get(name.namespace()).and_then(Weak::upgrade);
        let namespace = known.unwrap_or_else(|| {
            namespaces.retain(|_, account| account.strong_count() > 0);
            let account = self.deltas.child(config.memory.for_namespace());
            namespaces.insert(name.namespace().to_owned(), Arc::downgrade(&account));
            account
        });
        namespace.child(config.memory.for_collection())
    }
}
