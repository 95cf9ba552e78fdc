//! The data directory, and all else that the cores share.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Arc,
        atomic::{
            AtomicUsize,
            Ordering::{AcqRel, Relaxed},
        },
    },
    time::Duration,
};

use esker_config::{Config, LiveConfig};
use esker_io::{Env, Remote, wal::Segments};
use esker_model::{
    AliasStatus, BackupInfo, CollectionId, CollectionInfo, CollectionName, CollectionOptions,
    Durability, Error, ErrorCode, Result, StoreStatus, StoreUrl, ViewInfo,
};
use esker_nrt::SpillArea;
use tokio::sync::Mutex;

use crate::{
    Placement,
    budgets::Budgets,
    collection::Catalog,
    disk::Obligations,
    fenced::{Epochal, Fence},
    layout::Layout,
    names::{Directory, Registrar, Root, not_found},
    store::{Repository, Sharing, read_root},
    view::Registry,
};

pub struct Host {
    pub(crate) config: LiveConfig,
    pub(crate) layout: Layout,
    pub(crate) names: Directory,
    /// Only for a [`Registrar`].
    pub(crate) root: Mutex<(Fence, Root)>,
    pub(crate) budgets: Budgets,
    pub(crate) spill: SpillArea,
    pub(crate) obligations: Obligations,
    pub(crate) open_collections: AtomicUsize,
    /// With a shared store.
    pub(crate) sharing: Option<Arc<Sharing>>,
    /// Held by a backup or a restore, which share a reader's name and nonce.
    pub(crate) backups: Mutex<()>,
    epoch: u64,
    cores: usize,
    stopped_cores: AtomicUsize,
}

