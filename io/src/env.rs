//! Everything that the engine asks of the world: time, randomness, tasks, files and stores.
//!
//! The seam sits at write, sync, rename and directory sync, so the simulator runs the real WAL and
//! the real recovery. Nothing here is durable unless its description says so. Errors of file
//! operations name the path.

use std::{
    any::Any,
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use esker_model::{Result, StoreAddress, Timestamp};
use memmap2::MmapMut;

use crate::{AlignedBuf, Lane, MappedFile, Patch, Service, Verb, mapping};

/// One core's handle on the world. It is cheap to clone and stays on its core.
///
/// An operation whose future is dropped may still take effect.
pub trait Env: Clone + 'static {
    type NewFile: NewFile;
    type LogFile: LogFile;

    /// The wall clock, in nanoseconds since 1970. It may jump either way.
    fn wall_clock(&self) -> Timestamp;

    /// Time since an arbitrary start. It never goes back, and may lag by one turn of the core.
    fn uptime(&self) -> Duration;

    /// Time since an arbitrary start that all cores share, read at this very moment. It never goes
    /// back, and goes on while the process is paused or the machine is suspended.
    fn monotonic_clock(&self) -> Duration;

    fn sleep_until(&self, uptime: Duration) -> impl Future<Output = ()>;

    fn random(&self) -> u64;

    /// Runs `task` to its end on this core, starting after the caller next waits. Its waker may
    /// be used from any thread.
    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    /// Runs `job` off the core.
    fn offload<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T>;

    /// Creates `path` and runs `fill` off the core to write it. Gives `None`, without running
    /// `fill`, if the name is taken. After an error a partial file may remain.
    fn create_file<T: Send + 'static>(
        &self,
        path: &Path,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<Option<(Self::NewFile, T)>>>;

    fn read_file(&self, path: &Path) -> impl Future<Output = io::Result<Vec<u8>>>;

    /// Maps a file that is never changed again. The mapping holds no descriptor, outlives the
    /// file's name, and may be dropped on a core without stalling it.
    fn map_file(&self, path: &Path) -> impl Future<Output = io::Result<MappedFile>>;

    /// Maps a file that only the [`Patch`] changes, having created it or brought it to `bytes`.
    fn map_copy(
        &self,
        path: &Path,
        bytes: u64,
    ) -> impl Future<Output = io::Result<(MappedFile, Patch)>>;

    /// Zeroes in a file of `dir` that has no name, which the system may page out. For helper threads.
    fn map_scratch(dir: &Path, bytes: usize) -> io::Result<MmapMut> {
        mapping::map_scratch(dir, bytes)
    }

    /// The room that a file takes, without its holes.
    fn allocated_bytes(&self, path: &Path) -> impl Future<Output = io::Result<u64>>;

    /// Opens an existing file for direct I/O, having made durable whatever it holds: a killed
    /// process may have left writes that can be read but would not survive a power cut.
    fn open_log(&self, path: &Path) -> impl Future<Output = io::Result<Self::LogFile>>;

    /// Replaces `to` atomically. Both are in one directory.
    fn rename(&self, from: &Path, to: &Path) -> impl Future<Output = io::Result<()>>;

    /// Gives the file `from` a second name, on the same file system.
    fn link(&self, from: &Path, to: &Path) -> impl Future<Output = io::Result<()>>;

    /// Succeeds if the file is already gone.
    fn remove_file(&self, path: &Path) -> impl Future<Output = io::Result<()>>;

    /// Creates one directory. Succeeds if it exists.
    fn create_dir(&self, path: &Path) -> impl Future<Output = io::Result<()>>;

    /// Removes a directory and all that it holds. Succeeds if it is already gone.
    fn remove_dir(&self, path: &Path) -> impl Future<Output = io::Result<()>>;

    /// The names in a directory, sorted.
    fn list_dir(&self, path: &Path) -> impl Future<Output = io::Result<Vec<String>>>;

    /// Makes the directory's entries durable.
    fn sync_dir(&self, path: &Path) -> impl Future<Output = io::Result<()>>;

    /// The room left on the file system that holds `path`.
    fn free_bytes(&self, path: &Path) -> impl Future<Output = io::Result<u64>>;

    /// How often this core has had to wait for a page. When it grows, mapped pages that were
    /// resident have been evicted.
    fn major_faults(&self) -> u64;

    /// Makes a client for a shared store. It sends no request.
    fn connect(&self, address: StoreAddress) -> impl Future<Output = Result<Arc<dyn Service>>>;

    /// Runs `request`, which makes one call to a [`Service`], off the core.
    fn ask_store<T: Send + 'static>(
        &self,
        lane: Lane,
        verb: Verb,
        name: &str,
        request: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>>;

    /// Whether the work that met this panic may be given up, and everything else go on.
    fn survives(&self, _panic: &(dyn Any + Send)) -> bool {
        true
    }

    fn sleep(&self, span: Duration) -> impl Future<Output = ()> {
        self.sleep_until(self.uptime().saturating_add(span))
    }

    /// Gives up on `future` when the uptime reaches `deadline`. It is polled at least once.
    fn until<T>(
        &self,
        deadline: Duration,
        future: impl Future<Output = T>,
    ) -> impl Future<Output = Option<T>> {
        futures_lite::future::or(async { Some(future.await) }, async move {
            self.sleep_until(deadline).await;
            None
        })
    }
}

/// A file that has just been written. Dropping it closes it unsynced.
pub trait NewFile: 'static {
    /// Makes the contents durable, but not the name.
    fn sync(self) -> impl Future<Output = io::Result<()>>;
}

/// A WAL segment. Offsets and lengths are whole blocks, within the file's size.
pub trait LogFile: 'static {
    fn size(&self) -> u64;

    /// Overwrites with all of `buf`, durably. After an error or a crash, any subset of its sectors
    /// may have been written.
    fn write_at(
        &self,
        buf: AlignedBuf,
        offset: u64,
    ) -> impl Future<Output = io::Result<AlignedBuf>>;

    /// Fills all of `buf`.
    fn read_at(&self, buf: AlignedBuf, offset: u64)
    -> impl Future<Output = io::Result<AlignedBuf>>;
}
