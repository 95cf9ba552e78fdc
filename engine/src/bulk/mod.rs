//! Bulk loads: writes of any size that bypass the WAL and the delta tier, and appear at one commit.
//!
//! ```text
//! chunks --> buffer --> sorted runs --> sets without a timestamp --> barrier --> one catalog swap
//! ```
//!
//! A run has the form of such a set. If the runs need no search indexes, share no key and supersede
//! nothing, they are published as they are, and each row is written once.
//!
//! A load that is published with an author is a copied commit. Its sets hold only what it changes.
//!
//! No catalog names the runs of an ordinary load, so a crash deletes them. Those of a snapshot
//! import are named, so that it can go on after one.

mod attempt;
mod publish;
mod stage;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use esker_io::Env;
use esker_model::{Ack, Error, ErrorCode, LoadStatus, Op, Provenance, Result, limits};
use tokio::sync::Mutex;

pub use self::attempt::Attempt;
use self::{publish::Publication, stage::Stage};
use crate::{
    collection::{CatalogKeeper, Context, Layers, Storage, WritePath},
    upkeep::Flusher,
    write::{Admission, Committer, Recall},
};

/// The load that fills a collection which a snapshot import has made.
pub const IMPORT_LOAD: u64 = 0;

pub struct Loads<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    admission: Rc<Admission<E>>,
    flusher: Rc<Flusher<E>>,
    open: RefCell<BTreeMap<u64, Rc<Load>>>,
}

struct Load {
    /// `None` in an import until its runs are opened, and in any load once it has ended.
    stage: Mutex<Option<Stage>>,
    status: Cell<LoadStatus>,
    /// The attempt to publish that is under way or has succeeded.
    attempt: RefCell<Option<Rc<Attempt>>>,
    is_aborted: Cell<bool>,
    last_used: Cell<Duration>,
}

impl<E: Env> Loads<E> {
    pub(crate) fn new(
        storage: &Storage<E>,
        writes: &WritePath<E>,
        flusher: &Rc<Flusher<E>>,
    ) -> Rc<Self> {
        let Storage { context, catalog, layers, .. } = storage.clone();
        let WritePath { committer, admission, .. } = writes.clone();
        Rc::new(Self {
            context,
            catalog,
            layers,
            committer,
            admission,
            flusher: Rc::clone(flusher),
            open: RefCell::default(),
        })
    }

    pub fn begin(&self) -> Result<LoadStatus> {
        self.catalog.check_writable()?;
        self.begin_unchecked()
    }

    /// Also in a view, where nobody else learns the load's id.
    pub(crate) fn begin_unchecked(&self) -> Result<LoadStatus> {
        self.context.check_open()?;
        let mut open = self.open.borrow_mut();
        // Published ones are kept only so that a lost answer can be asked for again.
        if open.len() >= limits::MAX_LOADS {
            open.retain(|_, load| !load.is_published());
        }
        limits::check("open bulk loads", open.len() + 1, limits::MAX_LOADS)?;
        let id = (self.context.env.random() >> 11).max(IMPORT_LOAD + 1);
        let status = LoadStatus { load: id, chunks: 0, staged_bytes: 0, commit_ts: None };
        open.insert(id, self.new_load(status, Some(Stage::new(&self.context))));
        Ok(status)
    }

    pub fn status(&self, id: u64) -> Result<LoadStatus> {
        Ok(self.find(id)?.status.get())
    }

