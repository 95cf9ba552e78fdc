//! A delta's count over all keys, which the next one carries forward.

use esker_index::visibility::has_happened;
use esker_model::Timestamp;

#[derive(Clone, Copy)]
pub struct RunningCount {
    pub snapshot: Timestamp,
    /// The first later snapshot at which a counted version expires.
    pub valid_until: Timestamp,
    pub covered: u32,
    pub change: i64,
}

impl Default for RunningCount {
    fn default() -> Self {
        Self { snapshot: Timestamp::ZERO, valid_until: Timestamp::MAX, covered: 0, change: 0 }
    }
}

impl RunningCount {
    pub fn weigh(&mut self, hidden_from: Timestamp, weight: i64) {
        if !has_happened(hidden_from, self.snapshot) {
            self.change += weight;
            self.valid_until = self.valid_until.min(hidden_from);
        }
    }
}
