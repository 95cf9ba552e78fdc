//! The real world behind [`Env`] and [`Net`]: one thread, its tasks and timers, and a few helpers.
//!
//! Both back ends are one type, so that the engine is compiled once. They differ only in how the
//! thread waits, and in how sockets and the WAL are read and written.

#![allow(unsafe_code)]

mod backend;
mod company;
mod courtesy;
mod driver;
mod log;
mod resources;
mod spin;
mod tasks;
mod timers;

use std::{
    cell::Cell,
    fs,
    io::{self, Write},
    os::fd::OwnedFd,
    panic,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::{Duration, SystemTime},
};

use esker_model::{Result, StoreAddress, Timestamp, crew::Crew};
use futures_lite::future::block_on;

pub use self::{
    backend::Backend,
    resources::{memory_limit, usable_cores},
    timers::since_boot,
};
use self::{
    backend::{Connection, Reactor},
    driver::Core,
    log::Log,
    tasks::Tasks,
};
pub use crate::sched::allowed_cpus;
use crate::{
    Env, Lane, MappedFile, Net, Origin, Patch, Service, Verb,
    files::{self, WrittenFile},
    helpers::{self, Pool},
    mapping,
    path_error::naming,
    portable::Poller,
    sched, segment, store, uring,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct CoreOptions {
    /// One of [`allowed_cpus`], to which the core is pinned. Cores may share one.
    pub cpu: Option<usize>,
    /// How long a busy core may watch for more work before it sleeps.
    pub spin: Duration,
    pub backend: Backend,
}

/// Makes the calling thread a core until `main` ends. Tasks that remain then are dropped.
/// The core's helpers run on all the cpus that the thread was allowed before.
///
/// # Panics
///
/// If any task of the core does, or a helper job that a task waits for.
pub fn run_core<T: 'static>(
    options: CoreOptions,
    main: impl AsyncFnOnce(System) -> T + 'static,
) -> io::Result<T> {
    let pinned = sched::pin(options.cpu)?;
    let (reactor, executor) = match options.backend {
        Backend::Uring => {
            let (ring, executor) = uring::set_up(&pinned.earlier)?;
            (Reactor::Uring(Rc::new(ring)), Some(executor))
        }
        Backend::Portable => (Reactor::Portable(Rc::new(Poller::new()?)), None),
    };
    let core = Rc::new(Core::new(reactor, pinned.earlier)?);
    sched::shorten_slice();

    let output = Rc::new(Cell::new(None));
    let (env, slot) = (System(core.clone()), output.clone());
    let driver = core.drive(options.spin, async move { slot.set(Some(main(env).await)) });
    let driven = match executor {
        Some(executor) => executor.run(driver),
        None => block_on(driver),
    };
    driven.unwrap_or_else(|why| panic::resume_unwind(why))?;
    Ok(output.take().expect("the driver stops cleanly only after main"))
}

/// Whether a panic on this thread reaches a task of a core, which may survive it.
pub fn passes_panics_on() -> bool {
    Tasks::current().is_some() || helpers::IS_HELPER.get()
}

/// A core's handle on the real world.
#[derive(Clone)]
pub struct System(Rc<Core>);

impl System {
    /// Runs a blocking operation on `path` off the core, and names the path in its error.
    async fn on_path<T: Send + 'static>(
        &self,
        pool: &Pool,
        verb: &'static str,
        path: &Path,
        operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = path.to_owned();
        pool.run(move || operation(&path).map_err(naming(verb, &path))).await
    }

    fn lane(&self, lane: Lane) -> &Pool {
        self.0.helpers.lane(lane)
    }
}

impl Env for System {
    type NewFile = WrittenFile;
    type LogFile = Log;

