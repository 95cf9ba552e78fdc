//! A delta's keys in order, as a few sorted runs that scans build as they need them.

use std::{ops::Range, sync::Arc};

use esker_index::{Access, Columns, Live, Read, Run, SplitKey, Work};
use esker_model::{Timestamp, Version};

use super::{Delta, lock};

/// Some of a delta's keys, in order. No key is in two runs.
pub struct SortedKeys<'a> {
    delta: &'a Delta,
    firsts: Arc<[u32]>,
    /// If a scan is to pass over the keys that a snapshot does not show here.
    shown: Option<(&'a Live, Timestamp)>,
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
        Ok(order.runs.into_iter().map(|firsts| SortedKeys { delta: self, firsts, shown: None }))
    }

    /// Compares by the eight bytes after the keys' common prefix, which spares most cache misses.
    pub(super) fn sort(&self, firsts: &[u32]) -> Arc<[u32]> {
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

impl<'a> SortedKeys<'a> {
    /// `live` is what `snapshot` shows of the delta.
    pub fn only_live(self, live: &'a Live, snapshot: Timestamp) -> Self {
        Self { shown: Some((live, snapshot)), ..self }
    }

    pub(super) fn first_entry(&self, rank: u32) -> u32 {
        self.firsts[rank as usize]
    }

    fn is_shown(&self, rank: u32) -> bool {
        self.shown.is_none_or(|(live, snapshot)| {
            let winner = self.delta.winning_ordinal(self.first_entry(rank), snapshot);
            winner.is_some_and(|ordinal| live.contains(ordinal))
        })
    }
}

impl Run for SortedKeys<'_> {
    fn key_count(&self) -> u32 {
        self.firsts.len() as u32
    }

    fn key(&self, rank: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.delta.key(self.first_entry(rank)).into())
    }

    fn lower_bound(&self, key: &[u8], _: Access) -> Read<u32> {
        Ok(self.firsts.partition_point(|&first| self.delta.key(first) < key) as u32)
    }

    fn winner<'a>(
        &'a self,
        (rank, _): (u32, &'a [u8]),
        snapshot: Timestamp,
        _: Columns,
        _: Access,
    ) -> Read<Option<Version<'a>>> {
        Ok(self.delta.winner_of(self.first_entry(rank), snapshot))
    }

    fn next_rank(
        &self,
        ahead: &mut Range<u32>,
        reverse: bool,
        access: Access,
    ) -> Read<Option<u32>> {
        let mut passed = 0;
        loop {
            match if reverse { ahead.next_back() } else { ahead.next() } {
                Some(rank) if !self.is_shown(rank) => passed += 1,
                found => return Ok(found),
            }
            access.allow(Work::CacheMisses(passed))?;
        }
    }
}
