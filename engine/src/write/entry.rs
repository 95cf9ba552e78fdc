//! What the log records of a batch, beside its versions.

use esker_model::Timestamp;

use crate::catalog::{Answer, Receipt};

pub struct Entry<'a> {
    pub commit_ts: Timestamp,
    pub receipt: Option<Receipt<'a>>,
    pub answer: Option<Answer>,
    /// How many documents its filters have deleted, if it has any.
    pub deleted: Option<u64>,
}
