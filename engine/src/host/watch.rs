//! A daemon's own tasks: renewing its lease or following the root, bounding the cache, and deleting for the collections
//! that are not open.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_io::Env;
use esker_model::{CollectionId, Result, Timestamp};

use super::{claim::Claim, registrar::Registrar, state::Host};
use crate::{
    catalog::{Catalog, Phase, parse_file_name},
    lock::lock,
    store,
    store::{Place, Readers, Sharing, Survey, clear_copies, copy_owner},
};

/// A writer renews its lease at least this often, and so soon learns of a successor.
const ROOT_CHECK: Duration = Duration::from_secs(1);
const CLOSING_CHECK: Duration = Duration::from_millis(50);
const CACHE_CHECK: Duration = Duration::from_millis(100);
const JOURNAL_CHECK: Duration = Duration::from_millis(500);
const SWEEP_CHECK: Duration = Duration::from_secs(2);

/// For one core of the daemon.
pub fn watch<E: Env>(env: &E, host: &Arc<Host>) {
    let Some(sharing) = host.sharing.clone() else { return };
    let watcher = std::rc::Rc::new(Watcher { env: env.clone(), host: Arc::clone(host), sharing });
    let (for_root, for_cache) = (watcher.clone(), watcher.clone());
    env.spawn(async move { for_root.watch_root().await });
    env.spawn(async move { for_cache.bound_cache().await });
    if let Some(journal) = watcher.sharing.journal.clone() {
        let (sharing, for_journal) = (Arc::clone(&watcher.sharing), watcher.clone());
        env.spawn(journal.upload(env.clone(), move |error| sharing.heed(error)));
        env.spawn(async move { for_journal.tidy_journal().await });
    }
    if watcher.sharing.is_standby {
        let for_fences = watcher.clone();
        env.spawn(async move { for_fences.fence_all().await });
    }
    env.spawn(async move { watcher.sweep_the_closed().await });
}

/// Swaps in the last catalog of a collection that the root has dropped, and deletes what no reader
/// holds. True once nothing is left but that catalog and the fences.
pub async fn purge(env: &impl Env, host: &Host, id: CollectionId) -> Result<bool> {
    purge_for(env, host, id, Readers::Heeded).await
}

pub(super) async fn purge_for(
    env: &impl Env,
    host: &Host,
    id: CollectionId,
    readers: Readers,
) -> Result<bool> {
    let Some(sharing) = &host.sharing else { return Ok(true) };
    sharing.check_writer()?;
    if sharing.handoff(id).has_instance.load(Relaxed) {
        return Ok(false);
    }
    let place = &sharing.place(env, id);
    clear_copies(env, &sharing.cache, id, None).await;
    let catalog = (Claim { env, host, sharing, place }).purge().await?;
    sweep(host, sharing, place, &catalog, readers).await
}

/// Whether a collection that has no instance was left open. If not, it deletes what readers have
/// let go of meanwhile.
pub async fn needs_recovery(env: &impl Env, host: &Host, id: CollectionId) -> Result<bool> {
    let Some(sharing) = &host.sharing else { return Ok(false) };
    let (place, handoff) = (sharing.place(env, id), sharing.handoff(id));
    let sequence = handoff.last_sequence();
    let (_, catalog) = place.read_catalog().await?;
    // An instance that came meanwhile has swapped the catalog since.
    if catalog.store.phase == Phase::Open || handoff.last_sequence() != sequence {
        return Ok(true);
    }
    lock(&sharing.unrecovered).remove(&id);
    if !catalog.store.retired.is_empty()
        && sweep(host, sharing, &place, &catalog, Readers::Heeded).await != Ok(true)
    {
        lock(&sharing.unswept).insert(id);
    }
    Ok(false)
}

/// `catalog` is closed or dropped, so no set that is older than it can still be named.
async fn sweep(
    host: &Host,
    sharing: &Sharing,
    place: &Place<impl Env>,
    catalog: &Catalog,
    readers: Readers,
) -> Result<bool> {
    let is_newer = |name: &str| {
        catalog.store.phase != Phase::Dropped
            && parse_file_name(name) > Some((catalog.epoch, catalog.version))
    };
    let survey = Survey::take(place, catalog).await?;
    sharing.check_writer()?;
    let swept = store::sweep(survey, place, (host.epoch(), readers), is_newer).await?;
    sharing.handoff(place.id).retained_bytes.store(swept.retained_bytes, Relaxed);
    Ok(swept.is_complete)
}

impl Host {
    /// Removes the cached copies of collections that have no name, and those of any other that `is_stale`.
    pub(super) async fn scrub_copies(
        &self,
        env: &impl Env,
        is_stale: impl Fn(CollectionId, &str) -> bool,
    ) -> Result<()> {
        let Some(sharing) = &self.sharing else { return Ok(()) };
        let mut copies = sharing.cache.list(env).await?;
        let kept = Registrar::lock(self, env).await.kept();
        let is_doomed = |(id, file): (_, &str)| !kept.contains(&id) || is_stale(id, file);
        copies.retain(|copy| copy_owner(copy).is_some_and(is_doomed));
        sharing.cache.remove_for_good(env, &copies).await
    }
}

struct Watcher<E> {
    env: E,
    host: Arc<Host>,
    sharing: Arc<Sharing>,
}

impl<E: Env> Watcher<E> {
    /// False once the daemon stops.
    async fn rest(&self, span: Duration) -> bool {
        self.env.sleep(span).await;
        !self.sharing.is_stopping.load(Relaxed)
    }

