//! Spill files: frozen deltas written out as sets that no catalog names.
//!
//! The WAL still holds their versions, so they are never synced, and none outlives the process.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use esker_index::{ExtentSet, Read, SetWriter, on_helper};
use esker_io::{Env, Lane, MappedFile};
use esker_model::{ErrorCode, Result};

use crate::{Account, Charge};

const SUFFIX: &str = ".spill";

/// The directory that all collections spill to, and its budget.
pub struct SpillArea {
    dir: PathBuf,
    account: Arc<Account>,
}

pub struct SpillFile {
    path: PathBuf,
    room: Charge,
}

impl SpillArea {
    /// Deletes what an earlier process left, and nothing else: the directory may have other uses.
    pub async fn open(env: &impl Env, dir: PathBuf, budget_bytes: u64) -> Result<Self> {
        env.create_dir(&dir).await?;
        for name in env.list_dir(&dir).await?.iter().filter(|name| name.ends_with(SUFFIX)) {
            env.remove_file(&dir.join(name)).await?;
        }
        Ok(Self { dir, account: Account::root(budget_bytes) })
    }

    #[inline]
    pub fn used_bytes(&self) -> u64 {
        self.account.used_bytes()
    }

    /// Writes the set that `plan` makes on a helper. It must need no row file, and take no more than
    /// `most_bytes`. `None` if the budget has no room for that.
    pub async fn spill(
        &self,
        env: &impl Env,
        most_bytes: u64,
        plan: impl FnOnce() -> Read<SetWriter> + Send + 'static,
    ) -> Result<Option<(SpillFile, ExtentSet)>> {
        let Some(most) = self.account.try_charge(most_bytes) else { return Ok(None) };
        let salt = env.random();
        let path = self.dir.join(format!("{salt:016x}{SUFFIX}"));
        match write(env, &path, salt, plan).await {
            Ok(set) => {
                drop(most);
                Ok(Some((SpillFile { path, room: self.account.charge(set.stored_bytes()) }, set)))
            }
            Err(error) => {
                // If this fails too, the next start removes the file.
                let _ = env.remove_file(&path).await;
                Err(error)
            }
        }
    }
}

async fn write(
    env: &impl Env,
    path: &Path,
    salt: u64,
    plan: impl FnOnce() -> Read<SetWriter> + Send + 'static,
) -> Result<ExtentSet> {
    let name = path.display().to_string();
    let fill = move |out: &mut dyn io::Write| on_helper(|_| plan())?.write_set(salt, out);
    if env.create_file(path, Lane::Spill, fill).await?.is_none() {
        return Err(ErrorCode::Io.with(format!("{name} exists")));
    }
    let MappedFile { bytes, pages } = env.map_file(path).await?;
    env.offload(Lane::Spill, move || ExtentSet::open(name, (bytes, pages), salt, Vec::new())).await
}

impl SpillFile {
    pub fn bytes(&self) -> u64 {
        self.room.bytes()
    }

    /// Reads that hold the set go on, since a mapping outlives its name.
    pub async fn remove(self, env: &impl Env) -> Result<()> {
        Ok(env.remove_file(&self.path).await?)
    }
}
