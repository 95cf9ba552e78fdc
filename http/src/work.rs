//! Keeps long work away from the threads that serve, each of which has many connections.

use std::thread;

use esker_client::{ErrorCode, Result};

/// Of every thread that this crate starts.
pub const THREAD_NAME: &str = "esker-api";
/// JSON of this size takes a few hundred microseconds.
const SHORT_BYTES: usize = 64 << 10;

/// Whether a panic on this thread ends only its request. A panic hook must let it unwind.
pub fn contains_panics() -> bool {
    thread::current().name() == Some(THREAD_NAME)
}

/// Runs work whose cost follows `bytes`: at once if that is little, and else on a helper thread.
pub async fn sized<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SHORT_BYTES { work() } else { long(work).await }
}

pub async fn long<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|cause| Err(ErrorCode::Internal.with(cause.to_string())))
}
