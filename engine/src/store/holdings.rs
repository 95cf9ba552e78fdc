//! The sets that one instance of a collection has in use, and their local copies.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use esker_index::ExtentSet;
use esker_io::{Bucket, Cache, Cached, Env, Lane, MappedFile, Original, Remote};
use esker_model::{CollectionId, Error, ErrorCode, Result, envelope::Enveloped};

use super::place::Place;
use crate::{
    cas::Epochal,
    catalog::{Catalog, Root, SetEntry},
};

/// A set in the store. Every mapping of its copy keeps this alive.
pub struct StoredSet {
    home: Remote,
    sets: Remote,
    name: String,
    is_announced: bool,
}

impl StoredSet {
    pub fn new(place: &Place<impl Env>, name: &str, is_announced: bool) -> Self {
        let (home, sets) = (place.home.remote().clone(), place.sets.remote().clone());
        Self { home, sets, name: name.to_owned(), is_announced }
    }

    fn explain_absence(&self) -> Result<Error> {
        let (place, catalog) = (self.sets.locate(&self.name), self.home.wait_for(Catalog::NAME)?);
        let catalog =
            catalog.map(|it| Catalog::unseal(&it, self.home.locate(Catalog::NAME))).transpose()?;
        Ok(if catalog.is_none_or(|it| it.names(&self.name)) {
            Error::corruption(place, 0, "the object is missing")
        } else if self.is_announced {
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

impl Original for StoredSet {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self.sets.wait_for_range(&self.name, range.clone())? {
            Some(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Some(_) => Err(Error::corruption(
                self.sets.locate(&self.name),
                range.start,
                "the object is cut short",
            )),
            None => Err(self.explain_absence()?),
        }
    }
}

#[derive(Default)]
struct Holding {
    original: Weak<StoredSet>,
    copy: Option<Arc<Cached>>,
    /// The last catalog version that named it.
    named_by: Option<u64>,
    /// It is being written, or waits for a catalog to name it.
    is_unpublished: bool,
}

impl Holding {
    fn is_in_use(&self) -> bool {
        self.is_unpublished || self.original.strong_count() > 0
    }
}

pub struct Holdings<E> {
    env: E,
    place: Place<E>,
    cache: Arc<Cache>,
    is_announced: bool,
    sets: RefCell<BTreeMap<String, Holding>>,
}

impl<E: Env> Holdings<E> {
    pub fn new(env: &E, place: &Place<E>, cache: &Arc<Cache>, is_announced: bool) -> Self {
        let (env, place, cache) = (env.clone(), place.clone(), Arc::clone(cache));
        Self { env, place, cache, is_announced, sets: RefCell::default() }
    }

    pub async fn map(&self, entry: &SetEntry) -> Result<MappedFile> {
        let original = {
            let mut sets = self.sets.borrow_mut();
            let holding = sets.entry(entry.name.clone()).or_default();
            let new = || Arc::new(StoredSet::new(&self.place, &entry.name, self.is_announced));
            let original = holding.original.upgrade().unwrap_or_else(new);
            holding.original = Arc::downgrade(&original);
            original
        };
        let copy = copy_name(self.place.id, &entry.name);
        let (file, copy) = self.cache.map(&self.env, &copy, entry.bytes, original).await?;
        self.sets.borrow_mut().entry(entry.name.clone()).or_default().copy = Some(copy);
        Ok(file)
    }

    /// Writes the copy of a set that is then to be [uploaded](upload).
    pub async fn stage<T: Send + 'static>(
        &self,
        name: &str,
        lane: Lane,
        fill: impl FnOnce(&mut dyn std::io::Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.sets.borrow_mut().entry(name.to_owned()).or_default().is_unpublished = true;
        self.cache.stage(&self.env, &copy_name(self.place.id, name), lane, fill).await
    }

    /// No catalog will name the set from now on.
    pub fn abandon(&self, name: &str) {
        if let Some(holding) = self.sets.borrow_mut().get_mut(name) {
            holding.is_unpublished = false;
        }
    }

    /// This instance has moved to `catalog`.
    pub fn note(&self, catalog: &Catalog) {
        let mut sets = self.sets.borrow_mut();
        for entry in catalog.entries() {
            let holding = sets.entry(entry.name.clone()).or_default();
            (holding.named_by, holding.is_unpublished) = (Some(catalog.version), false);
        }
    }

    /// The oldest version that is needed to keep every set that is in use.
    pub fn oldest(&self, current: &Catalog) -> u64 {
        let sets = self.sets.borrow();
        let in_use = sets.values().filter(|holding| holding.is_in_use());
        in_use.filter_map(|holding| holding.named_by).fold(current.version, u64::min)
    }

    pub fn in_use(&self) -> Vec<String> {
        self.sets.borrow().iter().filter(|it| it.1.is_in_use()).map(|it| it.0.clone()).collect()
    }

    pub fn is_evicted(&self, name: &str) -> bool {
        let sets = self.sets.borrow();
        sets.get(name)
            .and_then(|holding| holding.copy.as_ref())
            .is_some_and(|copy| copy.is_evicted())
    }

    /// Lets go of the sets that are neither named nor in use, and says whether there were any.
    pub async fn release(&self, current: &Catalog) -> bool {
        let is_done =
            |_: &String, it: &mut Holding| !it.is_in_use() && it.named_by != Some(current.version);
        let done: Vec<_> = self.sets.borrow_mut().extract_if(.., is_done).map(|it| it.0).collect();
        for name in &done {
            // One that stays is evicted in its turn.
            let _ = self.cache.remove(&self.env, &copy_name(self.place.id, name)).await;
        }
        !done.is_empty()
    }
}

/// Removes a collection's copies of the sets that `catalog` does not name, or all of them.
pub async fn clear_copies(
    env: &impl Env,
    cache: &Cache,
    id: CollectionId,
    catalog: Option<&Catalog>,
) {
    let prefix = copy_name(id, "");
    for copy in cache.names(&prefix) {
        if !catalog.is_some_and(|it| it.names(&copy[prefix.len()..])) {
            // One that stays is evicted in its turn.
            let _ = cache.remove(env, &copy).await;
        }
    }
}

/// Removes the copies of collections that were dropped while the daemon was down, or so shortly
/// before a power loss that their removal was undone.
pub async fn clear_strays(env: &impl Env, cache: &Cache, root: &Root) {
    let named: BTreeSet<_> = root.ids().map(|id| id.to_string()).collect();
    for copy in cache.names("") {
        if !copy.split_once('-').is_some_and(|(id, _)| named.contains(id)) {
            // One that stays is evicted in its turn.
            let _ = cache.remove(env, &copy).await;
        }
    }
}

/// Creates the object, having checked every block.
pub async fn upload<E: Env>(
    env: &E,
    sets: &Bucket<E>,
    name: &str,
    set: &Arc<ExtentSet>,
) -> Result<()> {
    let whole = Arc::clone(set);
    let bytes = env.offload(Lane::Upload, move || whole.verified_bytes()).await?;
    // What stands in the way is most likely the request's own first attempt.
    if sets.create(name, bytes).await? || is_stored(env, sets, name, set).await? {
        return Ok(());
    }
    Err(ErrorCode::StoreUnavailable
        .with(format!("{} was not written: its name is taken", sets.locate(name))))
}

/// Whether the object of that name is `set`.
pub async fn is_stored<E: Env>(
    env: &E,
    sets: &Bucket<E>,
    name: &str,
    set: &Arc<ExtentSet>,
) -> Result<bool> {
    let (remote, name, set) = (sets.remote().clone(), name.to_owned(), Arc::clone(set));
    let compare = move || {
        let end = set.file_bytes() - set.trailer().len() as u64..set.file_bytes();
        Ok(remote.wait_for_range(&name, end)?.is_some_and(|found| found == set.trailer()))
    };
    env.offload(Lane::Store, compare).await
}

/// Reads a whole set into memory, and checks every block.
pub async fn download<E: Env>(
    env: &E,
    place: &Place<E>,
    entry: &SetEntry,
    is_announced: bool,
) -> Result<Arc<ExtentSet>> {
    let Some((bytes, _)) = place.sets.get(&entry.name).await? else {
        let stored = StoredSet::new(place, &entry.name, is_announced);
        return Err(env.offload(Lane::Store, move || stored.explain_absence()).await?);
    };
    let file = env.offload(Lane::Bulk, move || MappedFile::in_memory(&bytes)).await;
    entry.open_verified(env, place.sets.locate(&entry.name), file).await
}

fn copy_name(id: CollectionId, set: &str) -> String {
    format!("{id}-{set}")
}
