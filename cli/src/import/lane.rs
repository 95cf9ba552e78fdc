//! The ways in which an import's batches reach the collection.

use std::collections::VecDeque;

use esker_client::{
    Ack, Batch, Error, ErrorCode, Follows, Result, Source,
    blocking::{Collection, Load, Stream},
};

use super::{
    Stored,
    transaction::{Documents, Transaction},
};
use crate::{flags::Provenance, pipeline::Pipeline};

/// Records of one key make a batch each, and those in flight together share a sync of the log.
const BATCHES_IN_FLIGHT: usize = 256;
/// Larger batches get a smaller window, down to 16 of them.
const BYTES_IN_FLIGHT: usize = 4 << 20;
/// Of a transaction's load, which a restart of the daemon loses.
const LOAD_ATTEMPTS: usize = 3;

/// The records that one batch holds.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub first_line: u64,
    pub records: u64,
    pub bytes: usize,
    /// With `--stream`, what storing them reaches.
    pub seq: u64,
}

impl Span {
    pub fn extend(&mut self, next: Self) {
        if self.records == 0 {
            self.first_line = next.first_line;
        }
        self.records += next.records;
        self.bytes += next.bytes;
        self.seq = next.seq;
    }
}

/// The first line that is not known to be stored, and why.
pub struct Stop {
    pub line: u64,
    pub error: Error,
    /// Then the lane takes no more.
    pub is_of_the_lane: bool,
}

impl Stop {
    pub fn at_record(line: u64, error: Error) -> Self {
        Self { line, error, is_of_the_lane: false }
    }

    fn in_lane(line: u64, error: Error) -> Self {
        Self { line, error, is_of_the_lane: true }
    }
}

pub trait Lane {
    /// Whether it holds its records back, so as to show them all at once.
    const IS_BULK: bool = false;
    /// Whether it sends a batch again, so that a failure may hide an attempt that succeeded.
    const RETRIES: bool = false;

    fn send(&mut self, span: Span, batch: Batch, stored: &mut Stored) -> Result<(), Stop>;

    /// Returns when all that was sent can be read, if this lane lets it be.
    fn settle(&mut self, stored: &mut Stored) -> Result<(), Stop>;

    /// Sends a transaction of any size, as a bulk load. The lane must be settled.
    fn load(
        &mut self,
        span: Span,
        transaction: &mut Transaction,
        documents: &mut Documents,
        stored: &mut Stored,
    ) -> Result<(), Stop>;

    /// Whether it fills a new collection.
    fn replaces(&self) -> bool {
        false
    }

    /// How far it has got, for a progress bar.
    fn progress(&self, stored: &Stored) -> (u64, &'static str) {
        (stored.imported, "stored")
    }

    fn give_up(self, _cause: &Error)
    where
        Self: Sized,
    {
    }
}

/// Each batch commits only if the one before it does, so what is stored is the start of the file.
pub struct Chain {
    pipeline: Pipeline<Span, Ack>,
    bytes_in_flight: usize,
}

impl Chain {
    pub fn new(collection: Collection) -> Self {
        Self { pipeline: Pipeline::new(collection, BATCHES_IN_FLIGHT), bytes_in_flight: 0 }
    }

    fn charge(span: &Span) -> usize {
        span.bytes.min(BYTES_IN_FLIGHT / 16)
    }

    fn take_answers(&mut self, waits: bool, stored: &mut Stored) -> Result<(), Stop> {
        while let Some((span, answer)) =
            self.pipeline.pop_due(waits || self.bytes_in_flight >= BYTES_IN_FLIGHT)
        {
            self.bytes_in_flight -= Self::charge(&span);
            let ack = answer.map_err(|error| Stop::in_lane(span.first_line, error))?;
            stored.imported += span.records;
            stored.commit_ts = ack.commit_ts;
        }
        Ok(())
    }
}

impl Lane for Chain {
    fn send(&mut self, span: Span, batch: Batch, stored: &mut Stored) -> Result<(), Stop> {
        self.bytes_in_flight += Self::charge(&span);
        // A failure to start comes back in its turn, after the answers before it.
        let _ = self.pipeline.push(span, |to| to.start_chained(&batch));
        self.take_answers(false, stored)
    }

    fn settle(&mut self, stored: &mut Stored) -> Result<(), Stop> {
        self.take_answers(true, stored)
    }

    fn load(
        &mut self,
        span: Span,
        transaction: &mut Transaction,
        documents: &mut Documents,
        stored: &mut Stored,
    ) -> Result<(), Stop> {
        let outcome = publish(transaction, documents, None);
        stored.commit_ts =
            outcome.map_err(|error| Stop::in_lane(span.first_line, error))?.commit_ts;
        stored.imported += span.records;
        Ok(())
    }
}

/// As [`Chain`], but each batch has its place in a stream, so it is sent again after a failure.
pub struct Resumable<'a> {
    stream: Stream<'a>,
    name: &'a str,
    /// The last that was stored or has been sent.
    seq: Option<u64>,
    unanswered: VecDeque<Span>,
}

impl<'a> Resumable<'a> {
    pub fn new(stream: Stream<'a>, name: &'a str) -> Self {
        let seq = stream.position().map(|at| at.seq);
        Self { stream, name, seq, unanswered: VecDeque::new() }
    }

