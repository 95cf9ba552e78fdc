//! Takes the records of a feed to their batches, and deals with the ones that are bad.

use std::{mem, sync::Arc};

use esker_client::{Error, ErrorCode, Result, blocking::Collection};
use serde::Serialize;

use super::{
    Lane, Notes, Shape, Stored,
    batcher::Batcher,
    debezium::{Change, Effect, Event, LastTransaction, Open, Resolver},
    lane::{Span, Stop},
    transaction::{Documents, Transaction, Write},
};
use crate::{
    failure::{Details, Failure, invalid},
    input::{Entry, Feed},
    json::Document,
    output::{Show, text},
};

pub struct Record {
    pub content: Content,
    /// See [`Progress`](super::Progress).
    pub seq: u64,
}

pub enum Content {
    Document(Document),
    Event(Box<Event>),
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

/// What an import is, whichever lane it takes.
pub struct Job {
    pub shape: Arc<Shape>,
    pub notes: Notes,
    pub stored: Stored,
    /// Where the documents that change events replace are read.
    pub collection: Collection,
    pub until_visible: bool,
    pub source_name: String,
}

pub struct Loader<L> {
    batcher: Batcher<L>,
    shape: Arc<Shape>,
    notes: Notes,
    resolver: Resolver,
    documents: Documents,
    /// The change events whose transaction has not ended. In a bulk lane they all make one.
    open: (Span, Transaction),
    /// Whether the source's latest transaction has ended.
    left_open: Open,
}

impl<L: Lane> Loader<L> {
    /// A bulk lane is given back unpublished.
    pub fn load(lane: L, job: Job, feed: &Feed<Record>) -> Result<(Stored, L), Failure> {
        let Job { shape, notes, stored, collection, until_visible, source_name } = job;
        let mut loader = Self {
            documents: Documents::new(collection, lane.replaces()),
            batcher: Batcher::new(lane, stored, notes.bar.clone(), until_visible),
            resolver: Resolver::new(Arc::clone(&shape), notes.clone()),
            shape,
            notes,
            open: Default::default(),
            left_open: Open::Nothing,
        };
        let taken = loader.take_all(feed);
        // What came before a bad record is stored, and a failure to store it is the earlier one.
        let settled = match &taken {
            Err(stop) if L::IS_BULK || stop.is_of_the_lane => Ok(()),
            _ => loader.batcher.settle(&mut loader.documents),
        };
        loader.notes.bar.finish_and_clear();
        match settled.and(taken) {
            Ok(()) => Ok((loader.batcher.stored, loader.batcher.lane)),
            Err(stop) => Err(loader.explain(stop, &source_name)),
        }
    }

    fn take_all(&mut self, feed: &Feed<Record>) -> Result<(), Stop> {
        while let Some(entries) = feed.take() {
            let changes = entries.iter().filter_map(|entry| entry.parsed.as_ref().ok()?.change());
            let patches = self.shape.rules.patch;
            self.documents.prefetch(changes.flat_map(|it| it.reads(patches)).flatten());
            entries.into_iter().try_for_each(|entry| self.take(entry))?;
            if self.documents.is_full() || !L::IS_BULK && feed.is_dry() {
                self.batcher.settle(&mut self.documents)?;
            } else if !L::IS_BULK {
                self.batcher.send()?;
            }
            if let waiting @ 1.. = self.open.0.records {
                self.batcher.show_progress(&format!(", {waiting} in a transaction that is open"));
            }
        }
        self.end_input()
    }

    /// The input of a resumable import may still grow, so its end does not end a transaction.
    fn end_input(&mut self) -> Result<(), Stop> {
        let Span { first_line, records, seq, .. } = self.open.0;
        let is_resumable = seq > 0;
        let asked = self.shape.rules.debezium.last_transaction;
        let (why, may_wait) = match (self.left_open, asked) {
            _ if records == 0 => return Ok(()),
            (Open::Nothing, _) | (Open::MayContinue, Some(LastTransaction::Store)) => {
                return self.commit();
            }
            (Open::MayContinue, _) if !is_resumable => return self.commit(),
            (Open::Incomplete, _) => ("the input ends before its last transaction does", true),
            (Open::MayContinue, Some(LastTransaction::Wait)) if L::RETRIES => {
                ("the last transaction may have more events", true)
            }
            (Open::MayContinue, _) => (
                "with no transaction metadata, nothing shows that the last transaction has ended. \
                 If the input is complete, --last-transaction store takes it; if it still grows, \
                 --last-transaction wait, in the stream lane, leaves it to the next run",
                false,
            ),
        };
        if !(may_wait && L::RETRIES) {
            return Err(Stop::at_record(first_line, invalid(why)));
        }
        self.notes.note(format!("{why}, so the next run starts at line {first_line}"));
        Ok(())
    }

