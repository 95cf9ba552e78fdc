//! The ways in which an import's batches reach the collection.

use std::collections::VecDeque;

use esker_client::{
    Ack, Batch, Error, ErrorCode, Follows, Result, Source, Timestamp,
    blocking::{Collection, Load, Stream},
};
use esker_json::ImportSummary;

use crate::{
    pipeline::Pipeline,
    transaction::{DocumentCache, Transaction},
};

/// Records of one key make a batch each, and those in flight together share a sync of the log.
const BATCHES_IN_FLIGHT: usize = 256;
/// Larger batches get a smaller window, down to 16 of them.
const BYTES_IN_FLIGHT: usize = 4 << 20;
/// Of a transaction's load, which a restart of the daemon loses.
const LOAD_ATTEMPTS: usize = 3;

/// The records that one batch holds.
#[derive(Clone, Copy, Default)]
pub struct RecordRange {
    pub first_line: u64,
    pub records: u64,
    pub bytes: usize,
    /// With `--stream`, what storing them reaches.
    pub seq: u64,
}

impl RecordRange {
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
pub struct LineError {
    pub line: u64,
    pub error: Error,
    /// Then the lane takes no more.
    pub has_lane_failed: bool,
}

impl LineError {
    pub fn at_record(line: u64, error: Error) -> Self {
        Self { line, error, has_lane_failed: false }
    }

    fn in_lane(line: u64, error: Error) -> Self {
        Self { line, error, has_lane_failed: true }
    }
}

pub trait Lane {
    /// Whether it holds its records back, so as to show them all at once.
    const IS_BULK: bool = false;
    /// Whether it sends a batch again, so that a failure may hide an attempt that succeeded.
    const RETRIES: bool = false;

