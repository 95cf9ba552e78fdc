//! The requests of a core that reach across collections, views and names.

mod alter;
mod branch;
mod erase;
mod erase_completion;
mod erase_selection;
mod names;
mod past;
mod reads;
mod status;
mod succession;
mod visit;

pub use self::{past::Past, visit::Visit};
