//! Opens the sets that a catalog names.

use std::sync::Arc;

use esker_index::ExtentSet;
use esker_io::{Env, Lane};
use esker_model::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    catalog::{Catalog, SetEntry},
    instance::{Context, SetFiles},
    store::PARALLEL_REQUESTS,
    upgrade,
};

/// Those that are not `known`, several at a time.
pub async fn open_sets<E: Env>(
    context: &Context<E>,
    files: &SetFiles<E>,
    catalog: &Catalog,
    known: impl Fn(&SetEntry) -> Option<Arc<ExtentSet>>,
) -> Result<Vec<Arc<ExtentSet>>> {
    let open = async |entry: &SetEntry| match known(entry) {
        Some(set) => Ok(set),
        None if entry.is_outdated() => upgrade::convert(context, files, catalog, entry).await,
        None => files.open(entry, Lane::Query).await,
    };
    let at_once =
        if catalog.sets.iter().any(SetEntry::is_outdated) { 1 } else { PARALLEL_REQUESTS };
    stream::iter(&catalog.sets).map(open).buffered(at_once).try_collect().await
}
