//! The pause between attempts at work that keeps failing.

use std::time::Duration;

/// How long to wait after this many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(25 << failures.min(6))
}
