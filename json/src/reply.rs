//! Counts, acknowledgements and errors.

use esker_client::{Ack, Error, ErrorCode, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct CountJson {
    pub snapshot: Timestamp,
    pub count: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct AckJson {
    pub commit_ts: Timestamp,
    pub duplicate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<u64>,
}

impl From<Ack> for AckJson {
    fn from(Ack { commit_ts, duplicate, deleted, .. }: Ack) -> Self {
        Self { commit_ts, duplicate, deleted }
    }
}

/// An error, with the members of `details` beside its own.
#[derive(Serialize)]
pub struct ErrorJson<'a, D> {
    pub error: &'static str,
    pub message: &'a str,
    #[serde(flatten)]
    pub details: D,
    #[serde(skip)]
    pub code: ErrorCode,
}

impl<'a, D> ErrorJson<'a, D> {
    pub fn with(error: &'a Error, details: D) -> Self {
        let code = error.code();
        Self { error: code.name(), message: error.message(), details, code }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Dropped {
    pub dropped: String,
}

#[derive(Serialize)]
pub struct Forgotten {
    pub forgotten: String,
}

/// With an error, the line of the input that has caused it.
#[derive(Serialize)]
pub struct LineJson {
    pub line: u64,
}

/// A request has succeeded, but has not done all that was asked.
#[derive(Serialize)]
pub struct WarningJson {
    pub warning: String,
}
