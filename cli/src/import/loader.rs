//! Gathers the changes of records in batches, and deals with the records that are bad.

use std::{collections::HashSet, mem, sync::Arc};

use esker_client::{Batch, ErrorCode, KeyRange, Read, Result, Row, blocking::Collection};
use serde::Serialize;

use super::{
    Format, Lane, Notes, Shape, Stored,
    debezium::Partial,
    lane::{Span, Stop},
};
use crate::{
    failure::{Details, Failure, invalid},
    input::{Entry, Feed},
    json::Document,
    output::{Show, text},
};

/// A load's chunks are cut by this alone, so that they are the same when it is resumed. In a stream
/// the feed bounds a batch too, but not what completing its rows adds.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// Charged for each change, which bounds their number.
const CHANGE_BYTES: usize = 32;
const MAX_UNSETTLED_KEYS: usize = 50_000;

pub struct Record {
    pub changes: Vec<Change>,
    /// See [`Progress`](super::Progress).
    pub seq: u64,
}

pub enum Change {
    Put(Document),
    /// A put that needs values from the stored document.
    Complete(Partial),
    Delete(Vec<u8>),
    Truncate,
}

#[derive(Serialize)]
struct Skipped<'a> {
    skipped: &'static str,
    message: &'a str,
    line: u64,
    #[serde(skip)]
    unit: &'static str,
}

impl Show for Skipped<'_> {
    fn show(&self) -> String {
        format!("skipped {} {}: {}", self.unit, self.line, text::printable(self.message.as_bytes()))
    }
}

pub struct Loader<L> {
    lane: L,
    job: Job,
    open: (Span, Batch),
    /// Of change events, the keys whose latest write may not be readable yet.
    unsettled: HashSet<Vec<u8>>,
}

/// What an import is, whichever lane it takes.
pub struct Job {
    pub shape: Arc<Shape>,
    pub notes: Notes,
    pub stored: Stored,
    /// Where the documents that change events leave in part unchanged are read.
    pub collection: Collection,
    pub until_visible: bool,
    pub source_name: String,
}

impl<L: Lane> Loader<L> {
    /// A bulk lane is given back unpublished.
    pub fn load(lane: L, job: Job, feed: &Feed<Record>) -> Result<(Stored, L), Failure> {
        let mut loader = Self { lane, job, open: Default::default(), unsettled: HashSet::new() };
        let taken = loader.take_all(feed);
        // What came before a bad record is stored, and a failure to store it is the earlier one.
        let settled = match &taken {
            Err(stop) if L::IS_BULK || stop.is_of_the_lane => Ok(()),
            _ => loader.settle(),
        };
        loader.job.notes.bar.finish_and_clear();
        match settled.and(taken) {
            Ok(()) => Ok((loader.job.stored, loader.lane)),
            Err(stop) => Err(loader.explain(stop)),
        }
    }

    fn take_all(&mut self, feed: &Feed<Record>) -> Result<(), Stop> {
        while let Some(entries) = feed.take() {
            entries.into_iter().try_for_each(|entry| self.take(entry))?;
            match feed.is_dry() {
                _ if L::IS_BULK => {}
                true => self.settle()?,
                false => self.send()?,
            }
        }
        Ok(())
    }

    fn take(&mut self, Entry { line, parsed, is_fatal }: Entry<Record>) -> Result<(), Stop> {
        let first = parsed.as_ref().ok().and_then(|record| record.changes.first());
        let truncates = matches!(first, Some(Change::Truncate));
        let earlier = match first {
            Some(Change::Complete(partial)) => self.stored_row(line, &partial.key)?,
            _ => None,
        };
        let added = parsed.and_then(|record| self.add(line, record, earlier));
        match (added, &mut self.job.stored.skipped) {
            (Ok(()), _) if truncates || self.unsettled.len() >= MAX_UNSETTLED_KEYS => self.settle(),
            (Ok(()), _) if self.open.0.bytes >= MAX_BATCH_BYTES => self.send(),
            (Ok(()), _) => Ok(()),
            (Err(error), Some(count)) if !is_fatal => {
                *count += 1;
                let (skipped, unit) = (error.code().name(), self.job.shape.format.unit());
                self.job.notes.remark(&Skipped { skipped, message: error.message(), line, unit });
                Ok(())
            }
            (Err(error), _) => Err(Stop::at_record(line, error)),
        }
    }

