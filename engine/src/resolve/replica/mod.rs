//! Commits that are copied from other collections.
//!
//! `resolve/register.rs` has the rule by which each key takes them in. A commit that fits a batch is resolved
//! at admission (`batch`), and a larger one is staged as a load (`load`).

mod batch;
mod edit;
mod load;
mod ranges;
mod traces;

use esker_model::{Author, Timestamp};

pub use self::{
    batch::Copier,
    edit::Edits,
    load::{CopiedLoad, Staged},
    ranges::RangeDeletes,
    traces::Traces,
};

/// A copied commit, and what the collection remembers of its origin.
#[derive(Clone)]
pub struct Arrival {
    pub author: Author,
    /// Whether this or a later commit of its origin has come before.
    pub was_heard: bool,
    /// No version that was committed before this has an author as late as this one.
    pub earliest: Timestamp,
    /// Deletes with clocks up to here may have been forgotten.
    pub reaped: Timestamp,
}
