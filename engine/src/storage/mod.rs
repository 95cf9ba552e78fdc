//! Where an open collection's versions are: its deltas and its sets, and what keeps them.

mod barriers;
mod handles;
mod holds;
mod layers;
mod opening;

pub use self::{
    barriers::Bulk,
    handles::Storage,
    holds::{Held, Holds},
    layers::{Checkpoint, Layers, ends_by},
    opening::open_sets,
};
