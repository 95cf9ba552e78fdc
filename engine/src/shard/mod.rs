//! One core's collections: which are open, and how one is opened and let go.
//!
//! The modules above add the requests that a [`Shard`] answers.

mod agenda;
mod hold;
mod maintainers;
mod slots;
mod unnamed;

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_io::Env;
use esker_model::{CollectionId, CollectionName, ErrorCode, Result};

use self::slots::Opened;
pub use self::{
    hold::Hold,
    maintainers::{Maintainers, Progress, Reached},
    slots::Slots,
    unnamed::Unnamed,
};
use crate::{
    catalog::not_found,
    host::{Disk, Host, Placement, Registrar, purge},
    panics,
};

/// A collection that was evicted while its read waited has this long to open again.
pub const REOPENING: Duration = Duration::from_secs(10);

pub struct Shard<E: Env> {
    pub(crate) env: E,
    pub(crate) host: Arc<Host>,
    pub(crate) disk: Rc<Disk<E>>,
    pub(crate) core: usize,
    pub(crate) slots: Rc<Slots<E>>,
    pub(crate) maintainers: Maintainers,
}

impl<E: Env> Shard<E> {
    #[inline]
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// How many collections are being read from disk.
    pub fn opening(&self) -> usize {
        self.slots.opening()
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

    /// If `work` panics, the collection is closed, and the next request reads it from disk anew.
    pub fn contain<T>(
        &self,
        id: CollectionId,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let caught = panics::catch(&self.env, work);
        async move { caught.await.inspect_err(|panic| self.slots.fail(id, panic))? }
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
                let _ = purge(&self.env, &self.host, id).await;
            }
        }
    }

    pub(crate) fn env(&self) -> &E {
        &self.env
    }

    pub(crate) async fn registrar(&self) -> Registrar<'_, E> {
        Registrar::lock(&self.host, &self.env).await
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
