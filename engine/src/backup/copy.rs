//! Makes collections from those of a backup, cut back to a moment. No name leads to them yet.

use std::{io::Write, rc::Rc, sync::Arc};

use esker_index::{Build, Chain, ExtentSet, Garbage, Input, SetSummary, Source, on_helper};
use esker_io::{Env, Lane, wal::Position};
use esker_model::{
    CollectionId, CollectionInfo, CollectionName, ErrorCode, FieldReader, LostInterval, Result,
    Timestamp, interrupt,
};

use super::repository::{Backup, Repository};
use crate::{
    catalog::{Catalog, SetEntry, StoreState},
    host::{new_id, purge},
    instance::{CatalogKeeper, Context},
    lock::lock,
    panics,
    shard::Shard,
    store::{Announcer, Versions},
    view::Cutoff,
};

/// What a copy leaves out.
#[derive(Clone, Copy)]
pub enum Cut {
    Nothing,
    CommitsAbove(Timestamp),
    /// Of a history view.
    Revisions(Cutoff),
}

impl Cut {
    /// For helper threads.
    fn garbage(self, set: &ExtentSet) -> Result<Garbage> {
        on_helper(|_| match self {
            Self::Nothing => Ok(Garbage::default()),
            Self::CommitsAbove(end) => Garbage::above(set, end),
            Self::Revisions(cutoff) => Garbage::of_keys(set, |key| cutoff.excludes(key)),
        })
    }

    /// Writes what is left of the last set of `chain`.
    fn write(
        self,
        chain: &[Arc<ExtentSet>],
        reader: &FieldReader,
        salt: u64,
        out: &mut dyn Write,
    ) -> Result<SetSummary> {
        let last = chain.len() - 1;
        let mut supersessions = on_helper(|_| Chain(chain).supersessions_from(last..last + 1))?;
        if let Self::CommitsAbove(end) = self {
            supersessions.retain(|record| record.at <= end);
        }
        let input = Input { source: &*chain[last], garbage: self.garbage(&chain[last])? };
        Build { inputs: vec![input], supersessions, reader, salt }.write(out)
    }
}

pub struct Copier<'a, E: Env> {
    shard: &'a Shard<E>,
    repository: &'a Repository<'a, E>,
    /// The name and the nonce of its records in the backup.
    reader: Option<(String, u64)>,
    records: Vec<Announcer<E>>,
    made: Vec<CollectionId>,
}

impl<'a, E: Env> Copier<'a, E> {
    pub fn new(
        shard: &'a Shard<E>,
        repository: &'a Repository<'a, E>,
        reader: Option<(String, u64)>,
    ) -> Self {
        Self { shard, repository, reader, records: Vec::new(), made: Vec::new() }
    }

    /// If the backup has not been removed when this returns, its sets stay until the end.
    pub async fn attach(&mut self, backup: &Backup) -> Result<()> {
        let Some((name, nonce)) = &self.reader else { return Ok(()) };
        for &Catalog { id, version, .. } in backup.catalogs() {
            let readers = &self.repository.place(id).readers;
            let record = Announcer::new(self.shard.env(), readers, name.clone(), *nonce);
            self.records
                .push_mut(record)
                .announce(Versions { oldest: version, newest: version })
                .await?;
        }
        Ok(())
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
            store: StoreState { durability, lost, ..StoreState::default() },
            ..saved.clone()
        };
        new.pins.retain(|_, at| *at <= end);
        new.ledger.rewind(end);
        new
    }

    /// Makes the files of a collection. Until it is named, a crash leaves it to be deleted.
    pub async fn create(&mut self, new: &Catalog) -> Result<()> {
        let (env, host) = (self.shard.env(), self.shard.host());
        self.made.push(new.id);
        host.create_files(env, new).await?;
        if let Some(sharing) = &host.sharing {
            lock(&sharing.unfinished).insert(new.id);
            self.shard.registrar().await.disown(new.id).await?;
        }
        Ok(())
    }

    /// Creates `new`, and gives it the sets of `saved`.
    pub async fn copy(
        &mut self,
        name: &CollectionName,
        saved: &Catalog,
        new: &Catalog,
        cut: Cut,
    ) -> Result<()> {
        self.create(new).await?;
        let (env, host) = (self.shard.env().clone(), Arc::clone(self.shard.host()));
        let info = CollectionInfo { name: name.clone(), id: new.id };
        let keeper =
            CatalogKeeper::open(Context::new(env, host, Rc::clone(&self.shard.disk), info)).await?;
        let filled = async {
            let sets = self.copy_sets(saved, &keeper, cut).await?;
            let edit = |catalog: &mut Catalog| {
                catalog.sets = sets;
                Ok(())
            };
            keeper.update(edit).await
        };
        let filled = panics::catch(self.shard.env(), filled).await.flatten();
        if let Some(attachment) = keeper.attachment() {
            attachment.close(&keeper).await;
        }
        filled
    }

    /// `named` is how the swap that was to name its collections ended, or what came in its way.
    pub async fn finish<T>(self, named: &Result<T>) {
        let (env, host) = (self.shard.env(), self.shard.host());
        for mut record in self.records {
            record.withdraw(false).await;
        }
        for id in self.made {
            if named.as_ref().is_err_and(|error| error.code() != ErrorCode::OutcomeUnknown) {
                host.layout.delete(env, id).await;
                // What fails here is tried again in the background.
                let _ = purge(env, host, id).await;
            }
            host.sharing.iter().for_each(|sharing| _ = lock(&sharing.unfinished).remove(&id));
        }
    }

    async fn copy_sets(
        &self,
        saved: &Catalog,
        keeper: &CatalogKeeper<E>,
        cut: Cut,
    ) -> Result<Vec<SetEntry>> {
        let env = self.shard.env();
        let reader = Arc::new(FieldReader::new(saved.schema.clone()));
        let (mut entries, mut copies) = (Vec::new(), Vec::new());
        for entry in &saved.sets {
            self.shard.check_running().and(interrupt::check())?;
            let set = self.repository.download(saved.id, entry).await?;
            if matches!(cut, Cut::CommitsAbove(end) if set.window().first > end) {
                break;
            }
            self.shard.disk.request(entry.bytes).await?;
            let examined = Arc::clone(&set);
            let copy = if env.offload(Lane::Bulk, move || cut.garbage(&examined)).await?.is_none() {
                let fill = move |out: &mut dyn Write| {
                    out.write_all(&set.verified_bytes()?)?;
                    Ok(SetSummary {
                        bytes: set.file_bytes(),
                        is_empty: false,
                        reaped: Timestamp::ZERO,
                    })
                };
                let copy = keeper.files.write_salted(Lane::Bulk, entry.salt, fill).await?.entry;
                SetEntry { commit_ts: entry.commit_ts, ..copy }
            } else {
                let (chain, reader): (Arc<[_]>, _) =
                    (copies.iter().cloned().chain([set]).collect(), Arc::clone(&reader));
                let build = move |salt, out: &mut dyn Write| cut.write(&chain, &reader, salt, out);
                let rest = keeper.files.write(Lane::Bulk, build).await?;
                if rest.is_empty {
                    keeper.files.delete(&rest.entry.name).await;
                    continue;
                }
                rest.entry
            };
            // Only a set that is cut has to be compared with those before it.
            if !matches!(cut, Cut::Nothing) {
                copies.push(keeper.files.open(&copy, Lane::Bulk).await?);
            }
            entries.push(copy);
        }
        Ok(entries)
    }
}
