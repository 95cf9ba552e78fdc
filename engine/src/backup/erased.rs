//! Finds the earlier backups that still hold rows which have been erased, and takes those out.
//!
//! It reads a backup's sets where they are, a block at a time. New sets are uploaded first, then the
//! backup is replaced, and then the files that no backup needs are deleted.

use esker_index::{
    ExtentSet, FORMAT, Garbage, Input, SealedFile, SetWriter, format1::OldSet, on_helper,
};
use esker_io::{Cache, Env, Lane, MappedFile};
use esker_model::{BackupId, CollectionId, ErrorCode, Result, Timestamp, interrupt};
use std::{collections::BTreeMap, io::Write, sync::Arc};

use super::{
    prune::sweep,
    repository::{Backup, Repository},
    turns::with_turns,
};
use crate::{
    catalog::{Alias, Catalog, FileEntry, FileKind, SetEntry},
    collection::Collection,
    instance::Context,
    read::{Erasure, Erasures, KeyForm},
    store::{Holdings, clear_copies, upload},
};

/// Under the spill directory: the blocks that have been read, and the sets that are being written.
const WORK_DIR: &str = "backup";

pub struct Earlier<'a, E: Env> {
    pub collection: &'a Collection<E>,
    pub repository: &'a Repository<'a, E>,
    pub nonce: u64,
    pub own: &'a Alias,
    pub erasures: &'a [Erasure],
}

/// One pass over the backups of a name.
struct Pass<'a, E: Env> {
    earlier: &'a Earlier<'a, E>,
    cache: Arc<Cache>,
    removes: bool,
    /// Backups share sets. By collection, set and first erasure: what has become of a set that holds
    /// erased rows, or `None` if it holds none.
    seen: BTreeMap<(CollectionId, String, Timestamp), Option<SetEntry>>,
}

impl<E: Env> Earlier<'_, E> {
    /// Gives those that hold any. If it `removes` them, they then no longer do.
    pub async fn find(&self, removes: bool) -> Result<Vec<BackupId>> {
        if self.erasures.is_empty() {
            return Ok(Vec::new());
        }
        let (Context { env, host, info, .. }, repository) =
            (&**self.collection.context(), self.repository);
        let mut backups = Vec::new();
        for (id, backup) in repository.read_all(&info.name).await? {
            let backup = backup.map_err(|it| {
                it.context(format_args!("cannot tell whether backup {id} holds erased rows"))
            })?;
            backups.extend(backup.is_of(self.nonce, self.own).then_some((id, backup)));
        }
        let ids = backups.iter().flat_map(|it| it.1.catalogs()).map(|it| it.id).collect();

        let dir = host
            .config
            .spill
            .dir
            .clone()
            .unwrap_or_else(|| host.layout.default_spill())
            .join(WORK_DIR);
        env.remove_dir(&dir).await?;
        let cache = Arc::new(Cache::open(env, dir.clone(), u64::MAX).await?);
        let (mut pass, mut holding) =
            (Pass { earlier: self, cache, removes, seen: BTreeMap::new() }, Vec::new());
        let run = async {
            for (id, old) in backups.iter().filter(|it| !it.1.is_removed) {
                let (mut new, mut holds) = (old.clone(), false);
                let views = new
                    .views
                    .iter_mut()
                    .map(|it| (&mut it.catalog, KeyForm::of(&it.registration.definition)));
                for (catalog, form) in views.chain([(&mut new.catalog, KeyForm::Plain)]) {
                    holds |= pass.clean(catalog, form).await?;
                }
                holding.extend(holds.then_some(*id));
                if removes && new != *old {
                    self.replace_latest(old, &new).await?;
                    repository.replace(&info.name, *id, [old, &new]).await?;
                }
            }
            if removes { sweep(repository, &info.name, &ids).await } else { Ok(()) }
        };
        let outcome = with_turns(repository, self.nonce, &ids, run).await;
        env.remove_dir(&dir).await?;
        outcome.map(|()| holding)
    }

    /// The newest backup of each collection is also its catalog in the repository.
    async fn replace_latest(&self, old: &Backup, new: &Backup) -> Result<()> {
        for (old, new) in old.catalogs().zip(new.catalogs()).filter(|it| it.0 != it.1) {
            let place = self.repository.place(old.id);
            let (mut cas, latest) = place.read_catalog().await?;
            if latest.version == old.version && latest != *new {
                cas.swap(&place.store(), new).await?;
            }
        }
        Ok(())
    }
}

