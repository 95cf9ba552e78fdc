//! Sends batches, one at a time or pipelined.

use esker_engine::Ticket;
use esker_io::Env;
use esker_model::{ErrorCode, Indexes, Provenance, Result, Timestamp, Write, WriteId};
use fastrand::Rng;

use super::{
    stage::Stage,
    subject::{Opened, Sent, Subject},
};
use crate::{
    checks::Readings,
    documents::{Sources, pick},
    model::{Admission, Change},
};

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    let mut sent = Vec::new();
    for _ in 0..pick(rng, &[1, 1, 1, 2, 6]) {
        let (mut batch, provenance) = {
            let (outcomes, documents) = (subject.outcomes.borrow(), &subject.documents);
            let mut provenance = documents.sources.provenance(rng, &outcomes.admitted_streams());
            let id = WriteId { client: rng.u64(..), sent_at: stage.now(), ..WriteId::default() };
            provenance.id = rng.bool().then_some(id);
            let at = provenance.commit_ts.unwrap_or(stage.now());
            (documents.batch(rng, &outcomes.model, at), provenance)
        };
        if rng.u8(..40) == 0 {
            batch.insert(rng.usize(..=batch.len()), subject.documents.misfit(rng));
            match admit(stage, subject, &collection, &batch, &provenance).await {
                Err(error) if error.code() == ErrorCode::InvalidArgument => stage.note("misfit"),
                Err(error) => return Err(error),
                Ok(_) => panic!("a document that does not fit the schema got in"),
            }
            continue;
        }
        let Some(ticket) = admit(stage, subject, &collection, &batch, &provenance).await? else {
            continue;
        };
        let visible =
            (rng.u8(..4) == 0).then(|| collection.visible(ticket.clone(), stage.node.deadline()));
        sent.push((ticket, visible, provenance));
    }
    // Nothing but the ticket now keeps the collection from being evicted.
    drop(collection);
    for (ticket, visible, provenance) in sent {
        let outcome = match visible {
            Some(visible) => {
                visible.await.inspect(|&at| subject.outcomes.borrow_mut().reveal(at, Indexes::ALL))
            }
            None => ticket.wait().await,
        };
        let mut outcomes = subject.outcomes.borrow_mut();
        outcomes.collect_outcomes();
        let is_refusal = ticket.tentative_ts().is_none() && !ticket.is_duplicate();
        match outcome.as_ref().map_err(|error| (error.code(), error)) {
            Ok(_) if ticket.is_duplicate() => {
                let admission = outcomes.streams.judge(&provenance);
                assert_ne!(admission, Admission::New, "a duplicate came before its original");
                stage.note("duplicate");
            }
            Ok(_) => stage.note("commit"),
            // `Outcomes` has compared it with the model's.
            Err((code, _))
                if is_refusal && !matches!(code, ErrorCode::Unavailable | ErrorCode::Io) =>
            {
                stage.note(code.name())
            }
            Err((ErrorCode::NotYetVisible, _)) if subject.has_source_clock() => {}
            Err((_, error)) => stage.excuse(error),
        }
    }
    Ok(())
}

/// `None` if a source clock pushes back, as it may in any weather.
pub async fn admit(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    batch: &[Change],
    provenance: &Provenance,
) -> Result<Option<Ticket>> {
    let ops: Vec<_> = batch.iter().map(Change::to_op).collect();
    let write = Write::new(&ops, Some(provenance));
    // A batch that keeps others out has its timestamp from when it began to.
    let (arrived, began) = (stage.now(), stage.node.env.uptime());
    let admitted = match collection.try_write(write)? {
        Some(ticket) => Ok(ticket),
        None => collection.write(write, stage.node.deadline()).await,
    };
    let mut outcomes = subject.outcomes.borrow_mut();
    let ticket = match admitted {
        Err(error) if error.code() == ErrorCode::Backpressure && subject.has_source_clock() => {
            let is_excused = stage.weather.troubles_commits() || outcomes.is_publishing();
            assert!(is_excused || !batch.is_empty(), "a heartbeat got {error}");
            stage.note("source pushed back");
            return Ok(None);
        }
        admitted => admitted?,
    };
    stage.log(subject, (ticket.tentative_ts(), provenance, batch));
    if ticket.is_retry() {
        return Ok(Some(ticket));
    }
    // On a source clock, a timestamp does not tell one write from another.
    if let Some(commit_ts) = ticket.tentative_ts().filter(|_| !subject.has_source_clock())
        && provenance.id.is_some()
    {
        let (batch, provenance) = (batch.to_vec(), provenance.clone());
        let arrival = outcomes.arrivals + 1;
        subject.sent.borrow_mut().push(Sent { batch, provenance, commit_ts, arrival });
    }
    let now = stage.now();
    // The clock may have been set back while the batch waited.
    let lowest = arrived.min(now.saturating_sub(stage.node.env.uptime() - began));
    let readings = Readings { now: lowest, ceiling: subject.clock_ceiling(now) };
    outcomes.admit(batch, provenance, &ticket, readings);
    if ticket.tentative_ts().is_some() {
        batch.iter().for_each(|change| stage.note(change.kind()));
        if batch.iter().any(|change| change.if_version.is_some()) {
            stage.note("condition held");
        }
    }
    if let Some(frontier) = outcomes.admitted_streams().frontier() {
        subject.horizon.borrow_mut().note_advance(now, frontier);
    }
    Ok(Some(ticket))
}

/// On a source clock, has every partition send a heartbeat above all that has been written.
pub async fn close_partitions(stage: &Stage, subject: &Subject, collection: &Opened) -> Result<()> {
    let at = Timestamp(subject.outcomes.borrow().admitted_streams().lead().0 + 1);
    for partition in 0..subject.documents.sources.partitions {
        let heartbeat =
            Sources::closing(&subject.outcomes.borrow().admitted_streams(), partition, at);
        if let Some(ticket) = admit(stage, subject, collection, &[], &heartbeat).await?
            && ticket.tentative_ts().is_some()
        {
            ticket.wait().await?;
        }
    }
    Ok(())
}
