//! What the last visit to a closed collection has found.

use esker_model::{Retention, Timestamp};
use serde::{Deserialize, Serialize};

/// It is void once its `basis` has changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Revisit {
    pub basis: Basis,
    /// By the wall clock.
    pub at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    pub flushed_ts: Timestamp,
    pub retention: Retention,
    /// How far the horizon may go.
    pub limit: Timestamp,
}
