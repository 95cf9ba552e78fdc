//! Takes records to their batches, and deals with the ones that are bad.

use std::{mem, sync::Arc};

use esker_client::{Error, ErrorCode, Result, blocking::Collection};
use esker_json::{Document, ImportSummary, SkippedJson, invalid, plural};

use crate::{
    batcher::Batcher,
    debezium::{Change, Effect, Event, Open, Resolver},
    error::ImportError,
    format::Format,
    input::{Entry, ReadAhead},
    lane::{Lane, LineError, RecordRange},
    mapping::Mapping,
    options::LastTransaction,
    reader::{Content, Record},
    repeats::Repeats,
    reporter::Reporter,
    transaction::{DocumentCache, Transaction, Write},
};

/// What a loader needs, whichever lane it takes.
pub struct LoadContext {
    pub mapping: Arc<Mapping>,
    pub reporter: Arc<dyn Reporter>,
    pub summary: ImportSummary,
    /// Where the documents that change events replace are read.
    pub collection: Collection,
    pub until_visible: bool,
    pub input_name: String,
    /// Only where a history would miss them, since it takes memory for each key.
    pub repeats: Option<Repeats>,
}

pub struct Loader<L> {
    batcher: Batcher<L>,
    mapping: Arc<Mapping>,
    reporter: Arc<dyn Reporter>,
    resolver: Resolver,
    documents: DocumentCache,
    /// The change events whose transaction has not ended. In a bulk lane they all make one.
    open: (RecordRange, Transaction),
    /// Whether the source's latest transaction has ended.
    left_open: Open,
    repeats: Option<Repeats>,
}

impl<L: Lane> Loader<L> {
    /// A bulk lane is given back unpublished.
    pub fn load(
        lane: L,
        context: LoadContext,
        records: &ReadAhead<Record>,
    ) -> Result<(ImportSummary, L), ImportError> {
        let LoadContext {
            mapping,
            reporter,
            summary,
            collection,
            until_visible,
            input_name,
            repeats,
        } = context;
        let mut loader = Self {
            documents: DocumentCache::new(collection, lane.replaces()),
            batcher: Batcher::new(lane, summary, Arc::clone(&reporter), until_visible),
            resolver: Resolver::new(Arc::clone(&mapping), Arc::clone(&reporter)),
            mapping,
            reporter,
            open: Default::default(),
            left_open: Open::Nothing,
            repeats,
        };
        loader.batcher.is_embedded = loader.mapping.embedded().next().is_some();
        let taken = loader.take_all(records);
        // What came before a bad record is stored, and a failure to store it is the earlier one.
        let settled = match &taken {
            Err(stop) if L::IS_BULK || stop.has_lane_failed => Ok(()),
            _ => loader.batcher.settle(&mut loader.documents),
        };
        match settled.and(taken) {
            Ok(()) => {
                if let Some(note) = loader.repeats.as_ref().and_then(Repeats::note) {
                    loader.reporter.note(note);
                }
                Ok((loader.batcher.summary, loader.batcher.lane))
            }
            Err(stop) => Err(loader.explain(stop, &input_name)),
        }
    }

    fn take_all(&mut self, records: &ReadAhead<Record>) -> Result<(), LineError> {
        while let Some(entries) = records.take() {
            if self.mapping.format == Format::Debezium {
                let changes =
                    entries.iter().filter_map(|entry| entry.parsed.as_ref().ok()?.change());
                let patches = self.mapping.options.patch;
                self.documents.prefetch(changes.flat_map(|it| it.reads(patches)).flatten());
            }
            entries.into_iter().try_for_each(|entry| self.take(entry))?;
            if self.documents.is_full() || !L::IS_BULK && records.is_dry() {
                self.batcher.settle(&mut self.documents)?;
            } else if !L::IS_BULK {
                self.batcher.send()?;
            }
            if let waiting @ 1.. = self.open.0.records {
                self.batcher.report_progress(waiting);
            }
        }
        self.end_input()
    }

