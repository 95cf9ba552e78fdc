//! The threads that do a core's blocking and long work. They start on demand, run on any of
//! the daemon's cpus, and end when they have been idle for a while.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    mem,
    ops::Deref,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
    task::Poll,
    thread,
    time::Duration,
};

use atomic_waker::AtomicWaker;
use crossbeam::atomic::AtomicCell;
use rustix::thread::CpuSet;

use crate::{Lane, sched};

const IDLE_LIFETIME: Duration = Duration::from_secs(10);

thread_local! {
    pub(crate) static IS_HELPER: Cell<bool> = const { Cell::new(false) };
    /// On a core's thread, the pool to which [`DropOffCore`] hands its values.
    static DISPOSAL: RefCell<Option<Pool>> = const { RefCell::new(None) };
}

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Priority {
    Normal,
    Low,
}

pub struct Helpers {
    file: Pool,
    query: Pool,
    metadata: Pool,
    semantic: Pool,
    consolidation: Pool,
    flush: Pool,
    spill: Pool,
    merge: Pool,
    bulk: Pool,
    store: Pool,
    upload: Pool,
    /// Removes, closes and unmaps, which take long for a big file.
    pub disposal: Pool,
    unfinished: Arc<AtomicUsize>,
}

impl Helpers {
    pub fn new(cpus: CpuSet) -> Self {
        let unfinished = Arc::<AtomicUsize>::default();
        let pool = |name, max_threads, priority| {
            let (state, changed, unfinished) =
                (Mutex::default(), Condvar::new(), unfinished.clone());
            Pool(Arc::new(Shared { name, max_threads, priority, cpus, state, changed, unfinished }))
        };
        Self {
            file: pool("esker-file", 8, Priority::Normal),
            query: pool("esker-query", 4, Priority::Normal),
            metadata: pool("esker-metadata", 2, Priority::Normal),
            semantic: pool("esker-semantic", 2, Priority::Normal),
            consolidation: pool("esker-reindex", 1, Priority::Low),
            flush: pool("esker-flush", 2, Priority::Low),
            spill: pool("esker-spill", 1, Priority::Low),
            merge: pool("esker-merge", 1, Priority::Low),
            bulk: pool("esker-bulk", 2, Priority::Low),
            store: pool("esker-store", 32, Priority::Normal),
            upload: pool("esker-upload", 4, Priority::Low),
            disposal: pool("esker-dispose", 4, Priority::Normal),
            unfinished,
        }
    }

    pub fn lane(&self, lane: Lane) -> &Pool {
        match lane {
            Lane::File => &self.file,
            Lane::Query => &self.query,
            Lane::Metadata => &self.metadata,
            Lane::Semantic => &self.semantic,
            Lane::Consolidation => &self.consolidation,
            Lane::Flush => &self.flush,
            Lane::Spill => &self.spill,
            Lane::Merge => &self.merge,
            Lane::Bulk => &self.bulk,
            Lane::Store => &self.store,
            Lane::Upload => &self.upload,
        }
    }

    /// Makes these the calling thread's helpers, until it calls [`Self::stop`].
    pub fn enter(&self) {
        DISPOSAL.set(Some(self.disposal.clone()));
    }

    pub fn any_busy(&self) -> bool {
        self.unfinished.load(Ordering::Relaxed) > 0
    }

    /// Drops the jobs that have not begun, and waits for those that change names, so that none
    /// does so under the directory's next owner. A job that fills a file fails at its next write.
    pub fn stop(&self) {
        DISPOSAL.set(None);
        let names = [&self.file, &self.disposal];
        let indexes = [&self.metadata, &self.semantic, &self.consolidation];
        let sets = [&self.flush, &self.spill, &self.merge, &self.bulk];
        let others = [&self.query, &self.store, &self.upload];
        names.into_iter().chain(indexes).chain(sets).chain(others).for_each(Pool::stop);
        names.into_iter().for_each(Pool::join);
    }
}

/// A queue of jobs and the threads that serve it.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    name: &'static str,
    max_threads: usize,
    priority: Priority,
    cpus: CpuSet,
    state: Mutex<State>,
    changed: Condvar,
    /// Jobs queued or running, in all pools of the core.
    unfinished: Arc<AtomicUsize>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle_threads: usize,
    stopped: bool,
}

impl Pool {
    /// Runs `job` on a thread of the pool. If it panics, so does the task that waits for it.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let ours = Arc::new((AtomicCell::new(None), AtomicWaker::new()));
        let theirs = ours.clone();
        self.push(Box::new(move || {
            let (outcome, waker) = &*theirs;
            outcome.store(Some(panic::catch_unwind(AssertUnwindSafe(job))));
            waker.wake();
        }));
        let (outcome, waker) = &*ours;
        let finished = poll_fn(|cx| {
            waker.register(cx.waker());
            outcome.take().map_or(Poll::Pending, Poll::Ready)
        });
        finished.await.unwrap_or_else(|why| panic::resume_unwind(why))
    }

    pub fn is_stopped(&self) -> bool {
        self.state().stopped
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no job runs under the lock")
    }

    fn push(&self, job: Job) {
        self.0.unfinished.fetch_add(1, Ordering::Relaxed);
        let mut state = self.state();
        state.jobs.push_back(job);
        let grow = state.jobs.len() > state.idle_threads && state.threads < self.0.max_threads;
        state.threads += usize::from(grow);
        drop(state);
        self.0.changed.notify_one();
        if grow {
            self.start_thread();
        }
    }

    fn start_thread(&self) {
        let pool = self.clone();
        let started = thread::Builder::new().name(self.0.name.into()).spawn(move || {
            sched::release_to(&pool.0.cpus);
            IS_HELPER.set(true);
            if pool.0.priority == Priority::Low {
                sched::lower_priority();
            }
            pool.serve(IDLE_LIFETIME);
        });
        if let Err(error) = started {
            tracing::warn!("cannot start a thread, so the core does its work: {error}");
            self.serve(Duration::ZERO);
        }
    }

    fn serve(&self, patience: Duration) {
        let mut state = self.state();
        loop {
            state.idle_threads += 1;
            let nothing_to_do = |state: &mut State| state.jobs.is_empty() && !state.stopped;
            (state, _) = (self.0.changed.wait_timeout_while(state, patience, nothing_to_do))
                .expect("no job runs under the lock");
            state.idle_threads -= 1;
            let Some(job) = state.jobs.pop_front() else { break };
            drop(state);
            job();
            self.0.unfinished.fetch_sub(1, Ordering::Relaxed);
            state = self.state();
        }
        state.threads -= 1;
        self.0.changed.notify_all();
    }

    fn stop(&self) {
        let mut state = self.state();
        state.stopped = true;
        let _abandoned = mem::take(&mut state.jobs);
        drop(state);
        self.0.changed.notify_all();
    }

    fn join(&self) {
        drop(self.0.changed.wait_while(self.state(), |state| state.threads > 0));
    }
}

/// A file or mapping that a core hands to a helper instead of dropping it. Letting go of the last
/// reference to a removed file frees its blocks and pages, which can take many milliseconds.
pub struct DropOffCore<T: Send + 'static>(Option<T>);

impl<T: Send> DropOffCore<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for DropOffCore<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is present until the drop")
    }
}

impl<T: Send> Drop for DropOffCore<T> {
    fn drop(&mut self) {
        if let Ok(Some(disposal)) = DISPOSAL.try_with(|pool| pool.borrow().clone()) {
            let value = self.0.take();
            disposal.push(Box::new(move || drop(value)));
        }
    }
}
