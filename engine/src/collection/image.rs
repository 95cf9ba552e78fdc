//! A collection as sets alone, for a backup or a branch.

use std::sync::Arc;

use esker_index::{Chain, ExtentSet, Source};
use esker_io::Env;
use esker_model::{ErrorCode, Result};

use super::{follower::carry_over, parts::Parts};
use crate::{
    catalog::{Catalog, FileEntry, FileKind, SetEntry},
    read::Erasures,
    storage::Storage,
};

/// A catalog that needs no log, and its sets.
pub struct Image {
    pub catalog: Catalog,
    pub sets: Vec<Arc<ExtentSet>>,
    pub erasures: Arc<Erasures>,
}

impl Image {
    /// Of what is flushed or, in a follower, of all that it has.
    pub(super) async fn take<E: Env>(parts: &Parts<E>) -> Result<Self> {
        let Storage { context, catalog, layers, .. } = &parts.storage;
        context.check_open()?;
        let sets = layers.state().published_sets().to_vec();
        let mut image = Self {
            catalog: (*catalog.current()).clone(),
            sets,
            erasures: Arc::clone(&layers.state().erasures),
        };
        if parts.follower.is_some() {
            image.name_converted();
            image.add_delta(parts).await?;
        }
        Ok(image)
    }

    /// What a follower has made of an outdated set is not the file that the catalog names.
    fn name_converted(&mut self) {
        let name = FileKind::Set.name(self.catalog.epoch, self.catalog.version);
        for (entry, set) in
            self.catalog.sets.iter_mut().zip(&self.sets).filter(|it| it.0.is_outdated())
        {
            *entry = entry.in_files_of(own_entry(name.clone(), set));
        }
    }

    /// A follower cannot flush, so it makes a set of its own.
    async fn add_delta<E: Env>(&mut self, Parts { storage, writes, .. }: &Parts<E>) -> Result<()> {
        let (Self { catalog, sets, .. }, Storage { context, layers, .. }) = (self, storage);
        let end = writes.modalities.safe_ts().max(catalog.flushed_ts);
        catalog.ledger = writes.committer.durable_ledger().clone();
        let (active, start) = (Arc::clone(layers.active().delta()), catalog.flushed_ts);
        catalog.flushed_ts = end;
        let delta =
            Arc::clone(carry_over(context, layers.reader(), active, start..end).await?.delta());
        if delta.window().is_none() {
            return Ok(());
        }
        let (older, recipe) = (sets.clone(), context.temporary_recipe(layers.reader()));
        let most_bytes = delta.most_set_bytes(&recipe.reader);
        let plan = move || delta.plan_set(Chain(&older), recipe);
        let spilled = context.host.spill.spill(&context.env, most_bytes, plan);
        let no_room =
            || ErrorCode::DiskFull.with("spill.budget has no room for the unflushed commits");
        let (file, set) = spilled.await?.ok_or_else(no_room)?;
        file.remove(&context.env).await?;
        debug_assert!(set.window().last <= end);
        catalog.sets.push(own_entry(FileKind::Set.name(catalog.epoch, catalog.version), &set));
        sets.push(Arc::new(set));
        Ok(())
    }
}

/// For a set in one file, which only this follower has.
fn own_entry(name: String, set: &ExtentSet) -> SetEntry {
    let mut file = FileEntry { name, salt: set.own_file().salt(), bytes: set.stored_bytes() };
    file.salt_name();
    SetEntry::new(file, Vec::new())
}