    fn wall_clock(&self) -> Timestamp {
        Timestamp::ZERO.saturating_add(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    #[inline]
    fn uptime(&self) -> Duration {
        self.0.timers.now()
    }

    #[inline]
    fn monotonic_clock(&self) -> Duration {
        timers::since_boot()
    }

    fn sleep_until(&self, uptime: Duration) -> impl Future<Output = ()> {
        self.0.timers.sleep_until(uptime)
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.tasks.spawn(task);
    }

    fn offload<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> {
        self.lane(lane).run(move || {
            if lane == Lane::Query {
                Crew { idle_cores: tasks::sleeping_cores, enter: || helpers::IS_HELPER.set(true) }
                    .lead();
            }
            job()
        })
    }

    async fn create_file<T: Send + 'static>(
        &self,
        path: &Path,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<(WrittenFile, T)>> {
        let (path, pool) = (path.to_owned(), self.lane(lane).clone());
        self.lane(lane).run(move || WrittenFile::create(path, pool, lane, fill)).await
    }

    async fn read_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.on_path(self.lane(Lane::File), "read", path, |path| fs::read(path)).await
    }

    async fn map_file(&self, path: &Path) -> io::Result<MappedFile> {
        self.on_path(self.lane(Lane::File), "map", path, mapping::map).await
    }

    async fn map_copy(&self, path: &Path, bytes: u64) -> io::Result<(MappedFile, Patch)> {
        self.on_path(self.lane(Lane::File), "map", path, move |path| mapping::map_copy(path, bytes))
            .await
    }

    async fn allocated_bytes(&self, path: &Path) -> io::Result<u64> {
        self.on_path(self.lane(Lane::File), "measure", path, files::allocated_bytes).await
    }

    async fn open_log(&self, path: &Path) -> io::Result<Log> {
        let segment = self.on_path(self.lane(Lane::File), "open", path, segment::open).await?;
        Ok(Log::new(&self.0, segment))
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = to.to_owned();
        self.on_path(self.lane(Lane::File), "rename", from, |from| fs::rename(from, to)).await
    }

    async fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = to.to_owned();
        self.on_path(self.lane(Lane::File), "link", from, |from| fs::hard_link(from, to)).await
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.on_path(&self.0.helpers.disposal, "remove", path, files::remove_file).await
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path(self.lane(Lane::File), "create", path, files::create_dir).await
    }

    async fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path(&self.0.helpers.disposal, "remove", path, files::remove_dir).await
    }

    async fn list_dir(&self, path: &Path) -> io::Result<Vec<String>> {
        self.on_path(self.lane(Lane::File), "list", path, files::list_dir).await
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path(self.lane(Lane::File), "sync", path, files::sync_dir).await
    }

    async fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        self.on_path(self.lane(Lane::File), "measure the room in", path, files::free_bytes).await
    }

    fn major_faults(&self) -> u64 {
        sched::major_faults()
    }

    async fn connect(&self, address: StoreAddress) -> Result<Arc<dyn Service>> {
        self.offload(Lane::Store, move || store::connect(&address)).await
    }

    async fn ask_store<T: Send + 'static>(
        &self,
        lane: Lane,
        verb: Verb,
        name: &str,
        request: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        tracing::trace!(?verb, name, "asking the store");
        self.offload(lane, request).await
    }
}

impl Net for System {
    type Listener = OwnedFd;
    type Socket = OwnedFd;
    type Stream = Connection;

    fn accept(&self, listener: &OwnedFd) -> impl Future<Output = io::Result<OwnedFd>> {
        self.0.reactor.accept(listener)
    }

    fn origin(&self, socket: &OwnedFd) -> io::Result<Origin> {
        backend::origin(socket)
    }

    fn make_way(&self) {
        self.0.makes_way.set(true);
    }

    fn attach(&self, socket: OwnedFd) -> Connection {
        self.0.reactor.attach(socket, &self.0.tasks.company)
    }

    async fn detach(&self, stream: Connection, input: &mut Vec<u8>) -> io::Result<OwnedFd> {
        stream.detach(input).await
    }
}
