//! The writes of one source transaction, held back until it has ended so that they make one commit.
//!
//! One that fits in a batch stays in memory. A larger one moves to a file, and is staged as a bulk
//! load. The load begins only at the end, so a slow source cannot leave it idle for too long.

mod documents;
mod spill;
mod write;

use std::{io, mem};

use esker_client::{Batch, Error, KeyRange, Read, Result, Scan, limits};
use esker_json::Document;
use foldhash::HashMap;

use self::spill::Spill;
pub use self::{
    documents::DocumentCache,
    write::{Write, bytes_of},
};

/// Halves of a batch's limits, which leaves room for the transactions that share the batch.
const MAX_HELD_WRITES: usize = limits::MAX_BATCH_OPS / 2;
const MAX_HELD_BYTES: usize = limits::MAX_FRAME_BYTES / 2;
const CHUNK_BYTES: usize = 1 << 20;
/// So many fit in a batch even with the longest vectors that the daemon may compute for them.
pub const CHUNK_WRITES: usize = 2048;

#[derive(Default)]
pub struct Transaction {
    /// Whether it deletes every document before its writes.
    truncates: bool,
    held: Vec<Write>,
    held_bytes: usize,
    /// The place in `held` of each key's latest write.
    latest: HashMap<Vec<u8>, usize>,
    /// Once there is one, it has all the writes.
    spill: Option<Spill>,
}

impl Transaction {
    pub fn push(&mut self, write: Write) -> Result<()> {
        if let Some(spill) = &mut self.spill {
            return spill.push(&write).map_err(in_spill);
        }
        self.held_bytes += write.bytes();
        self.latest.insert(write.key().to_vec(), self.held.len());
        self.held.push(write);
        if self.held.len() > MAX_HELD_WRITES || self.held_bytes > MAX_HELD_BYTES {
            let mut spill = Spill::new().map_err(in_spill)?;
            self.held.iter().try_for_each(|write| spill.push(write)).map_err(in_spill)?;
            *self = Self { truncates: self.truncates, spill: Some(spill), ..Self::default() };
        }
        Ok(())
    }

    pub fn truncate(&mut self) {
        *self = Self { truncates: true, ..Self::default() };
    }

    /// The document as the writes so far leave it.
    pub fn get(&mut self, key: &[u8], earlier: &mut DocumentCache) -> Result<Option<Document>> {
        match self.written(key)? {
            Some(document) => Ok(document),
            None if self.truncates => Ok(None),
            None => earlier.get(key),
        }
    }

    /// What its own latest write of `key` leaves, if it has one.
    pub fn written(&mut self, key: &[u8]) -> Result<Option<Option<Document>>> {
        Ok(match &mut self.spill {
            Some(spill) => spill.get(key).map_err(in_spill)?.map(|it| it.document().cloned()),
            None => self.latest.get(key).map(|&place| self.held[place].document().cloned()),
        })
    }

    pub fn truncates(&self) -> bool {
        self.truncates
    }

    pub fn fits_a_batch_of(&self, max_writes: usize) -> bool {
        self.fits_a_batch() && self.held.len() <= max_writes
    }

    pub fn fits_a_batch(&self) -> bool {
        self.spill.is_none()
    }

    /// Of one that fits a batch.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.latest.keys().map(|key| &**key)
    }

    /// Of one that fits a batch. Gives the bytes that it has added.
    pub fn add_to(self, batch: &mut Batch, documents: &mut DocumentCache) -> usize {
        if self.truncates {
            batch.delete_range(KeyRange::all());
        }
        for write in self.held {
            documents.remember(&write);
            write.add_to(batch);
        }
        self.held_bytes
    }

    /// Hands `add` the chunks of a load, in which the last write of a key wins. A load has no range
    /// deletes, so a truncation deletes each stored key.
    pub fn stage(
        &mut self,
        stored: &mut DocumentCache,
        add: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        self.stage_in_chunks_of(CHUNK_WRITES, stored, add)
    }

    pub fn stage_in_chunks_of(
        &mut self,
        max_writes: usize,
        stored: &mut DocumentCache,
        add: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let (mut chunk, mut bytes) = (Batch::new(), 0);
        let mut push = |write: Write| {
            bytes += write.bytes();
            write.without_patch().add_to(&mut chunk);
            if bytes < CHUNK_BYTES && chunk.len() < max_writes {
                return Ok(());
            }
            bytes = 0;
            add(mem::take(&mut chunk))
        };
        if self.truncates && !stored.are_replaced {
            let scan = Scan::all().limit(limits::MAX_PAGE_ROWS);
            for row in stored.collection.rows(scan, Read::latest()) {
                push(Write::Delete(row?.key))?;
            }
        }
        self.held.iter().cloned().try_for_each(&mut push)?;
        for write in self.spill.iter_mut().flat_map(Spill::writes) {
            push(write.map_err(in_spill)?)?;
        }
        if chunk.is_empty() { Ok(()) } else { add(chunk) }
    }
}

fn in_spill(cause: io::Error) -> Error {
    Error::from(cause).context("the temporary file of a large transaction (TMPDIR says where)")
}
