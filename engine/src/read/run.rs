//! Where a read runs.

use esker_index::{Access, Read, Stop, on_helper};
use esker_io::{Env, Lane};
use esker_model::{Result, interrupt};

/// Runs `read` on the core and, if it stops for a helper, again on a helper thread.
pub async fn run<T: Send + 'static>(
    env: &impl Env,
    read: impl Fn(Access) -> Read<T> + Send + 'static,
) -> Result<T> {
    match read(Access::Core) {
        Ok(answer) => Ok(answer),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::NeedsHelper) => run_on_helper(env, read).await,
    }
}

/// For a read that has already stopped on the core.
pub async fn run_on_helper<T: Send + 'static>(
    env: &impl Env,
    read: impl Fn(Access) -> Read<T> + Send + 'static,
) -> Result<T> {
    env.offload(Lane::Query, interrupt::inherit(|| on_helper(read))).await
}
