//! Reads of a collection that another core owns.

use std::{cell::RefCell, sync::Arc};

use esker_index::{Access, Read};
use esker_io::Env;
use esker_model::{CollectionId, Result, SnapshotRequest, Timestamp};

use crate::{panics, publication::Publication, read, shard::Shard, snapshot::Snapshot};

/// It keeps nothing open, and no state in memory.
pub struct Visit {
    id: CollectionId,
    publication: RefCell<Option<Arc<Publication>>>,
}

impl Visit {
    pub fn new(id: CollectionId) -> Self {
        Self { id, publication: RefCell::default() }
    }

    /// `None` if the owner must be asked.
    #[inline]
    pub fn try_snapshot(
        &self,
        Shard { env, host, core, .. }: &Shard<impl Env>,
        request: SnapshotRequest<'_>,
        token: Option<&[u8]>,
    ) -> Option<Snapshot> {
        let known = &mut *self.publication.borrow_mut();
        if known.as_ref().is_none_or(|it| it.is_withdrawn()) {
            *known = host.publication(self.id);
        }
        let is_current = |expiry: Timestamp| {
            (expiry == Timestamp::MAX || expiry > env.wall_clock())
                && host.holds_lease(env, Default::default())
        };
        known.as_ref()?.snapshot(*core, (request, token), is_current)
    }

    /// After a panic all reads go to the owner, which alone can read the collection from disk anew.
    #[inline]
    pub fn contain_now<T>(&self, env: &impl Env, read: impl FnOnce() -> T) -> Result<T> {
        panics::catch_now(env, read).inspect_err(|_| self.withdraw())
    }

    pub async fn read_on_helper<T: Send + 'static>(
        &self,
        env: &impl Env,
        read: impl Fn(Access) -> Read<T> + Send + 'static,
    ) -> Result<T> {
        panics::catch(env, read::run_on_helper(env, read)).await.inspect_err(|_| self.withdraw())?
    }

    fn withdraw(&self) {
        self.publication.borrow().iter().for_each(|it| it.withdraw());
    }
}
