//! What the sync asks of PostgreSQL, and what it makes there.

mod catalog;
mod condition;
mod preflight;
mod publication;
mod slot;
mod snapshot;
mod table;

pub use self::{
    preflight::check as preflight,
    publication::Publication,
    slot::{Slot, SlotState, lock},
    snapshot::Snapshot,
    table::{Choice, Column, Stamp, Table},
};
