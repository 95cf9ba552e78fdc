//! The files of a collection's sets, on the local disk or in a shared store.

use std::{cell::Cell, io::Write, rc::Rc, sync::Arc};

use esker_index::{ExtentSet, SetSummary};
use esker_io::{Env, Lane, LocalStore};
use esker_model::{Result, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{attachment::Attachment, context::Context};
use crate::{
    catalog::{SetEntry, set_name},
    store::PARALLEL_REQUESTS,
};

/// A durable set that no catalog names yet.
pub struct NewSet {
    pub entry: SetEntry,
    pub set: Arc<ExtentSet>,
    pub is_empty: bool,
    pub reaped: Timestamp,
}

pub(super) enum Home<E> {
    Local(LocalStore<E>),
    Shared(Rc<Attachment<E>>),
}

pub struct SetFiles<E> {
    context: Rc<Context<E>>,
    pub(super) home: Home<E>,
    sequence: Cell<u64>,
    /// A superseded writer deletes nothing.
    pub(super) is_superseded: Cell<bool>,
}

impl<E: Env> SetFiles<E> {
    pub(super) fn new(context: Rc<Context<E>>, home: Home<E>, last_sequence: u64) -> Self {
        Self { context, home, sequence: last_sequence.into(), is_superseded: false.into() }
    }

    /// Makes a set durable under a name of its own. `build` is given the salt.
    pub async fn write(
        &self,
        lane: Lane,
        build: impl FnOnce(u64, &mut dyn Write) -> Result<SetSummary> + Clone + Send + 'static,
    ) -> Result<NewSet> {
        let salt = self.context.env.random();
        self.write_salted(lane, salt, move |out| build(salt, out)).await
    }

    pub async fn write_salted(
        &self,
        lane: Lane,
        salt: u64,
        fill: impl FnOnce(&mut dyn Write) -> Result<SetSummary> + Clone + Send + 'static,
    ) -> Result<NewSet> {
        self.context.host.check_writer()?;
        loop {
            let (name, fill) =
                (set_name(self.context.host.epoch(), self.next_sequence()), fill.clone());
            let written = async {
                let created = match &self.home {
                    Home::Local(store) => store.create(&name, lane, fill).await?,
                    Home::Shared(attachment) => {
                        attachment.holdings.stage(&name, lane, fill).await?
                    }
                };
                let Some(SetSummary { bytes, is_empty, reaped }) = created else { return Ok(None) };
                let entry = SetEntry { name: name.clone(), salt, bytes, commit_ts: None };
                let set = self.open(&entry, lane).await?;
                if let Some(attachment) = self.attachment() {
                    attachment.upload(&name, &set).await?;
                }
                Ok(Some(NewSet { set, entry, is_empty, reaped }))
            };
            match written.await {
                Ok(Some(new)) => return Ok(new),
                Ok(None) => {}
                Err(error) => {
                    self.delete(&name).await;
                    return Err(error);
                }
            }
        }
    }

    pub async fn open(&self, entry: &SetEntry, lane: Lane) -> Result<Arc<ExtentSet>> {
        let (file, place) = match &self.home {
            Home::Local(store) => (store.map(&entry.name).await?, store.locate(&entry.name)),
            Home::Shared(it) => (it.holdings.map(entry).await?, it.locate_set(&entry.name)),
        };
        entry.open(&self.context.env, lane, place, file).await
    }

    /// Opens those that are not `known`, several at a time.
    pub async fn open_all(
        &self,
        entries: &[SetEntry],
        known: impl Fn(&SetEntry) -> Option<Arc<ExtentSet>>,
    ) -> Result<Vec<Arc<ExtentSet>>> {
        let open = async |entry| match known(entry) {
            Some(set) => Ok(set),
            None => self.open(entry, Lane::Query).await,
        };
        stream::iter(entries).map(open).buffered(PARALLEL_REQUESTS).try_collect().await
    }

    /// For a set that no catalog on disk can name.
    pub async fn delete(&self, name: &str) {
        let store = match &self.home {
            _ if self.is_superseded.get() => return,
            Home::Shared(attachment) => return attachment.holdings.abandon(name),
            Home::Local(store) => store,
        };
        if let Err(error) = store.delete(name).await {
            tracing::warn!(%error, "an unused set stays until its collection is opened again");
        }
    }

    /// With a shared store.
    #[inline]
    pub(crate) fn attachment(&self) -> Option<&Rc<Attachment<E>>> {
        if let Home::Shared(attachment) = &self.home { Some(attachment) } else { None }
    }

    /// Numbers sets and versions of the catalog alike.
    pub(super) fn next_sequence(&self) -> u64 {
        if let Some(attachment) = self.attachment() {
            return attachment.next_sequence();
        }
        self.sequence.update(|sequence| sequence + 1);
        self.sequence.get()
    }
}
