//! Reads. Each runs at one snapshot, over one immutable state.

mod page;
mod ranking;
mod reader;
mod search;
mod snapshot;
mod state;
mod timeline;
mod token;

use esker_index::{Access, Read, Stop, on_helper};
use esker_io::{Env, Lane};
use esker_model::{Error, ErrorCode, Result, Timestamp, interrupt};

pub use self::{
    page::PageEnd,
    reader::Reader,
    search::with_matches,
    snapshot::Snapshot,
    state::{Origin, ReadState},
    timeline::frontier_at,
    token::{Token, range_hash},
};

/// Runs `read` on the core and, if it stops for a helper, again on a helper thread.
pub async fn run<T: Send + 'static>(
    env: &impl Env,
    read: impl Fn(Access) -> Read<T> + Send + 'static,
) -> Result<T> {
    match read(Access::Core) {
        Ok(answer) => Ok(answer),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::NeedsHelper) => {
            env.offload(Lane::Query, interrupt::inherit(|| on_helper(read))).await
        }
    }
}

#[cold]
pub fn too_old(snapshot: Timestamp, horizon: Timestamp) -> Error {
    ErrorCode::SnapshotTooOld.with(format!("snapshot {snapshot} is below the horizon, {horizon}"))
}
