//! Views: read-only collections that a maintainer fills from the log of their source.
//!
//! ```text
//! source's log --> projection --> pieces --> sink --> generation (a collection of its own)
//!       ^                                               | rows and checkpoint, in one batch
//!       +------ pin, in the source's catalog <----------+ once that is durable and whole
//! ```
//!
//! The root registers a view and its newest generation. A rebuild registers another, and the name
//! is pointed at that once it has caught up. A view lives on its source's core.

mod archive;
mod checkpoint;
mod drain;
mod following;
mod maintainer;
mod projection;
mod reader;
mod reconcile;
mod registry;
mod rekey;
mod requests;
mod sink;

pub use self::requests::Views;
pub(crate) use self::{
    archive::revision_of,
    checkpoint::{Checkpoint, ViewPin},
    maintainer::Maintainers,
    reader::ViewReader,
    registry::{Generation, Registration, Registry},
};