    /// The input of a resumable import may still grow, so its end does not end a transaction.
    fn end_input(&mut self) -> Result<(), LineError> {
        let RecordRange { first_line, records, seq, .. } = self.open.0;
        let is_resumable = seq > 0;
        let asked = self.mapping.options.debezium.last_transaction;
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
            return Err(LineError::at_record(first_line, invalid(why)));
        }
        self.reporter.note(format!("{why}, so the next run starts at line {first_line}"));
        Ok(())
    }

    fn take(&mut self, Entry { line, parsed, is_fatal }: Entry<Record>) -> Result<(), LineError> {
        let Record { content, seq } = match parsed {
            Ok(record) => record,
            Err(error) => return self.refuse(line, error, is_fatal),
        };
        let range = RecordRange { first_line: line, records: 1, bytes: 0, seq };
        match content {
            // A load cannot join a state with what is stored, and only a new collection has nothing.
            Content::Document(Document { state: Some(_), .. })
                if L::IS_BULK && !self.batcher.lane.replaces() =>
            {
                let why = "a counter or a set needs --lane stream or replace; --omit state makes \
                           it a document";
                self.refuse(line, invalid(why), false)
            }
            Content::Document(document) => {
                self.repeats.iter_mut().for_each(|repeats| repeats.add(&document.key));
                self.batcher.add(range, document, self.mapping.options.patch)
            }
            Content::Event(event) => self.take_event(range, *event),
        }
    }

    fn take_event(&mut self, range: RecordRange, event: Event) -> Result<(), LineError> {
        let Event { bounds, change, is_fatal } = event;
        self.left_open = bounds.leaves_open;
        if bounds.ends_before && !L::IS_BULK {
            self.commit()?;
        }
        match change {
            Ok(Some(change)) => self.apply(range, change)?,
            Ok(None) => *self.batcher.summary.ignored.get_or_insert(0) += 1,
            Err(error) => self.refuse(range.first_line, error, is_fatal)?,
        }
        if bounds.ends_after && !L::IS_BULK { self.commit() } else { Ok(()) }
    }

    /// Adds all of the change to the open transaction, or none.
    fn apply(&mut self, range: RecordRange, change: Change) -> Result<(), LineError> {
        let (line, patches) = (range.first_line, self.mapping.options.patch);
        let stop = |error| LineError::at_record(line, error);
        let (open_range, transaction) = &mut self.open;
        let [own, old] = change.reads(patches).map(|key| {
            key.map_or(Ok(None), |key| transaction.get(key, &mut self.documents)).map_err(stop)
        });
        let own = own?;
        let resolved = self.resolver.resolve(change, own.as_ref(), old?).and_then(|effect| {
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
        for write in writes.into_iter().flatten() {
            self.repeats.iter_mut().for_each(|repeats| repeats.add(write.key()));
            transaction.push(write).map_err(stop)?;
        }
        open_range.extend(range);
        Ok(())
    }

    fn commit(&mut self) -> Result<(), LineError> {
        if self.open.0.records == 0 {
            return Ok(());
        }
        let (range, transaction) = mem::take(&mut self.open);
        self.batcher.add_transaction(range, transaction, &mut self.documents)
    }

    fn refuse(&mut self, line: u64, error: Error, is_fatal: bool) -> Result<(), LineError> {
        let Some(count) = self.batcher.summary.skipped.as_mut().filter(|_| !is_fatal) else {
            return Err(LineError::at_record(line, error));
        };
        *count += 1;
        let (skipped, unit) = (error.code().name(), self.mapping.format.unit());
        self.reporter.skipped(SkippedJson { skipped, message: error.message(), line, unit });
        Ok(())
    }

    fn explain(
        self,
        LineError { line, error, has_lane_failed }: LineError,
        input_name: &str,
    ) -> ImportError {
        let (Batcher { lane, summary, .. }, (open, _)) = (self.batcher, self.open);
        lane.give_up(&error);
        let records = plural(summary.imported, "record");
        let outcome = match error.code() {
            _ if L::IS_BULK => "stored nothing".to_owned(),
            code if L::RETRIES && (code.is_retryable() || code == ErrorCode::OutcomeUnknown) => {
                format!("stored at least {records}, and goes on from there if run again")
            }
            ErrorCode::OutcomeUnknown | ErrorCode::NotYetVisible => {
                format!("stored {records} before it, and perhaps some from it on")
            }
            _ if open.records > 0 && !has_lane_failed => format!(
                "stored {records} before the transaction that begins at line {}, and none from \
                 there on",
                open.first_line
            ),
            _ => format!("stored {records} before it, and none from it on"),
        };
        let (unit, cause) = (self.mapping.format.unit(), error.message());
        let message = format!("{input_name}, {unit} {line}: {cause}; {outcome}");
        ImportError::at_line(line, error.code().with(message), summary)
    }
}
