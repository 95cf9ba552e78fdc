//! What a read asks for.

use std::time::Duration;

use crate::{Filter, KeyRange, Modality, SearchOptions, Sort, TextQuery, Timestamp, VectorQuery};

/// A way to name a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    Timestamp(Timestamp),
    /// A moment of server time, in nanoseconds since 1970.
    ServerTime(u64),
    Pin(String),
}

impl From<Timestamp> for Moment {
    fn from(timestamp: Timestamp) -> Self {
        Self::Timestamp(timestamp)
    }
}

/// How fresh a read of the present must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Consistency {
    /// Sees every write that was acknowledged before the read arrived.
    #[default]
    Strict,
    /// May trail a strict read by this much.
    Bounded(Duration),
    /// Never waits.
    BestEffort,
}

/// Chooses a read's snapshot, and what it shows of each row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    pub consistency: Consistency,
    /// Runs at exactly this snapshot.
    pub as_of: Option<Moment>,
    /// Runs at this snapshot or a later one.
    pub at_least: Option<Moment>,
    pub with_vector: bool,
    /// Shows the whole state of a CRDT key beside its value.
    pub with_state: bool,
    /// Unless empty, the only members of each body to show.
    pub select: Vec<String>,
}

impl ReadOptions {
    pub fn as_of(moment: impl Into<Moment>) -> Self {
        Self { as_of: Some(moment.into()), ..Self::default() }
    }

    /// For a read that uses no other indexes than these.
    #[inline]
    pub fn using(&self, indexes: Indexes) -> SnapshotRequest<'_> {
        SnapshotRequest { options: self, indexes }
    }
}

/// The search indexes that a read uses. It waits for those alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Indexes {
    pub metadata: bool,
    pub semantic: bool,
}

impl Indexes {
    /// Gets, scans and counts by key, and all reads of the log.
    pub const NONE: Self = Self { metadata: false, semantic: false };
    pub const ALL: Self = Self { metadata: true, semantic: true };

    pub fn of_filter(filter: Option<&Filter>) -> Self {
        Self { metadata: filter.is_some(), semantic: filter.is_some_and(Filter::may_test_vector) }
    }

    #[inline]
    pub fn contains(self, modality: Modality) -> bool {
        if modality == Modality::Semantic { self.semantic } else { self.metadata }
    }
}

/// Asks for a snapshot that answers rightly from `indexes`, and perhaps not from the others.
#[derive(Clone, Copy)]
pub struct SnapshotRequest<'a> {
    pub options: &'a ReadOptions,
    pub indexes: Indexes,
}

impl<'a> From<&'a ReadOptions> for SnapshotRequest<'a> {
    /// A snapshot that can answer any read.
    fn from(options: &'a ReadOptions) -> Self {
        options.using(Indexes::ALL)
    }
}

/// One page of rows: in key order, sorted by a field, or ranked by text, a vector or both.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub range: KeyRange,
    pub reverse: bool,
    pub filter: Option<Filter>,
    /// The rankings of all texts and vectors are fused.
    pub texts: Vec<TextQuery>,
    /// Scores text as if the collection held only the rows in `range`.
    pub range_statistics: bool,
    pub vectors: Vec<VectorQuery>,
    pub sort: Vec<Sort>,
    pub options: SearchOptions,
    /// The fields whose values are to be counted, each perhaps with its buckets, and the most values to give for each.
    pub facets: Vec<String>,
    pub facet_limit: usize,
    /// The most rows to return. A page of large bodies may end sooner.
    pub limit: usize,
    /// The token of the previous page, which must have asked for the same rows in the same order.
    pub continuation: Option<Vec<u8>>,
}

impl Default for Scan {
    fn default() -> Self {
        Self {
            range: KeyRange::all(),
            reverse: false,
            filter: None,
            texts: Vec::new(),
            range_statistics: false,
            vectors: Vec::new(),
            sort: Vec::new(),
            options: SearchOptions::default(),
            facets: Vec::new(),
            facet_limit: 100,
            limit: 100,
            continuation: None,
        }
    }
}

impl Scan {
    pub fn is_ranked(&self) -> bool {
        !self.texts.is_empty() || !self.vectors.is_empty() || self.options.like.is_some()
    }

    /// Whether rows that it does not give bear on its scores, or on its corrections of typos.
    pub fn has_statistics(&self) -> bool {
        !self.texts.is_empty()
            || self.options.like.is_some()
            || self.vectors.iter().any(|it| it.idf)
    }

    pub fn needs_indexes(&self) -> bool {
        self.indexes() != Indexes::NONE
    }

    pub fn indexes(&self) -> Indexes {
        let Indexes { metadata, semantic } = Indexes::of_filter(self.filter.as_ref());
        let is_like = self.options.like.is_some();
        let reads_fields =
            !(self.texts.is_empty() && self.sort.is_empty() && self.facets.is_empty())
                || self.options != SearchOptions::default();
        let has_vector =
            |is_sparse: bool| self.vectors.iter().any(|it| it.sparse.is_some() == is_sparse);
        Indexes {
            metadata: metadata || reads_fields || has_vector(true),
            semantic: semantic || is_like || has_vector(false),
        }
    }
}
