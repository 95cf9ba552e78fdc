//! The files of a collection's sets, on the local disk or in a shared store.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io::Write,
    iter,
    rc::Rc,
    sync::{Arc, Weak},
    time::Duration,
};

use esker_index::{ExtentSet, SealedFile};
use esker_io::{Env, Lane, LocalStore, MappedFile};
use esker_model::{Error, Result};

use super::{attachment::Attachment, context::Context};
use crate::{
    catalog::{Catalog, FileEntry, FileKind, SetEntry},
    read::Erasures,
    store::{Stray, upload},
};

pub(super) enum Home<E> {
    Local(LocalStore<E>),
    Shared(Rc<Attachment<E>>),
}

pub struct SetFiles<E> {
    pub(super) context: Rc<Context<E>>,
    pub(super) home: Home<E>,
    sequence: Cell<u64>,
    /// A merged set shares these with its inputs, and so knows which blocks have been verified.
    open_row_files: RefCell<BTreeMap<String, Weak<SealedFile>>>,
    /// Those that it has failed to delete.
    pub(super) undeleted: RefCell<Vec<String>>,
    /// A superseded writer deletes nothing.
    pub(super) is_superseded: Cell<bool>,
}

impl<E: Env> SetFiles<E> {
    pub(super) fn new(context: Rc<Context<E>>, home: Home<E>, last_sequence: u64) -> Self {
        let (sequence, open_row_files) = (last_sequence.into(), RefCell::default());
        Self {
            context,
            home,
            sequence,
            open_row_files,
            undeleted: RefCell::default(),
            is_superseded: false.into(),
        }
    }

