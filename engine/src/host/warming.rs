//! Keeps a standby's cache filled with the files of the collections that the writer has open.
//!
//! It opens no collection and keeps no record. A file that is deleted meanwhile is no longer wanted.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use esker_io::Env;
use esker_model::{CollectionId, Result};
use tokio::sync::Mutex;

use super::state::Host;
use crate::store::{InUse, Sharing, clear_copies, fill_copy};

const CHECK: Duration = Duration::from_millis(250);

/// Its task ends when it is dropped.
pub struct Warmer<E> {
    env: E,
    sharing: Arc<Sharing>,
    wanted: RefCell<InUse>,
    is_paused: Cell<bool>,
    /// Held while copies are removed.
    clearing: Mutex<()>,
}

impl<E: Env> Warmer<E> {
    pub fn start(env: &E, host: &Host) -> Rc<Self> {
        let warmer = Rc::new(Self {
            env: env.clone(),
            sharing: Arc::clone(host.sharing()),
            wanted: RefCell::default(),
            is_paused: false.into(),
            clearing: ().into(),
        });
        env.spawn(Self::run(env.clone(), Rc::downgrade(&warmer)));
        warmer
    }

    pub fn want(&self, in_use: &InUse) {
        self.wanted.borrow_mut().clone_from(in_use);
    }

    /// While it is paused it adds and removes no file, since a writer may be using the cache.
    pub async fn pause(&self, is_paused: bool) {
        self.is_paused.set(is_paused);
        drop(self.clearing.lock().await);
    }

    async fn run(env: E, this: Weak<Self>) {
        let mut done = InUse::new();
        while let Some(warmer) = this.upgrade() {
            let wanted = warmer.wanted.borrow().clone();
            for (&id, &mark) in &wanted {
                if done.get(&id) != Some(&mark) && warmer.warm(id).await == Ok(true) {
                    done.insert(id, mark);
                }
            }
            // What has become of a collection since it was last open: it may have been dropped.
            for id in Vec::from_iter(done.keys().copied().filter(|id| !wanted.contains_key(id))) {
                if warmer.clear(id).await == Ok(true) {
                    done.remove(&id);
                }
            }
            drop(warmer);
            env.sleep(CHECK).await;
        }
    }

    /// False if it has been paused.
    async fn warm(&self, id: CollectionId) -> Result<bool> {
        if self.is_paused.get() {
            return Ok(false);
        }
        let Self { env, sharing, .. } = self;
        let place = sharing.place(env, id);
        let (_, catalog) = place.read_catalog().await?;
        let fill = async {
            for file in catalog.files() {
                let is_wanted = || !self.is_paused.get();
                fill_copy(env, &sharing.cache, (&place, &catalog, file), is_wanted).await?;
            }
            Ok(())
        };
        // An erasure may have replaced a file while it was fetched.
        let (filled, cleared): (Result<()>, _) = (fill.await, self.clear(id).await);
        filled.and(cleared)
    }

    async fn clear(&self, id: CollectionId) -> Result<bool> {
        if self.is_paused.get() {
            return Ok(false);
        }
        let (_, catalog) = self.sharing.place(&self.env, id).read_catalog().await?;
        let _clearing = self.clearing.lock().await;
        if self.is_paused.get() {
            return Ok(false);
        }
        clear_copies(&self.env, &self.sharing.cache, id, Some(&catalog)).await;
        Ok(true)
    }
}
