//! The seqs that a partition has skipped, by which a batch that comes late is told from a repeat.

use std::{collections::VecDeque, iter, ops::Range};

use serde::{Deserialize, Serialize};

/// Of one partition, and of all that a collection has.
const MAX_GAPS: usize = 4096;
const MAX_GAPS_IN_ALL: usize = 16_384;
/// A writer that names predecessors sends nothing late, so these only catch a second writer.
const MAX_NAMED_GAPS: usize = 64;

/// What a batch says of the seqs between its partition's position and its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Skips {
    /// It stands for them, as a bulk load or the batch of a view does.
    #[default]
    Nothing,
    /// It has named its predecessor, so its writer has no batches with them.
    Knowingly,
    /// Batches with them may be on their way.
    Blindly,
}

/// Of the partition's present epoch.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gaps {
    /// Lowest first: the first seq, the one after the last, and whether they were skipped blindly.
    kept: VecDeque<(u64, u64, bool)>,
    /// Below this seq, gaps that were skipped blindly have been forgotten.
    unsure_below: u64,
}

impl Gaps {
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.unsure_below == 0
    }

    /// `gap` must lie above all others. The collection has `partitions`, which share the room.
    pub fn add(&mut self, gap: Range<u64>, skips: Skips, partitions: usize) {
        self.kept.push_back((gap.start, gap.end, skips == Skips::Blindly));
        let room = MAX_GAPS.min(MAX_GAPS_IN_ALL / partitions);
        while let Some(&(_, end, is_blind)) = self.kept.front()
            && self.kept.len() > if is_blind { room } else { room.min(MAX_NAMED_GAPS) }
        {
            self.kept.pop_front();
            if is_blind {
                self.unsure_below = end;
            }
        }
    }

    /// A load with `seq` has appeared after the batch that overtook it.
    pub fn fill(&mut self, seq: u64, skips: Skips) {
        let at = self.kept.partition_point(|&(_, end, _)| end <= seq);
        let Some(&(start, end, is_blind)) = self.kept.get(at).filter(|it| it.0 <= seq) else {
            return;
        };
        self.kept.remove(at);
        let below = if skips == Skips::Nothing { seq..seq } else { start..seq };
        for rest in [seq + 1..end, below].into_iter().filter(|rest| !rest.is_empty()) {
            self.kept.insert(at, (rest.start, rest.end, is_blind));
        }
    }

    /// Takes out the seqs that `other`, whose position is `seq`, knows to be stored.
    pub fn intersect(&mut self, other: &Self, seq: u64) {
        let theirs = other.kept.iter().map(|&(start, end, _)| start..end);
        let beyond = seq.saturating_add(1)..u64::MAX;
        let open = Vec::from_iter(iter::once(0..other.unsure_below).chain(theirs).chain([beyond]));
        let overlaps = |&(start, end, is_blind): &(u64, u64, bool)| {
            let first = open.partition_point(|it| it.end <= start);
            let touched = open[first..].iter().take_while(move |it| it.start < end);
            touched.map(move |it| (it.start.max(start), it.end.min(end), is_blind))
        };
        self.kept = self.kept.iter().flat_map(overlaps).collect();
    }

    /// For a seq at or below the position. `None` if that has been forgotten.
    pub fn contains(&self, seq: u64) -> Option<bool> {
        let next = self.kept.partition_point(|&(_, end, _)| end <= seq);
        (seq >= self.unsure_below).then(|| self.kept.get(next).is_some_and(|it| it.0 <= seq))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blind(ranges: &[Range<u64>]) -> Gaps {
        let mut gaps = Gaps::default();
        ranges.iter().for_each(|gap| gaps.add(gap.clone(), Skips::Blindly, 1));
        gaps
    }

    fn skipped(gaps: &Gaps) -> Vec<u64> {
        (0..20).filter(|&seq| gaps.contains(seq) == Some(true)).collect()
    }

    #[test]
    fn only_a_load_stands_for_the_seqs_before_its_own() {
        for (skips, left) in [(Skips::Nothing, &[1, 6][..]), (Skips::Blindly, &[1, 3, 4, 6])] {
            let mut gaps = blind(&[1..2, 3..7]);
            gaps.fill(5, skips);
            gaps.fill(2, skips);
            assert_eq!(skipped(&gaps), left);
        }
    }

    #[test]
    fn a_seq_that_either_side_has_stored_is_no_gap() {
        let mut gaps = blind(&[1..2, 3..9, 10..12]);
        gaps.intersect(&blind(&[1..2, 4..5]), 6);
        assert_eq!(skipped(&gaps), [1, 4, 7, 8, 10, 11]);
    }
}
