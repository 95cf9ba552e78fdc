//! A delta: the versions of one window of commits, in memory and in commit order.
//!
//! Invariants:
//! - It only grows, and nothing in it moves. Helper threads read it while its core appends.
//! - A version's ordinal is its place in commit order.
//! - A key is known by the ordinal of its first version, which points to its newest.

mod count;
mod log;
mod order;
mod run_list;
mod running_count;
mod segment_list;
mod segments;
mod source;
mod table;
mod visible;
mod writer;

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicU64, Ordering::Acquire},
    },
};

use bytes::Bytes;
use esker_index::{Chain, HashedKey, RangeTombstones, Window, on_helper, prefetch, row::Row};
use esker_model::{Result, Timestamp, Version, pace::give_way_at};

pub use self::{
    order::SortedKeys,
    segments::IndexJob,
    visible::{Visible, VisibleCache},
    writer::DeltaWriter,
};
use self::{
    run_list::RunList, running_count::RunningCount, segment_list::Segments, table::KeyTable,
};
use crate::Charge;

pub struct Delta {
    entries: boxcar::Vec<Entry>,
    /// How many entries are complete, and linked to their keys.
    length: AtomicU32,
    table: KeyTable,
    /// Built when a scan first needs it, so that writes never pay for key order.
    order: Mutex<RunList>,
    count: Mutex<RunningCount>,
    expiries: Mutex<BinaryHeap<Reverse<Timestamp>>>,
    first_expiry: AtomicU64,
    range_tombstones: Mutex<RangeTombstones>,
    /// The commit of the first of them, or the highest timestamp.
    first_range_tombstone: AtomicU64,
    /// For each run of commits that share an attribution, the first of them.
    attributions: Mutex<Vec<(Timestamp, Arc<[u8]>)>>,
    /// By modality.
    segments: [Mutex<Segments>; 2],
    memory: Charge,
}

struct Entry {
    row: Bytes,
    commit_ts: Timestamp,
    /// How many older versions the key has here.
    depth: u32,
    /// The next older version, unless `depth` is 0.
    previous: u32,
    /// An older version, at a skew-binary distance: any version is a logarithmic walk away.
    jump: u32,
    /// In a key's first entry, its newest.
    newest: AtomicU32,
    /// In a key's first entry, `hidden_from` of the version that it superseded in an older layer.
    predecessor: AtomicU64,
}

impl Entry {
    #[inline]
    fn row(&self) -> Row<'_> {
        Row::new(&self.row)
    }
}

impl Delta {
    #[inline]
    pub fn memory_bytes(&self) -> u64 {
        self.memory.bytes()
    }

    /// `None` while it is empty.
    pub fn window(&self) -> Option<Window> {
        let last = self.entry(self.length().checked_sub(1)?).commit_ts;
        Some(Window { first: self.entry(0).commit_ts, last })
    }

    /// The key's highest version at or below `snapshot`, visible or not.
    #[inline]
    pub fn winner(&self, key: HashedKey<'_>, snapshot: Timestamp) -> Option<Version<'_>> {
        self.winner_of(self.find(key)?, snapshot)
    }

    /// Makes finding or appending these keys cheaper, if that follows at once.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.table.prefetch(keys.map(|key| HashedKey::new(key).hash));
    }

    /// Whether it has a range tombstone at or below `snapshot`.
    #[inline]
    pub fn has_range_tombstones(&self, snapshot: Timestamp) -> bool {
        let first = self.first_range_tombstone.load(Acquire);
        first <= snapshot.0 && first != Timestamp::MAX.0
    }

    /// Whether a range tombstone above `commit_ts`, and at or below `snapshot`, covers the key.
    #[inline]
    pub fn range_hides(&self, key: &[u8], commit_ts: Timestamp, snapshot: Timestamp) -> bool {
        self.has_range_tombstones(snapshot)
            && lock(&self.range_tombstones).hides(key, commit_ts, snapshot)
    }

    /// The first expiry above `after`, or [`Timestamp::MAX`]. `after` must never decrease.
    pub fn next_expiry(&self, after: Timestamp) -> Timestamp {
        // The lock is taken for each step, since the core may be waiting to append.
        loop {
            let mut expiries = lock(&self.expiries);
            match expiries.peek().map_or(Timestamp::MAX, |soonest| soonest.0) {
                past if past <= after => expiries.pop(),
                next => return next,
            };
        }
    }

    /// Whether any version here has expired by `snapshot`.
    pub fn may_expire_by(&self, snapshot: Timestamp) -> bool {
        self.first_expiry.load(Acquire) <= snapshot.0
    }

    /// For helper threads.
    pub fn shares_a_key_with(&self, sets: Chain<'_>) -> Result<bool> {
        on_helper(|_| sets.holds_any(self.first_rows().map(Row::key)))
    }

    /// The oldest version of each key, in commit order.
    fn first_rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.first_entries(0..self.length()).map(|first| self.row_in_turn(first))
    }

    #[inline]
    fn length(&self) -> u32 {
        self.length.load(Acquire)
    }

    #[inline]
    fn entry(&self, ordinal: u32) -> &Entry {
        &self.entries[ordinal as usize]
    }

    #[inline]
    fn key(&self, ordinal: u32) -> &[u8] {
        self.entry(ordinal).row().key()
    }

    /// For a pass over the heads of rows in commit order, whose strides no processor foresees.
    #[inline]
    fn row_in_turn(&self, ordinal: u32) -> Row<'_> {
        const AHEAD: usize = 16;
        const HEAD_BYTES: usize = 48;
        give_way_at(ordinal as usize);
        if let Some(later) = self.entries.get(ordinal as usize + AHEAD) {
            prefetch(&later.row[..later.row.len().min(HEAD_BYTES)]);
        }
        self.entry(ordinal).row()
    }

    fn first_entries(&self, ordinals: std::ops::Range<u32>) -> impl Iterator<Item = u32> {
        ordinals.filter(|&ordinal| self.entry(ordinal).depth == 0)
    }

    #[inline]
    fn find(&self, key: HashedKey<'_>) -> Option<u32> {
        self.table.find(key.hash, |first| self.key(first) == key.bytes)
    }

    #[inline]
    fn winner_of(&self, first: u32, snapshot: Timestamp) -> Option<Version<'_>> {
        Some(self.entry(self.winning_ordinal(first, snapshot)?).row().version())
    }

    #[inline]
    fn winning_ordinal(&self, first: u32, snapshot: Timestamp) -> Option<u32> {
        let first = self.entry(first);
        if first.commit_ts > snapshot {
            return None;
        }
        let mut ordinal = first.newest.load(Acquire);
        while self.entry(ordinal).commit_ts > snapshot {
            let Entry { jump, previous, .. } = *self.entry(ordinal);
            ordinal = if self.entry(jump).commit_ts > snapshot { jump } else { previous };
        }
        Some(ordinal)
    }
}

/// What these locks guard is whole between any two statements.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
