//! Makes collections from those of a backup, cut back to a moment. No name leads to them yet.

use std::{io::Write, iter, rc::Rc, slice, sync::Arc};

use esker_index::{Chain, ExtentSet, Garbage, Input, Read, Recipe, SetWriter, on_helper};
use esker_io::{Env, Lane, wal::Position};
use esker_model::{
    CollectionId, CollectionInfo, CollectionName, ErrorCode, FieldReader, LostInterval, Result,
    Timestamp, interrupt,
};

use super::repository::{Backup, Repository};
use crate::{
    catalog::{Catalog, FileKind, SetEntry, StoreState},
    host::{new_id, purge},
    instance::{CatalogKeeper, Context, SetFiles},
    lock::lock,
    panics,
    shard::Shard,
    store::{Announcer, Versions},
    upgrade,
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
    /// Plans what is left of the last set of `chain`, unless that is all of it. For helper threads.
    fn plan(self, chain: &[Arc<ExtentSet>], mut recipe: Recipe) -> Read<Option<SetWriter>> {
        let (last, source) = (chain.len() - 1, chain[chain.len() - 1].clone());
        let garbage = match self {
            Self::Nothing => Garbage::default(),
            Self::CommitsAbove(end) => Garbage::above(&source, end)?,
            Self::Revisions(cutoff) => Garbage::of_keys(&source, |key| cutoff.excludes(key))?,
        };
        if garbage.is_none() {
            return Ok(None);
        }
        let mut supersessions =
            Chain(chain).supersessions_from(last..last + 1, &recipe.workspace)?;
        if let Self::CommitsAbove(end) = self {
            supersessions.cut_at(end);
        }
        // What is cut off must not stay behind in a row file.
        recipe.rows.max_dead_percent = 0;
        recipe.plan(vec![Input { source, garbage }], supersessions).map(Some)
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
        let context = Context::new(env, host, Rc::clone(&self.shard.disk), info);
        let keeper = CatalogKeeper::open(Rc::clone(&context)).await?;
        let filled = async {
            let sets = self.copy_sets(saved, (&context, &keeper.files), cut).await?;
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
        (context, files): (&Context<E>, &SetFiles<E>),
        cut: Cut,
    ) -> Result<Vec<SetEntry>> {
        let recipe = context.recipe(Arc::new(FieldReader::new(saved.schema.clone())));
        let (mut entries, mut chain) = (Vec::new(), Vec::new());
        for original in &saved.sets {
            let Some(mut entry) = self.download(saved, original, files, cut).await? else { break };
            if entry.is_outdated() {
                let old = entry.clone();
                entry = upgrade::rewrite(context, files, saved, &old).await?.entry;
                files.delete(old.files()).await;
            }
            // Only a set that is cut has to be compared with those before it.
            if !matches!(cut, Cut::Nothing) {
                chain.push(files.open(&entry, Lane::Bulk).await?);
                let (sets, recipe) = (chain.clone(), recipe.clone());
                let plan = move || on_helper(|_| cut.plan(&sets, recipe));
                if let Some(writer) = context.env.offload(Lane::Bulk, plan).await? {
                    let inputs = slice::from_ref(&entry);
                    let rest = files.write_planned(Lane::Bulk, writer, inputs, || true).await?;
                    files.delete(entry.files().filter(|it| !rest.entry.rows.contains(it))).await;
                    chain.pop();
                    if rest.is_empty {
                        files.delete(rest.entry.files()).await;
                        continue;
                    }
                    chain.push(rest.set);
                    entry = rest.entry;
                }
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Gives the entry of the copy, unless the whole set is past the cut.
    async fn download(
        &self,
        saved: &Catalog,
        original: &SetEntry,
        files: &SetFiles<E>,
        cut: Cut,
    ) -> Result<Option<SetEntry>> {
        let (mut copy, format) = (original.clone(), original.format);
        let kinds = iter::once(FileKind::Set).chain(iter::repeat(FileKind::Rows));
        for (entry, kind) in copy.files_mut().zip(kinds) {
            self.shard.check_running().and(interrupt::check())?;
            self.shard.disk.request(entry.bytes).await?;
            let stored = self.repository.file(saved.id, entry);
            let fill = move |out: &mut dyn Write| stored.download(format, out);
            let (name, window) = files.create((kind, Lane::Bulk), fill).await?;
            entry.name = name;
            let first = original.commit_ts.unwrap_or(window.first);
            if matches!(cut, Cut::CommitsAbove(end) if first > end) {
                files.delete([&*entry]).await;
                return Ok(None);
            }
            files.share_file(entry, format).await?;
        }
        Ok(Some(copy))
    }
}