    /// Chunks are numbered from zero. A repeat must have the same content, and changes nothing.
    pub async fn add(
        &self,
        id: u64,
        number: u64,
        checksum: Option<u64>,
        ops: &[Op<'_>],
    ) -> Result<LoadStatus> {
        let (_running, load) = (self.context.enter()?, self.find(id)?);
        if load.attempt.borrow().is_some() {
            return Err(ErrorCode::InvalidArgument.with(format!("load {id} takes no more chunks")));
        }
        let mut stage = load.stage.lock().await;
        let stage = self.opened(&load, &mut stage).await?;
        stage.add(self, id, number, checksum, ops).await?;
        load.status.set(stage.status(id));
        load.last_used.set(self.context.env.uptime());
        Ok(load.status.get())
    }

    /// May be repeated. `deadline` bounds only the wait for other partitions to close the
    /// timestamp, and the load goes on waiting past it.
    pub async fn publish(
        self: &Rc<Self>,
        id: u64,
        provenance: Provenance,
        deadline: Duration,
    ) -> Result<Ack> {
        let (_running, now) = (self.context.enter()?, self.context.env.wall_clock());
        // A load does not outlive its process, but the answer to its publication does.
        let load = match provenance.id.map(|it| self.admission.recall(&it, now)) {
            Some(Ok(Recall::Stored(ack))) => return Ok(ack),
            Some(Err(doubt)) => self.find(id).map_err(|_| doubt)?,
            _ => self.find(id)?,
        };
        if let Some(commit_ts) = load.status.get().commit_ts {
            return Ok(Ack::duplicate(commit_ts));
        }
        let attempt = self.attempt(id, provenance)?;
        let (changed, outcome) = (&self.context.changed, || attempt.outcome.get().cloned());
        let unclosed =
            || attempt.barrier()?.tentative_ts().filter(|&at| at > self.committer.clock());
        changed.wait_until(|| outcome().is_some() || unclosed().is_some()).await;
        if self.context.env.until(deadline, changed.wait_for(outcome)).await.is_none()
            && let Some(at) = unclosed()
        {
            return Err(ErrorCode::NotReady
                .with(format!("load {id} appears once every partition has closed {at}")));
        }
        changed.wait_for(outcome).await
    }

    /// Starts to publish, unless an attempt is under way or has succeeded.
    pub fn attempt(self: &Rc<Self>, id: u64, provenance: Provenance) -> Result<Rc<Attempt>> {
        self.context.check_open()?;
        let load = self.find(id)?;
        if let Some(attempt) = &*load.attempt.borrow() {
            return Ok(Rc::clone(attempt));
        }
        self.context.host.names.check_settled(&self.context.info.name)?;
        let (loads, attempt) = (Rc::clone(self), Rc::new(Attempt::default()));
        load.attempt.replace(Some(Rc::clone(&attempt)));
        let handle = Rc::clone(&attempt);
        self.context.spawn(async move {
            let (loads, load) = (&*loads, &*load);
            let publication = Publication { loads, load, attempt: &attempt, provenance };
            let published = loads.context.contain_change(publication.run()).await;
            match &published {
                Ok(ack) => {
                    load.status.update(|it| LoadStatus { commit_ts: Some(ack.commit_ts), ..it })
                }
                Err(_) => drop(load.attempt.take()),
            }
            load.last_used.set(loads.context.env.uptime());
            attempt.outcome.get_or_init(|| published);
            loads.context.changed.notify();
        });
        Ok(handle)
    }

    /// An import can only be dropped with its collection.
    pub async fn abort(&self, id: u64) -> Result<()> {
        let (_running, load) = (self.context.enter()?, self.find(id)?);
        if id == IMPORT_LOAD {
            let name = self.context.info.name.with_id(self.context.info.id);
            return Err(ErrorCode::InvalidArgument.with(format!("to abort an import, drop {name}")));
        }
        self.discard(&load).await;
        match load.status.get().commit_ts {
            Some(at) => {
                Err(ErrorCode::InvalidArgument.with(format!("load {id} was published at {at}")))
            }
            None if self.context.is_sound() => Ok(()),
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
        let Context { env, host, .. } = &*self.context;
        let is_abandoned = |_: &u64, load: &mut Rc<Load>| {
            Rc::strong_count(load) == 1
                && env.uptime() - load.last_used.get() >= host.config.loads.idle_timeout
        };
        for (_, load) in self.open.borrow_mut().extract_if(.., is_abandoned) {
            let loads = Rc::clone(self);
            self.context.spawn(async move { loads.discard(&load).await });
        }
    }

    pub(crate) async fn close(&self) {
        for load in self.open.take().into_values() {
            self.discard(&load).await;
        }
    }

    async fn discard(&self, load: &Rc<Load>) {
        load.is_aborted.set(true);
        self.context.changed.notify();
        let stage = load.stage.lock().await.take();
        self.open.borrow_mut().retain(|_, it| !Rc::ptr_eq(it, load) || it.is_published());
        if let Some(stage) = stage.filter(|_| load.status.get().load != IMPORT_LOAD) {
            stage.delete(&self.catalog).await;
        }
    }

    fn find(&self, id: u64) -> Result<Rc<Load>> {
        let mut open = self.open.borrow_mut();
        if let (IMPORT_LOAD, Some(import)) = (id, &self.catalog.current().import) {
            open.entry(id).or_insert_with(|| self.new_load(import.status(), None));
        }
        let load = open.get(&id).ok_or_else(|| no_such_load(id))?;
        load.last_used.set(self.context.env.uptime());
        Ok(Rc::clone(load))
    }

    async fn opened<'s>(&self, load: &Load, stage: &'s mut Option<Stage>) -> Result<&'s mut Stage> {
        let id = load.status.get().load;
        if stage.is_none() && id == IMPORT_LOAD && !load.is_published() {
            *stage = Some(Stage::resume(&self.context, &self.catalog).await?);
        }
        stage.as_mut().filter(|_| !load.is_aborted.get()).ok_or_else(|| no_such_load(id))
    }

    fn new_load(&self, status: LoadStatus, stage: Option<Stage>) -> Rc<Load> {
        Rc::new(Load {
            stage: stage.into(),
            status: status.into(),
            attempt: RefCell::default(),
            is_aborted: false.into(),
            last_used: self.context.env.uptime().into(),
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
