//! What followers and superseded writers have answered.
//!
//! They may know of a commit before the writer's clients do, or while it is in doubt. So each
//! answer waits until the model is final at its snapshot, if need be across crashes and takeovers.

use esker_model::Timestamp;

use super::subject::{Claim, NextPage, Report, Subject};
use crate::{
    Tally,
    questions::{Answer, Question},
};

pub fn judge(subject: &Subject, tally: &Tally) {
    let Some(settled) = subject.outcomes.borrow_mut().settled_through() else { return };
    let is_lost = |it: &Report| subject.outcomes.borrow().shipment.is_lost(it.at, it.epoch);
    let is_due = |report: &mut Report| match report.claim {
        Claim::Lost => is_lost(report),
        _ => report.at <= settled,
    };
    let due: Vec<_> = subject.reports.borrow_mut().extract_if(.., is_due).collect();
    for report in due.into_iter().filter(|it| !matches!(it.claim, Claim::Lost)) {
        let at = report.at;
        assert!(!is_lost(&report), "a lost snapshot was read: {report:?}");
        subject.outcomes.borrow_mut().shipment.reach(at);
        match report.claim {
            _ if subject.outcomes.borrow().is_blurred(at) => {}
            Claim::Answer(question, answer) => {
                judge_answer(subject, &*question, answer, at, None, tally);
                tally.note("answer from the store");
            }
            Claim::RowsOfView(name, rows) => {
                let view = subject.views.iter().find(|it| it.name == name).expect("it was read");
                view.compare(rows, &subject.outcomes.borrow().model.visible(at), at);
                tally.note("read of a view on a follower");
            }
            Claim::Lost => unreachable!("it has been judged"),
        }
    }
}

/// Checks an answer against the model, and keeps the question for its next page.
pub fn judge_answer(
    subject: &Subject,
    question: &dyn Question,
    answer: Answer,
    at: Timestamp,
    epoch: Option<u64>,
    tally: &Tally,
) {
    question.check(&answer, &subject.outcomes.borrow().model.visible(at), tally);
    tally.note(question.kind());
    let next_page = question.next_page(answer).map(|question| NextPage { question, at, epoch });
    subject.next_pages.borrow_mut().extend(next_page);
}

/// After the last writer has committed, and has been read.
pub fn check_none_left(subject: &Subject) {
    let reports = subject.reports.borrow();
    assert!(reports.is_empty(), "the last writer does not bear out {reports:?}");
}
