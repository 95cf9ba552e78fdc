//! The masks that a set keeps: that of the present, and one of the past.

use std::sync::{Arc, Mutex, PoisonError};

use esker_model::Timestamp;
use fixedbitset::FixedBitSet;

/// Expiry is not applied: it would make every snapshot's mask different.
#[derive(Clone)]
pub(crate) struct Mask {
    pub(super) snapshot: Timestamp,
    /// By ordinal.
    pub winners: Arc<FixedBitSet>,
    pub count: u64,
}

#[derive(Default)]
pub(super) struct MaskCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    newest: Option<Mask>,
    /// The one last asked for among the others.
    older: Option<Mask>,
}

impl MaskCache {
    /// The latest cached mask that is not past `snapshot`.
    pub fn at_or_below(&self, snapshot: Timestamp) -> Option<Mask> {
        let cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cached.newest.iter().chain(&cached.older).find(|mask| mask.snapshot <= snapshot).cloned()
    }

    pub fn keep(&self, mask: Mask) {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.newest.as_ref().is_some_and(|newest| newest.snapshot > mask.snapshot) {
            cached.older = Some(mask);
        } else {
            cached.newest = Some(mask);
        }
    }
}
