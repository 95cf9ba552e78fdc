//! Collections that are being made from another, and that no name leads to yet.

use esker_io::{Env, wal::Position};
use esker_model::{CollectionId, ErrorCode, LostInterval, Result, Timestamp};

use super::Shard;
use crate::{
    catalog::{Catalog, ErasureState, StoreState},
    host::{new_id, purge},
    lock::lock,
};

pub struct Unnamed<'a, E: Env> {
    pub shard: &'a Shard<E>,
    made: Vec<CollectionId>,
}

impl<'a, E: Env> Unnamed<'a, E> {
    pub fn new(shard: &'a Shard<E>) -> Self {
        Self { shard, made: Vec::new() }
    }

    /// The catalog of a new collection that is what `saved` was at `end`, but has no sets yet.
    pub fn plan(&self, saved: &Catalog, end: Timestamp) -> Catalog {
        let host = self.shard.host();
        let durability = host.sharing.as_ref().map(|_| saved.store.durability).unwrap_or_default();
        let lost = saved.store.lost.iter().filter(|it| it.after < it.through && it.through < end);
        // Epochs count anew here.
        let lost = lost.map(|it| LostInterval { epoch: 0, ..*it }).collect();
        let mut new = Catalog {
            id: new_id(self.shard.env()),
            epoch: host.epoch(),
            version: 0,
            sets: Vec::new(),
            anchor: Position::default(),
            known_frames: 0,
            flushed_ts: end,
            view_pins: Default::default(),
            import: None,
            schema_error: None,
            revisit: None,
            erasures: ErasureState { latest: saved.erasures.latest, ..ErasureState::default() },
            store: StoreState { durability, lost, ..StoreState::default() },
            ..saved.clone()
        };
        new.pins.retain(|_, at| *at <= end);
        new.ledger.rewind(end);
        new.schema.rewind(end);
        if let Some(change) = &mut new.schema_change {
            change.target.rewind(end);
            // Other documents may have been live then.
            change.is_checked = new.is_view;
        }
        new
    }

    /// Makes the files of a collection. Until it is named, a crash leaves it to be deleted.
    pub async fn create(&mut self, new: &Catalog) -> Result<()> {
        let (env, host) = (self.shard.env(), self.shard.host());
        self.made.push(new.id);
        lock(&host.names.unfinished).insert(new.id);
        host.create_files(env, new).await?;
        if host.sharing.is_some() {
            self.shard.registrar().await.disown(new.id).await?;
        }
        Ok(())
    }

    /// `named` is how the swap that was to name them ended, or what came in its way.
    pub async fn finish<T>(self, named: &Result<T>) {
        let (env, host) = (self.shard.env(), self.shard.host());
        for id in self.made {
            if named.as_ref().is_err_and(|error| error.code() != ErrorCode::OutcomeUnknown) {
                host.layout.delete(env, id).await;
                // What fails here is tried again in the background.
                let _ = purge(env, host, id).await;
            }
            lock(&host.names.unfinished).remove(&id);
        }
    }
}
