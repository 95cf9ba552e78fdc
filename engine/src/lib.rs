//! Esker's engine: collections, from commit and recovery to flush, merge, retention and reads.
//!
//! A [`Host`] is the data directory, shared by all cores. Each core runs a [`Shard`], which opens
//! the [`Collection`]s that the host has placed there.
//!
//! A future that changes anything must be run to its end. Only a crash may cut one short.

mod budgets;
mod bulk;
mod collection;
mod disk;
mod fenced;
mod host;
mod layout;
mod log;
mod names;
mod panics;
mod read;
mod shard;
mod store;
mod upkeep;
mod view;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bulk::{Attempt, IMPORT_LOAD, Loads};
pub use collection::Collection;
pub use esker_index::{Access, Read, Stop};
pub use host::Host;
pub use log::Past;
pub use names::Placement;
pub use read::{PageEnd, Snapshot};
pub use shard::{Hold, Shard};
pub use store::{Inspector, verify_data};
pub use view::Views;
pub use write::Ticket;

/// What the engine's locks guard is whole between any two statements.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
