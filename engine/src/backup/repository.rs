//! The place that backups are kept in.
//!
//! ```text
//! backups/NAMESPACE/NAME/NUMBER     one backup: the catalogs of a collection and of its views
//! collections/ID/sets/...           the sets of all of them, which they share
//! root, collections/ID/catalog      the newest of each name again, so that it reads as a store
//! ```
//!
//! Several daemons may write here, and none has an epoch. So this root is a head with no runs.

use esker_io::{Bucket, Env, Remote, Store};
use esker_model::{
    BackupId, BackupInfo, CollectionId, CollectionName, Error, ErrorCode, Result, Timestamp,
    envelope::Enveloped,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{
    cas::CasHandle,
    catalog::{Alias, Catalog, FileEntry, Head, Registration, SetEntry, WriterTerm},
    store::{MAX_ROUNDS, PARALLEL_REQUESTS, Place, StoredFile, read_head},
};

/// It changes only to lose rows that have been erased, or to be marked as removed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Backup {
    /// Format 1 did not record it.
    pub taken: Option<Timestamp>,
    /// It has every write that was acknowledged before it was taken.
    pub is_current: bool,
    /// The nonce of the data directory whose daemon took it.
    pub taker: Option<u64>,
    pub catalog: Catalog,
    pub views: Vec<SavedView>,
    /// The object stays until its sets are deleted, so that a later run can finish that.
    pub is_removed: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedView {
    pub name: CollectionName,
    pub registration: Registration,
    pub catalog: Catalog,
}

impl Enveloped for Backup {
    const MAGIC: [u8; 8] = *b"ESKRBKUP";
    const FORMAT: u32 = 2;

    fn check(&self) -> Result<()> {
        self.catalogs().try_for_each(Catalog::check)
    }
}

impl Backup {
    pub fn catalogs(&self) -> impl Iterator<Item = &Catalog> {
        self.views.iter().map(|view| &view.catalog).chain([&self.catalog])
    }

    /// Another daemon may have a collection of the same name.
    pub fn is_of(&self, nonce: u64, own: &Alias) -> bool {
        self.taker == Some(nonce) || own.holds(self.catalog.id)
    }

    pub fn info(&self, id: BackupId) -> BackupInfo {
        BackupInfo {
            id,
            snapshot: self.catalog.flushed_ts,
            horizon: self.catalog.horizon,
            taken: self.taken,
            collection: self.catalog.id,
            bytes: self.catalogs().flat_map(|it| &it.sets).map(SetEntry::stored_bytes).sum(),
            views: self.views.iter().map(|view| view.name.clone()).collect(),
        }
    }
}

/// Oldest first. One that is damaged does not hide the others.
pub type Backups = Vec<(BackupId, Result<Backup>)>;

pub struct Repository<'a, E> {
    pub env: &'a E,
    pub remote: Remote,
}

