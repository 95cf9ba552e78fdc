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
//! A batch whose filters match very many keys is committed at a barrier, too, and so is a revert.
//!
//! No catalog names the runs of an ordinary load, so a crash deletes them. Those of a snapshot
//! import are named, so that it can go on after one.

mod attempt;
mod barrier;
mod delete;
mod loads;
mod publish;
mod revert;
mod stage;

pub use self::{attempt::Attempt, loads::Loads};
