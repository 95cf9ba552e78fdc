//! The files that one instance of a collection has in use, and their local copies.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::{Arc, Weak},
};

use esker_io::{Cache, Cached, Env, Lane, MappedFile};
use esker_model::{CollectionId, Result};

use super::{place::Place, stored_file::StoredFile};
use crate::catalog::{Catalog, FileEntry, Root};

#[derive(Default)]
struct Holding {
    original: Weak<StoredFile>,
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
    files: RefCell<BTreeMap<String, Holding>>,
    /// As a catalog has them. A branch never borrows more than it began with.
    lenders: OnceCell<BTreeMap<String, CollectionId>>,
}

impl<E: Env> Holdings<E> {
    pub fn new(env: &E, place: &Place<E>, cache: &Arc<Cache>, is_announced: bool) -> Self {
        let (env, place, cache) = (env.clone(), place.clone(), Arc::clone(cache));
        Self {
            env,
            place,
            cache,
            is_announced,
            files: RefCell::default(),
            lenders: OnceCell::new(),
        }
    }

    pub async fn map(&self, entry: &FileEntry) -> Result<MappedFile> {
        let original = {
            let mut files = self.files.borrow_mut();
            let holding = files.entry(entry.name.clone()).or_default();
            let lender = self.lenders.get().and_then(|lenders| lenders.get(&entry.name));
            let new = || {
                Arc::new(
                    StoredFile::new(&self.place, entry, Some(self.is_announced))
                        .lent_by(&self.place, lender),
                )
            };
            let original = holding.original.upgrade().unwrap_or_else(new);
            holding.original = Arc::downgrade(&original);
            original
        };
        let copy = copy_name(self.place.id, &entry.name);
        let (file, copy) = self.cache.map(&self.env, &copy, entry.bytes, original).await?;
        self.files.borrow_mut().entry(entry.name.clone()).or_default().copy = Some(copy);
        Ok(file)
    }

    /// Writes the copy of a file that is then to be uploaded.
    pub async fn stage<T: Send + 'static>(
        &self,
        name: &str,
        lane: Lane,
        fill: impl FnOnce(&mut dyn std::io::Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.files.borrow_mut().entry(name.to_owned()).or_default().is_unpublished = true;
        self.cache.stage(&self.env, &copy_name(self.place.id, name), lane, fill).await
    }

    /// No catalog will name the file from now on.
    pub fn abandon(&self, name: &str) {
        if let Some(holding) = self.files.borrow_mut().get_mut(name) {
            holding.is_unpublished = false;
        }
    }

    /// This instance has moved to `catalog`.
    pub fn note(&self, catalog: &Catalog) {
        self.lenders.get_or_init(|| catalog.store.borrowed.clone());
        let mut files = self.files.borrow_mut();
        for entry in catalog.files() {
            let holding = files.entry(entry.name.clone()).or_default();
            (holding.named_by, holding.is_unpublished) = (Some(catalog.version), false);
        }
    }

    /// The oldest version that is needed to keep every file that is in use.
    pub fn oldest(&self, current: &Catalog) -> u64 {
        let files = self.files.borrow();
        let in_use = files.values().filter(|holding| holding.is_in_use());
        in_use.filter_map(|holding| holding.named_by).fold(current.version, u64::min)
    }

    pub fn in_use(&self) -> Vec<String> {
        self.files.borrow().iter().filter(|it| it.1.is_in_use()).map(|it| it.0.clone()).collect()
    }

    pub fn unpublished(&self) -> Vec<String> {
        self.files.borrow().iter().filter(|it| it.1.is_unpublished).map(|it| it.0.clone()).collect()
    }

    /// Removes each copy whose file the catalog neither names nor may come to name, although reads
    /// may hold it.
    pub async fn remove_retired(&self, current: impl Fn() -> Rc<Catalog>) -> Result<()> {
        let mut copies = self.cache.list(&self.env).await?;
        let (catalog, unpublished) = (current(), self.unpublished());
        let mut kept = catalog.file_names();
        kept.extend(unpublished.iter().map(String::as_str));
        let is_retired = |(id, file): (_, &str)| id == self.place.id && !kept.contains(file);
        copies.retain(|copy| copy_owner(copy).is_some_and(is_retired));
        self.cache.remove_for_good(&self.env, &copies).await
    }

    pub fn is_evicted(&self, name: &str) -> bool {
        let files = self.files.borrow();
        files
            .get(name)
            .and_then(|holding| holding.copy.as_ref())
            .is_some_and(|copy| copy.is_evicted())
    }

    /// Lets go of the files that are neither named nor in use, and says whether there were any.
    pub async fn release(&self, current: &Catalog) -> bool {
        let is_done =
            |_: &String, it: &mut Holding| !it.is_in_use() && it.named_by != Some(current.version);
        let done: Vec<_> = self.files.borrow_mut().extract_if(.., is_done).map(|it| it.0).collect();
        for name in &done {
            // It may hold erased rows, so the next call tries again.
            if self.cache.remove(&self.env, &copy_name(self.place.id, name)).await.is_err() {
                self.files.borrow_mut().entry(name.clone()).or_default();
            }
        }
        !done.is_empty()
    }
}

/// Fetches all of a file that `catalog` names, if the cache has room for it.
pub async fn fill_copy<E: Env>(
    env: &E,
    cache: &Cache,
    (place, catalog, entry): (&Place<E>, &Catalog, &FileEntry),
    is_wanted: impl Fn() -> bool,
) -> Result<()> {
    let lender = catalog.store.borrowed.get(&entry.name);
    let original = Arc::new(StoredFile::new(place, entry, Some(false)).lent_by(place, lender));
    cache.fill(env, &copy_name(place.id, &entry.name), entry.bytes, original, is_wanted).await
}

/// Removes a collection's copies of the files that `catalog` does not name, or all of them.
pub async fn clear_copies(
    env: &impl Env,
    cache: &Cache,
    id: CollectionId,
    catalog: Option<&Catalog>,
) {
    let (prefix, named) = (copy_name(id, ""), catalog.map(Catalog::file_names).unwrap_or_default());
    for copy in cache.names(&prefix) {
        if !named.contains(&copy[prefix.len()..]) {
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

fn copy_name(id: CollectionId, file: &str) -> String {
    format!("{id}-{file}")
}

/// The collection and the file that it is a copy of.
pub fn copy_owner(copy: &str) -> Option<(CollectionId, &str)> {
    let (id, file) = copy.split_once('-')?;
    Some((id.parse().ok()?, file))
}
