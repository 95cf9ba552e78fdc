//! A delta's keys in order, as a few sorted runs that scans build as they need them.

use std::sync::{Arc, atomic::Ordering::Acquire};

use esker_index::{Access, Documents, Read, Run, Source, Stored, Window, Work, prefetch};
use esker_model::{Timestamp, Version, VersionId};

use super::{Delta, Entry, lock};

/// A build asks for a key's row this many keys before it needs it.
const READ_AHEAD_KEYS: usize = 8;
/// Before that, it asks for the heads of this many rows at once.
const ENTRY_GROUP: usize = 32;
/// Further into a row, the processor reads ahead by itself.
const READ_AHEAD_BYTES: usize = 512;

/// Some of a delta's keys, in order. No key is in two runs.
pub struct SortedKeys<'a> {
    delta: &'a Delta,
    firsts: Arc<[u32]>,
}

impl Delta {
    /// Runs that together hold every key appended so far.
    pub fn sorted_runs(&self, access: Access) -> Read<impl Iterator<Item = SortedKeys<'_>>> {
        // Sorting happens outside the lock, so that a helper never holds up the core.
        let mut order = lock(&self.order).clone();
        let fresh = order.covered..self.length();
        if !fresh.is_empty() {
            access.allow(Work::SortedKeys(fresh.len()))?;
            order.covered = fresh.end;
            order.add(self.first_entries(fresh).collect(), |keys| self.sort(keys), access)?;

            let mut kept = lock(&self.order);
            if kept.covered < order.covered {
                kept.clone_from(&order);
            }
        }
        Ok(order.runs.into_iter().map(|firsts| SortedKeys { delta: self, firsts }))
    }

    pub(super) fn all_keys_sorted(&self) -> SortedKeys<'_> {
        let keys: Vec<u32> = self.first_entries(0..self.length()).collect();
        SortedKeys { delta: self, firsts: self.sort(&keys) }
    }

    /// Compares by the eight bytes after the keys' common prefix, which spares most cache misses.
    fn sort(&self, firsts: &[u32]) -> Arc<[u32]> {
        let keys = || firsts.iter().map(|&first| self.row_in_turn(first).key());
        let shared = keys().reduce(common_prefix).map_or(0, <[u8]>::len);
        let mut sorted: Vec<(u64, u32)> =
            keys().map(|key| leading_word(&key[shared..])).zip(firsts.iter().copied()).collect();
        sorted.sort_unstable_by_key(|&(word, _)| word);
        for tied in sorted.chunk_by_mut(|a, b| a.0 == b.0) {
            tied.sort_unstable_by_key(|&(_, first)| self.key(first));
        }
        sorted.into_iter().map(|(_, first)| first).collect()
    }
}

fn common_prefix<'a>(a: &'a [u8], b: &[u8]) -> &'a [u8] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}

fn leading_word(bytes: &[u8]) -> u64 {
    if let Some(word) = bytes.first_chunk() {
        return u64::from_be_bytes(*word);
    }
    let mut word = [0; 8];
    word.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    u64::from_be_bytes(word)
}

impl SortedKeys<'_> {
    pub(super) fn first_entry(&self, rank: u32) -> u32 {
        self.firsts[rank as usize]
    }

    /// Key order jumps all over a delta.
    #[inline]
    fn read_ahead(&self, rank: usize) {
        let ahead = self.firsts.iter().skip(rank + READ_AHEAD_KEYS);
        let mut entries = ahead.map(|&first| self.delta.entry(first));
        if rank.is_multiple_of(ENTRY_GROUP) {
            // In loops as tight as these, the misses of the caches and of the TLB overlap.
            let mut heads = [&[][..]; ENTRY_GROUP];
            heads.iter_mut().zip(entries.clone()).for_each(|(head, it)| *head = &it.row[..1]);
            heads.into_iter().for_each(|it| prefetch(it));
        }
        if let Some(Entry { row, .. }) = entries.next() {
            prefetch(&row[..row.len().min(READ_AHEAD_BYTES)]);
        }
    }
}

impl Run for SortedKeys<'_> {
    fn key_count(&self) -> u32 {
        self.firsts.len() as u32
    }

    fn key(&self, rank: u32, _: Access) -> Read<&[u8]> {
        Ok(self.delta.key(self.first_entry(rank)))
    }

    fn lower_bound(&self, key: &[u8], _: Access) -> Read<u32> {
        Ok(self.firsts.partition_point(|&first| self.delta.key(first) < key) as u32)
    }

    fn winner(&self, rank: u32, snapshot: Timestamp, _: Access) -> Read<Option<Version<'_>>> {
        Ok(self.delta.winner_of(self.first_entry(rank), snapshot))
    }
}

impl Documents for SortedKeys<'_> {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<&[u8]> {
        self.delta.key_at(ordinal, access)
    }

    fn version_at(&self, ordinal: u32, access: Access) -> Read<Version<'_>> {
        self.delta.version_at(ordinal, access)
    }
}

/// For the run of all keys of a frozen delta.
impl Source for SortedKeys<'_> {
    fn window(&self) -> Window {
        self.delta.window().expect("no set is built from an empty delta")
    }

    fn version_count(&self) -> u32 {
        self.delta.length()
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32)) -> Read<()> {
        // A build asks for each rank in turn.
        self.read_ahead(rank as usize);
        let first = self.first_entry(rank);
        let mut ordinal = self.delta.entry(first).newest.load(Acquire);
        while ordinal != first {
            visit(ordinal);
            ordinal = self.delta.entry(ordinal).previous;
        }
        visit(first);
        Ok(())
    }

    fn stored(&self, ordinal: u32) -> Read<Stored<'_>> {
        Ok(self.delta.entry(ordinal).row().stored())
    }

    fn committed(&self, index: u32) -> Read<(VersionId, u32)> {
        Ok((self.delta.row_in_turn(index).id(), index))
    }
}
