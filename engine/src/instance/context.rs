//! What every part of an open collection is given: its surroundings, its life and its report.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_config::Config;
use esker_index::{Recipe, RowPolicy};
use esker_io::{Env, Signal};
use esker_model::{CollectionInfo, Error, ErrorCode, FieldReader, Result, WriteTotals, interrupt};
use esker_nrt::Account;
use futures_util::TryFutureExt;

use super::shipper::Shipper;
use crate::{
    budgets::WORK_SHARE,
    host::{Disk, Host},
    lock::lock,
    panics,
    publication::Publication,
};

/// A quarter of a full flush is worth a row file, and so is this much whatever the settings.
const ROW_FILE_BYTES: u64 = 16 << 20;
/// A merge writes a row file anew once more of it than this is dead.
const MAX_DEAD_PERCENT: u64 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Flush,
    Spill,
    Merge,
    Ship,
    Schema,
    Erase,
    /// All other dealings with a shared store.
    Store,
}

pub struct Context<E> {
    pub env: E,
    pub host: Arc<Host>,
    pub disk: Rc<Disk<E>>,
    pub info: CollectionInfo,
    pub memory: Arc<Account>,
    /// Tells the background tasks that the layers have changed, or that the end has come.
    pub changed: Signal,
    /// Tells waiting reads that a later snapshot may be readable.
    pub applied: Signal,
    /// `ended`, for helper threads.
    pub cancelled: Arc<AtomicBool>,
    /// In the writer of a shared store.
    pub shipper: OnceCell<Shipper<E>>,
    pub publication: Arc<Publication>,
    ended: OnceCell<Error>,
    is_sound: Cell<bool>,
    running: Cell<usize>,
    written: Cell<WriteTotals>,
    trouble: RefCell<[Option<Error>; 7]>,
}

/// Closing waits until every one of these is dropped.
pub struct Running<E>(Rc<Context<E>>);

impl<E> Drop for Running<E> {
    fn drop(&mut self) {
        self.0.running.update(|running| running - 1);
        if self.0.ended.get().is_some() {
            self.0.changed.notify();
        }
    }
}

impl<E: Env> Context<E> {
    pub fn new(env: E, host: Arc<Host>, disk: Rc<Disk<E>>, info: CollectionInfo) -> Rc<Self> {
        Rc::new(Self {
            memory: host.budgets.open_account(&info.name, &host.config),
            changed: Signal::default(),
            applied: Signal::default(),
            cancelled: Arc::default(),
            shipper: OnceCell::new(),
            publication: Publication::new(host.cores),
            ended: OnceCell::new(),
            is_sound: true.into(),
            running: 0.into(),
            written: Cell::default(),
            trouble: RefCell::default(),
            env,
            host,
            disk,
            info,
        })
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.host.config
    }

    /// For a set that a catalog is to name.
    pub fn recipe(&self, reader: Arc<FieldReader>) -> Recipe {
        let min_file_bytes = ROW_FILE_BYTES.min(self.config().flush_bytes() / 4).max(1);
        let rows = RowPolicy {
            min_file_bytes,
            max_file_bytes: 16 * min_file_bytes,
            max_dead_percent: MAX_DEAD_PERCENT,
            max_moved_bytes: u64::MAX,
            compresses: true,
        };
        Recipe { reader, rows, workspace: Arc::clone(&self.host.workspace) }
    }

    /// About the most that the working files of a merge take of the data's disk, given the length of
    /// its inputs' own files.
    pub fn scratch_bytes(&self, own_bytes: u64) -> u64 {
        let (bytes, config) = (2 * own_bytes, self.config());
        if config.spill.dir.is_some() || bytes <= config.memory.budget / WORK_SHARE {
            0
        } else {
            bytes
        }
    }

