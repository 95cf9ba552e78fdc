//! When the active delta is handed to the flusher.

use std::time::Duration;

use esker_config::Config;

/// A collection that has been idle for this long has no use for a long WAL.
const IDLE: Duration = Duration::from_secs(1);

/// The state of the commits since the last checkpoint.
pub struct FlushGauges {
    pub delta_bytes: u64,
    pub wal_bytes: u64,
    pub stored_bytes: u64,
    pub age: Duration,
    pub idle: Duration,
    pub is_flusher_free: bool,
    pub wants_memory: bool,
    pub wants_disk: bool,
}

impl FlushGauges {
    pub fn is_due(&self, config: &Config) -> bool {
        let is_full = self.delta_bytes >= config.flush_bytes();
        let is_overdue = self.age >= config.flush.interval
            || self.wal_bytes >= config.wal.max_backlog / 4
            || self.wants_disk
            || self.is_wasteful(config);
        // Queueing a small delta behind a flush that lags would only give reads more to look at.
        is_full || self.wants_memory && self.delta_bytes > 0 || is_overdue && self.is_flusher_free
    }

    /// Small commits leave most of each WAL block empty. A small collection should not take many
    /// times its size on disk for that.
    fn is_wasteful(&self, config: &Config) -> bool {
        let ceiling = config.flush.bytes.max(64 << 20);
        let floor = if self.idle >= IDLE { ceiling / 64 } else { ceiling / 16 };
        self.wal_bytes.saturating_sub(2 * self.delta_bytes)
            >= self.stored_bytes.clamp(floor, ceiling)
    }
}
