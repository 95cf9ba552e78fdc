//! Reads and replaces the root: its head, and the runs of names under `names/`.
//!
//! Only the swap of the head counts, so a change is fenced and settled as any swap is. A run is
//! durable before a head lists it, and is deleted only after a swap has put a head without it in
//! place. No later head can list it again: an earlier writer can swap no more, a later one starts
//! from this head, and the runs that a later one makes have its higher epoch in their names.

use std::sync::Arc;

use esker_io::{Env, Lane, Store};
use esker_model::{Error, ErrorCode, Result, envelope::Enveloped};

use super::MAX_ROUNDS;
use crate::{
    cas::{CasHandle, Epochal},
    catalog::{Head, NameRun, Root},
};

/// In a data directory it is made after the first root and before the first name. So a root that
/// is missing beside it has been lost.
pub const NAMES: &str = "names";

/// The default knows the root to be absent.
#[derive(Default)]
pub struct RootKeeper {
    pub root: Root,
    cas: CasHandle,
    is_prepared: bool,
    /// Whether there may be runs that the head does not list.
    is_sweep_due: bool,
}

impl RootKeeper {
    /// The runs that are `known` are not read again.
    pub async fn read(store: &Store<impl Env>, known: &[Arc<NameRun>]) -> Result<Option<Self>> {
        let (folder, mut missing) = (store.child(NAMES), None);
        'head: for _ in 0..MAX_ROUNDS {
            let Some((cas, head)) = CasHandle::read::<Head>(store).await? else { return Ok(None) };
            // A writer may have replaced it since the last head was read, but then this one lacks it.
            if let Some(file) = missing.as_ref().filter(|&file| head.runs.contains(file)) {
                return Err(Error::corruption(folder.locate(file), 0, "the file is missing"));
            }
            let mut runs = Vec::new();
            for file in &head.runs {
                let run = match known.iter().find(|run| run.file == *file) {
                    Some(run) => Some(Arc::clone(run)),
                    None => read_run(&folder, file).await?,
                };
                let Some(run) = run else {
                    missing = Some(file.clone());
                    continue 'head;
                };
                runs.push(run);
            }
            let root = Root { head, runs };
            return Ok(Some(Self { root, cas, is_prepared: false, is_sweep_due: true }));
        }
        Err(ErrorCode::Unavailable.with(format!("{} keeps changing", store.locate(Head::NAME))))
    }

    pub fn is_in_doubt(&self) -> bool {
        self.cas.is_in_doubt()
    }

    /// Stores [`root`](Self::root), with the outcomes of [`CasHandle::swap`]. If the names of its
    /// head take more than `max_bytes`, they go to a run first.
    pub async fn swap<E: Env>(
        &mut self,
        env: &E,
        store: &Store<E>,
        max_bytes: usize,
    ) -> Result<()> {
        let folder = store.child(NAMES);
        if !self.is_prepared && !self.cas.is_absent() {
            folder.prepare().await?;
            self.is_prepared = true;
        }
        let names = serde_json::to_vec(&self.root.head.names).expect("names are strings");
        // A long head will do, and a drop must get through on a full disk.
        if names.len() > max_bytes
            && let Err(error) = self.write_run(env, &folder).await
        {
            tracing::warn!(%error, "cannot shorten the root; will retry at its next change");
        }
        self.root.head.version += 1;
        self.cas.swap(store, &self.root.head).await?;
        if self.is_sweep_due {
            self.is_sweep_due = self.sweep(&folder).await.is_err();
        }
        Ok(())
    }

    /// Every name stands for what it did before, so this need not be undone if the swap fails.
    async fn write_run<E: Env>(&mut self, env: &E, folder: &Store<E>) -> Result<()> {
        let (kept, merge) = self.root.plan_run(env.random());
        let sealed = move || {
            let run = merge();
            (run.seal(), run)
        };
        let (bytes, run) = env.offload(Lane::File, sealed).await;
        self.is_sweep_due = true;
        if !folder.create(&run.file, bytes).await? {
            return Err(ErrorCode::Io.with(format!("{} is taken", folder.locate(&run.file))));
        }
        let replaced = self.root.take_run(kept, run);
        env.offload(Lane::File, move || drop(replaced)).await;
        Ok(())
    }

    /// Only right after a swap that has succeeded.
    async fn sweep(&self, folder: &Store<impl Env>) -> Result<()> {
        let (head, mut files) = (&self.root.head, folder.list().await?);
        files.retain(|file| {
            NameRun::epoch_of(file).is_some_and(|epoch| epoch <= head.epoch)
                && !head.runs.contains(file)
        });
        folder.delete(&files).await
    }
}

async fn read_run(folder: &Store<impl Env>, file: &str) -> Result<Option<Arc<NameRun>>> {
    let Some((bytes, _)) = folder.read(file).await? else { return Ok(None) };
    let run = NameRun::unseal(&bytes, folder.locate(file))?;
    if run.file != file {
        return Err(Error::corruption(folder.locate(file), 0, "it is another run"));
    }
    Ok(Some(Arc::new(run)))
}
