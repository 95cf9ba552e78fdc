//! What keeps a collection's cost bounded, each part in a task of its own.

mod erase;
mod expiry;
mod flush;
mod merge;
mod retention;
mod revisit;
mod schema;
mod spill;
mod sweep;

pub use self::{
    erase::{Eraser, Reach},
    expiry::Expirer,
    flush::Flusher,
    merge::Merger,
    retention::Retainer,
    schema::Alterer,
    spill::Spiller,
};
