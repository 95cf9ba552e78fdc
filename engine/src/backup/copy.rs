//! Makes collections from those of a backup, cut back to a moment. No name leads to them yet.

use std::{io::Write, rc::Rc, slice, sync::Arc};

use esker_index::{Chain, ExtentSet, Garbage, Input, Read, Recipe, SetWriter, on_helper};
use esker_io::{Env, Lane};
use esker_model::{CollectionInfo, CollectionName, Result, Timestamp, interrupt};

use super::repository::{Backup, Repository};
use crate::{
    catalog::{Catalog, ErasureState, FileKind, SetEntry},
    instance::{CatalogKeeper, Context, SetFiles},
    panics,
    read::{Erasure, Erasures, KeyForm},
    shard::{Shard, Unnamed},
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
            Chain(chain).supersessions_from(last..last + 1, Timestamp::MAX, &recipe.workspace)?;
        if let Self::CommitsAbove(end) = self {
            supersessions.cut_at(end);
        }
        // What is cut off must not stay behind in a row file.
        recipe.rows.max_dead_percent = 0;
        recipe.plan(vec![Input { source, garbage }], supersessions).map(Some)
    }
}

pub struct Copier<'a, E: Env> {
    pub unnamed: Unnamed<'a, E>,
    shard: &'a Shard<E>,
    repository: &'a Repository<'a, E>,
    /// The name and the nonce of its records in the backup.
    reader: Option<(String, u64)>,
    records: Vec<Announcer<E>>,
    /// All that have been made since the backup, and all that it has, oldest first.
    pub erasures: Vec<Erasure>,
}

impl<'a, E: Env> Copier<'a, E> {
    pub fn new(
        shard: &'a Shard<E>,
        repository: &'a Repository<'a, E>,
        reader: Option<(String, u64)>,
    ) -> Self {
        Self {
            unnamed: Unnamed::new(shard),
            shard,
            repository,
            reader,
            records: Vec::new(),
            erasures: Vec::new(),
        }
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

    /// Creates `new`, and gives it the sets of `saved`, with the erasures that those have yet to obey.
    pub async fn copy(
        &mut self,
        name: &CollectionName,
        saved: &Catalog,
        new: &Catalog,
        (cut, form): (Cut, KeyForm),
    ) -> Result<()> {
        self.unnamed.create(new).await?;
        let (env, host) = (self.shard.env().clone(), Arc::clone(self.shard.host()));
        let info = CollectionInfo { name: name.clone(), id: new.id };
        let context = Context::new(env, host, Rc::clone(&self.shard.disk), info);
        let keeper = CatalogKeeper::open(Rc::clone(&context)).await?;
        let filled = async {
            let sets = self.copy_sets(saved, (&context, &keeper.files), cut).await?;
            let erasures = self.write_erasures(saved, new, form, &keeper.files).await?;
            let edit = |catalog: &mut Catalog| {
                (catalog.sets, catalog.erasures) = (sets, erasures);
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
        for mut record in self.records {
            record.withdraw(false).await;
        }
        self.unnamed.finish(named).await;
    }

    async fn write_erasures(
        &self,
        saved: &Catalog,
        new: &Catalog,
        key_form: KeyForm,
        files: &SetFiles<E>,
    ) -> Result<ErasureState> {
        let mut all = self.erasures.clone();
        let purged = all.partition_point(|it| it.when <= saved.erasures.latest);
        for (place, erasure) in all.iter_mut().enumerate() {
            // One that the backup has obeyed has no place in a feed that begins later.
            erasure.through = if place < purged { Timestamp::ZERO } else { Timestamp::MAX };
            erasure.rewind(new.flushed_ts, new.ledger.clock());
        }
        if all.is_empty() {
            return Ok(new.erasures.clone());
        }
        let all = Arc::new(Erasures::new(all, purged, key_form));
        let file = files.write_erasures(&all).await?;
        Ok(ErasureState { purged, key_form, ..new.erasures.with(file, all.all()) })
    }

    async fn copy_sets(
        &self,
        saved: &Catalog,
        (context, files): (&Context<E>, &SetFiles<E>),
        cut: Cut,
    ) -> Result<Vec<SetEntry>> {
        let recipe = context.recipe(saved.reader());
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
        for entry in copy.files_mut() {
            let kind = FileKind::of(&entry.name).unwrap_or(FileKind::Set);
            self.shard.check_running().and(interrupt::check())?;
            self.shard.disk.request(entry.bytes).await?;
            let stored = self.repository.file(saved.id, entry);
            let fill = move |out: &mut dyn Write| stored.download(format, out);
            let (name, window) = files.create((kind, Lane::Bulk), fill).await?;
            entry.name = name;
            let first = original.commit_ts.unwrap_or(window.first);
            if kind == FileKind::Set && matches!(cut, Cut::CommitsAbove(end) if first > end) {
                files.delete([&*entry]).await;
                return Ok(None);
            }
            files.share_file(entry, format).await?;
        }
        Ok(Some(copy))
    }
}
