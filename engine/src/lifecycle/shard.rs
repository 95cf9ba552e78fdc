//! Starts and stops a core.

use std::{
    rc::{Rc, Weak},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use esker_io::Env;

use super::{
    recovery::{self, Scope},
    ticker,
};
use crate::{
    host::{Disk, Host, watch},
    shard::{Maintainers, Shard, Slots},
};

/// For unpacked bodies, in all and on one core. It is part of what the daemon needs beside its budget.
const CACHE_BYTES: usize = 32 << 20;
const MAX_CORE_CACHE_BYTES: usize = 16 << 20;

impl<E: Env> Shard<E> {
    pub fn start(env: E, host: Arc<Host>, core: usize) -> Rc<Self> {
        esker_index::cache_bodies(MAX_CORE_CACHE_BYTES.min(CACHE_BYTES / host.cores()));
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
            watch(&shard.env, &shard.host);
        }
        // A crash may have left a backlog, which a hybrid history must take while it is young.
        for view in shard.host.list_views() {
            if shard.host.core_of(&view.name) == Some(core) {
                shard.maintainers.attend(&shard, &view.name);
            }
        }
        shard
    }

    /// Commits what was admitted, then ships, flushes and closes every collection.
    pub async fn stop(self: &Rc<Self>) {
        if let Err(error) = recovery::recover_all(self, Scope::OwnWals).await {
            tracing::warn!(%error, "stopping with commits that the store may lack");
        }
        self.host.sharing.iter().for_each(|sharing| sharing.is_stopping.store(true, Relaxed));
        self.slots.stop().await;
        self.maintainers.stop().await;
        self.host.note_stopped(&self.env).await;
    }
}