impl<E: Env> Pass<'_, E> {
    /// Whether the sets of `catalog` hold erased rows. It names others then, if they are to be removed.
    async fn clean(&mut self, catalog: &mut Catalog, form: KeyForm) -> Result<bool> {
        let later = self.earlier.erasures.iter().filter(|it| it.when > catalog.erasures.latest);
        let later =
            Vec::from_iter(later.map(|it| Erasure { through: Timestamp::MAX, ..it.clone() }));
        let (Some(first), Some(last)) =
            (later.first().map(|it| it.when), later.last().map(|it| it.when))
        else {
            return Ok(false);
        };
        let (erasures, mut holds) = (Arc::new(Erasures::new(later, 0, form)), false);
        let holdings = Holdings::new(
            self.earlier.repository.env,
            &self.earlier.repository.place(catalog.id),
            &self.cache,
            false,
        );
        for index in 0..catalog.sets.len() {
            interrupt::check()?;
            let key = (catalog.id, catalog.sets[index].file.name.clone(), first);
            if !self.seen.contains_key(&key) {
                let cleaned =
                    self.clean_set(&holdings, catalog, &catalog.sets[index], &erasures).await?;
                self.seen.insert(key.clone(), cleaned);
                clear_copies(self.earlier.repository.env, &self.cache, catalog.id, None).await;
            }
            if let Some(cleaned) = &self.seen[&key] {
                (catalog.sets[index], holds) = (cleaned.clone(), true);
            }
        }
        catalog.erasures.latest = last;
        catalog.forget_misfits();
        Ok(holds)
    }

    async fn clean_set(
        &self,
        files: &Holdings<E>,
        catalog: &Catalog,
        old: &SetEntry,
        erasures: &Arc<Erasures>,
    ) -> Result<Option<SetEntry>> {
        let (context, erasures) = (self.earlier.collection.context(), Arc::clone(erasures));
        let (mut recipe, set) =
            (context.recipe(catalog.reader()), self.open(files, catalog, old).await?);
        recipe.rows.max_moved_bytes = 0;
        let removes = self.removes;
        let plan = move |_| {
            let Some(garbage) = Garbage::of_erasure(&set, &*erasures)? else { return Ok(None) };
            let supersessions = set.supersessions(&recipe.workspace)?;
            Ok(Some(
                removes
                    .then(|| recipe.plan(vec![Input { source: set, garbage }], supersessions))
                    .transpose()?,
            ))
        };
        let writer = match context.env.offload(Lane::Bulk, move || on_helper(plan)).await? {
            Some(Some(writer)) => writer,
            holding => return Ok(holding.map(|_| old.clone())),
        };
        let (new, created) = self.write(files, catalog, writer, &old.rows).await?;
        let place = self.earlier.repository.place(catalog.id);
        for entry in created {
            let (MappedFile { bytes, pages }, name) =
                (files.map(&entry).await?, entry.name.clone());
            let open = move || SealedFile::of_any(name, (bytes, pages), entry.salt, FORMAT);
            let file = Arc::new(context.env.offload(Lane::Bulk, open).await?);
            upload(&context.env, &place.sets, &entry.name, &file).await?;
        }
        Ok(Some(new))
    }

    /// A set of format 1 is first converted, into one file that only the cache has.
    async fn open(
        &self,
        files: &Holdings<E>,
        catalog: &Catalog,
        entry: &SetEntry,
    ) -> Result<Arc<ExtentSet>> {
        let (context, mut entry) = (self.earlier.collection.context(), entry.clone());
        if entry.is_outdated() {
            let (MappedFile { bytes, pages }, old) =
                (files.map(&entry.file).await?, entry.file.clone());
            let recipe = context.temporary_recipe(catalog.reader());
            let plan = move |_| OldSet::open(old.name, (bytes, pages), old.salt)?.plan(recipe);
            let writer = context.env.offload(Lane::Bulk, move || on_helper(plan)).await?;
            entry = entry.in_files_of(self.write(files, catalog, writer, &[]).await?.0);
        }
        let mut mapped = Vec::new();
        for file in entry.files() {
            mapped.push((file.name.clone(), files.map(file).await?));
        }
        context.env.offload(Lane::Bulk, move || entry.open(mapped)).await.map(Arc::new)
    }

    /// Into the cache. Gives the files that are new, too.
    async fn write(
        &self,
        files: &Holdings<E>,
        catalog: &Catalog,
        mut writer: SetWriter,
        kept: &[FileEntry],
    ) -> Result<(SetEntry, Vec<FileEntry>)> {
        let name = |kind: FileKind| {
            let salt = self.earlier.repository.env.random();
            let mut file =
                FileEntry { name: kind.name(catalog.epoch, catalog.version), salt, bytes: 0 };
            file.salt_name();
            file
        };
        let (taken, mut created) =
            (|| ErrorCode::Io.with("a file of a new set exists"), Vec::new());
        while writer.needs_row_file() {
            let mut file = name(FileKind::Rows);
            let fill =
                move |out: &mut dyn Write| Ok((writer.write_row_file(file.salt, out)?, writer));
            (file.bytes, writer) =
                files.stage(&file.name, Lane::Bulk, fill).await?.ok_or_else(taken)?;
            created.push(file);
        }
        let mut own = name(FileKind::Set);
        let fill = move |out: &mut dyn Write| writer.write_set(own.salt, out);
        let summary = files.stage(&own.name, Lane::Bulk, fill).await?.ok_or_else(taken)?;
        own.bytes = summary.bytes;
        let find = |salt: &u64| {
            kept.iter()
                .chain(&created)
                .find(|it| it.salt == *salt)
                .expect("it is kept or new")
                .clone()
        };
        let rows = summary.row_files.iter().map(find).collect();
        created.push(own.clone());
        Ok((SetEntry::new(own, rows), created))
    }
}
