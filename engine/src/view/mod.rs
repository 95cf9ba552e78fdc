//! Views: read-only collections that a maintainer fills from the log of their source.
//!
//! ```text
//! source's log --> projection --> pieces --> sink --> generation (a collection of its own)
//!       ^                                               | rows and checkpoint, in one batch
//!       +------ pin, in the source's catalog <----------+ once that is durable and whole
//! ```
//!
//! The root registers a view and its newest generation. A rebuild registers another, and the name
//! is pointed at that once it has caught up. A history keeps its generation for good, and goes on in a
//! new era instead: see [`lineage`]. A view lives on its source's core.

mod archive;
mod caught_up;
mod drain;
mod following;
mod maintainer;
mod mending;
mod opening;
mod piece;
mod projection;
mod reader;
mod reconcile;
mod recorder;
mod registry;
mod rekey;
mod requests;
mod restoring;
mod sink;

pub use self::{
    archive::{Archive, parse_key},
    registry::Registry,
    requests::Views,
    restoring::{Cutoff, SavedHistory},
};
