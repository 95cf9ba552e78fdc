//! A collection as sets alone, for a backup.

use std::sync::Arc;

use esker_index::{ExtentSet, Source};
use esker_io::Env;
use esker_model::{ErrorCode, Result};

use super::{follower::carry_over, parts::Parts};
use crate::{
    catalog::{Catalog, SetEntry},
    storage::Storage,
};

/// A catalog that needs no log, and its sets.
pub struct Image {
    pub catalog: Catalog,
    pub sets: Vec<Arc<ExtentSet>>,
}

impl Image {
    /// Of what is flushed or, in a follower, of all that it has.
    pub(super) async fn take<E: Env>(parts: &Parts<E>) -> Result<Self> {
        let Storage { context, catalog, layers, .. } = &parts.storage;
        context.check_open()?;
        let sets = layers.state().published_sets().to_vec();
        let mut image = Self { catalog: (*catalog.current()).clone(), sets };
        if parts.follower.is_some() {
            image.add_delta(parts).await?;
        }
        Ok(image)
    }

    /// A follower cannot flush, so it makes a set of its own.
    async fn add_delta<E: Env>(&mut self, Parts { storage, writes, .. }: &Parts<E>) -> Result<()> {
        let (Self { catalog, sets }, Storage { context, layers, .. }) = (self, storage);
        let end = writes.modalities.safe_ts().max(catalog.flushed_ts);
        catalog.ledger = writes.committer.durable_ledger().clone();
        let (active, start) = (Arc::clone(layers.active().delta()), catalog.flushed_ts);
        catalog.flushed_ts = end;
        let delta = Arc::clone(carry_over(context, layers, active, start..end).await?.delta());
        if delta.window().is_none() {
            return Ok(());
        }
        let spilled = context.host.spill.spill(&context.env, delta, sets.clone(), layers.reader());
        let no_room =
            || ErrorCode::DiskFull.with("spill.budget has no room for the unflushed commits");
        let (file, set) = spilled.await?.ok_or_else(no_room)?;
        file.remove(&context.env).await?;
        debug_assert!(set.window().last <= end);
        let name = format!("{:08x}-{:08x}-{:016x}.set", catalog.epoch, catalog.version, set.salt());
        catalog.sets.push(SetEntry {
            name,
            salt: set.salt(),
            bytes: set.file_bytes(),
            commit_ts: None,
        });
        sets.push(Arc::new(set));
        Ok(())
    }
}
