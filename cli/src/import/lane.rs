//! The ways in which an import's batches reach the collection.

use std::collections::VecDeque;

use esker_client::{
    Ack, Batch, Error, ErrorCode, Result, Source,
    blocking::{Collection, Load, Stream},
};

use super::Stored;
use crate::{flags::Provenance, pipeline::Pipeline};

const BATCHES_IN_FLIGHT: usize = 16;

/// The records that one batch holds.
#[derive(Default)]
pub struct Span {
    pub first_line: u64,
    pub records: u64,
    pub bytes: usize,
    /// With `--stream`, what storing them reaches.
    pub seq: u64,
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

    /// Whether it can store counters and sets.
    fn takes_states(&self) -> bool {
        true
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
pub struct Chain(Pipeline<Span, Ack>);

impl Chain {
    pub fn new(collection: Collection) -> Self {
        Self(Pipeline::new(collection, BATCHES_IN_FLIGHT))
    }

    fn take_answers(&mut self, waits: bool, stored: &mut Stored) -> Result<(), Stop> {
        while let Some((span, answer)) = self.0.pop_due(waits) {
            let ack = answer.map_err(|error| Stop::in_lane(span.first_line, error))?;
            stored.imported += span.records;
            stored.commit_ts = ack.commit_ts;
        }
        Ok(())
    }
}

impl Lane for Chain {
    fn send(&mut self, span: Span, batch: Batch, stored: &mut Stored) -> Result<(), Stop> {
        // A failure to start comes back in its turn, after the answers before it.
        let _ = self.0.push(span, |to| to.start_chained(&batch));
        self.take_answers(false, stored)
    }

    fn settle(&mut self, stored: &mut Stored) -> Result<(), Stop> {
        self.take_answers(true, stored)
    }
}

/// As [`Chain`], but each batch has its place in a stream, so it is sent again after a failure.
pub struct Resumable<'a> {
    stream: Stream<'a>,
    unanswered: VecDeque<Span>,
}

impl<'a> Resumable<'a> {
    pub fn new(stream: Stream<'a>) -> Self {
        Self { stream, unanswered: VecDeque::new() }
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
        let seq = span.seq;
        self.unanswered.push_back(span);
        let outcome = self.stream.send(seq, batch);
        self.tally(outcome, stored)
    }

    fn settle(&mut self, stored: &mut Stored) -> Result<(), Stop> {
        let outcome = self.stream.sync();
        self.tally(outcome, stored)
    }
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
}

impl Lane for Bulk {
    const IS_BULK: bool = true;

    fn send(&mut self, span: Span, chunk: Batch, _: &mut Stored) -> Result<(), Stop> {
        self.chunks += 1;
        (self.records, self.seq) = (self.records + span.records, span.seq);
        if self.chunks <= self.load.chunks() {
            return Ok(());
        }
        self.load.add(chunk).map_err(|error| Stop::in_lane(span.first_line, error))
    }

    fn settle(&mut self, _: &mut Stored) -> Result<(), Stop> {
        Ok(())
    }

    /// A load cannot join a state with what is stored, and only a new collection has nothing stored.
    fn takes_states(&self) -> bool {
        self.load.is_import()
    }

    fn progress(&self, _: &Stored) -> (u64, &'static str) {
        (self.records, "staged")
    }

    /// After a failure that may pass, a snapshot import is left to be resumed.
    fn give_up(self, cause: &Error) {
        let may_pass = cause.code().is_retryable() || cause.code() == ErrorCode::OutcomeUnknown;
        if !(self.load.is_import() && may_pass) {
            self.abort();
        }
    }
}
