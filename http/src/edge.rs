//! What the connections of one thread share.

use std::sync::Arc;

use esker_client::limits::MAX_FRAME_BYTES;
use esker_daemon::Door;

use crate::{budget::Budget, pool::Pool};

/// Each has two threads, and may hold a few of the longest records.
const MAX_IMPORTS: usize = 8;

pub struct Edge {
    pub door: Door,
    pub pool: Pool,
    pub limits: Limits,
}

/// These hold for all threads together.
#[derive(Clone)]
pub struct Limits {
    /// The bytes of large bodies.
    pub bodies: Arc<Budget>,
    pub imports: Arc<Budget>,
}

impl Limits {
    pub fn new(door: &Door) -> Self {
        let bytes = (door.config().memory.budget as usize / 4).max(2 * MAX_FRAME_BYTES);
        Self { bodies: Budget::new(bytes), imports: Budget::new(MAX_IMPORTS) }
    }
}
