//! How often one collection's users choose each kind of operation.

use fastrand::Rng;

use super::pick;

/// The chance of each thing, for one operation.
#[derive(Clone)]
pub struct Mix {
    pub expiry: f64,
    pub delete: f64,
    pub range_delete: f64,
    pub filter_delete: f64,
    pub patch: f64,
    pub crdt: f64,
}

impl Mix {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            expiry: pick(rng, &[0.0, 0.05, 0.4]),
            delete: pick(rng, &[0.05, 0.2, 0.5]),
            range_delete: pick(rng, &[0.0, 0.02, 0.1]),
            filter_delete: pick(rng, &[0.0, 0.02, 0.1]),
            patch: pick(rng, &[0.0, 0.1, 0.4]),
            crdt: pick(rng, &[0.0, 0.1, 0.6]),
        }
    }
}
