//! How far an index trails the log, and how far it may before writers are held back.
//!
//! An index takes all that has been issued in one round, so a strict search waits for about as long
//! as the backlog takes to index. The backlog is counted in bytes of the WAL, and its limit follows
//! the pace of the last rounds, since a byte costs more with some schemas and machines than others.

use std::{cell::Cell, time::Duration};

/// How long a full backlog should take to index. The groups under way come on top of it.
const TARGET: Duration = Duration::from_millis(250);
const MIN_LIMIT_BYTES: u64 = 1 << 20;
const MAX_LIMIT_BYTES: u64 = 64 << 20;
/// A shorter round tells more of its overhead than of the pace.
const MIN_TIMED_BYTES: u64 = MIN_LIMIT_BYTES / 4;

pub struct Backlog {
    /// How much of the WAL the index has applied.
    indexed_bytes: Cell<u64>,
    limit_bytes: Cell<u64>,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { indexed_bytes: 0.into(), limit_bytes: MIN_LIMIT_BYTES.into() }
    }
}

impl Backlog {
    #[inline]
    pub fn is_full(&self, issued_bytes: u64) -> bool {
        issued_bytes - self.indexed_bytes.get() >= self.limit_bytes.get()
    }

    /// A round that `took` so long has applied the WAL up to `issued_bytes`.
    pub fn finish_round(&self, issued_bytes: u64, took: Duration) {
        let bytes = issued_bytes - self.indexed_bytes.replace(issued_bytes);
        if bytes >= MIN_TIMED_BYTES {
            let fitting = (bytes as f64 * TARGET.div_duration_f64(took)) as u64;
            // It rises by steps, since a round is cut short when a flush takes its rows.
            let limit = fitting.min(2 * self.limit_bytes.get());
            self.limit_bytes.set(limit.clamp(MIN_LIMIT_BYTES, MAX_LIMIT_BYTES));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_rises_by_steps_and_falls_at_once() {
        let (backlog, mut issued) = (Backlog::default(), 0);
        let limits = [0, 25, 25, 25, 25, 100, 9000].map(|millis| {
            issued += 1 << 20;
            backlog.finish_round(issued, Duration::from_millis(millis));
            (1..).find(|mib| backlog.is_full(issued + (mib << 20))).unwrap()
        });
        assert_eq!(limits, [2, 4, 8, 10, 10, 3, 1]);
    }
}
