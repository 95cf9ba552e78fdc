//! Why a snapshot cannot be had.

use esker_model::{Error, ErrorCode, Timestamp};

#[cold]
pub fn too_old(snapshot: Timestamp, horizon: Timestamp) -> Error {
    ErrorCode::SnapshotTooOld.with(format!("snapshot {snapshot} is below the horizon, {horizon}"))
}

pub fn no_such_pin(name: &str) -> Error {
    ErrorCode::NotFound.with(format!("there is no pin {name:?}"))
}
