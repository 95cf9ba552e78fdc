//! Which sets to merge next, decided from the sizes of their own files, which are what a merge writes.
//!
//! A set over half the cap is *full*. The sets newer than the newest full one are the *tail*, and
//! are merged in tiers. Before the tail, any neighbours that fit the cap are merged, so that small
//! sets are not stranded between full ones.

use std::ops::Range;

/// Sets up to this size are all of one tier: their number costs more than their bytes.
const TINY_BYTES: u64 = 64 << 10;
/// Under load, this many times the usual number of sets are merged at once.
const LOAD_FACTOR: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct MergePolicy {
    pub fan_out: usize,
    pub max_set_bytes: u64,
}

impl MergePolicy {
    /// While flushes follow each other without a pause. Keys and indexes are then written about
    /// half as often, and reads have more sets to consult meanwhile.
    pub fn under_load(self) -> Self {
        Self { fan_out: LOAD_FACTOR * self.fan_out, ..self }
    }

    /// `sizes` are oldest first. The result has at least two sets, and fits the cap.
    pub fn next_merge(self, sizes: &[u64]) -> Option<Range<usize>> {
        let tail_start = sizes.len() - self.tail_length(sizes);
        let (head, tail) = sizes.split_at(tail_start);
        let in_tail = self.tier(tail).or_else(|| self.smallest_pair(tail));
        let in_tail = in_tail.map(|run| tail_start + run.start..tail_start + run.end);
        in_tail.or_else(|| self.stranded(head))
    }

    pub fn tail_length(self, sizes: &[u64]) -> usize {
        sizes.iter().rev().take_while(|&&bytes| bytes <= self.max_set_bytes / 2).count()
    }

    /// The longest tail at rest, if it has so many bytes: `fan_out - 1` sets in each tier from 1 MiB
    /// up to those bytes or half the cap, and in two below.
    pub fn max_tail_length(self, bytes: u64) -> usize {
        let tier_sizes =
            std::iter::successors(Some(1u64 << 20), |bytes| bytes.checked_mul(self.fan_out as u64));
        let largest = bytes.min(self.max_set_bytes / 2);
        (self.fan_out - 1) * (tier_sizes.take_while(|&size| size < largest).count() + 2)
    }

    /// A set that a tier has just made is too large to be merged again with the next of that tier.
    fn tier(self, tail: &[u64]) -> Option<Range<usize>> {
        let is_tier = |run: &[u64]| {
            let limit = run.iter().min().map(|smallest| smallest * (self.fan_out as u64 + 1) / 2);
            run.iter().max().copied() <= limit.max(Some(TINY_BYTES))
        };
        let start = tail.windows(self.fan_out).position(is_tier)?;
        let longest = (tail.len() - start).min(LOAD_FACTOR * self.fan_out);
        let length = (self.fan_out..=longest).rfind(|&it| is_tier(&tail[start..][..it]))?;
        Some(start..start + self.fitting(&tail[start..][..length]))
    }

    /// Sizes that alternate across a tier's edge never form a tier.
    fn smallest_pair(self, tail: &[u64]) -> Option<Range<usize>> {
        if tail.len() <= self.max_tail_length(tail.iter().sum()) {
            return None;
        }
        let start = (0..tail.len() - 1).min_by_key(|&start| tail[start] + tail[start + 1])?;
        Some(start..start + 2)
    }

    fn stranded(self, head: &[u64]) -> Option<Range<usize>> {
        (0..head.len())
            .map(|start| start..start + self.fitting(&head[start..]))
            .find(|run| run.len() > 1)
    }

    /// The length of the longest prefix that fits the cap.
    fn fitting(self, sizes: &[u64]) -> usize {
        let totals = sizes.iter().scan(0, |total, bytes| {
            *total += bytes;
            Some(*total)
        });
        totals.take_while(|&total| total <= self.max_set_bytes).count()
    }
}
