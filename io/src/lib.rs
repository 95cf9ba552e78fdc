//! The seam between Esker and the world, its two back ends, the WAL and the store.
//!
//! Modules, lowest first:
//!
//! - `aligned`: buffers aligned for direct I/O.
//! - `signal`: wakes the tasks that wait for a change.
//! - `path_error`: errors that name their file.
//! - `sched`: the cpus and priorities of threads.
//! - `lane`: the kinds of work that leave a core.
//! - `helpers`: the threads that do that work.
//! - `mapping`: mapped files.
//! - `service`: the trait for a shared store's requests.
//! - `env`: the trait for time, tasks, files and stores, which the simulator also implements.
//! - `net`: the traits for sockets.
//! - `files`: blocking file operations.
//! - `durable`: creates and replaces files so that they survive a crash.
//! - `store`: named objects, in a local directory or a shared store.
//! - `wal`: the write-ahead log.
//! - `segment`: opens a WAL segment for direct I/O.
//! - `portable`: the back end on epoll.
//! - `uring`: the back end on io_uring.
//! - `system`: the real `Env` and `Net`, on either back end.

mod aligned;
mod durable;
mod env;
mod files;
mod helpers;
mod lane;
mod mapping;
mod net;
mod path_error;
mod portable;
mod sched;
mod segment;
mod service;
mod signal;
mod store;
pub mod system;
mod uring;
pub mod wal;

pub use aligned::{AlignedBuf, BLOCK_BYTES};
pub use durable::{ensure_dir, read_settled, replace_file};
pub use env::{Env, LogFile, NewFile};
pub use lane::Lane;
pub use mapping::{MappedFile, Patch};
pub use memmap2::MmapMut;
pub use net::{Net, Origin, Stream};
pub use service::{Listed, Part, Service, Tag, Verb};
pub use signal::Signal;
pub use store::{Bucket, Cache, Cached, LocalStore, Original, Remote, Store};
