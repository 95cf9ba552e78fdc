//! Gathers records in batches, which a lane sends.
//!
//! A commit keeps one revision of a key. So outside a bulk lane a batch ends before a key comes
//! again, and history has every record however the input was timed.

use std::mem;

use esker_client::Batch;
use foldhash::HashSet;
use indicatif::ProgressBar;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Lane, Stored,
    lane::{Span, Stop},
    transaction::{Documents, Transaction, bytes_of},
};
use crate::{json::Document, output::text};

/// A load's chunks are cut by this alone, so that they are the same when it is resumed. In a stream
/// the feed bounds a batch too, but not what completing its rows adds.
const MAX_BATCH_BYTES: usize = 1 << 20;

pub struct Batcher<L> {
    pub lane: L,
    pub stored: Stored,
    bar: ProgressBar,
    until_visible: bool,
    span: Span,
    batch: Batch,
    /// Hashes of the batch's keys. A collision only ends it early.
    keys: HashSet<u64>,
}

impl<L: Lane> Batcher<L> {
    pub fn new(lane: L, stored: Stored, bar: ProgressBar, until_visible: bool) -> Self {
        let (span, batch, keys) = Default::default();
        Self { lane, stored, bar, until_visible, span, batch, keys }
    }

    pub fn add(&mut self, span: Span, document: Document, as_patch: bool) -> Result<(), Stop> {
        self.claim([&*document.key].into_iter())?;
        let bytes = bytes_of(&document);
        document.add_to(&mut self.batch, as_patch);
        self.extend(Span { bytes, ..span })
    }

    /// All of it goes in one commit, which other transactions may share.
    pub fn add_transaction(
        &mut self,
        span: Span,
        mut transaction: Transaction,
        documents: &mut Documents,
    ) -> Result<(), Stop> {
        if L::IS_BULK || !transaction.fits_a_batch() {
            self.settle(documents)?;
            self.lane.load(span, &mut transaction, documents, &mut self.stored)?;
            return self.settle(documents);
        }
        let truncates = transaction.truncates();
        if truncates {
            self.send()?;
        }
        self.claim(transaction.keys())?;
        let bytes = transaction.add_to(&mut self.batch, documents);
        self.extend(Span { bytes, ..span })?;
        if truncates || documents.is_full() { self.settle(documents) } else { Ok(()) }
    }

    /// Returns when the daemon has all that was added.
    pub fn settle(&mut self, documents: &mut Documents) -> Result<(), Stop> {
        self.send()?;
        self.lane.settle(&mut self.stored)?;
        documents.forget();
        self.show_progress("");
        Ok(())
    }

    pub fn send(&mut self) -> Result<(), Stop> {
        let (span, mut batch) = (mem::take(&mut self.span), mem::take(&mut self.batch));
        self.keys.clear();
        if span.records > 0 {
            batch.until_visible(self.until_visible);
            self.lane.send(span, batch, &mut self.stored)?;
            self.show_progress("");
        }
        Ok(())
    }

    pub fn show_progress(&self, more: &str) {
        let (records, state) = self.lane.progress(&self.stored);
        self.bar.set_message(format!("({} {state}{more})", text::plural(records, "record")));
    }

    /// Makes the open batch one that has none of these keys yet. They must be distinct.
    fn claim<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]> + Clone) -> Result<(), Stop> {
        let hashes = keys.map(xxh3_64);
        if !L::IS_BULK && !hashes.clone().all(|hash| self.keys.insert(hash)) {
            self.send()?;
            self.keys.extend(hashes);
        }
        Ok(())
    }

    fn extend(&mut self, span: Span) -> Result<(), Stop> {
        self.span.extend(span);
        if self.span.bytes >= MAX_BATCH_BYTES { self.send() } else { Ok(()) }
    }
}
