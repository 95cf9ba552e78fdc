//! Esker's engine: collections, from commit and recovery to flush, merge, retention and reads.
//!
//! A [`Host`] is the data directory, shared by all cores. Each core runs a [`Shard`], which opens
//! the [`Collection`]s that the host has placed there.
//!
//! A future that changes anything must be run to its end. Only a crash may cut one short.
//!
//! Modules, lowest first:
//!
//! - `lock`: locks without poisoning.
//! - `backoff`: the pause between attempts.
//! - `panics`: turns a panic into an error.
//! - `turns`: long work on a core, in short turns.
//! - `budgets`: the memory accounts.
//! - `cas`: an object that changes only by compare-and-swap.
//! - `read`: the immutable state that a read sees, its pages, tokens and searches.
//! - `scope`: the part of that state that a token with a filter sees.
//! - `log`: the same state as changes, diffs and histories.
//! - `snapshot`: gets, scans, counts and searches at one timestamp.
//! - `publication`: how other cores than the owner get those.
//! - `catalog`: the stored forms of the root and of a collection's catalog.
//! - `store`: the objects of a shared store, and the layout of a data directory.
//! - `host`: what all cores share.
//! - `instance`: an open collection's life, catalog swaps, files and shipping.
//! - `upgrade`: rewrites the sets of format 1.
//! - `resolve`: what a batch does to the keys that it names.
//! - `storage`: an open collection's deltas and sets.
//! - `write`: admission and commit.
//! - `upkeep`: flush, merge, spill, expiry, retention, new indexes and erasure.
//! - `bulk`: bulk loads.
//! - `collection`: puts those parts together.
//! - `shard`: the open collections of one core.
//! - `view`: views and histories, and their maintainers.
//! - `backup`: backups and restores.
//! - `inspect`: looks at stored data without a daemon.
//! - `requests`: what reaches across collections, views and names.
//! - `lifecycle`: start, stop, periodic work, and a standby's changes of role.

mod backoff;
mod backup;
mod budgets;
mod bulk;
mod cas;
mod catalog;
mod collection;
mod host;
mod inspect;
mod instance;
mod lifecycle;
mod lock;
mod log;
mod panics;
mod publication;
mod read;
mod requests;
mod resolve;
mod scope;
mod shard;
mod snapshot;
mod storage;
mod store;
mod turns;
mod upgrade;
mod upkeep;
mod view;
mod write;

pub use bulk::{Attempt, Loads};
pub use catalog::IMPORT_LOAD;
pub use collection::Collection;
pub use esker_index::{Access, Columns, Read, Stop, Work};
pub use host::{Host, Placement};
pub use inspect::{Inspector, verify_data};
pub use lifecycle::Election;
pub use read::PageEnd;
pub use requests::{Past, Visit};
pub use shard::{Hold, Shard};
pub use snapshot::Snapshot;
pub use view::Views;
pub use write::Ticket;