    fn tally<T>(&mut self, outcome: Result<T>, stored: &mut Stored) -> Result<(), Stop> {
        let answered = self.unanswered.len().saturating_sub(self.stream.unanswered());
        stored.imported += self.unanswered.drain(..answered).map(|it| it.records).sum::<u64>();
        stored.commit_ts = self.stream.last_ack().map_or(stored.commit_ts, |it| it.commit_ts);
        let line = self.unanswered.front().map_or(0, |span| span.first_line);
        outcome.map(drop).map_err(|error| Stop::in_lane(line, error))
    }
}

impl Lane for Resumable<'_> {
    const RETRIES: bool = true;

    fn send(&mut self, span: Span, batch: Batch, stored: &mut Stored) -> Result<(), Stop> {
        self.seq = Some(span.seq);
        self.unanswered.push_back(span);
        let outcome = self.stream.send(span.seq, batch);
        self.tally(outcome, stored)
    }

    fn settle(&mut self, stored: &mut Stored) -> Result<(), Stop> {
        let outcome = self.stream.sync();
        self.tally(outcome, stored)
    }

    fn load(
        &mut self,
        span: Span,
        transaction: &mut Transaction,
        documents: &mut Documents,
        stored: &mut Stored,
    ) -> Result<(), Stop> {
        let follows = self.seq.map_or(Follows::Nothing, Follows::Seq);
        let place = Source::new(self.name, 0, 0, span.seq).follows(follows);
        let is_lost = |error: &Error| may_pass(error) || error.code() == ErrorCode::NotFound;
        let mut outcome = publish(transaction, documents, Some(place.clone()));
        for _ in 1..LOAD_ATTEMPTS {
            if outcome.as_ref().is_err_and(is_lost) {
                outcome = publish(transaction, documents, Some(place.clone()));
            }
        }
        outcome.map_err(|error| Stop::in_lane(span.first_line, error))?;
        // To the daemon this repeats the load. The stream learns what its next batch follows.
        self.send(span, Batch::new(), stored)
    }
}

/// Commits a transaction as a load of its own.
fn publish(
    transaction: &mut Transaction,
    documents: &mut Documents,
    place: Option<Source>,
) -> Result<Ack> {
    let mut load = documents.collection.begin_load()?;
    let staged = transaction.stage(documents, &mut |chunk| load.add(chunk));
    let outcome = staged.and_then(|()| load.publish_as(place, None));
    if outcome.is_err() {
        Bulk::new(load).abort();
    }
    outcome
}

fn may_pass(error: &Error) -> bool {
    error.code().is_retryable() || error.code() == ErrorCode::OutcomeUnknown
}

/// Nothing shows until all of it is published.
pub struct Bulk {
    load: Load,
    /// Counted from the start of the input, so that those which a resumed load has are left out.
    chunks: u64,
    pub records: u64,
    seq: u64,
}

impl Bulk {
    pub fn new(load: Load) -> Self {
        Self { load, chunks: 0, records: 0, seq: 0 }
    }

    /// `stream` is the one that `--stream` names.
    pub fn publish(mut self, given: Provenance, mut stream: Option<Source>) -> Result<Ack> {
        stream.iter_mut().for_each(|source| source.seq = self.seq);
        let outcome = self.load.publish_as(stream.or(given.source), given.commit_ts);
        match &outcome {
            // It goes on waiting for the other partitions, or has been published after all.
            Err(error)
                if [ErrorCode::NotReady, ErrorCode::OutcomeUnknown].contains(&error.code()) => {}
            Err(error) => self.give_up(error),
            Ok(_) => {}
        }
        outcome
    }

    /// The daemon drops whatever is left for long, so a failure to abort needs no report.
    pub fn abort(self) {
        let _ = self.load.abort();
    }

    fn add(&mut self, chunk: Batch) -> Result<()> {
        self.chunks += 1;
        if self.chunks <= self.load.chunks() { Ok(()) } else { self.load.add(chunk) }
    }
}

impl Lane for Bulk {
    const IS_BULK: bool = true;

    fn send(&mut self, span: Span, chunk: Batch, _: &mut Stored) -> Result<(), Stop> {
        (self.records, self.seq) = (self.records + span.records, span.seq);
        self.add(chunk).map_err(|error| Stop::in_lane(span.first_line, error))
    }

    fn settle(&mut self, _: &mut Stored) -> Result<(), Stop> {
        Ok(())
    }

    fn load(
        &mut self,
        span: Span,
        transaction: &mut Transaction,
        documents: &mut Documents,
        _: &mut Stored,
    ) -> Result<(), Stop> {
        (self.records, self.seq) = (self.records + span.records, span.seq);
        let staged = transaction.stage(documents, &mut |chunk| self.add(chunk));
        staged.map_err(|error| Stop::in_lane(span.first_line, error))
    }

    fn replaces(&self) -> bool {
        self.load.is_import()
    }

    fn progress(&self, _: &Stored) -> (u64, &'static str) {
        (self.records, "staged")
    }

    /// After a failure that may pass, a snapshot import is left to be resumed.
    fn give_up(self, cause: &Error) {
        if !(self.load.is_import() && may_pass(cause)) {
            self.abort();
        }
    }
}
