//! The working memory of flushes, merges and loads: within the budget, or else in a file.

use std::{
    io,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    sync::Arc,
};

use esker_index::{Memory, Workspace};
use esker_io::{Env, MmapMut};
use esker_model::Result;

use crate::{Account, Charge};

pub struct BudgetedWorkspace {
    account: Arc<Account>,
    dir: PathBuf,
    map_scratch: fn(&Path, usize) -> io::Result<MmapMut>,
}

impl BudgetedWorkspace {
    /// What `account` has no room for goes to files in `dir`.
    pub fn new<E: Env>(_: &E, account: Arc<Account>, dir: PathBuf) -> Self {
        Self { account, dir, map_scratch: E::map_scratch }
    }
}

impl Workspace for BudgetedWorkspace {
    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Memory>>> {
        Ok(Some(match self.account.try_charge(bytes as u64) {
            Some(_charge) => Box::new(Charged { memory: MmapMut::map_anon(bytes)?, _charge }),
            None => Box::new((self.map_scratch)(&self.dir, bytes)?),
        }))
    }
}

struct Charged {
    memory: MmapMut,
    _charge: Charge,
}

impl Deref for Charged {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory
    }
}

impl DerefMut for Charged {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }
}
