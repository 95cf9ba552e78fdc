//! What keeps a collection's cost bounded, each part in a task of its own.

mod expiry;
mod flush;
mod flush_policy;
mod merge;
mod modalities;
mod retention;
mod revisit;
mod spill;

use std::time::Duration;

pub use self::{
    expiry::Expirer,
    flush::Flusher,
    flush_policy::{FlushGauges, flush_bytes},
    merge::{Merger, merge_policy},
    modalities::Modalities,
    retention::{Retainer, no_such_pin},
    revisit::Revisit,
    spill::Spiller,
};

/// How long to wait after this many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(25 << failures.min(6))
}
