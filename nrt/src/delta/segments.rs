//! A delta's search indexes: for each modality, immutable segments that cover its entries in order.
//!
//! New entries get a segment of their own, and small segments are rebuilt as larger ones. So a
//! search takes no lock that a writer could wait for, and has few segments to look at.

use std::{ops::Range, sync::Arc};

use esker_index::{Access, BuiltSegment, Documents, Layer, Live, Purpose, Read, on_helper};
use esker_model::{FieldReader, Modality, Result, Timestamp, Version};

use super::{Delta, lock};
use crate::Charge;

/// This many segments of a size are rebuilt as one.
const FAN_OUT: usize = 8;
/// The most bytes of rows that one job indexes.
const MAX_JOB_BYTES: usize = 16 << 20;
/// What indexing costs for a row however short, as bytes of a long one.
const ROW_BYTES: usize = 256;

pub struct Indexed {
    built: BuiltSegment,
    /// Of its rows. A segment that its builder had to end early counts as full.
    row_bytes: usize,
    memory: Charge,
}

/// Oldest first.
pub type Segments = Arc<[Arc<Indexed>]>;

/// Entries to be indexed, for the first time or again.
#[derive(Clone)]
pub struct IndexJob {
    modality: Modality,
    ordinals: Range<u32>,
    pub row_bytes: usize,
}

impl Delta {
    /// The next entries up to `through` that have no segment.
    pub fn unindexed(&self, modality: Modality, through: Timestamp) -> Option<IndexJob> {
        let start = self.segments(modality).last().map_or(0, |last| last.built.ordinals.end);
        let mut job = IndexJob { modality, ordinals: start..start, row_bytes: 0 };
        let ahead = (start..self.length()).map(|ordinal| self.entry(ordinal));
        for entry in ahead.take_while(|entry| entry.commit_ts <= through) {
            if job.row_bytes >= MAX_JOB_BYTES {
                break;
            }
            job.ordinals.end += 1;
            job.row_bytes += ROW_BYTES + entry.row.len();
        }
        (!job.ordinals.is_empty()).then_some(job)
    }

    /// The newest segments, once [`FAN_OUT`] of them are of one size or smaller.
    pub fn fragmented(&self, modality: Modality) -> Option<IndexJob> {
        let segments = self.segments(modality);
        let size_of = |segment: &Indexed| segment.row_bytes.ilog(FAN_OUT);
        let (mut count, mut size, mut row_bytes) = (0, 0, 0);
        for segment in segments.iter().rev() {
            if row_bytes + segment.row_bytes > MAX_JOB_BYTES {
                break;
            }
            // A larger segment starts the count anew, so it is not rebuilt for a few small ones.
            count = if size_of(segment) > size { 1 } else { count + 1 };
            (size, row_bytes) = (size.max(size_of(segment)), row_bytes + segment.row_bytes);
            if count == FAN_OUT {
                let ordinals = segment.built.ordinals.start..segments.last()?.built.ordinals.end;
                return Some(IndexJob { modality, ordinals, row_bytes });
            }
        }
        None
    }

    /// At most one job of each kind may run at a time, for each modality.
    pub fn run_job(&self, job: &IndexJob, reader: &FieldReader) -> Result<()> {
        let (mut fresh, mut rest) = (Vec::new(), job.ordinals.clone());
        while !rest.is_empty() {
            let build =
                |_| BuiltSegment::new(job.modality, reader, self, rest.clone(), Purpose::Delta);
            let mut built = on_helper(build)?;
            built.bytes.shrink_to_fit();
            rest.start = built.ordinals.end;
            let row_bytes =
                if built.ordinals == job.ordinals { job.row_bytes } else { MAX_JOB_BYTES };
            let memory = self.memory.sibling(built.bytes.len() as u64);
            fresh.push(Arc::new(Indexed { built, row_bytes, memory }));
        }
        let mut segments = lock(&self.segments[job.modality as usize]);
        let place = |ordinal| segments.partition_point(|it| it.built.ordinals.start < ordinal);
        let (before, after) =
            (&segments[..place(job.ordinals.start)], &segments[place(job.ordinals.end)..]);
        *segments = before.iter().chain(&fresh).chain(after).cloned().collect();
        Ok(())
    }

    /// The memory that a modality's index holds, besides [`memory_bytes`](Self::memory_bytes).
    pub fn index_bytes(&self, modality: Modality) -> u64 {
        self.segments(modality).iter().map(|it| it.memory.bytes()).sum()
    }

    pub fn segments(&self, modality: Modality) -> Segments {
        Arc::clone(&lock(&self.segments[modality as usize]))
    }

    /// The delta as search sees it, given its metadata and its semantic segments.
    pub fn layer<'a>(&'a self, live: &'a Live, segments: &'a [Segments; 2]) -> Layer<'a> {
        let [metadata, semantic] =
            segments.each_ref().map(|it| it.iter().map(|it| it.built.view()).collect());
        Layer { documents: self, live, key_order_from: None, metadata, semantic }
    }
}

impl Documents for Delta {
    fn key_at(&self, ordinal: u32, _: Access) -> Read<&[u8]> {
        Ok(self.key(ordinal))
    }

    fn version_at(&self, ordinal: u32, _: Access) -> Read<Version<'_>> {
        Ok(self.entry(ordinal).row().version())
    }

    fn prefetch_vector(&self, ordinal: u32, bytes: usize) {
        esker_index::row::prefetch_vector(&*self.entry(ordinal).row, bytes);
    }
}
