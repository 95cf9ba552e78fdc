//! Takes over a data directory.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use esker_config::Config;
use esker_io::Env;
use esker_model::{Error, ErrorCode, Result};
use esker_nrt::SpillArea;

use crate::{
    budgets::Budgets,
    cas::{CasHandle, Epochal},
    catalog::Root,
    host::{Directory, Host, Obligations},
    store::{Layout, Sharing},
    view::Registry,
};

impl Host {
    /// Takes over `data` under a new epoch, and opens no collection. The directory must exist, and
    /// the caller must see to it that no other process uses it.
    pub async fn open(env: &impl Env, data: &Path, config: Config, cores: usize) -> Result<Self> {
        let (sharing, layout, cas, root) = match Sharing::open(env, data, &config).await? {
            Some((sharing, cas, root)) => {
                let layout = Layout::new(data, Some(sharing.remote.clone()));
                layout.prepare(env).await?;
                (Some(Arc::new(sharing)), layout, cas, root)
            }
            None => {
                let layout = Layout::new(data, None);
                let (cas, root) = claim_local_root(env, &layout).await?;
                (None, layout, cas, root)
            }
        };
        let spill_dir = config.spill.dir.clone().unwrap_or_else(|| layout.default_spill());
        let spill = SpillArea::open(env, spill_dir, config.spill.budget).await?;
        let named: BTreeSet<_> = root.ids().collect();
        for id in layout.stored_ids(env).await?.into_iter().filter(|id| !named.contains(id)) {
            layout.delete(env, id).await;
        }

        let host = Self {
            names: Directory::new(&root, cores),
            budgets: Budgets::new(&config),
            epoch: root.epoch,
            root: (cas, root).into(),
            obligations: Obligations::default(),
            open_collections: 0.into(),
            config: config.into(),
            layout,
            spill,
            backups: ().into(),
            sharing,
            cores,
            stopped_cores: 0.into(),
        };
        if let Some(sharing) = &host.sharing {
            sharing.fence_all(env, &host, named).await?;
        }
        Registry { host: &host, env }.declare().await;
        Ok(host)
    }
}

/// Raises the epoch of a data directory that has its own store.
pub async fn claim_local_root(env: &impl Env, layout: &Layout) -> Result<(CasHandle, Root)> {
    let store = layout.store(env);
    let found = CasHandle::read::<Root>(&store).await?;
    layout.prepare(env).await?;
    if found.is_none() && !layout.stored_ids(env).await?.is_empty() {
        return Err(Error::corruption(store.locate(Root::NAME), 0, "the file is missing"));
    }
    let is_new = found.is_none();
    let (mut cas, mut root) = found.unwrap_or_default();
    root.epoch += 1;
    match cas.swap(&store, &root).await {
        // Reads must go on. The next swap records the epoch.
        Err(error) if error.code() == ErrorCode::DiskFull && !is_new => {
            tracing::warn!(%error, "starting on a full disk");
        }
        swapped => swapped?,
    }
    Ok((cas, root))
}