    /// Writes a file under a name of its own. It is durable once it has been [shared](Self::share).
    pub async fn create<T: Send + 'static>(
        &self,
        (kind, lane): (FileKind, Lane),
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Clone + Send + 'static,
    ) -> Result<(String, T)> {
        self.context.host.check_writer()?;
        loop {
            let name = kind.name(self.context.host.epoch(), self.next_sequence());
            let created = match &self.home {
                Home::Local(store) => store.create(&name, lane, fill.clone()).await,
                Home::Shared(it) => it.holdings.stage(&name, lane, fill.clone()).await,
            };
            match created {
                Ok(Some(made)) => return Ok((name, made)),
                Ok(None) => {}
                Err(error) => {
                    self.delete_named(&name).await;
                    return Err(error);
                }
            }
        }
    }

    /// Uploads those of a set's files that are `new`, if there is a shared store.
    pub(super) async fn share(
        &self,
        entry: &SetEntry,
        set: &ExtentSet,
        new: &[FileEntry],
    ) -> Result<()> {
        let Some(attachment) = self.attachment() else { return Ok(()) };
        for (entry, file) in entry.files().zip(set.files()).filter(|it| new.contains(it.0)) {
            self.upload(attachment, &entry.name, file).await?;
        }
        Ok(())
    }

    /// The same for one file, which then needs no room on the local disk.
    pub async fn share_file(&self, entry: &FileEntry, format: u32) -> Result<()> {
        let (Some(attachment), env) = (self.attachment(), &self.context.env) else { return Ok(()) };
        let ((place, MappedFile { bytes, pages }), salt) = (self.map(entry).await?, entry.salt);
        let open = move || SealedFile::of_any(place, (bytes, pages), salt, format);
        let file = Arc::new(env.offload(Lane::Bulk, open).await?);
        self.upload(attachment, &entry.name, &file).await
    }

    async fn upload(&self, to: &Attachment<E>, name: &str, file: &Arc<SealedFile>) -> Result<()> {
        let (env, host, place) = (&self.context.env, &self.context.host, &to.place);
        upload(env, &place.sets, name, file).await?;
        // The swap of the catalog is what keeps a replaced writer out, so this read may fail.
        if !host.holds_lease(env, Duration::ZERO)
            && let Ok((_, catalog)) = place.read_catalog().await
            && catalog.epoch > host.epoch()
        {
            Stray::File(name).take_back(place, &catalog).await;
        }
        Ok(())
    }

    pub async fn open(&self, entry: &SetEntry, lane: Lane) -> Result<Arc<ExtentSet>> {
        let mut row_files = Vec::new();
        for file in &entry.rows {
            row_files.push(self.open_row_file(file).await?);
        }
        self.open_row_files.borrow_mut().retain(|_, file| file.strong_count() > 0);
        let (mut others, entry) = (Vec::new(), entry.clone());
        for file in iter::once(&entry.file).chain(&entry.indexes) {
            others.push(self.map(file).await?);
        }
        self.context
            .env
            .offload(lane, move || entry.open_with(row_files, others))
            .await
            .map(Arc::new)
    }

    /// A file that has no table of contents.
    pub async fn open_plain(&self, entry: &FileEntry) -> Result<Arc<SealedFile>> {
        let (place, MappedFile { bytes, pages }) = self.map(entry).await?;
        Ok(Arc::new(SealedFile::of_rows(place, bytes, pages, entry.salt)))
    }

    pub async fn read_erasures(&self, catalog: &Catalog) -> Result<Arc<Erasures>> {
        let (state, clock) = (catalog.erasures.clone(), catalog.ledger.clock());
        let Some(entry) = &state.file else { return Ok(Arc::default()) };
        let file = self.open_plain(entry).await?;
        self.context
            .env
            .offload(Lane::Query, move || state.decode(file.content()?, clock))
            .await
            .map(Arc::new)
    }

    /// With where it is, for messages.
    pub async fn map(&self, entry: &FileEntry) -> Result<(String, MappedFile)> {
        let (place, file) = match &self.home {
            Home::Local(store) => (store.locate(&entry.name), store.map(&entry.name).await?),
            Home::Shared(it) => (it.place.sets.locate(&entry.name), it.holdings.map(entry).await?),
        };
        if file.bytes.length() as u64 != entry.bytes {
            let what = format!("the catalog gives its length as {}", entry.bytes);
            return Err(Error::corruption(place, file.bytes.length() as u64, what));
        }
        Ok((place, file))
    }

    async fn open_row_file(&self, entry: &FileEntry) -> Result<Arc<SealedFile>> {
        let is_evicted = self.attachment().is_some_and(|it| it.holdings.is_evicted(&entry.name));
        let open = self.open_row_files.borrow().get(&entry.name).and_then(Weak::upgrade);
        if let Some(file) = open.filter(|_| !is_evicted) {
            return Ok(file);
        }
        let file = self.open_plain(entry).await?;
        self.open_row_files.borrow_mut().insert(entry.name.clone(), Arc::downgrade(&file));
        Ok(file)
    }

    /// For files that no catalog on disk can name.
    pub async fn delete(&self, files: impl IntoIterator<Item = &FileEntry>) {
        for file in files {
            self.delete_named(&file.name).await;
        }
    }

    pub async fn delete_named(&self, name: &str) {
        let store = match &self.home {
            _ if self.is_superseded.get() => return,
            Home::Shared(attachment) => return attachment.holdings.abandon(name),
            Home::Local(store) => store,
        };
        if let Err(error) = store.delete(name).await {
            tracing::warn!(%error, "an unused file stays until its collection is opened again");
            self.undeleted.borrow_mut().push(name.to_owned());
        }
    }

    /// With a shared store.
    #[inline]
    pub(crate) fn attachment(&self) -> Option<&Rc<Attachment<E>>> {
        if let Home::Shared(attachment) = &self.home { Some(attachment) } else { None }
    }

    /// Numbers files and versions of the catalog alike.
    pub(super) fn next_sequence(&self) -> u64 {
        if let Some(attachment) = self.attachment() {
            return attachment.next_sequence();
        }
        self.sequence.update(|sequence| sequence + 1);
        self.sequence.get()
    }
}
