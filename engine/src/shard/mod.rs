//! The requests that one core answers for the collections placed on it.

mod agenda;
mod hold;
mod reaper;
mod recovery;
mod slots;
mod succession;
mod ticker;

use std::{
    collections::BTreeMap,
    rc::{Rc, Weak},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_io::Env;
use esker_model::{
    Activity, AliasStatus, BackupOptions, BackupReport, CollectionGauges, CollectionId,
    CollectionInfo, CollectionName, CollectionOptions, CollectionStatus, ErrorCode, ReadOptions,
    Restore, RestoreReport, Result, StoreUrl,
};

pub use self::hold::Hold;
use self::slots::{Opened, Slots};
use crate::{
    Collection, Host, Placement, Snapshot, Views,
    disk::Disk,
    names::{Registrar, not_found},
    panics,
    store::{self, Restoration},
    view::{Maintainers, Registry, ViewReader},
};

/// A collection that was evicted while its read waited has this long to open again.
const REOPENING: Duration = Duration::from_secs(10);

pub struct Shard<E: Env> {
    env: E,
    host: Arc<Host>,
    pub(crate) disk: Rc<Disk<E>>,
    core: usize,
    slots: Rc<Slots<E>>,
    pub(crate) maintainers: Maintainers,
}

impl<E: Env> Shard<E> {
    pub fn start(env: E, host: Arc<Host>, core: usize) -> Rc<Self> {
        let disk = Rc::new(Disk::new(env.clone(), Arc::clone(&host)));
        let shard = Rc::new_cyclic(|shard: &Weak<Self>| {
            let shard = shard.clone();
            let attend =
                move |name: &_| shard.upgrade().iter().for_each(|it| it.views().attend(name));
            let slots = Slots::new(env.clone(), Arc::clone(&host), Rc::clone(&disk), core, attend);
            Self { env, host, disk, core, slots, maintainers: Maintainers::default() }
        });
        shard.env.spawn(ticker::run(Rc::clone(&shard)));
        if shard.host.sharing.is_some() {
            shard.env.spawn(recovery::run(Rc::clone(&shard)));
        }
        if core == 0 {
            store::watch(&shard.env, &shard.host);
        }
        // A crash may have left a backlog, which a hybrid history must take while it is young.
        for view in shard.host.list_views() {
            if shard.host.core_of(&view.name) == Some(core) {
                shard.maintainers.attend(&shard, &view.name);
            }
        }
        shard
    }

    #[inline]
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    pub fn views<'a>(self: &'a Rc<Self>) -> Views<'a, E> {
        Views(self)
    }

    /// With what its maintainer knows, if the collection is a view.
    pub fn status(self: &Rc<Self>, collection: &Collection<E>) -> CollectionStatus {
        CollectionStatus { view: self.views().status(collection), ..collection.status() }
    }

    /// What this core's collections have done, and how the open ones stand, by name.
    pub fn figures(&self) -> (Activity, BTreeMap<String, CollectionGauges>) {
        let gauges = |collection: Rc<Collection<E>>| {
            let (name, mut gauges) = (&collection.info().name, collection.gauges());
            if let Some(progress) = self.maintainers.find(name) {
                gauges.view_lag_seconds = progress.lag(self.env.uptime()).as_secs_f64();
                gauges.is_failing |= progress.trouble.borrow().is_some();
            }
            (name.to_string(), gauges)
        };
        let gauges = self.slots.open_collections().into_iter().map(gauges).collect();
        (self.disk.activity.borrow().clone(), gauges)
    }

    /// How many collections are being read from disk.
    pub fn opening(&self) -> usize {
        self.slots.opening()
    }

    /// The collection may be placed on any core.
    pub async fn create(
        &self,
        name: CollectionName,
        options: &CollectionOptions,
    ) -> Result<CollectionInfo> {
        options.check()?;
        if self.host.locate(&name).is_err() {
            self.disk.request(0).await?;
        }
        let info = self.registrar().await.create(name, options).await?;
        self.registry().declare().await;
        Ok(info)
    }

    /// `placement` must be on this core. Hold the result no longer than a request takes, and ask
    /// again once it is not [open](Collection::is_open).
    pub async fn open(self: &Rc<Self>, placement: &Placement, deadline: Duration) -> Opened<E> {
        assert_eq!(placement.core, self.core, "a collection is opened on its own core");
        self.slots.open(&placement.info, deadline).await
    }

    /// As [`open`](Self::open), but follows a name that is pointed elsewhere meanwhile, as that of
    /// a view is by a rebuild.
    pub async fn open_current(
        self: &Rc<Self>,
        mut placement: Placement,
        deadline: Duration,
    ) -> Opened<E> {
        loop {
            match self.open(&placement, deadline).await {
                Err(error) if error.code() == ErrorCode::CollectionNotFound => {
                    let now = self.locate_here(&placement.info.name)?;
                    placement =
                        Some(now).filter(|it| it.info.id != placement.info.id).ok_or(error)?;
                }
                opened => return opened,
            }
        }
    }

    /// Opens the collection, and waits for the snapshot that a read asks for. A view is found by its
    /// name, since a rebuild may replace it meanwhile.
    pub async fn snapshot(
        self: &Rc<Self>,
        placement: &Placement,
        read: &ReadOptions,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        if self.host.names.view(&placement.info.name).is_some() {
            return self
                .view_reader()
                .snapshot(&placement.info.name.alias(), read, token, deadline)
                .await;
        }
        let collection = self.open(placement, deadline.max(self.env.uptime() + REOPENING)).await?;
        let snapshot = collection.snapshot(read, token, deadline).await?;
        Ok((collection, snapshot))
    }

    /// Keeps the snapshot that `read` asks for readable, whatever the retention says.
    pub async fn hold(
        self: &Rc<Self>,
        collection: &Collection<E>,
        read: &ReadOptions,
        deadline: Duration,
    ) -> Result<Hold<E>> {
        read.as_of.iter().try_for_each(|moment| collection.check_existed(moment))?;
        let own = Placement { info: collection.info().clone(), core: self.core };
        let (collection, snapshot) = match self.snapshot(&own, read, None, deadline).await {
            Err(refusal) => {
                let keeper =
                    self.keeper_of_snapshot(collection, read, None).await.ok_or(refusal)?;
                self.snapshot(&keeper, read, None, deadline).await?
            }
            Ok(found) => found,
        };
        if collection.holds().oldest().is_none() {
            self.slots.check_room_to_hold()?;
        }
        Ok(Hold::new(collection, snapshot.at()))
    }

    /// If `work` panics, the collection is closed, and the next request reads it from disk anew.
    pub fn contain<T>(
        &self,
        id: CollectionId,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let caught = panics::catch(&self.env, work);
        async move { caught.await.inspect_err(|panic| self.slots.fail(id, panic))? }
    }

    /// Makes the collection that a snapshot import fills, and gives it as `name@id`. An unfinished
    /// import with the same `label` and options is resumed, and any other is dropped. If the name
    /// has a core, it must be this one.
    pub async fn begin_import(
        self: &Rc<Self>,
        name: &CollectionName,
        options: &CollectionOptions,
        label: Option<&str>,
    ) -> Result<CollectionInfo> {
        options.check()?;
        self.disk.request(0).await?;
        loop {
            let begun = self.registrar().await.begin_import(name, options, label).await?;
            match begun {
                Ok(id) => return Ok(CollectionInfo { name: name.with_id(id), id }),
                Err(other) => match self.host.locate(&name.with_id(other))? {
                    placement if placement.core == self.core => {
                        self.drop_collection(&placement).await?
                    }
                    _ => return Err(ErrorCode::Unavailable.with("another import has just begun")),
                },
            }
        }
    }

    /// Points the name, which must be on this core, at another of its collections: by default, the
    /// one that it last left.
    pub async fn repoint(
        self: &Rc<Self>,
        name: &CollectionName,
        to: Option<CollectionId>,
    ) -> Result<AliasStatus> {
        self.host.check_writer()?;
        let alias = self.host.names.alias(name).ok_or_else(|| not_found(name))?;
        alias.refuse_view(name)?;
        let none =
            || ErrorCode::NotFound.with(format!("{name} has pointed to no other collection"));
        let id = to.or(alias.former.last().copied()).ok_or_else(none)?;
        let frontier = {
            let target = self.open_named(&name.with_id(id), Duration::ZERO).await?;
            let writable = target.catalog().check_writable();
            writable.map_err(|it| ErrorCode::InvalidArgument.with(it.message()))?;
            (target.watch().frontier(), target.clock())
        };
        let repointed = async {
            let mut registrar = self.registrar().await;
            self.host.locate(&name.with_id(id))?;
            registrar.repoint(&name.alias(), id, frontier, Vec::new()).await?;
            self.host.alias(name)
        };
        let repointed = repointed.await;
        self.registry().declare().await;
        self.views().restart(&name.alias()).await;
        repointed
    }

    /// As [`drop_collection`](Self::drop_collection), and also for a name that points nowhere yet.
    pub async fn drop_named(self: &Rc<Self>, name: &CollectionName) -> Result<()> {
        let alias = self.host.alias(name)?;
        let id =
            name.physical_id().or(alias.id).or(alias.importing).or(alias.former.last().copied());
        let mut placement = self.locate_here(&name.with_id(id.ok_or_else(|| not_found(name))?))?;
        placement.info.name = name.clone();
        self.drop_collection(&placement).await
    }

    /// Drops all the collections of a name, or the one whose id it has. `placement` must be on this
    /// core.
    pub async fn drop_collection(self: &Rc<Self>, placement: &Placement) -> Result<()> {
        assert_eq!(placement.core, self.core, "a collection is dropped on its own core");
        let (info, mut unnamed) = (&placement.info, Vec::new());
        self.views().release(info).await;
        let registrar = self.registrar().await;
        // A rebuild may have replaced the collection behind a view's name meanwhile.
        let view = self.host.names.view(&info.name).and(self.locate_here(&info.name).ok());
        let outcome =
            registrar.unname(view.as_ref().map_or(info, |it| &it.info), &mut unnamed).await;
        self.discard(&info.name, unnamed, outcome.is_ok()).await;
        self.maintainers.find(&info.name).inspect(|maintainer| maintainer.urge());
        outcome
    }

    /// `placement` must be on this core. A view stands for its source.
    pub async fn back_up(
        self: &Rc<Self>,
        placement: &Placement,
        to: &StoreUrl,
        options: BackupOptions,
        deadline: Duration,
    ) -> Result<BackupReport> {
        store::back_up(self, placement, to, options, deadline).await
    }

    /// Points `name` at a new collection. If the name has a core, it must be this one.
    pub async fn restore(
        self: &Rc<Self>,
        name: &CollectionName,
        restore: &Restore,
    ) -> Result<RestoreReport> {
        Restoration { shard: self, name }.run(restore).await
    }

    /// Closes collections that the root no longer names, and deletes them if that `is_certain`.
    pub(crate) async fn discard(
        self: &Rc<Self>,
        name: &CollectionName,
        unnamed: impl IntoIterator<Item = CollectionId>,
        is_certain: bool,
    ) {
        for id in unnamed {
            self.slots.vacate(id, not_found(name)).await;
            self.host.obligations.forget(id);
            if is_certain {
                self.host.layout.delete(&self.env, id).await;
                // What fails here is tried again in the background.
                let _ = store::bury(&self.env, &self.host, id).await;
            }
        }
    }

    /// Commits what was admitted, then ships, flushes and closes every collection.
    pub async fn stop(self: &Rc<Self>) {
        if let Err(error) = recovery::recover_all(self).await {
            tracing::warn!(%error, "stopping with commits that the store may lack");
        }
        self.host.sharing.iter().for_each(|sharing| sharing.is_stopping.store(true, Relaxed));
        self.slots.stop().await;
        self.maintainers.stop().await;
        self.host.note_stopped(&self.env).await;
    }

    pub(crate) fn env(&self) -> &E {
        &self.env
    }

    pub(crate) fn view_reader<'a>(self: &'a Rc<Self>) -> ViewReader<'a, E> {
        ViewReader(self)
    }

    pub(crate) async fn registrar(&self) -> Registrar<'_, E> {
        Registrar::lock(&self.host, &self.env).await
    }

    pub(crate) fn registry(&self) -> Registry<'_, E> {
        Registry { host: &self.host, env: &self.env }
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.slots.check_running()
    }

    pub(crate) fn locate_here(&self, name: &CollectionName) -> Result<Placement> {
        let moved = || ErrorCode::Unavailable.with(format!("{name} has just been made anew"));
        Some(self.host.locate(name)?).filter(|it| it.core == self.core).ok_or_else(moved)
    }

    pub(crate) async fn open_named(
        self: &Rc<Self>,
        name: &CollectionName,
        deadline: Duration,
    ) -> Opened<E> {
        self.open_current(self.locate_here(name)?, deadline.max(self.env.uptime() + REOPENING))
            .await
    }
}
