//! The open loads of a collection.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use esker_io::Env;
use esker_model::{Error, ErrorCode, LoadStatus, Op, Result, chunk_checksum, limits};
use tokio::sync::Mutex;

use super::{attempt::Attempt, stage::Stage};
use crate::{
    catalog::IMPORT_LOAD,
    instance::Context,
    storage::Storage,
    upkeep::Flusher,
    write::{Admission, Committer, WritePath},
};

pub struct Loads<E: Env> {
    pub(super) storage: Storage<E>,
    pub(super) committer: Rc<Committer<E>>,
    pub(super) admission: Rc<Admission<E>>,
    pub(super) flusher: Rc<Flusher<E>>,
    pub(super) open: RefCell<BTreeMap<u64, Rc<Load>>>,
}

pub(super) struct Load {
    /// `None` in an import until its runs are opened, and in any load once it has ended.
    pub(super) stage: Mutex<Option<Stage>>,
    pub(super) status: Cell<LoadStatus>,
    /// The attempt to publish that is under way or has succeeded.
    pub(super) attempt: RefCell<Option<Rc<Attempt>>>,
    pub(super) is_aborted: Cell<bool>,
    pub(super) last_used: Cell<Duration>,
}

impl<E: Env> Loads<E> {
    pub(crate) fn new(
        storage: &Storage<E>,
        writes: &WritePath<E>,
        flusher: &Rc<Flusher<E>>,
    ) -> Rc<Self> {
        let WritePath { committer, admission, .. } = writes.clone();
        Rc::new(Self {
            storage: storage.clone(),
            committer,
            admission,
            flusher: Rc::clone(flusher),
            open: RefCell::default(),
        })
    }

    pub fn begin(&self) -> Result<LoadStatus> {
        self.storage.catalog.check_writable()?;
        self.begin_unchecked()
    }

    /// Also in a view, where nobody else learns the load's id.
    pub(crate) fn begin_unchecked(&self) -> Result<LoadStatus> {
        self.storage.context.check_open()?;
        let mut open = self.open.borrow_mut();
        // Published ones are kept only so that a lost answer can be asked for again.
        if open.len() >= limits::MAX_LOADS {
            open.retain(|_, load| !load.is_published());
        }
        limits::check("open bulk loads", open.len() + 1, limits::MAX_LOADS)?;
        let id = (self.storage.context.env.random() >> 11).max(IMPORT_LOAD + 1);
        let status = LoadStatus { load: id, chunks: 0, staged_bytes: 0, commit_ts: None };
        open.insert(id, self.new_load(status, Some(Stage::new(&self.storage.context))));
        Ok(status)
    }

    pub fn status(&self, id: u64) -> Result<LoadStatus> {
        Ok(self.find(id)?.status.get())
    }