    async fn watch_root(&self) {
        let Self { env, host, sharing } = self;
        let period = || match sharing.follows {
            true => host.config.store.poll_interval,
            false => ROOT_CHECK.min(host.config.store.lease / 4),
        };
        let mut cleared = BTreeMap::new();
        while self.rest(period()).await {
            let outcome = match sharing.follows {
                true => {
                    async {
                        host.refresh(env).await?;
                        self.clear_erased(&mut cleared).await
                    }
                    .await
                }
                false => sharing.renew_lease(env).await,
            };
            if !sharing.follows && sharing.check_writer().is_err() {
                return self.make_way().await;
            }
            match (std::mem::replace(&mut *lock(&sharing.trouble), outcome.clone().err()), outcome)
            {
                (None, Err(error)) => tracing::warn!(%error, "cannot read the store; will retry"),
                (Some(_), Ok(())) => tracing::info!("the store answers again"),
                _ => {}
            }
        }
    }

    async fn tidy_journal(&self) {
        while self.rest(JOURNAL_CHECK).await && self.sharing.check_writer().is_ok() {
            self.succeeds(self.sharing.journal().tidy(&self.env).await.map(|()| true));
        }
    }

    /// A standby does this while it serves, so that a failover takes no longer with many collections.
    async fn fence_all(&self) {
        let Self { env, host, sharing } = self;
        let ids: BTreeSet<_> = host.root.lock().await.root.ids().collect();
        while let Err(error) = sharing.fence_all(env, host, ids.clone()).await {
            sharing.heed(&error);
            if sharing.check_writer().is_err() || !self.rest(SWEEP_CHECK).await {
                return;
            }
            tracing::warn!(%error, "has not taken every collection over yet");
        }
    }

    /// Drops the copies that an erasure has left behind, of collections that are closed too.
    async fn clear_erased(&self, cleared: &mut BTreeMap<CollectionId, Timestamp>) -> Result<()> {
        let (erased, mut catalogs) =
            (BTreeMap::from_iter(self.host.names.erased()), BTreeMap::new());
        if erased == *cleared {
            return Ok(());
        }
        for (&id, _) in erased.iter().filter(|&(id, at)| cleared.get(id) != Some(at)) {
            catalogs.insert(id, self.sharing.place(&self.env, id).read_catalog().await?.1);
        }
        let named = BTreeMap::from_iter(catalogs.iter().map(|(id, it)| (*id, it.file_names())));
        let is_stale = |id, file: &str| named.get(&id).is_some_and(|files| !files.contains(file));
        self.host.scrub_copies(&self.env, is_stale).await?;
        *cleared = erased;
        Ok(())
    }

    /// Lets a successor begin as soon as every collection has shipped what it could.
    async fn make_way(&self) {
        lock(&self.sharing.trouble).take();
        while self.rest(CLOSING_CHECK).await {
            if !self.sharing.has_instances() {
                return self.sharing.give_up_lease(&self.env).await;
            }
        }
    }

    async fn bound_cache(&self) {
        let (mut seen_bytes, mut due) = (0, Duration::ZERO);
        while self.rest(CACHE_CHECK).await {
            let used_bytes = self.sharing.cache.used_bytes();
            // Others fill the disk too.
            if used_bytes == seen_bytes && self.env.uptime() < due {
                continue;
            }
            (seen_bytes, due) = (used_bytes, self.env.uptime() + SWEEP_CHECK);
            if let Err(error) = self.sharing.cache.trim(&self.env).await {
                tracing::warn!(%error, "cannot evict from the cache");
                self.rest(SWEEP_CHECK).await;
            }
        }
    }

    async fn sweep_the_closed(&self) {
        // An upload that has failed may still arrive, so a dropped collection is swept once more.
        let mut last_sweeps = BTreeMap::new();
        while self.rest(SWEEP_CHECK).await && self.sharing.check_writer().is_ok() {
            let dropped = Registrar::lock(&self.host, &self.env).await.dropped().await;
            for id in dropped {
                let now = self.env.uptime();
                if last_sweeps.get(&id).is_some_and(|&due| now < due)
                    || !self.succeeds(purge(&self.env, &self.host, id).await)
                {
                    continue;
                }
                if last_sweeps.remove(&id).is_none() {
                    last_sweeps.insert(id, now + self.host.config.store.timeout);
                } else {
                    Registrar::lock(&self.host, &self.env).await.purged(id);
                    self.sharing.forget(id);
                }
            }
            let unswept = std::mem::take(&mut *lock(&self.sharing.unswept));
            for id in unswept {
                if !self.succeeds(self.sweep_if_closed(id).await) {
                    lock(&self.sharing.unswept).insert(id);
                }
            }
        }
    }

    async fn sweep_if_closed(&self, id: CollectionId) -> Result<bool> {
        let place = self.sharing.place(&self.env, id);
        match place.read_catalog().await?.1 {
            catalog if catalog.store.phase != Phase::Closed => Ok(true),
            catalog => sweep(&self.host, &self.sharing, &place, &catalog, Readers::Heeded).await,
        }
    }

    fn succeeds(&self, outcome: Result<bool>) -> bool {
        outcome.unwrap_or_else(|error| {
            self.sharing.heed(&error);
            tracing::debug!(%error, "cannot delete; will retry");
            false
        })
    }
}
