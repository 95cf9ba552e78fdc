//! Spill files: frozen deltas written out as sets that no catalog names.
//!
//! The WAL still holds their versions, so they are never synced, and none outlives the process.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use esker_index::{ExtentSet, Read, SetWriter, on_helper};
use esker_io::{Env, Lane, MappedFile};
use esker_model::{ErrorCode, Result};

use crate::{Account, Charge, delta::lock};

const SUFFIX: &str = ".spill";

/// The directory that all collections spill to, and its budget.
pub struct SpillArea {
    dir: PathBuf,
    account: Arc<Account>,
    strays: Strays,
}

/// The files that could not be removed when they were done with.
type Strays = Arc<Mutex<Vec<PathBuf>>>;

pub struct SpillFile {
    path: PathBuf,
    room: Charge,
    strays: Strays,
}

impl SpillArea {
    /// Deletes what an earlier process left, and nothing else: the directory may have other uses.
    pub async fn open(env: &impl Env, dir: PathBuf, budget_bytes: u64) -> Result<Self> {
        env.create_dir(&dir).await?;
        for name in env.list_dir(&dir).await?.iter().filter(|name| name.ends_with(SUFFIX)) {
            env.remove_file(&dir.join(name)).await?;
        }
        Ok(Self { dir, account: Account::root(budget_bytes), strays: Strays::default() })
    }

    /// For an erasure, since they may hold its rows.
    pub async fn remove_strays(&self, env: &impl Env) -> Result<()> {
        let strays = lock(&self.strays).clone();
        for path in strays {
            env.remove_file(&path).await?;
            lock(&self.strays).retain(|it| *it != path);
        }
        Ok(())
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
                let (room, strays) =
                    (self.account.charge(set.stored_bytes()), Arc::clone(&self.strays));
                Ok(Some((SpillFile { path, room, strays }, set)))
            }
            Err(error) => {
                if env.remove_file(&path).await.is_err() {
                    lock(&self.strays).push(path);
                }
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
        Ok(env.remove_file(&self.path).await.inspect_err(|_| lock(&self.strays).push(self.path))?)
    }
}