impl Host {
    /// Takes over `data` under a new epoch, and opens no collection. The directory must exist, and
    /// the caller must see to it that no other process uses it.
    pub async fn open(env: &impl Env, data: &Path, config: Config, cores: usize) -> Result<Self> {
        let (sharing, layout, fence, root) = match Sharing::open(env, data, &config).await? {
            Some((sharing, fence, root)) => {
                let layout = Layout::new(data, Some(sharing.remote.clone()));
                layout.prepare(env).await?;
                (Some(Arc::new(sharing)), layout, fence, root)
            }
            None => {
                let layout = Layout::new(data, None);
                let (fence, root) = claim_local_root(env, &layout).await?;
                (None, layout, fence, root)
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
            root: (fence, root).into(),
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

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// `config` may differ from the present settings only as [`Config::reloaded`] allows.
    pub fn reconfigure(&self, config: Config) {
        self.config.replace(config);
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn open_collections(&self) -> usize {
        self.open_collections.load(Relaxed)
    }

    /// The memory that unflushed versions hold.
    pub fn delta_bytes(&self) -> u64 {
        self.budgets.unflushed_bytes()
    }

    pub fn spill_bytes(&self) -> u64 {
        self.spill.used_bytes()
    }

    pub fn collection_count(&self) -> usize {
        self.names.collection_count()
    }

    pub fn list(&self) -> Vec<CollectionInfo> {
        self.names.list()
    }

    pub fn list_views(&self) -> Vec<ViewInfo> {
        let info = |name| Some(self.names.view(&name)?.info(&name, self));
        self.names.view_names().into_iter().filter_map(info).collect()
    }

    pub fn alias(&self, name: &CollectionName) -> Result<AliasStatus> {
        Ok(self.names.alias(name).ok_or_else(|| not_found(name))?.status(name))
    }

    pub fn locate(&self, name: &CollectionName) -> Result<Placement> {
        self.names.locate(name)
    }

    /// As [`locate`](Self::locate), but with a shared store it makes sure before it says no.
    pub async fn find(&self, env: &impl Env, name: &CollectionName) -> Result<Placement> {
        if self.locate(name).is_err() {
            self.refresh(env).await?;
        }
        self.locate(name)
    }

    /// `None` if the name has no collection at all.
    pub fn core_of(&self, name: &CollectionName) -> Option<usize> {
        self.names.core_of(name)
    }

    /// Placements stay true for as long as this stays the same.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.names.generation()
    }

    pub fn store_status(&self) -> Option<StoreStatus> {
        self.sharing.as_ref().map(|sharing| sharing.status())
    }

    #[inline]
    pub fn follows(&self) -> bool {
        self.sharing.as_ref().is_some_and(|sharing| sharing.follows)
    }

    /// Fails in a follower, and in a writer that knows of its successor.
    #[inline]
    pub fn check_writer(&self) -> Result<()> {
        self.sharing.as_ref().map_or(Ok(()), |sharing| sharing.check_writer())
    }

    /// Whether no successor can have begun more than `slack` ago. False in a follower.
    #[inline]
    pub fn holds_lease(&self, env: &impl Env, slack: Duration) -> bool {
        let at = || env.monotonic_clock().saturating_sub(slack);
        self.sharing.as_ref().is_none_or(|sharing| sharing.holds_lease_at(at()))
    }

    /// Returns once it is certain that no successor had begun when it was called.
    pub async fn confirm_lease(&self, env: &impl Env, deadline: Duration) -> Result<()> {
        let Some(sharing) = &self.sharing else { return Ok(()) };
        let silent = || Err(ErrorCode::StoreUnavailable.with("the store does not answer"));
        let confirmed = env.until(deadline, sharing.confirm_lease(env)).await;
        confirmed.unwrap_or_else(silent).map_err(|error| match error.code() {
            ErrorCode::ReadOnly | ErrorCode::WriterSuperseded => error,
            _ => error.context("cannot tell whether another writer has taken over"),
        })
    }

    /// Returns when the names are no older than the call.
    pub async fn refresh(&self, env: &impl Env) -> Result<()> {
        match &self.sharing {
            Some(sharing) if sharing.follows => {
                let found = read_root(env, &sharing.remote).await?;
                Registrar::lock(self, env).await.adopt(found);
                Ok(())
            }
            _ => self.confirm_lease(env, env.uptime() + self.config.net.default_timeout).await,
        }
    }

    /// What `options` ask a catalog to record. Without a shared store there is nothing to choose.
    pub(crate) fn chosen_durability(
        &self,
        options: &CollectionOptions,
    ) -> Result<Option<Durability>> {
        match (&self.sharing, options.durability) {
            (Some(_), chosen) => Ok(chosen),
            (None, Some(Durability::Remote)) => Err(ErrorCode::InvalidArgument
                .with("remote durability needs a daemon that was started with --store")),
            (None, _) => Ok(None),
        }
    }

    pub(crate) fn durability_of(&self, catalog: &Catalog) -> Durability {
        self.sharing.as_ref().map_or(Durability::Local, |_| catalog.store.durability)
    }

    pub(crate) fn new_catalog(
        &self,
        id: CollectionId,
        options: &CollectionOptions,
    ) -> Result<Catalog> {
        let mut catalog = Catalog::new(id, self.epoch, options);
        catalog.store.durability = self.chosen_durability(options)?.unwrap_or_default();
        Ok(catalog)
    }

    /// For each core, once it has closed its collections for good.
    pub(crate) async fn note_stopped(&self, env: &impl Env) {
        if self.stopped_cores.fetch_add(1, AcqRel) + 1 == self.cores
            && let Some(sharing) = &self.sharing
        {
            sharing.give_up_lease(env).await;
        }
    }

    /// Oldest first.
    pub async fn list_backups(
        &self,
        env: &impl Env,
        from: &StoreUrl,
        name: &CollectionName,
    ) -> Result<Vec<BackupInfo>> {
        let remote = Remote::connect(env, self.config.store.address(from)?).await?;
        let backups = Repository { env, remote }.list(name).await?;
        let (sound, damaged): (Vec<_>, Vec<_>) = backups.into_iter().partition(|it| it.1.is_ok());
        // `verify` names the damaged ones. They must not keep the others from being found.
        let listed = if sound.is_empty() { damaged } else { sound };
        listed.into_iter().map(|(id, backup)| Ok(backup?.info(id))).collect()
    }

    pub(crate) fn heed(&self, error: &Error) {
        self.sharing.iter().for_each(|sharing| sharing.heed(error));
    }

    pub(crate) async fn create_files(&self, env: &impl Env, catalog: &Catalog) -> Result<()> {
        let mut catalog = catalog.clone();
        match &self.sharing {
            Some(sharing) => catalog.store.tenure = sharing.tenure(),
            None => self.layout.local_collection(env, catalog.id).prepare().await?,
        }
        Segments::create(env, &self.layout.wal(catalog.id)).await?;
        Fence::default().swap(&self.layout.collection(env, catalog.id), &catalog).await
    }
}

/// Raises the epoch of a data directory that has its own store.
async fn claim_local_root(env: &impl Env, layout: &Layout) -> Result<(Fence, Root)> {
    let store = layout.store(env);
    let found = Fence::read::<Root>(&store).await?;
    layout.prepare(env).await?;
    if found.is_none() && !layout.stored_ids(env).await?.is_empty() {
        return Err(Error::corruption(store.locate(Root::NAME), 0, "the file is missing"));
    }
    let is_new = found.is_none();
    let (mut fence, mut root) = found.unwrap_or_default();
    root.epoch += 1;
    match fence.swap(&store, &root).await {
        // Reads must go on. The next swap records the epoch.
        Err(error) if error.code() == ErrorCode::DiskFull && !is_new => {
            tracing::warn!(%error, "starting on a full disk");
        }
        swapped => swapped?,
    }
    Ok((fence, root))
}
