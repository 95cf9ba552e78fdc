//! What work costs, and how much of it is too much for a core. Nothing else decides that.
//!
//! Code states the [`Work`] that it is about to do. A stage of a read with one kind of work, such
//! as copying a page, gives its total so far to [`Access::allow`]. A search, which mixes many
//! kinds, adds them up in a [`Meter`]. Each stage has the whole budget, and a read has only a few
//! stages, so [`Access`] needs no state and a get pays one comparison for each.
//!
//! Work is counted and never timed, so the simulator replays every decision.

use std::cell::Cell;

use esker_model::interrupt;

use crate::{Access, Read, Stop};

/// What a core may spend on one stage of a read. The unit is about a nanosecond.
const CORE_BUDGET: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Waiting for the disk, or anything else whose cost is not known beforehand.
    Unbounded,

    /// Bytes that are copied, checksummed, unpacked or freed.
    Bytes(usize),
    /// Bytes of the rows that a view takes in one batch.
    ViewBytes(usize),
    /// Bytes of rows that are added to a delta's search index.
    IndexedBytes(usize),
    /// Bytes of a filter that is parsed.
    FilterBytes(usize),
    /// Bytes of a text query that is split into terms.
    QueryBytes(usize),

    /// Bytes of documents that are checked against a schema.
    CheckedBytes(usize),
    /// Versions that a batch adds to a delta and to the WAL. Most batches should fit.
    WrittenRows { count: usize, bytes: usize },
    /// Operations that read, and the versions that they read.
    ResolvedRows { count: usize, bytes: usize },

    /// Versions that are read in commit order.
    LoggedVersions(usize),
    /// Keys that are read in key order, or the versions of one key.
    ScannedKeys(usize),
    /// Keys of a delta that are sorted.
    SortedKeys(usize),
    /// Keys that are looked up, each in any layer.
    LookedUpKeys(usize),
    /// The same for a batch of writes, which holds up the batches behind it.
    KeysBeforeWrite(usize),
    /// Sorted runs that a scan merges.
    MergedRuns(usize),
    /// Sets in which both ends of a range are found.
    RangeSeeks(usize),

    /// Rows whose bits are counted.
    CountedRows(usize),
    /// Expired rows that are taken off a count.
    Expiries(usize),
    /// Rows whose bits may be cleared, as they expire or fall under a range tombstone.
    HiddenRows(usize),

    /// Words of a bitmap that are passed over, or documents that are tested against one.
    BitmapSteps(usize),
    /// References to memory that is not in the cache.
    CacheMisses(usize),
    /// Searches in the dictionary of a metadata index.
    DictionarySeeks(usize),
    /// Documents that are read from a list of an index.
    Postings(usize),
    /// Documents of a term that are scored, each against so many `terms`.
    ScoredPostings { count: usize, terms: usize },
    /// Values of a field that a facet counts.
    FacetValues(usize),
    /// Values or hits that are put in order.
    Ranked(usize),

    /// Centroids that are compared with a query of `vector_bytes`.
    Centroids { count: usize, vector_bytes: usize },
    /// Blocks of one-bit codes that are scanned.
    CodeBlocks { count: usize, vector_bytes: usize },
    /// Four-bit codes that are scored.
    Details { count: usize, vector_bytes: usize },
    /// Bytes of true vectors that are scored.
    VectorBytes(usize),
}

impl Work {
    /// The costs lean high where the data is likely to be out of the cache.
    #[inline(always)]
    fn cost(self) -> usize {
        match self {
            Self::Unbounded => CORE_BUDGET + 1,

            Self::Bytes(count) => 4 * count,
            Self::ViewBytes(count) => 2 * count,
            Self::IndexedBytes(count) => 42 * count,
            Self::FilterBytes(count) => 64 * count,
            Self::QueryBytes(count) => 50 * count,

            Self::CheckedBytes(count) => 6 * count,
            Self::WrittenRows { count, bytes } => 128 * count + bytes / 2,
            Self::ResolvedRows { count, bytes } => 512 * count + 4 * bytes,

            Self::LoggedVersions(count) => 512 * count,
            Self::ScannedKeys(count) => 1024 * count,
            Self::SortedKeys(count) => 2048 * count,
            Self::LookedUpKeys(count) => 4096 * count,
            Self::KeysBeforeWrite(count) => 16_384 * count,
            Self::MergedRuns(count) => 16_384 * count,
            Self::RangeSeeks(count) => 32_768 * count,

            Self::CountedRows(count) => count,
            Self::Expiries(count) => 256 * count,
            Self::HiddenRows(count) => 64 * count,

            Self::BitmapSteps(count) => count,
            Self::CacheMisses(count) => 100 * count,
            Self::DictionarySeeks(count) => 400 * count,
            Self::Postings(count) => 2 * count,
            Self::ScoredPostings { count, terms } => (8 + terms) * count,
            Self::FacetValues(count) => 50 * count,
            Self::Ranked(count) => 20 * count,

            Self::Centroids { count, vector_bytes } => (10 + vector_bytes / 64) * count,
            Self::CodeBlocks { count, vector_bytes } => (20 + vector_bytes / 8) * count,
            Self::Details { count, vector_bytes } => (20 + vector_bytes / 64) * count,
            Self::VectorBytes(count) => count / 8,
        }
    }

    /// For a job whose whole size is known, and which so need not be tried on the core first.
    #[inline]
    pub fn fits_core(self) -> bool {
        fits_core(self.cost())
    }

    /// How many of a core's turns it would fill. Less than one is not worth a thread.
    pub(crate) fn turns(self) -> usize {
        self.cost().div_ceil(CORE_BUDGET)
    }
}

#[inline(always)]
fn fits_core(cost: usize) -> bool {
    cost <= CORE_BUDGET
}

impl Access {
    /// Call before the work, with all of its kind that this stage will then have done. Past the
    /// budget, it stops a read that is on a core, or that nobody waits for any more.
    #[inline(always)]
    pub fn allow(self, work: Work) -> Read<()> {
        self.allow_cost(work.cost())
    }

    #[inline]
    fn allow_cost(self, cost: usize) -> Read<()> {
        match self {
            _ if fits_core(cost) => Ok(()),
            Self::Core => Err(Stop::NeedsHelper),
            Self::Helper => Ok(interrupt::check()?),
        }
    }
}

/// Adds up work of several kinds against one budget.
pub struct Meter {
    pub(crate) access: Access,
    spent: Cell<usize>,
}

impl Meter {
    pub fn new(access: Access) -> Self {
        Self { access, spent: 0.into() }
    }

    /// Call before the work. It stops a read as [`Access::allow`] does.
    #[inline(always)]
    pub(crate) fn spend(&self, work: Work) -> Read<()> {
        self.spent.update(|spent| spent + work.cost());
        self.access.allow_cost(self.spent.get())
    }

    /// For work that is sure to come, and is spent piece by piece. The sooner a read leaves its core,
    /// the less is done twice.
    #[inline]
    pub(crate) fn foresee(&self, work: Work) -> Read<()> {
        self.access.allow_cost(self.spent.get() + work.cost())
    }
}
