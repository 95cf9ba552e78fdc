//! Turns a panic into an error, so that it costs one collection and not the daemon.
//!
//! What the work was changing may be left half done. So whoever catches a panic must see to it that
//! nothing of that is used again: a collection is closed without a flush, and read from disk anew.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
};

use esker_io::Env;
use esker_model::{Error, ErrorCode, Result};
use futures_util::{FutureExt, TryFutureExt};

/// It is no `async fn`, which would hold `work` twice. That doubling adds up over a few wrappers.
pub fn catch<T>(env: &impl Env, work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map_err(|panic| as_error(env, panic))
}

#[inline]
pub fn catch_now<T>(env: &impl Env, work: impl FnOnce() -> T) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| as_error(env, panic))
}

/// The panic's own message is in the log alone, since it may quote what the caller must not read.
#[cold]
fn as_error(env: &impl Env, panic: Box<dyn Any + Send>) -> Error {
    if !env.survives(&*panic) {
        panic::resume_unwind(panic);
    }
    ErrorCode::Internal.with("Esker met a fault of its own; the daemon's log tells where")
}