    pub fn temporary_recipe(&self, reader: Arc<FieldReader>) -> Recipe {
        Recipe { rows: RowPolicy::TEMPORARY, ..self.recipe(reader) }
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.ended.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    /// From now on, and until the end, other cores read it too.
    pub fn publish(&self) {
        if !self.has_ended() {
            lock(&self.host.publications).insert(self.info.id, Arc::clone(&self.publication));
        }
    }

    /// From now on requests are refused with `reason`, and background work winds down.
    pub fn end(&self, reason: Error) {
        if self.ended.set(reason).is_ok() {
            self.publication.withdraw();
            lock(&self.host.publications).remove(&self.info.id);
        }
        self.cancelled.store(true, Relaxed);
        self.applied.notify();
        self.changed.notify();
    }

    /// Ends an instance whose memory can no longer be trusted to match the disk.
    pub fn fail(&self, cause: &Error) {
        if self.is_sound.replace(false) && cause.code() != ErrorCode::WriterSuperseded {
            tracing::error!(collection = %self.info.name, error = %cause, "must recover from disk");
        }
        self.host.heed(cause);
        self.end(match cause.code() {
            ErrorCode::WriterSuperseded => cause.clone(),
            _ => ErrorCode::Unavailable.with(format!("recovering after: {}", cause.message())),
        });
    }

    pub fn is_sound(&self) -> bool {
        self.is_sound.get()
    }

    /// For a request that is about to touch the collection's files.
    pub fn enter(self: &Rc<Self>) -> Result<Running<E>> {
        self.check_open()?;
        Ok(self.running())
    }

    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let running = self.running();
        self.env.spawn(async move { _ = running.0.contain(task).await });
    }

    /// If `work` panics, the instance fails.
    pub fn contain<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
        panics::catch(&self.env, work).inspect_err(|panic| self.fail(panic))
    }

    /// The same for work that may have swapped the catalog by then.
    pub async fn contain_change<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.contain(work).await.map_err(|panic| ErrorCode::OutcomeUnknown.with(panic.message()))?
    }

    #[inline]
    pub fn contain_now<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        panics::catch_now(&self.env, work).inspect_err(|panic| self.fail(panic))
    }

    pub async fn quiesce(&self) {
        self.changed.wait_until(|| self.running.get() == 0).await;
    }

    /// Waits until `holds`. False if the end comes first.
    pub async fn wait_until(&self, mut holds: impl FnMut() -> bool) -> bool {
        self.changed.wait_until(|| self.has_ended() || holds()).await;
        !self.has_ended()
    }

    /// Waits for `span`, or less if `holds` or the end comes.
    pub async fn pause(&self, span: Duration, holds: impl FnMut() -> bool) {
        self.env.until(self.env.uptime().saturating_add(span), self.wait_until(holds)).await;
    }

    #[inline]
    pub fn tally(&self, add: impl Fn(&mut WriteTotals)) {
        let mut written = self.written.get();
        add(&mut written);
        self.written.set(written);
        add(&mut self.disk.activity.borrow_mut().written);
    }

    pub fn written(&self) -> WriteTotals {
        self.written.get()
    }

    /// Keeps a chore's latest outcome for `status`, and logs when it turns.
    pub fn report<T>(&self, chore: Chore, outcome: &Result<T>) {
        // A request that is given up says nothing about the chore that it had asked for.
        if interrupt::check().is_err() {
            return;
        }
        let error = outcome.as_ref().err();
        let before =
            std::mem::replace(&mut self.trouble.borrow_mut()[chore as usize], error.cloned());
        let collection = &self.info.name;
        match (before, error) {
            (None, Some(error)) => {
                tracing::warn!(%collection, ?chore, %error, "failed; will retry")
            }
            (Some(_), None) => tracing::info!(%collection, ?chore, "works again"),
            _ => {}
        }
    }

    pub fn trouble_with(&self, chore: Chore) -> Option<Error> {
        self.trouble.borrow()[chore as usize].clone()
    }

    pub fn any_trouble(&self) -> Option<Error> {
        self.trouble.borrow().iter().flatten().next().cloned()
    }

    fn running(self: &Rc<Self>) -> Running<E> {
        self.running.update(|running| running + 1);
        Running(Rc::clone(self))
    }
}
