//! A file of a set as an object in the store: reading it, and putting it there.

use std::{
    io::{self, Write},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use esker_index::{FORMAT, SealedFile, Window, copy_verified, unseal};
use esker_io::{Bucket, Env, Lane, Original, Remote};
use esker_model::{CollectionId, Error, ErrorCode, Result, envelope::Enveloped};

use super::place::Place;
use crate::{
    cas::Epochal,
    catalog::{Catalog, FileEntry},
    read::Erasure,
};

/// Every mapping of its copy keeps this alive.
#[derive(Clone)]
pub struct StoredFile {
    home: Remote,
    sets: Remote,
    entry: FileEntry,
    /// Whether a reader's record holds it. `None` in a backup, where only damage makes it go.
    is_announced: Option<bool>,
}

impl StoredFile {
    pub fn new(place: &Place<impl Env>, entry: &FileEntry, is_announced: Option<bool>) -> Self {
        let (home, sets) = (place.home.remote().clone(), place.sets.remote().clone());
        Self { home, sets, entry: entry.clone(), is_announced }
    }

    /// For a file of a branch, which may be stored under another collection.
    pub fn lent_by(self, place: &Place<impl Env>, lender: Option<&CollectionId>) -> Self {
        Self { sets: lender.map_or(self.sets, |&id| place.of(id).sets.remote().clone()), ..self }
    }

    /// Writes it to `out`, having checked every block. For helper threads.
    pub fn download(&self, format: u32, out: &mut dyn Write) -> Result<Window> {
        let FileEntry { name, salt, bytes } = &self.entry;
        copy_verified((&self.sets.locate(name), *bytes), (*salt, format), |it| self.part(it), out)
    }

    /// Reads all of it, and keeps nothing.
    pub async fn check(self, env: &impl Env, format: u32) -> Result<Window> {
        env.offload(Lane::Bulk, move || self.download(format, &mut io::sink())).await
    }

    fn part(&self, range: Range<u64>) -> Result<Bytes> {
        let found = self.sets.wait_for_range(&self.entry.name, range)?;
        found.map_or_else(|| Err(self.explain_absence()?), Ok)
    }

    fn explain_absence(&self) -> Result<Error> {
        let place = self.sets.locate(&self.entry.name);
        let missing = Error::corruption(&place, 0, "the object is missing");
        let Some(is_announced) = self.is_announced else { return Ok(missing) };
        let unseal = |bytes: Bytes| Catalog::unseal(&bytes, self.home.locate(Catalog::NAME));
        let catalog = self.home.wait_for(Catalog::NAME)?.map(unseal).transpose()?;
        Ok(if catalog.is_none_or(|it| it.file_names().contains(&*self.entry.name)) {
            missing
        } else if is_announced {
            ErrorCode::ReaderForgotten.with(format!(
                "{place} was deleted after this reader's record had been removed; read again"
            ))
        } else {
            ErrorCode::ReadUnannouncedExtentGone.with(format!(
                "{place} was merged away and deleted during an unannounced read; read again"
            ))
        })
    }
}

impl Original for StoredFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.part(range.clone())?;
        if bytes.len() as u64 != range.end - range.start {
            let place = self.sets.locate(&self.entry.name);
            return Err(Error::corruption(place, range.start, "the object is cut short"));
        }
        Ok(bytes)
    }
}

/// Those that `catalog` has, in a store or in a backup.
pub async fn download_erasures<E: Env>(
    env: &E,
    place: &Place<E>,
    catalog: &Catalog,
) -> Result<Vec<Erasure>> {
    let Some(entry) = &catalog.erasures.file else { return Ok(Vec::new()) };
    let file =
        StoredFile::new(place, entry, None).lent_by(place, catalog.store.borrowed.get(&entry.name));
    let (state, clock) = (catalog.erasures.clone(), catalog.ledger.clock());
    let download = move || {
        let mut bytes = Vec::new();
        file.download(FORMAT, &mut bytes)?;
        Ok(state.decode(unseal(&bytes), clock)?.all().to_vec())
    };
    env.offload(Lane::Bulk, download).await
}

/// Creates the object, having checked every block.
pub async fn upload<E: Env>(
    env: &E,
    sets: &Bucket<E>,
    name: &str,
    file: &Arc<SealedFile>,
) -> Result<()> {
    let whole = Arc::clone(file);
    let bytes = env.offload(Lane::Upload, move || whole.verified_bytes()).await?;
    // What stands in the way is most likely the request's own first attempt.
    if sets.create(name, bytes).await? || is_stored(env, sets, name, file).await? {
        return Ok(());
    }
    Err(ErrorCode::StoreUnavailable
        .with(format!("{} was not written: its name is taken", sets.locate(name))))
}

/// Whether the object of that name is `file`.
pub async fn is_stored<E: Env>(
    env: &E,
    sets: &Bucket<E>,
    name: &str,
    file: &Arc<SealedFile>,
) -> Result<bool> {
    let (remote, name, file) = (sets.remote().clone(), name.to_owned(), Arc::clone(file));
    let compare = move || {
        let trailer = file.trailer()?;
        let end = file.length() - trailer.len() as u64..file.length();
        Ok(remote.wait_for_range(&name, end)?.is_some_and(|found| found == trailer))
    };
    env.offload(Lane::Store, compare).await
}
