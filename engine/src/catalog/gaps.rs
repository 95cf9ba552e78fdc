//! The seqs that a partition has skipped, by which a batch that comes late is told from a repeat.

use std::{collections::VecDeque, ops::Range};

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

    /// For a seq at or below the position. `None` if that has been forgotten.
    pub fn contains(&self, seq: u64) -> Option<bool> {
        let next = self.kept.partition_point(|&(_, end, _)| end <= seq);
        (seq >= self.unsure_below).then(|| self.kept.get(next).is_some_and(|it| it.0 <= seq))
    }
}
