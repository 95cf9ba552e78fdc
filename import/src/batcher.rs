//! Gathers records in batches, which a lane sends.
//!
//! A commit keeps one revision of a key. So outside a bulk lane a batch ends before a key comes
//! again, and history has every record however the input was timed.

use std::{mem, sync::Arc};

use esker_client::Batch;
use esker_json::{Document, ImportSummary};
use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    lane::{Lane, LineError, RecordRange},
    reporter::{Progress, Reporter},
    transaction::{CHUNK_WRITES, DocumentCache, Transaction, bytes_of},
};

/// A load's chunks are cut by this alone, so that they are the same when it is resumed. In a stream
/// the read-ahead bounds a batch too, but not what completing its rows adds.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// Where the daemon computes vectors, which must come within the timeout and fit in the batch.
const MAX_EMBEDDED_RECORDS: u64 = 256;

pub struct Batcher<L> {
    pub lane: L,
    pub summary: ImportSummary,
    /// Whether the collection has an embedder.
    pub is_embedded: bool,
    reporter: Arc<dyn Reporter>,
    until_visible: bool,
    range: RecordRange,
    batch: Batch,
    /// Hashes of the batch's keys. A collision only ends it early.
    keys: HashSet<u64>,
}

impl<L: Lane> Batcher<L> {
    pub fn new(
        lane: L,
        summary: ImportSummary,
        reporter: Arc<dyn Reporter>,
        until_visible: bool,
    ) -> Self {
        let (range, batch, keys) = Default::default();
        Self { lane, summary, is_embedded: false, reporter, until_visible, range, batch, keys }
    }

    pub fn add(
        &mut self,
        range: RecordRange,
        document: Document,
        as_patch: bool,
    ) -> Result<(), LineError> {
        if !L::IS_BULK {
            let hash = xxh3_64(&document.key);
            if !self.keys.insert(hash) {
                self.send()?;
                self.keys.insert(hash);
            }
        }
        let bytes = bytes_of(&document);
        document.add_to(&mut self.batch, as_patch);
        self.extend(RecordRange { bytes, ..range })
    }

    /// All of it goes in one commit, which other transactions may share.
    pub fn add_transaction(
        &mut self,
        range: RecordRange,
        mut transaction: Transaction,
        documents: &mut DocumentCache,
    ) -> Result<(), LineError> {
        let is_too_many = || self.is_embedded && transaction.keys().count() > CHUNK_WRITES;
        if L::IS_BULK || !transaction.fits_a_batch() || is_too_many() {
            self.settle(documents)?;
            self.lane.load(range, &mut transaction, documents, &mut self.summary)?;
            return self.settle(documents);
        }
        let truncates = transaction.truncates();
        if truncates {
            self.send()?;
        }
        self.claim(transaction.keys())?;
        let bytes = transaction.add_to(&mut self.batch, documents);
        self.extend(RecordRange { bytes, ..range })?;
        if truncates || documents.is_full() { self.settle(documents) } else { Ok(()) }
    }

    /// Returns when the daemon has all that was added.
    pub fn settle(&mut self, documents: &mut DocumentCache) -> Result<(), LineError> {
        self.send()?;
        self.lane.settle(&mut self.summary)?;
        documents.forget();
        self.report_progress(0);
        Ok(())
    }

    pub fn send(&mut self) -> Result<(), LineError> {
        let (range, mut batch) = (mem::take(&mut self.range), mem::take(&mut self.batch));
        self.keys.clear();
        if range.records > 0 {
            batch.until_visible(self.until_visible);
            self.lane.send(range, batch, &mut self.summary)?;
            self.report_progress(0);
        }
        Ok(())
    }

    pub fn report_progress(&self, in_open_transaction: u64) {
        let count = self.lane.staged().unwrap_or(self.summary.imported);
        self.reporter.progress(Progress::Records {
            count,
            are_staged: L::IS_BULK,
            in_open_transaction,
        });
    }

    /// Makes the open batch one that has none of these keys yet. They must be distinct.
    fn claim<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]> + Clone) -> Result<(), LineError> {
        let hashes = keys.map(xxh3_64);
        if !hashes.clone().all(|hash| self.keys.insert(hash)) {
            self.send()?;
            self.keys.extend(hashes);
        }
        Ok(())
    }

    fn extend(&mut self, range: RecordRange) -> Result<(), LineError> {
        self.range.extend(range);
        let has_enough = self.is_embedded && self.range.records >= MAX_EMBEDDED_RECORDS;
        if has_enough || self.range.bytes >= MAX_BATCH_BYTES { self.send() } else { Ok(()) }
    }
}
