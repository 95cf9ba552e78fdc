//! A delta's search indexes: for each modality, immutable segments that cover its entries in order.
//!
//! New entries get a segment of their own, and small segments are rebuilt as larger ones. So a
//! search takes no lock that a writer could wait for, and has few segments to look at.

use std::{ops::Range, sync::Arc};

use esker_index::{Access, Documents, Layer, Live, Purpose, Read, build_segment, on_helper};
use esker_model::{FieldReader, Modality, Result, Timestamp, Version};

use super::{
    Delta, lock,
    segment_list::{self, Indexed, MAX_JOB_BYTES, Segments},
};

/// What indexing costs for a row however short, as bytes of a long one.
const ROW_BYTES: usize = 256;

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

    /// The newest segments, if they are worth rebuilding as one.
    pub fn fragmented(&self, modality: Modality) -> Option<IndexJob> {
        let (ordinals, row_bytes) = segment_list::fragmented(&self.segments(modality))?;
        Some(IndexJob { modality, ordinals, row_bytes })
    }

    /// At most one job of each kind may run at a time, for each modality.
    pub fn run_job(&self, job: &IndexJob, reader: &FieldReader) -> Result<()> {
        let (mut fresh, mut rest) = (Vec::new(), job.ordinals.clone());
        while !rest.is_empty() {
            let build = |_| build_segment(job.modality, reader, self, rest.clone(), Purpose::Delta);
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
