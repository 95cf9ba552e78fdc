//! What all cores share: the data directory, the names, the budgets and the shared store.
//!
//! A [`Registrar`] changes the root, and then the [`Directory`], which answers lookups and so never
//! waits for the disk.

mod claim;
mod creation;
mod directory;
mod disk;
mod edits;
mod erasures;
mod group;
mod obligations;
mod registrar;
mod scrubbing;
mod state;
mod warming;
mod watch;

pub use self::{
    claim::Claim,
    directory::{Directory, Placement},
    disk::Disk,
    edits::{Edit, Edited, Edits},
    obligations::Obligations,
    registrar::{Registrar, new_id},
    state::Host,
    warming::Warmer,
    watch::{needs_recovery, purge, watch},
};
