//! Sends earlier writes again, as a client does that never got their answers: also to a later
//! process, and to a writer that has taken over.

use esker_model::{ErrorCode, Result, Retry};
use fastrand::Rng;

use super::{
    stage::Stage,
    subject::{Sent, Subject},
    writer,
};
use crate::checks::is_sent_ahead;

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    // The latest are the likeliest to have been cut off.
    let Some(Sent { batch, mut provenance, commit_ts, arrival }) = ({
        let mut sent = subject.sent.borrow_mut();
        let latest = sent.len().saturating_sub(rng.usize(1..8));
        (!sent.is_empty()).then(|| sent.remove(latest))
    }) else {
        return Ok(());
    };
    let id = provenance.id.as_mut().expect("only those with an id are kept");
    let before = stage.now();
    let count = id.retry.map_or(1, |it| it.count + 1);
    id.retry = Some(Retry { count, collection: subject.id.get() });

    let is_stored =
        || subject.outcomes.borrow().stored.contains(&arrival) && !subject.is_lost(commit_ts);
    let was_stored = is_stored();
    let admitted = writer::admit(stage, subject, &collection, &batch, &provenance).await;
    let is_ahead = is_sent_ahead(&provenance, before.min(stage.now()));
    if is_ahead && admitted.as_ref().is_err_and(|it| it.code() == ErrorCode::OutcomeUnknown) {
        return Ok(());
    }
    let ticket = admitted?.expect("only a source clock pushes back");
    if !ticket.is_retry() {
        assert!(!was_stored, "the write of {commit_ts} was not recognised");
        stage.note("retry of a write that was not stored");
        return Ok(());
    }
    assert_eq!(ticket.wait().await?, commit_ts, "a retry got another answer than its original");
    subject.outcomes.borrow_mut().collect_outcomes();
    let is_unsure = subject.outcomes.borrow().may_have_committed(commit_ts);
    assert!(is_stored() || is_unsure, "the write of {commit_ts} is gone, and was acknowledged");
    stage.note("retry of a stored write");
    Ok(())
}