    fn send(
        &mut self,
        range: RecordRange,
        batch: Batch,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError>;

    /// Returns when all that was sent can be read, if this lane lets it be.
    fn settle(&mut self, summary: &mut ImportSummary) -> Result<(), LineError>;

    /// Sends a transaction of any size, as a bulk load. The lane must be settled.
    fn load(
        &mut self,
        range: RecordRange,
        transaction: &mut Transaction,
        documents: &mut DocumentCache,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError>;

    /// Whether it fills a new collection.
    fn replaces(&self) -> bool {
        false
    }

    /// The records that it holds back, if it is a bulk lane.
    fn staged(&self) -> Option<u64> {
        None
    }

    fn give_up(self, _cause: &Error)
    where
        Self: Sized,
    {
    }
}

/// Each batch commits only if the one before it does, so what is stored is the start of the file.
pub struct ChainedLane {
    pipeline: Pipeline<RecordRange, Ack>,
    bytes_in_flight: usize,
}

impl ChainedLane {
    pub fn new(collection: Collection) -> Self {
        Self { pipeline: Pipeline::new(collection, BATCHES_IN_FLIGHT), bytes_in_flight: 0 }
    }

    fn charge(range: &RecordRange) -> usize {
        range.bytes.min(BYTES_IN_FLIGHT / 16)
    }

    fn take_answers(&mut self, waits: bool, summary: &mut ImportSummary) -> Result<(), LineError> {
        while let Some((range, answer)) =
            self.pipeline.pop_due(waits || self.bytes_in_flight >= BYTES_IN_FLIGHT)
        {
            self.bytes_in_flight -= Self::charge(&range);
            let ack = answer.map_err(|error| LineError::in_lane(range.first_line, error))?;
            summary.imported += range.records;
            summary.commit_ts = ack.commit_ts;
        }
        Ok(())
    }
}

impl Lane for ChainedLane {
    fn send(
        &mut self,
        range: RecordRange,
        batch: Batch,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError> {
        self.bytes_in_flight += Self::charge(&range);
        // A failure to start comes back in its turn, after the answers before it.
        let _ = self.pipeline.push(range, |to| to.start_chained(&batch));
        self.take_answers(false, summary)
    }

    fn settle(&mut self, summary: &mut ImportSummary) -> Result<(), LineError> {
        self.take_answers(true, summary)
    }

    fn load(
        &mut self,
        range: RecordRange,
        transaction: &mut Transaction,
        documents: &mut DocumentCache,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError> {
        let outcome = publish(transaction, documents, None);
        summary.commit_ts =
            outcome.map_err(|error| LineError::in_lane(range.first_line, error))?.commit_ts;
        summary.imported += range.records;
        Ok(())
    }
}

/// As [`ChainedLane`], but each batch has its place in a stream, so it is sent again after a failure.
pub struct ResumableLane<'a> {
    stream: Stream<'a>,
    name: &'a str,
    /// The last that was stored or has been sent.
    seq: Option<u64>,
    unanswered: VecDeque<RecordRange>,
}

impl<'a> ResumableLane<'a> {
    pub fn new(stream: Stream<'a>, name: &'a str) -> Self {
        let seq = stream.position().map(|at| at.seq);
        Self { stream, name, seq, unanswered: VecDeque::new() }
    }

    fn count_answers<T>(
        &mut self,
        outcome: Result<T>,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError> {
        let answered = self.unanswered.len().saturating_sub(self.stream.unanswered());
        summary.imported += self.unanswered.drain(..answered).map(|it| it.records).sum::<u64>();
        summary.commit_ts = self.stream.last_ack().map_or(summary.commit_ts, |it| it.commit_ts);
        let line = self.unanswered.front().map_or(0, |range| range.first_line);
        outcome.map(drop).map_err(|error| LineError::in_lane(line, error))
    }
}

impl Lane for ResumableLane<'_> {
    const RETRIES: bool = true;

    fn send(
        &mut self,
        range: RecordRange,
        batch: Batch,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError> {
        self.seq = Some(range.seq);
        self.unanswered.push_back(range);
        let outcome = self.stream.send(range.seq, batch);
        self.count_answers(outcome, summary)
    }

    fn settle(&mut self, summary: &mut ImportSummary) -> Result<(), LineError> {
        let outcome = self.stream.sync();
        self.count_answers(outcome, summary)
    }

    fn load(
        &mut self,
        range: RecordRange,
        transaction: &mut Transaction,
        documents: &mut DocumentCache,
        summary: &mut ImportSummary,
    ) -> Result<(), LineError> {
        let follows = self.seq.map_or(Follows::Nothing, Follows::Seq);
        let source = Source::new(self.name, 0, 0, range.seq).follows(follows);
        let is_lost = |error: &Error| may_pass(error) || error.code() == ErrorCode::NotFound;
        let mut outcome = publish(transaction, documents, Some(source.clone()));
        for _ in 1..LOAD_ATTEMPTS {
            if outcome.as_ref().is_err_and(is_lost) {
                outcome = publish(transaction, documents, Some(source.clone()));
            }
        }
        outcome.map_err(|error| LineError::in_lane(range.first_line, error))?;
        // To the daemon this repeats the load. The stream learns what its next batch follows.
        self.send(range, Batch::new(), summary)
    }
}

/// Commits a transaction as a load of its own.
fn publish(
    transaction: &mut Transaction,
    documents: &mut DocumentCache,
    source: Option<Source>,
) -> Result<Ack> {
    let mut load = documents.collection.begin_load()?;
    let staged = transaction.stage(documents, &mut |chunk| load.add(chunk));
    let outcome = staged.and_then(|()| load.publish_as(source, None));
    if outcome.is_err() {
        BulkLane::new(load).abort();
    }
    outcome
}

fn may_pass(error: &Error) -> bool {
    error.code().is_retryable() || error.code() == ErrorCode::OutcomeUnknown
}

/// Nothing shows until all of it is published.
pub struct BulkLane {
    load: Load,
    /// Counted from the start of the input, so that those which a resumed load has are left out.
    chunks: u64,
    pub records: u64,
    pub seq: u64,
}

impl BulkLane {
    pub fn new(load: Load) -> Self {
        Self { load, chunks: 0, records: 0, seq: 0 }
    }

    pub fn publish(mut self, source: Option<Source>, commit_ts: Option<Timestamp>) -> Result<Ack> {
        let outcome = self.load.publish_as(source, commit_ts);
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

impl Lane for BulkLane {
    const IS_BULK: bool = true;

    fn send(
        &mut self,
        range: RecordRange,
        chunk: Batch,
        _: &mut ImportSummary,
    ) -> Result<(), LineError> {
        (self.records, self.seq) = (self.records + range.records, range.seq);
        self.add(chunk).map_err(|error| LineError::in_lane(range.first_line, error))
    }

    fn settle(&mut self, _: &mut ImportSummary) -> Result<(), LineError> {
        Ok(())
    }

    fn load(
        &mut self,
        range: RecordRange,
        transaction: &mut Transaction,
        documents: &mut DocumentCache,
        _: &mut ImportSummary,
    ) -> Result<(), LineError> {
        (self.records, self.seq) = (self.records + range.records, range.seq);
        let staged = transaction.stage(documents, &mut |chunk| self.add(chunk));
        staged.map_err(|error| LineError::in_lane(range.first_line, error))
    }

    fn replaces(&self) -> bool {
        self.load.is_import()
    }

    fn staged(&self) -> Option<u64> {
        Some(self.records)
    }

    /// After a failure that may pass, a snapshot import is left to be resumed.
    fn give_up(self, cause: &Error) {
        if !(self.load.is_import() && may_pass(cause)) {
            self.abort();
        }
    }
}
