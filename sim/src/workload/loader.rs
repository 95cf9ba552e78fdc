//! Fills loads in the batch lane, and publishes, aborts or abandons them.

use std::time::Duration;

use esker_io::Env;
use esker_model::{Ack, ErrorCode, Expiry, Follows, Provenance, Result, chunk_checksum};
use fastrand::Rng;
use futures_lite::future::zip;

use super::{
    stage::Stage,
    subject::{Opened, Subject},
    writer,
};
use crate::{
    documents::pick,
    model::{Admission, Change},
};

struct Load<'a> {
    stage: &'a Stage,
    subject: &'a Subject,
    collection: Opened,
    id: u64,
    changes: Vec<Change>,
}

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    let id = collection.loads().begin()?.load;
    let mut load = Load { stage, subject, collection, id, changes: Vec::new() };
    for number in 0..pick(rng, &[0, 1, 3, 3, 12]) {
        load.add(number, rng).await?;
    }
    match rng.u8(..10) {
        0 => stage.note("load abandoned"),
        1 => load.abort().await?,
        _ => load.publish(rng).await?,
    }
    Ok(())
}

impl Load<'_> {
    async fn add(&mut self, number: u64, rng: &mut Rng) -> Result<()> {
        let Self { stage, subject, id, .. } = *self;
        let mut chunk = subject.documents.chunk(rng, subject.present(stage.now()));
        let (loads, ops) =
            (self.collection.loads(), Vec::from_iter(chunk.iter().map(Change::to_op)));
        let checksum = Some(chunk_checksum(&ops));
        if let Err(error) = loads.add(id, number, checksum, &ops).await {
            stage.excuse(&error);
            loads.add(id, number, checksum, &ops).await?;
        }
        let added = stage.now();
        if rng.u8(..6) == 0 {
            assert_eq!(loads.add(id, number, None, &ops).await?.chunks, number + 1);
        }
        stage.log(subject, ("load", id, &chunk));
        for change in &mut chunk {
            if let Expiry::After(ttl) = change.expiry {
                change.expiry = Expiry::At(added.saturating_add(ttl));
            }
        }
        self.changes.extend(chunk);
        Ok(())
    }

    async fn publish(&self, rng: &mut Rng) -> Result<()> {
        let Self { stage, subject, .. } = *self;
        let streams = subject.outcomes.borrow().admitted_streams();
        let provenance = subject.documents.sources.provenance_of_load(rng, &streams);
        let (pause, choice) = (Duration::from_micros(rng.u64(..5000)), rng.u8(..8));
        let meanwhile = async {
            stage.node.env.sleep(pause).await;
            match choice {
                0 => self.abort().await,
                1..5 => writer::close_partitions(stage, subject, &self.collection).await,
                _ => Ok(()),
            }
        };
        let (mut outcome, interlude) = zip(self.attempt(&provenance), meanwhile).await;
        interlude?;
        if choice > 0 && outcome.as_ref().is_err_and(|error| error.code().is_retryable()) {
            stage.note("publication tried again");
            outcome = self.attempt(&provenance).await;
        }
        let admission = subject.outcomes.borrow().streams.judge(&provenance);
        let follows = provenance.source.as_ref().map(|source| source.follows).unwrap_or_default();
        match outcome.as_ref().map_err(|error| error.code()) {
            Ok(Ack { duplicate: true, .. }) => assert_ne!(admission, Admission::New),
            Ok(&Ack { commit_ts, .. }) => {
                assert!(subject.outcomes.borrow().commits.contains(&commit_ts));
                stage.note(if subject.has_source_clock() {
                    "load on a source clock"
                } else {
                    "load"
                });
            }
            Err(ErrorCode::NotFound) if choice == 0 => {}
            Err(
                ErrorCode::StaleSourceEpoch | ErrorCode::CommitTsTooOld | ErrorCode::OutOfOrder,
            ) => {
                assert_ne!(admission, Admission::New, "{outcome:?}");
            }
            Err(ErrorCode::PredecessorFailed) if follows != Follows::Anything => {}
            Err(ErrorCode::NotReady | ErrorCode::AlreadyExists | ErrorCode::Backpressure)
                if subject.has_source_clock() => {}
            Err(_) => return outcome.map(drop),
        }
        Ok(())
    }

    async fn attempt(&self, provenance: &Provenance) -> Result<Ack> {
        let (Self { stage, subject, id, .. }, loads) = (self, self.collection.loads());
        stage.log(subject, ("publish", id, provenance));
        let attempt = loads.attempt(*id, (provenance.clone(), ""))?;
        subject.outcomes.borrow_mut().publish(
            *id,
            attempt,
            self.changes.clone(),
            provenance.clone(),
        );
        if let Some(at) = provenance.commit_ts {
            subject.horizon.borrow_mut().note_advance(stage.now(), at);
        }
        let outcome = loads.publish(*id, (provenance.clone(), ""), stage.node.deadline()).await;
        stage.log(subject, ("published", id, &outcome));
        subject.outcomes.borrow_mut().collect_outcomes();
        outcome
    }

    async fn abort(&self) -> Result<()> {
        let (Self { stage, subject, id, .. }, loads) = (self, self.collection.loads());
        stage.log(subject, ("abort", id));
        match loads.abort(*id).await {
            Ok(()) => {
                subject.outcomes.borrow_mut().check_aborted(*id);
                stage.note("load aborted");
            }
            Err(error) if error.code() == ErrorCode::InvalidArgument => {
                assert!(loads.status(*id)?.commit_ts.is_some(), "{error}");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
