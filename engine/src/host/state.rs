//! The data directory, and all else that the cores share.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        self, Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::AcqRel},
    },
    time::Duration,
};

use esker_config::{Config, LiveConfig};
use esker_index::Workspace;
use esker_io::{Env, wal::Segments};
use esker_model::{
    AliasStatus, CollectionId, CollectionInfo, CollectionName, CollectionOptions, Durability,
    Error, ErrorCode, Membership, Result, StoreStatus, UpgradeProgress, ViewDefinition, ViewInfo,
};
use esker_nrt::SpillArea;
use tokio::sync::Mutex;

use super::{
    directory::{Directory, Placement},
    edits::Edits,
    obligations::Obligations,
};
use crate::{
    budgets::Budgets,
    cas::CasHandle,
    catalog::{Catalog, Registration, not_found},
    lock::lock,
    publication::Publication,
    store::{Layout, RootKeeper, Sharing},
};

pub struct Host {
    pub(crate) config: LiveConfig,
    pub(crate) layout: Layout,
    pub(crate) names: Directory,
    /// Only for a [`Registrar`].
    pub(crate) root: Mutex<RootKeeper>,
    pub(crate) edits: Edits,
    pub(crate) budgets: Budgets,
    pub(crate) spill: SpillArea,
    pub(crate) workspace: Arc<dyn Workspace>,
    pub(crate) obligations: Obligations,
    pub(crate) upgrades: sync::Mutex<BTreeMap<CollectionId, UpgradeProgress>>,
    /// Of the open collections that any core may read.
    pub(crate) publications: sync::Mutex<BTreeMap<CollectionId, Arc<Publication>>>,
    /// Those that have a slot on a core, and so may touch their files.
    pub(crate) open_collections: sync::Mutex<BTreeSet<CollectionId>>,
    /// With a shared store.
    pub(crate) sharing: Option<Arc<Sharing>>,
    /// Held by a backup or a restore, which share a reader's name and nonce.
    pub(crate) backups: Mutex<()>,
    /// Held while a branch is made, and while an erasure is recorded or deletes its last files.
    pub(crate) kinship: Mutex<()>,
    pub(crate) epoch: u64,
    pub(crate) cores: usize,
    /// Set by the first core that is told to stop.
    pub(crate) is_stopping: AtomicBool,
    pub(crate) stopped_cores: AtomicUsize,
}

impl Host {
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
        lock(&self.open_collections).len()
    }

    /// The memory that unflushed versions hold.
    pub fn delta_bytes(&self) -> u64 {
        self.budgets.unflushed_bytes()
    }

    /// All that counts against the memory budget.
    pub fn budgeted_bytes(&self) -> u64 {
        self.budgets.used_bytes()
    }

    pub fn spill_bytes(&self) -> u64 {
        self.spill.used_bytes()
    }

    pub fn upgrades(&self) -> Vec<UpgradeProgress> {
        lock(&self.upgrades).values().cloned().collect()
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

    /// `None` if the name has no collection at all.
    pub fn core_of(&self, name: &CollectionName) -> Option<usize> {
        self.names.core_of(name)
    }

    /// Placements stay true for as long as this stays the same.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.names.generation()
    }

    /// `now` is by [`Env::monotonic_clock`].
    pub fn store_status(&self, now: Duration) -> Option<StoreStatus> {
        self.sharing.as_ref().map(|sharing| sharing.status(now))
    }

    /// `None` without a shared store.
    pub fn membership(&self, env: &impl Env) -> Option<Membership> {
        let sharing = self.sharing.as_ref()?;
        let is_cut_off = match sharing.follows {
            true => lock(&sharing.trouble).is_some(),
            false => !self.holds_lease(env, Duration::ZERO),
        };
        let (role, writer) = (sharing.role(), sharing.writer());
        Some(Membership { role, epoch: self.epoch, is_cut_off, writer })
    }

    /// Of a host that is known to have a shared store.
    pub(crate) fn sharing(&self) -> &Arc<Sharing> {
        self.sharing.as_ref().expect("it has a store")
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

    pub(crate) fn publication(&self, id: CollectionId) -> Option<Arc<Publication>> {
        lock(&self.publications).get(&id).cloned()
    }

    /// Whether other cores than its owner can read the collection now.
    pub fn is_published(&self, id: CollectionId) -> bool {
        self.publication(id).is_some()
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
            if sharing.check_writer().is_ok()
                && let Err(error) = sharing.journal().close(env).await
            {
                tracing::warn!(%error, "the next writer will have to drain the journal");
            }
            sharing.give_up_lease(env).await;
        }
    }

    pub(crate) fn heed(&self, error: &Error) {
        self.sharing.iter().for_each(|sharing| sharing.heed(error));
    }

    /// Whether a new collection may be given that name.
    pub(crate) fn check_nameable(&self, name: &CollectionName) -> Result<()> {
        if name.physical_id().is_some() {
            return Err(ErrorCode::InvalidArgument
                .with(format!("a new collection cannot choose its id: {name}")));
        }
        self.check_writer()
    }

    /// Makes a collection's files, and then runs `naming`, which puts it in the root.
    pub(super) async fn create_named(
        &self,
        env: &impl Env,
        name: &CollectionName,
        catalog: &Catalog,
        naming: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.check_nameable(name)?;
        if let Err(error) = self.create_files(env, catalog).await {
            self.layout.delete(env, catalog.id).await;
            let is_doubt = error.code() == ErrorCode::OutcomeUnknown;
            return Err(if is_doubt { ErrorCode::Io.with(error.message()) } else { error });
        }
        let named = naming.await;
        if let Err(error) = &named
            && !matches!(error.code(), ErrorCode::OutcomeUnknown | ErrorCode::WriterSuperseded)
        {
            self.layout.delete(env, catalog.id).await;
        }
        named
    }

    pub(crate) async fn create_files(&self, env: &impl Env, catalog: &Catalog) -> Result<()> {
        let mut catalog = catalog.clone();
        match &self.sharing {
            Some(sharing) => catalog.store.term = sharing.term(),
            None => self.layout.local_collection(env, catalog.id).prepare().await?,
        }
        Segments::create(env, &self.layout.wal(catalog.id)).await?;
        CasHandle::default().swap(&self.layout.collection(env, catalog.id), &catalog).await
    }
}

impl Registration {
    pub fn info(&self, name: &CollectionName, host: &Host) -> ViewInfo {
        let ViewDefinition {
            source, history, filter, parameters, key, version, lag_budget, ..
        } = self.definition.clone();
        ViewInfo {
            name: name.clone(),
            id: self.generation.id,
            source,
            history,
            filter,
            parameters,
            key,
            version,
            lag_budget,
            declared: host.config.views.contains_key(name),
            rebuilding: self.present_era().is_none()
                || !host.locate(name).is_ok_and(|it| it.info.id == self.generation.id),
            kept_for: self.kept.iter().map(|kept| kept.source).collect(),
            last_rebuild: self.last_rebuild,
        }
    }
}
