//! Rewrites the sets of format 1. Nothing else in the engine reads one.
//!
//! A writer does it when it opens a collection, a set at a time: write the new set, swap the catalog,
//! delete the old one. So a crash loses at most one set's work, and the disk needs room for one set.
//! A follower may not write, so it makes a temporary set of each.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use esker_index::{ExtentSet, Read, Recipe, SetWriter, format1::OldSet};
use esker_io::{Env, Lane, MappedFile};
use esker_model::{ErrorCode, Result, UpgradeProgress};

use crate::{
    catalog::{Catalog, SetEntry},
    instance::{CatalogKeeper, Context, NewSet, SetFiles},
    lock::lock,
};

/// Returns once the catalog names no outdated set.
pub async fn upgrade_sets<E: Env>(context: &Context<E>, keeper: &CatalogKeeper<E>) -> Result<()> {
    let catalog = keeper.current();
    let outdated: Vec<_> = catalog.entries().filter(|it| it.is_outdated()).collect();
    let Some(total_bytes) = outdated.iter().map(|it| it.stored_bytes()).reduce(|a, b| a + b) else {
        return Ok(());
    };
    let (collection, upgrades) = (&context.info.name, &context.host.upgrades);
    let mut progress =
        UpgradeProgress { collection: collection.clone(), done_bytes: 0, total_bytes };
    let upgraded = async {
        for old in outdated {
            context.host.names.check_exists(&context.info)?;
            if context.host.is_stopping.load(Relaxed) {
                return Err(ErrorCode::Unavailable.with("the daemon is stopping"));
            }
            tracing::info!(%collection, percent = progress.percent(), "upgrading its sets");
            lock(upgrades).insert(context.info.id, progress.clone());
            let new = rewrite(context, &keeper.files, &catalog, old).await?;
            let replace = |catalog: &mut Catalog| {
                catalog
                    .entries_mut()
                    .filter(|it| *it == old)
                    .for_each(|it| it.clone_from(&new.entry));
                Ok(())
            };
            keeper.publish(&new.created, replace).await?;
            keeper.files.delete(old.files()).await;
            progress.done_bytes += old.stored_bytes();
        }
        tracing::info!(%collection, "upgraded its sets");
        Result::<()>::Ok(())
    };
    let upgraded = upgraded.await;
    lock(upgrades).remove(&context.info.id);
    upgraded.map_err(|error| {
        // Whichever set the catalog has, the collection holds the same.
        let code =
            if error.code() == ErrorCode::OutcomeUnknown { ErrorCode::Io } else { error.code() };
        code.with(format!("cannot upgrade {collection}: {}", error.message()))
    })
}

/// The result's entry has the timestamp of a bulk commit, and its open set has not.
pub async fn rewrite<E: Env>(
    context: &Context<E>,
    files: &SetFiles<E>,
    catalog: &Catalog,
    old: &SetEntry,
) -> Result<NewSet> {
    let plan = plan(files, old, context.recipe(catalog.reader())).await?;
    let mut new = files.write(Lane::Bulk, plan).await?;
    new.entry = old.in_files_of(new.entry);
    Ok(new)
}

/// For a follower. The set has no file that anything names.
pub async fn convert<E: Env>(
    context: &Context<E>,
    files: &SetFiles<E>,
    catalog: &Catalog,
    old: &SetEntry,
) -> Result<Arc<ExtentSet>> {
    let mut recipe = context.temporary_recipe(catalog.reader());
    recipe.rows.compresses = true;
    let plan = plan(files, old, recipe).await?;
    let spilled = context.host.spill.spill(&context.env, old.stored_bytes(), plan).await?;
    let why = "spill.budget has no room for a set of format 1: raise it, or upgrade the writer";
    let (file, set) = spilled.ok_or_else(|| ErrorCode::DiskFull.with(why))?;
    file.remove(&context.env).await?;
    old.complete(set).map(Arc::new)
}

async fn plan<E: Env>(
    files: &SetFiles<E>,
    old: &SetEntry,
    recipe: Recipe,
) -> Result<impl FnOnce() -> Read<SetWriter> + Send + use<E>> {
    let ((place, MappedFile { bytes, pages }), salt) = (files.map(&old.file).await?, old.file.salt);
    Ok(move || OldSet::open(place, (bytes, pages), salt)?.plan(recipe))
}
