//! A delta's search indexes: for each modality, immutable segments that cover its entries in order.
//!
//! New entries get a segment of their own, and small segments are rebuilt as larger ones. So a
//! search takes no lock that a writer could wait for, and has few segments to look at.

use std::{ops::Range, sync::Arc};

use esker_index::{
    Access, BuiltSegments, Columns, Documents, Indexes, Layer, Live, Read, Segment, SplitKey,
    index_documents, join_segments, on_helper,
};
use esker_model::{FieldReader, IndexId, Modality, Result, Timestamp, Version};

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
        let (IndexJob { modality, ordinals, row_bytes }, present) =
            (job.clone(), self.segments(job.modality));
        let covered = present.iter().filter(|it| ordinals.contains(&it.built.ordinals.start));
        let are_current = covered.clone().all(|it| it.fingerprint == reader.fingerprint());
        let covered: Vec<_> = covered.map(|it| &it.built).collect();
        let fresh = on_helper(|_| match modality {
            Modality::Metadata if are_current && !covered.is_empty() => {
                Ok(vec![self.charged(join_segments(reader, &covered)?, reader, row_bytes)])
            }
            _ => self.index(modality, ordinals, reader, Some(row_bytes)),
        })?;
        let mut segments = lock(&self.segments[job.modality as usize]);
        let place = |ordinal| segments.partition_point(|it| it.built.ordinals.start < ordinal);
        let (before, after) =
            (&segments[..place(job.ordinals.start)], &segments[place(job.ordinals.end)..]);
        *segments = before.iter().chain(&fresh).chain(after).cloned().collect();
        Ok(())
    }

    /// `row_bytes` are those of all the entries, if they are known.
    pub(super) fn index(
        &self,
        modality: Modality,
        ordinals: Range<u32>,
        reader: &FieldReader,
        row_bytes: Option<usize>,
    ) -> Read<Vec<Arc<Indexed>>> {
        let (mut fresh, mut rest) = (Vec::new(), ordinals.clone());
        while !rest.is_empty() {
            let built = index_documents(modality, reader, self, rest.clone())?;
            rest.start = built.ordinals.end;
            let row_bytes = row_bytes.filter(|_| built.ordinals == ordinals);
            fresh.push(self.charged(built, reader, row_bytes.unwrap_or(MAX_JOB_BYTES)));
        }
        Ok(fresh)
    }

    fn charged(
        &self,
        built: BuiltSegments,
        reader: &FieldReader,
        row_bytes: usize,
    ) -> Arc<Indexed> {
        let memory = self.memory.sibling(built.memory_bytes() as u64);
        Arc::new(Indexed { built, row_bytes, fingerprint: reader.fingerprint(), memory })
    }

    /// The memory that a modality's index holds, besides [`memory_bytes`](Self::memory_bytes).
    pub fn index_bytes(&self, modality: Modality) -> u64 {
        self.segments(modality).iter().map(|it| it.memory.bytes()).sum()
    }

    pub(super) fn segments(&self, modality: Modality) -> Segments {
        Arc::clone(&lock(&self.segments[modality as usize]))
    }

    pub fn indexes(&self) -> DeltaIndexes {
        DeltaIndexes([Modality::Metadata, Modality::Semantic].map(|it| self.segments(it)))
    }

    /// The delta as search sees it.
    pub fn layer<'a>(&'a self, live: &'a Live, indexes: &'a DeltaIndexes) -> Layer<'a> {
        Layer { documents: self, live, key_order_from: None, indexes, ordinals: 0..u32::MAX }
    }
}

/// Its metadata and its semantic segments, as they were at one time.
pub struct DeltaIndexes([Segments; 2]);

impl Indexes for DeltaIndexes {
    fn segments_of(&self, index: IndexId) -> Vec<Segment<'_>> {
        let of_its_kind = &self.0[usize::from(matches!(index, IndexId::Vector(_)))];
        of_its_kind.iter().filter_map(|it| it.built.get(index)).collect()
    }
}

impl Documents for Delta {
    fn key_at(&self, ordinal: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.key(ordinal).into())
    }

    fn version_at(&self, ordinal: u32, _: Columns, _: Access) -> Read<Version<'_>> {
        Ok(self.entry(ordinal).row().version())
    }

    fn prefetch_vector(&self, ordinal: u32, bytes: usize) {
        esker_index::row::prefetch_vector(&*self.entry(ordinal).row, bytes);
    }
}