    /// Only a record's first change can fail, so it is added whole or not at all.
    fn add(&mut self, line: u64, record: Record, earlier: Option<Row>) -> Result<()> {
        if record.changes.is_empty() {
            *self.job.stored.ignored.get_or_insert(0) += 1;
            return Ok(());
        }
        for change in record.changes {
            if L::IS_BULK {
                check_suits_a_load(&change, self.lane.takes_states())?;
            }
            self.add_change(change, earlier.as_ref())?;
        }
        let span = &mut self.open.0;
        if span.records == 0 {
            span.first_line = line;
        }
        (span.records, span.seq) = (span.records + 1, record.seq);
        Ok(())
    }

    fn add_change(&mut self, change: Change, earlier: Option<&Row>) -> Result<()> {
        let may_be_read = self.job.shape.format == Format::Debezium && !L::IS_BULK;
        let (span, batch) = &mut self.open;
        span.bytes += CHANGE_BYTES;
        let (document, version) = match change {
            Change::Put(document) => (document, None),
            Change::Complete(partial) => {
                let document = partial.complete(earlier, &self.job.shape)?;
                let same = earlier.filter(|row| row.key == document.key);
                (document, same.map(|row| row.commit_ts))
            }
            Change::Delete(key) => {
                self.unsettled.extend(may_be_read.then(|| key.clone()));
                span.bytes += key.len();
                batch.delete(key);
                return Ok(());
            }
            Change::Truncate => {
                batch.delete_range(KeyRange::all());
                return Ok(());
            }
        };
        self.unsettled.extend(may_be_read.then(|| document.key.clone()));
        span.bytes += document.key.len() + document.body.len();
        span.bytes += document.vector.as_deref().map_or(0, size_of_val);
        let mut put = document.add_to(batch, self.job.shape.rules.patch);
        if let Some(version) = version {
            put.if_version(version);
        }
        Ok(())
    }

    /// The document as the records so far leave it.
    fn stored_row(&mut self, line: u64, key: &[u8]) -> Result<Option<Row>, Stop> {
        if L::IS_BULK {
            return Ok(None);
        }
        if self.unsettled.contains(key) {
            self.settle()?;
        }
        let stored = self.job.collection.get_at(key, Read::latest().with_vector(true));
        stored.map_err(|error| Stop::at_record(line, error))
    }

    fn settle(&mut self) -> Result<(), Stop> {
        self.unsettled.clear();
        self.send()?;
        self.lane.settle(&mut self.job.stored)?;
        self.show_progress();
        Ok(())
    }

    fn send(&mut self) -> Result<(), Stop> {
        let (span, mut batch) = mem::take(&mut self.open);
        if span.records > 0 {
            batch.until_visible(self.job.until_visible);
            self.lane.send(span, batch, &mut self.job.stored)?;
            self.show_progress();
        }
        Ok(())
    }

    fn show_progress(&self) {
        let (records, state) = self.lane.progress(&self.job.stored);
        self.job.notes.bar.set_message(format!("({} {state})", text::plural(records, "record")));
    }

    fn explain(self, Stop { line, error, .. }: Stop) -> Failure {
        let Job { shape, stored, source_name, .. } = self.job;
        self.lane.give_up(&error);
        let records = text::plural(stored.imported, "record");
        let outcome = match error.code() {
            _ if L::IS_BULK => "stored nothing".to_owned(),
            code if L::RETRIES && (code.is_retryable() || code == ErrorCode::OutcomeUnknown) => {
                format!("stored at least {records}, and goes on from there if run again")
            }
            ErrorCode::OutcomeUnknown | ErrorCode::NotYetVisible => {
                format!("stored {records} before it, and perhaps some from it on")
            }
            _ => format!("stored {records} before it, and none from it on"),
        };
        let (unit, cause) = (shape.format.unit(), error.message());
        let message = format!("{source_name}, {unit} {line}: {cause}; {outcome}");
        let stored = Stored { line: Some(line), ..stored };
        Failure::Detailed(error.code().with(message), Box::new(Details::Stored(stored)))
    }
}

/// A load cannot be read until it is published.
fn check_suits_a_load(change: &Change, takes_states: bool) -> Result<()> {
    let what = match change {
        Change::Put(Document { state: Some(_), .. }) if !takes_states => {
            return Err(invalid(
                "a counter or a set needs --lane stream or replace; --omit state makes it a document",
            ));
        }
        Change::Complete(_) => "an event with an unchanged value",
        Change::Truncate => "a truncation",
        Change::Put(_) | Change::Delete(_) => return Ok(()),
    };
    Err(invalid(format!("{what} needs --lane stream")))
}
