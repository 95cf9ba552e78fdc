//! The one handle that appends to a delta. Dropping it freezes the delta.

use std::{
    cmp::Reverse,
    mem,
    sync::{
        Arc,
        atomic::Ordering::{Relaxed, Release},
    },
};

use bytes::{Bytes, BytesMut};
use esker_index::{
    HashedKey, RangeTombstone, prefetch,
    row::{self, Row},
};
use esker_model::{AttributionRef, COMMIT_NOTE_KEY, Timestamp, Version};

use super::{Delta, Entry, count::UNKNOWN, lock};
use crate::Account;

const MIN_CHUNK_BYTES: usize = 1 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 20;
const WRITE_AHEAD_BYTES: usize = 1024;
/// An entry with its presence flag, its expiry and its place in key order.
const ENTRY_BYTES: usize = size_of::<Entry>() + 20;
/// What a range tombstone takes beside its bounds.
const RANGE_TOMBSTONE_BYTES: usize = 96;
/// What a run of commits takes beside its attribution.
const RUN_BYTES: usize = 64;
/// Entries are charged this many at a time, to keep off the accounts' shared cache lines.
const ENTRIES_A_CHARGE: usize = 16;

pub struct DeltaWriter {
    delta: Arc<Delta>,
    /// The unused end of the chunk that rows are cut from.
    chunk: BytesMut,
    chunk_bytes: usize,
    key_count: usize,
    /// Of the versions to come, and whether the delta has yet to hear of it.
    attribution: Arc<[u8]>,
    is_attribution_new: bool,
}

impl DeltaWriter {
    /// An empty delta takes nothing from `account`.
    pub fn new(account: &Arc<Account>) -> Self {
        let delta = Delta {
            entries: boxcar::Vec::new(),
            length: 0.into(),
            table: Default::default(),
            order: Default::default(),
            count: Default::default(),
            expiries: Default::default(),
            first_expiry: Timestamp::MAX.0.into(),
            range_tombstones: Default::default(),
            first_range_tombstone: Timestamp::MAX.0.into(),
            attributions: Default::default(),
            segments: Default::default(),
            memory: account.charge(0),
        };
        let (chunk, chunk_bytes, key_count, attribution, is_attribution_new) = Default::default();
        Self {
            delta: Arc::new(delta),
            chunk,
            chunk_bytes,
            key_count,
            attribution,
            is_attribution_new,
        }
    }

    #[inline]
    pub fn delta(&self) -> &Arc<Delta> {
        &self.delta
    }

    /// For the commits whose versions follow.
    #[inline]
    pub fn attribute(&mut self, attribution: AttributionRef<'_>) {
        if AttributionRef::decode(&self.attribution) != attribution {
            (self.attribution, self.is_attribution_new) = (attribution.encode().into(), true);
        }
    }

    /// Gives the version's row. Versions must come in the order of their ids, one a document a commit.
    pub fn append(&mut self, version: &Version<'_>) -> Row<'_> {
        if mem::take(&mut self.is_attribution_new) {
            lock(&self.delta.attributions)
                .push((version.id.commit_ts, Arc::clone(&self.attribution)));
            self.chunk_bytes += RUN_BYTES + self.attribution.len();
        }
        let key = HashedKey::new(&version.key);
        // In this order the row is copied while the table's cache line is on its way.
        let (first, row) = (self.delta.find(key), self.store(version));
        let delta = &*self.delta;
        let ordinal = delta.length.load(Relaxed);
        let (depth, previous, jump) = match first {
            Some(first) => links_after(delta, delta.entry(first).newest.load(Relaxed)),
            None => (0, ordinal, ordinal),
        };
        delta.entries.push(Entry {
            row,
            commit_ts: version.id.commit_ts,
            depth,
            previous,
            jump,
            newest: ordinal.into(),
            predecessor: UNKNOWN.into(),
        });
        match first {
            Some(first) => delta.entry(first).newest.store(ordinal, Release),
            None => {
                delta.table.insert(key.hash, ordinal, self.key_count);
                self.key_count += 1;
            }
        }
        if version.key == COMMIT_NOTE_KEY {
            let range_tombstones =
                RangeTombstone::of(version).expect("whoever appends a commit note has encoded it");
            if !range_tombstones.is_empty() {
                lock(&delta.range_tombstones).add(range_tombstones);
                delta.first_range_tombstone.fetch_min(version.id.commit_ts.0, Release);
                self.chunk_bytes += version.content_bytes() + RANGE_TOMBSTONE_BYTES;
            }
        }
        delta.length.store(ordinal + 1, Release);
        if version.expires_at != Timestamp::MAX {
            lock(&delta.expiries).push(Reverse(version.expires_at));
            delta.first_expiry.fetch_min(version.expires_at.0, Release);
        }

        let entry_bytes = (ordinal as usize + 1).next_multiple_of(ENTRIES_A_CHARGE) * ENTRY_BYTES;
        delta.memory.grow_to((self.chunk_bytes + entry_bytes + delta.table.memory_bytes()) as u64);
        delta.entry(ordinal).row()
    }

    /// Chunks grow with the delta, since most deltas stay small.
    fn store(&mut self, version: &Version<'_>) -> Bytes {
        let row_bytes = row::max_bytes(&version.key, version.content_bytes());
        if row_bytes > self.chunk.capacity() {
            let usual = (self.chunk_bytes / 8).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES);
            // A large row gets a chunk of its own, rather than waste the end of a shared one.
            let bytes = if row_bytes > usual / 8 { row_bytes } else { usual };
            let mut chunk = BytesMut::with_capacity(bytes);
            self.chunk_bytes += bytes;
            if bytes == row_bytes {
                row::encode(version, &mut chunk);
                return chunk.freeze();
            }
            self.chunk = chunk;
        }
        row::encode(version, &mut self.chunk);
        // Splitting is atomic, and so waits for the row's stores. Let later ones find their lines.
        let ahead = self.chunk.spare_capacity_mut().get(WRITE_AHEAD_BYTES..).unwrap_or_default();
        prefetch(&ahead[..ahead.len().min(row_bytes).min(WRITE_AHEAD_BYTES)]);
        self.chunk.split().freeze()
    }
}

/// The depth and the two links of the version that follows `previous`.
fn links_after(delta: &Delta, previous: u32) -> (u32, u32, u32) {
    let near = delta.entry(previous);
    let middle = delta.entry(near.jump);
    let far = delta.entry(middle.jump);
    let spans_match = near.depth - middle.depth == middle.depth - far.depth;
    (near.depth + 1, previous, if spans_match { middle.jump } else { previous })
}
