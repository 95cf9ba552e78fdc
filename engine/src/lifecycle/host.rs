//! Takes over a data directory.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use esker_config::Config;
use esker_io::Env;
use esker_model::{ErrorCode, Result};
use esker_nrt::{BudgetedWorkspace, SpillArea};

use crate::{
    budgets::Budgets,
    host::{Directory, Edits, Host, Obligations},
    store::{Access, Layout, RootKeeper, Sharing, Start},
    view::Registry,
};

impl Host {
    /// Takes over `data` under a new epoch, and opens no collection. The directory must exist, and
    /// the caller must see to it that no other process uses it.
    pub async fn open(env: &impl Env, data: &Path, config: Config, cores: usize) -> Result<Self> {
        let start = if config.store.follow { Start::Follower } else { Start::Writer };
        let store = Access::open(env, data, &config).await?.map(|access| (access, start));
        Self::open_with(env, data, (config, cores), store).await
    }

    pub(super) async fn open_with(
        env: &impl Env,
        data: &Path,
        (config, cores): (Config, usize),
        store: Option<(Access, Start)>,
    ) -> Result<Self> {
        let (sharing, layout, keeper) = match store {
            Some(store) => {
                let (sharing, keeper) = Sharing::open(env, data, &config, store).await?;
                let layout = Layout::new(data, Some(sharing.remote.clone()));
                layout.prepare(env).await?;
                (Some(Arc::new(sharing)), layout, keeper)
            }
            None => {
                let layout = Layout::new(data, None);
                let keeper = claim_local_root(env, &layout, &config).await?;
                (None, layout, keeper)
            }
        };
        let spill_dir = config.spill.dir.clone().unwrap_or_else(|| layout.default_spill());
        let spill = SpillArea::open(env, spill_dir.clone(), config.spill.budget).await?;
        let budgets = Budgets::new(&config);
        let named: BTreeSet<_> = keeper.root.ids().collect();
        for id in layout.stored_ids(env).await?.into_iter().filter(|id| !named.contains(id)) {
            layout.delete(env, id).await;
        }

        let host = Self {
            names: Directory::new(&keeper.root, cores),
            workspace: Arc::new(BudgetedWorkspace::new(env, Arc::clone(&budgets.work), spill_dir)),
            budgets,
            upgrades: Default::default(),
            epoch: keeper.root.head.epoch,
            root: keeper.into(),
            edits: Edits::default(),
            obligations: Obligations::default(),
            publications: Default::default(),
            open_collections: Default::default(),
            config: config.into(),
            layout,
            spill,
            backups: ().into(),
            kinship: ().into(),
            sharing,
            cores,
            is_stopping: false.into(),
            stopped_cores: 0.into(),
        };
        if let Some(sharing) = host.sharing.as_ref().filter(|it| !it.follows) {
            sharing.await_predecessor(env, &host).await?;
            sharing.journal().take_over(env, &named).await?;
            if !sharing.is_standby {
                sharing.fence_all(env, &host, named).await?;
            }
        }
        Registry { host: &host, env }.declare().await;
        Ok(host)
    }
}

/// Raises the epoch of a data directory that has its own store.
async fn claim_local_root(env: &impl Env, layout: &Layout, config: &Config) -> Result<RootKeeper> {
    let store = layout.store(env);
    let found = RootKeeper::read(&store, &[]).await?;
    layout.prepare(env).await?;
    let is_new = found.is_none();
    if is_new {
        layout.check_unused(env).await?;
    }
    let mut keeper = found.unwrap_or_default();
    keeper.root.head.epoch += 1;
    match keeper.swap(env, &store, config.collections.head_bytes).await {
        // Reads must go on. The next swap records the epoch.
        Err(error) if error.code() == ErrorCode::DiskFull && !is_new => {
            tracing::warn!(%error, "starting on a full disk");
        }
        swapped => swapped?,
    }
    Ok(keeper)
}
