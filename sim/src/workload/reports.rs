//! What followers and superseded writers have answered.
//!
//! They may know of a commit before the writer's clients do, or while it is in doubt. So each
//! answer waits until the model is final at its snapshot, if need be across crashes and takeovers.

use std::sync::Arc;

use esker_model::{CollectionName, Timestamp};

use super::{reader, subject::Subject};
use crate::{
    Tally,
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

pub fn judge(subject: &Subject, tally: &Tally) {
    let Some(settled) = subject.ledger.borrow_mut().settled_through() else { return };
    let is_lost = |it: &Report| subject.ledger.borrow().shipment.is_lost(it.at, it.epoch);
    let is_due = |report: &mut Report| match report.claim {
        Claim::Lost => is_lost(report),
        _ => report.at <= settled,
    };
    let due: Vec<_> = subject.reports.borrow_mut().extract_if(.., is_due).collect();
    for report in due.into_iter().filter(|it| !matches!(it.claim, Claim::Lost)) {
        let at = report.at;
        assert!(!is_lost(&report), "a lost snapshot was read: {report:?}");
        subject.ledger.borrow_mut().shipment.reach(at);
        match report.claim {
            _ if subject.ledger.borrow().is_blurred(at) => {}
            Claim::Answer(question, answer) => {
                reader::judge(subject, &*question, answer, at, None, tally);
                tally.note("answer from the store");
            }
            Claim::RowsOfView(name, rows) => {
                let view = subject.views.iter().find(|it| it.name == name).expect("it was read");
                view.compare(rows, &subject.ledger.borrow().model.visible(at), at);
                tally.note("read of a view on a follower");
            }
            Claim::Lost => unreachable!("it has been judged"),
        }
    }
}

/// After the last writer has committed, and has been read.
pub fn check_none_left(subject: &Subject) {
    let reports = subject.reports.borrow();
    assert!(reports.is_empty(), "the last writer does not bear out {reports:?}");
}
