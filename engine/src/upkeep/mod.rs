//! What keeps a collection's cost bounded, each part in a task of its own.

mod expiry;
mod flush;
mod merge;
mod retention;
mod revisit;
mod spill;
mod sweep;

pub use self::{
    expiry::Expirer, flush::Flusher, merge::Merger, retention::Retainer, spill::Spiller,
};
