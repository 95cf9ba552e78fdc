//! Gives a read its snapshot, of a collection or of a view.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{Indexes, ReadOptions, Result, SnapshotRequest};

use crate::{
    collection::Collection,
    host::Placement,
    shard::{Hold, REOPENING, Shard},
    snapshot::Snapshot,
};

impl<E: Env> Shard<E> {
    /// The snapshot that a read asks for, of a collection or a view, unless it would have to wait.
    #[inline]
    pub fn try_snapshot<'a>(
        self: &Rc<Self>,
        collection: &Collection<E>,
        read: impl Into<SnapshotRequest<'a>>,
        token: Option<&[u8]>,
    ) -> Result<Option<Snapshot>> {
        match collection.is_view() {
            true => self.view_reader().try_snapshot(collection, read.into(), token),
            false => collection.try_own_snapshot(read.into(), token),
        }
    }

    /// Opens the collection, and waits for the snapshot that a read asks for. A view is found by its
    /// name, since a rebuild may replace it meanwhile.
    pub async fn snapshot<'a>(
        self: &Rc<Self>,
        placement: &Placement,
        read: impl Into<SnapshotRequest<'a>>,
        token: Option<&[u8]>,
        deadline: Duration,
    ) -> Result<(Rc<Collection<E>>, Snapshot)> {
        if self.host.names.view(&placement.info.name).is_some() {
            return self
                .view_reader()
                .snapshot(&placement.info.name.alias(), read.into(), token, deadline)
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
        // A follower may keep the snapshot in a delta that it has retired, and so no longer indexes.
        let request = read.using(if self.host.follows() { Indexes::ALL } else { Indexes::NONE });
        let (collection, snapshot) = match self.snapshot(&own, request, None, deadline).await {
            Err(refusal) => {
                let keeper =
                    self.keeper_of_snapshot(collection, read, None).await.ok_or(refusal)?;
                self.snapshot(&keeper, request, None, deadline).await?
            }
            Ok(found) => found,
        };
        if collection.holds().oldest().is_none() {
            self.slots.check_room_to_hold()?;
        }
        Ok(Hold::new(collection, snapshot.at()))
    }
}
