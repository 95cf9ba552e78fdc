//! The one way in which a collection's catalog changes.

use std::{cell::RefCell, rc::Rc};

use esker_io::{Env, Store};
use esker_model::{Error, ErrorCode, Result};
use tokio::sync::Mutex;

use super::{
    attachment::Attachment,
    context::Context,
    files::{Home, SetFiles},
};
use crate::{
    cas::{CasHandle, Epochal, superseded},
    catalog::{Catalog, FileEntry, parse_file_name},
};

pub struct CatalogKeeper<E> {
    context: Rc<Context<E>>,
    pub files: SetFiles<E>,
    /// The latest version that is known to be durable.
    current: RefCell<Rc<Catalog>>,
    /// Held across a swap.
    cas: Mutex<CasHandle>,
    /// Files that a swap of unknown outcome may have published.
    doubted: RefCell<Vec<FileEntry>>,
}

impl<E: Env> CatalogKeeper<E> {
    /// Reads the catalog, fences off earlier writers, and deletes the files that they abandoned.
    pub async fn open(context: Rc<Context<E>>) -> Result<Self> {
        if let Some(sharing) = &context.host.sharing {
            let (attachment, cas, catalog) = Attachment::open(&context, sharing).await?;
            return Ok(Self::new(context, Home::Shared(Rc::new(attachment)), cas, catalog));
        }
        context.host.ensure_files(&context.env, &context.disk, &context.info).await?;
        let (id, epoch) = (context.info.id, context.host.epoch());
        let store = context.host.layout.local_collection(&context.env, id);
        let (cas, catalog) = Catalog::read(&Store::Local(store.clone()), id).await?;
        if catalog.epoch > epoch {
            return Err(superseded(&store.locate(Catalog::NAME), catalog.epoch, epoch));
        }
        let keeper = Self::new(context, Home::Local(store.clone()), cas, catalog);
        match keeper.update(|_| Ok(())).await {
            // Reads must go on. The next swap records the epoch.
            Err(error) if error.code() == ErrorCode::DiskFull => {}
            Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                return Err(ErrorCode::Io.with(error.message()));
            }
            claimed => claimed?,
        }
        let catalog = keeper.current();
        let named = catalog.file_names();
        for name in store.list().await? {
            let is_ours_to_delete =
                parse_file_name(&name).is_some_and(|(theirs, _)| theirs <= epoch);
            if is_ours_to_delete && !named.contains(&*name) {
                keeper.files.delete_named(&name).await;
            }
        }
        Ok(keeper)
    }

    fn new(context: Rc<Context<E>>, home: Home<E>, cas: CasHandle, catalog: Catalog) -> Self {
        Self {
            files: SetFiles::new(Rc::clone(&context), home, catalog.version),
            current: Rc::new(catalog).into(),
            cas: cas.into(),
            doubted: RefCell::default(),
            context,
        }
    }

    /// In a data directory: deletes the files that an earlier failure to do so has left.
    pub async fn delete_unnamed(&self) -> Result<()> {
        let Home::Local(store) = &self.files.home else { return Ok(()) };
        self.update(|_| Ok(())).await?;
        for name in self.files.undeleted.take() {
            if let Err(error) = store.delete(&name).await {
                self.context.fail(&error);
                return Err(error);
            }
        }
        store.sync().await
    }

    /// With a shared store.
    #[inline]
    pub fn attachment(&self) -> Option<&Rc<Attachment<E>>> {
        self.files.attachment()
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.context.host.check_writer()?;
        self.context.host.names.check_settled(&self.context.info.name)?;
        self.current.borrow().check_writable()
    }

    /// For a follower, which has read `next`.
    pub fn adopt(&self, next: Catalog) {
        self.current.replace(Rc::new(next));
    }

    pub fn current(&self) -> Rc<Catalog> {
        Rc::clone(&self.current.borrow())
    }

    /// Applies `edit` to the latest version and swaps the result in. The caller resumes before any
    /// other task can see the change, so it can bring the layers into line in the same step.
    pub async fn update<T>(&self, edit: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        self.attachment().map_or(Ok(()), |attachment| attachment.check_changeable())?;
        let mut cas = self.cas.lock().await;
        let mut next = Catalog { epoch: self.context.host.epoch(), ..(*self.current()).clone() };
        let made = edit(&mut next)?;
        if next == *self.current() && !cas.is_in_doubt() {
            return Ok(made);
        }
        let swapped = match &self.files.home {
            Home::Shared(attachment) => attachment.swap(&mut cas, &self.current(), &mut next).await,
            Home::Local(store) => {
                next.version = self.files.next_sequence();
                cas.swap(&Store::Local(store.clone()), &next).await
            }
        };
        if let Err(error) = swapped {
            if error.code() == ErrorCode::WriterSuperseded {
                self.files.is_superseded.set(true);
                self.context.fail(&error);
            }
            return Err(error);
        }
        self.files.delete(&self.doubted.take()).await;
        self.current.replace(Rc::new(next));
        Ok(made)
    }

    /// An [`update`](Self::update) that may name `new` files, which are disposed of if it fails.
    pub async fn publish<T>(
        &self,
        new: &[FileEntry],
        edit: impl FnOnce(&mut Catalog) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.update(edit).await;
        if let Err(error) = &outcome {
            self.dispose(new, error).await;
        }
        outcome
    }

    /// For new files that a swap was to name, and that failed with `error`.
    pub async fn dispose(&self, new: impl IntoIterator<Item = &FileEntry>, error: &Error) {
        match error.code() {
            ErrorCode::OutcomeUnknown => self.doubted.borrow_mut().extend(new.into_iter().cloned()),
            _ => self.files.delete(new).await,
        }
    }
}