impl<E: Env> Repository<'_, E> {
    pub fn place(&self, id: CollectionId) -> Place<E> {
        Place::new(self.env, &self.remote, id)
    }

    /// Those that have not been removed, of a name or of one of its collections. There is at least one.
    pub async fn list(&self, name: &CollectionName) -> Result<Backups> {
        let root = read_head(self.env, &self.remote).await?;
        let mut backups = match self.term_of(&root)?.keeps_backups {
            true => self.read_all(name).await?,
            false => self.implied_by(&root, name).await?,
        };
        let is_wanted =
            |it: &Backup| !it.is_removed && name.physical_id().is_none_or(|id| id == it.catalog.id);
        backups.retain(|(_, backup)| backup.as_ref().map_or(true, is_wanted));
        if !backups.is_empty() {
            return Ok(backups);
        }
        Err(match root.names.get(&name.alias()).and_then(|alias| alias.view.as_ref()) {
            Some(view) => ErrorCode::InvalidArgument
                .with(format!("{name} is a view: it is backed up with {}", view.definition.source)),
            None => ErrorCode::CollectionNotFound
                .with(format!("{} has no backup of {name}", self.remote.url())),
        })
    }

    /// With those that are marked as removed.
    pub async fn read_all(&self, name: &CollectionName) -> Result<Backups> {
        let read = async |id| match self.read(name, id).await {
            Err(error)
                if !matches!(
                    error.code(),
                    ErrorCode::Corruption | ErrorCode::UnsupportedFormat
                ) =>
            {
                Err(error)
            }
            found => Ok(found.transpose().map(|backup| (id, backup))),
        };
        let reads = stream::iter(self.ids(name).await?).map(read).buffered(PARALLEL_REQUESTS);
        Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub async fn read(&self, name: &CollectionName, id: BackupId) -> Result<Option<Backup>> {
        let (folder, object) = (self.folder(name), object_name(id));
        let found = folder.get(&object).await?;
        found.map(|(bytes, _)| Backup::unseal(&bytes, folder.locate(&object))).transpose()
    }

    pub fn file(&self, id: CollectionId, entry: &FileEntry) -> StoredFile {
        StoredFile::new(&self.place(id), entry, None)
    }

    /// Makes the repository if there is none. Format 1 had only the root and the catalogs, which a
    /// new backup replaces, so what they stand for is first given objects of its own.
    pub async fn prepare(&self) -> Result<Head> {
        let root = self.read_root().await?.1;
        let is_prepared = self.term_of(&root)?.keeps_backups;
        self.remote.on(self.env).probe().await?;
        if is_prepared {
            return Ok(root);
        }
        for name in root.names.keys() {
            for (id, backup) in self.implied_by(&root, name).await? {
                match backup {
                    Ok(backup) => _ = self.create(name, id, &backup).await?,
                    Err(error) => tracing::warn!(%error, "an earlier backup cannot be restored"),
                }
            }
        }
        let mark = |root: &mut Head| {
            root.term.get_or_insert_default().keeps_backups = true;
            Ok(())
        };
        self.change_root(mark).await.map(|()| root)
    }

    pub async fn add(&self, name: &CollectionName, backup: &Backup) -> Result<BackupId> {
        for _ in 0..MAX_ROUNDS {
            let id = BackupId(self.ids(name).await?.last().map_or(0, |last| last.0) + 1);
            if self.create(name, id, backup).await? {
                return Ok(id);
            }
        }
        Err(self.contended())
    }

    pub async fn mark_removed(&self, name: &CollectionName, id: BackupId) -> Result<()> {
        let (folder, object) = (self.folder(name), object_name(id));
        let Some((bytes, tag)) = folder.get(&object).await? else { return Ok(()) };
        let removed =
            Backup { is_removed: true, ..Backup::unseal(&bytes, folder.locate(&object))? };
        // Whoever got in between can only have done the same.
        folder.put(&object, Some(&tag), removed.seal().into()).await.map(drop)
    }

    /// Puts `new` in the place of `old`.
    pub async fn replace(
        &self,
        name: &CollectionName,
        id: BackupId,
        [old, new]: [&Backup; 2],
    ) -> Result<()> {
        let (folder, object) = (self.folder(name), object_name(id));
        let (bytes, tag) = folder.get(&object).await?.ok_or_else(|| self.contended())?;
        if Backup::unseal(&bytes, folder.locate(&object))? == *old {
            folder.put(&object, Some(&tag), new.seal().into()).await?;
        }
        // What stands in the way may be the request's own first attempt.
        if self.read(name, id).await?.as_ref() == Some(new) {
            Ok(())
        } else {
            Err(self.contended())
        }
    }

    pub async fn delete(&self, name: &CollectionName, ids: Vec<BackupId>) -> Result<()> {
        self.folder(name).delete(ids.into_iter().map(object_name)).await
    }

    pub async fn change_root(&self, edit: impl Fn(&mut Head) -> Result<()>) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let (mut cas, mut root) = self.read_root().await?;
            self.term_of(&root)?;
            edit(&mut root)?;
            root.version += 1;
            match cas.swap(&Store::Shared(self.remote.on(self.env)), &root).await {
                Err(error) if error.code() == ErrorCode::WriterSuperseded => {}
                outcome => return outcome,
            }
        }
        Err(self.contended())
    }

    pub fn contended(&self) -> Error {
        ErrorCode::Unavailable.with(format!("another backup is writing to {}", self.remote.url()))
    }

    async fn read_root(&self) -> Result<(CasHandle, Head)> {
        let new = || {
            (CasHandle::default(), Head { term: Some(WriterTerm::default()), ..Head::default() })
        };
        Ok(CasHandle::read(&Store::Shared(self.remote.on(self.env))).await?.unwrap_or_else(new))
    }

    fn term_of<'r>(&self, root: &'r Head) -> Result<&'r WriterTerm> {
        root.term.as_ref().filter(|term| term.since == 0).ok_or_else(|| {
            ErrorCode::InvalidArgument.with(format!(
                "{} is a daemon's store, and no backup: `esker backup` needs a prefix of its own",
                self.remote.url()
            ))
        })
    }

    /// In format 1: one for each collection that the name has had.
    async fn implied_by(&self, root: &Head, name: &CollectionName) -> Result<Backups> {
        let Some(alias) = root.names.get(&name.alias()).filter(|alias| alias.view.is_none()) else {
            return Ok(Vec::new());
        };
        let read = async |id| -> Result<_> {
            let mut views = Vec::new();
            for (name, registration) in root.views_of(name) {
                if registration.generation.source == id {
                    let (_, catalog) =
                        self.place(registration.generation.id).read_catalog().await?;
                    views.push(SavedView { name, registration, catalog });
                }
            }
            let (_, catalog) = self.place(id).read_catalog().await?;
            Ok(Backup {
                taken: None,
                is_current: false,
                taker: None,
                catalog,
                views,
                is_removed: false,
            })
        };
        let mut backups = Vec::new();
        for (number, &id) in (1..).zip(alias.former.iter().chain(&alias.current)) {
            match read(id).await {
                Err(error) if error.code() != ErrorCode::Corruption => return Err(error),
                backup => backups.push((BackupId(number), backup)),
            }
        }
        Ok(backups)
    }

    /// False if another backup has the number.
    async fn create(&self, name: &CollectionName, id: BackupId, backup: &Backup) -> Result<bool> {
        let (folder, object, bytes) = (self.folder(name), object_name(id), backup.seal());
        // What stands in the way may be the request's own first attempt.
        Ok(folder.put(&object, None, bytes.clone().into()).await?.is_some()
            || folder.get(&object).await?.is_some_and(|(found, _)| found == bytes))
    }

    async fn ids(&self, name: &CollectionName) -> Result<Vec<BackupId>> {
        let listed = self.folder(name).list().await?;
        Ok(listed.iter().filter_map(|object| object.name.parse().ok()).collect())
    }

    fn folder(&self, name: &CollectionName) -> Bucket<E> {
        self.remote.child("backups").child(name.alias().as_str()).on(self.env)
    }
}

/// Names sort as their numbers do.
fn object_name(id: BackupId) -> String {
    format!("{:010}", id.0)
}