    fn take(&mut self, Entry { line, parsed, is_fatal }: Entry<Record>) -> Result<(), Stop> {
        let Record { content, seq } = match parsed {
            Ok(record) => record,
            Err(error) => return self.refuse(line, error, is_fatal),
        };
        let span = Span { first_line: line, records: 1, bytes: 0, seq };
        match content {
            // A load cannot join a state with what is stored, and only a new collection has nothing.
            Content::Document(Document { state: Some(_), .. })
                if L::IS_BULK && !self.batcher.lane.replaces() =>
            {
                let why = "a counter or a set needs --lane stream or replace; --omit state makes \
                           it a document";
                self.refuse(line, invalid(why), false)
            }
            Content::Document(document) => self.batcher.add(span, document, self.shape.rules.patch),
            Content::Event(event) => self.take_event(span, *event),
        }
    }

    fn take_event(&mut self, span: Span, event: Event) -> Result<(), Stop> {
        let Event { bounds, change, is_fatal } = event;
        self.left_open = bounds.leaves_open;
        if bounds.ends_before && !L::IS_BULK {
            self.commit()?;
        }
        match change {
            Ok(Some(change)) => self.apply(span, change)?,
            Ok(None) => *self.batcher.stored.ignored.get_or_insert(0) += 1,
            Err(error) => self.refuse(span.first_line, error, is_fatal)?,
        }
        if bounds.ends_after && !L::IS_BULK { self.commit() } else { Ok(()) }
    }

    /// Adds all of the change to the open transaction, or none.
    fn apply(&mut self, span: Span, change: Change) -> Result<(), Stop> {
        let (line, patches) = (span.first_line, self.shape.rules.patch);
        let stop = |error| Stop::at_record(line, error);
        let (open_span, transaction) = &mut self.open;
        let [own, former] = change.reads(patches).map(|key| {
            key.map_or(Ok(None), |key| transaction.get(key, &mut self.documents)).map_err(stop)
        });
        let own = own?;
        let resolved = self.resolver.resolve(change, own.as_ref(), former?).and_then(|effect| {
            let Effect { truncates, delete, put } = effect;
            let put =
                put.map(|it| if patches { Write::patch(it, own) } else { Ok(Write::Put(it)) });
            Ok((truncates, [put.transpose()?, delete.map(Write::Delete)]))
        });
        let (truncates, writes) = match resolved {
            Ok(resolved) => resolved,
            Err(error) => return self.refuse(line, error, false),
        };
        if truncates {
            transaction.truncate();
        }
        writes.into_iter().flatten().try_for_each(|write| transaction.push(write)).map_err(stop)?;
        open_span.extend(span);
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Stop> {
        if self.open.0.records == 0 {
            return Ok(());
        }
        let (span, transaction) = mem::take(&mut self.open);
        self.batcher.add_transaction(span, transaction, &mut self.documents)
    }

    fn refuse(&mut self, line: u64, error: Error, is_fatal: bool) -> Result<(), Stop> {
        let Some(count) = self.batcher.stored.skipped.as_mut().filter(|_| !is_fatal) else {
            return Err(Stop::at_record(line, error));
        };
        *count += 1;
        let (skipped, unit) = (error.code().name(), self.shape.format.unit());
        self.notes.remark(&Skipped { skipped, message: error.message(), line, unit });
        Ok(())
    }

    fn explain(self, Stop { line, error, is_of_the_lane }: Stop, source_name: &str) -> Failure {
        let (Batcher { lane, stored, .. }, (open, _)) = (self.batcher, self.open);
        lane.give_up(&error);
        let records = text::plural(stored.imported, "record");
        let outcome = match error.code() {
            _ if L::IS_BULK => "stored nothing".to_owned(),
            code if L::RETRIES && (code.is_retryable() || code == ErrorCode::OutcomeUnknown) => {
                format!("stored at least {records}, and goes on from there if run again")
            }
            ErrorCode::OutcomeUnknown | ErrorCode::NotYetVisible => {
                format!("stored {records} before it, and perhaps some from it on")
            }
            _ if open.records > 0 && !is_of_the_lane => format!(
                "stored {records} before the transaction that begins at line {}, and none from \
                 there on",
                open.first_line
            ),
            _ => format!("stored {records} before it, and none from it on"),
        };
        let (unit, cause) = (self.shape.format.unit(), error.message());
        let message = format!("{source_name}, {unit} {line}: {cause}; {outcome}");
        let stored = Stored { line: Some(line), ..stored };
        Failure::Detailed(error.code().with(message), Box::new(Details::Stored(stored)))
    }
}

impl Record {
    fn change(&self) -> Option<&Change> {
        match &self.content {
            Content::Event(event) => event.change.as_ref().ok()?.as_ref(),
            Content::Document(_) => None,
        }
    }
}