    /// An import keeps its runs through a restart, but not the chunks that came after the last.
    pub fn check_whole(&self, id: u64, sent: u64) -> Result<()> {
        match self.status(id) {
            Ok(LoadStatus { chunks, commit_ts: None, .. }) if chunks < sent => {
                Err(ErrorCode::PredecessorFailed.with(format!(
                    "{sent} chunks were sent, and the load is waiting for chunk {chunks}"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Chunks are numbered from zero. A repeat must have the same content, and changes nothing.
    pub async fn add(
        &self,
        id: u64,
        number: u64,
        checksum: Option<u64>,
        ops: &[Op<'_>],
    ) -> Result<LoadStatus> {
        self.add_amended(id, number, checksum, ops, ops).await
    }

    /// Stores `ops`, but knows the chunk by what was `sent`: computed vectors may differ each time.
    pub async fn add_amended(
        &self,
        id: u64,
        number: u64,
        checksum: Option<u64>,
        sent: &[Op<'_>],
        ops: &[Op<'_>],
    ) -> Result<LoadStatus> {
        let (_running, load) = (self.storage.context.enter()?, self.find(id)?);
        if load.attempt.borrow().is_some() {
            return Err(ErrorCode::InvalidArgument.with(format!("load {id} takes no more chunks")));
        }
        let mut stage = load.stage.lock().await;
        let stage = self.opened(&load, &mut stage).await?;
        stage.add(&self.storage, id, number, (checksum, chunk_checksum(sent)), ops).await?;
        load.status.set(stage.status(id));
        load.last_used.set(self.storage.context.env.uptime());
        Ok(load.status.get())
    }

    /// An import can only be dropped with its collection.
    pub async fn abort(&self, id: u64) -> Result<()> {
        let (_running, load) = (self.storage.context.enter()?, self.find(id)?);
        if id == IMPORT_LOAD {
            let name = self.storage.context.info.name.with_id(self.storage.context.info.id);
            return Err(ErrorCode::InvalidArgument.with(format!("to abort an import, drop {name}")));
        }
        self.discard(&load).await;
        match load.status.get().commit_ts {
            Some(at) => {
                Err(ErrorCode::InvalidArgument.with(format!("load {id} was published at {at}")))
            }
            None if self.storage.context.is_sound() => Ok(()),
            // The failure may be that of the very swap that published it.
            None => Err(ErrorCode::OutcomeUnknown
                .with(format!("load {id} may have been published before the collection failed"))),
        }
    }

    pub(crate) fn list(&self) -> Vec<LoadStatus> {
        let open = self.open.borrow();
        open.values().filter(|load| !load.is_published()).map(|load| load.status.get()).collect()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.open.borrow().values().any(|load| !load.is_published())
    }

    /// Lets go of the loads that have been abandoned.
    pub(crate) fn tick(self: &Rc<Self>) {
        let Context { env, host, .. } = &*self.storage.context;
        let is_abandoned = |_: &u64, load: &mut Rc<Load>| {
            Rc::strong_count(load) == 1
                && env.uptime() - load.last_used.get() >= host.config.loads.idle_timeout
        };
        for (_, load) in self.open.borrow_mut().extract_if(.., is_abandoned) {
            let loads = Rc::clone(self);
            self.storage.context.spawn(async move { loads.discard(&load).await });
        }
    }

    pub(crate) async fn close(&self) {
        for load in self.open.take().into_values() {
            self.discard(&load).await;
        }
    }

    async fn discard(&self, load: &Rc<Load>) {
        load.is_aborted.set(true);
        self.storage.context.changed.notify();
        let stage = load.stage.lock().await.take();
        self.open.borrow_mut().retain(|_, it| !Rc::ptr_eq(it, load) || it.is_published());
        if let Some(stage) = stage.filter(|_| load.status.get().load != IMPORT_LOAD) {
            stage.delete(&self.storage.catalog).await;
        }
    }

    pub(super) fn find(&self, id: u64) -> Result<Rc<Load>> {
        let mut open = self.open.borrow_mut();
        if let (IMPORT_LOAD, Some(import)) = (id, &self.storage.catalog.current().import) {
            open.entry(id).or_insert_with(|| self.new_load(import.status(), None));
        }
        let load = open.get(&id).ok_or_else(|| no_such_load(id))?;
        load.last_used.set(self.storage.context.env.uptime());
        Ok(Rc::clone(load))
    }

    pub(super) async fn opened<'s>(
        &self,
        load: &Load,
        stage: &'s mut Option<Stage>,
    ) -> Result<&'s mut Stage> {
        let id = load.status.get().load;
        if stage.is_none() && id == IMPORT_LOAD && !load.is_published() {
            *stage = Some(Stage::resume(&self.storage.context, &self.storage.catalog).await?);
        }
        stage.as_mut().filter(|_| !load.is_aborted.get()).ok_or_else(|| no_such_load(id))
    }

    fn new_load(&self, status: LoadStatus, stage: Option<Stage>) -> Rc<Load> {
        Rc::new(Load {
            stage: stage.into(),
            status: status.into(),
            attempt: RefCell::default(),
            is_aborted: false.into(),
            last_used: self.storage.context.env.uptime().into(),
        })
    }
}

impl Load {
    fn is_published(&self) -> bool {
        self.status.get().commit_ts.is_some()
    }
}

fn no_such_load(id: u64) -> Error {
    ErrorCode::NotFound.with(format!(
        "there is no load {id}: it was aborted, was left idle, or did not survive a restart"
    ))
}
