//! An answer from a follower or a superseded writer, kept until the model can judge it.

use std::sync::Arc;

use esker_model::{CollectionName, Timestamp};

use crate::{
    model::Row,
    questions::{Answer, Question},
};

#[derive(Debug)]
pub struct Report {
    pub at: Timestamp,
    /// Of the writer whose token named the snapshot.
    pub epoch: Option<u64>,
    pub claim: Claim,
}

#[derive(Debug)]
pub enum Claim {
    Answer(Arc<dyn Question>, Answer),
    RowsOfView(CollectionName, Vec<Row>),
    /// A read got `snapshot-lost`.
    Lost,
}
