//! The rows that may be among the nearest, going by the bounds of their estimates.

use super::{Document, top::Floor};
use crate::semantic::Bounds;

pub(super) struct Shortlist {
    depth: usize,
    /// Of the lower bounds.
    floor: Floor,
    entries: Vec<Entry>,
}

struct Entry {
    bounds: Bounds,
    document: Document,
    /// How far the search had got when it met the row.
    progress: u32,
}

impl Shortlist {
    pub fn new(depth: usize) -> Self {
        Self { depth, floor: Floor::new(depth), entries: Vec::with_capacity(16 * depth.min(64)) }
    }

    /// No row with a lower affinity can be among the nearest.
    #[inline]
    pub fn floor(&self) -> f32 {
        self.floor.get()
    }

    #[inline]
    pub fn offer(&mut self, bounds: Bounds, document: Document, progress: u32) {
        if bounds.high >= self.floor() {
            self.floor.offer(bounds.low);
            self.entries.push(Entry { bounds, document, progress });
        }
    }

    /// How far the search had to go for nearly all of its best rows. `None` if they are too few.
    pub fn progress_needed(&mut self) -> Option<u32> {
        self.weed();
        let best = self.entries.iter().filter(|entry| entry.bounds.low >= self.floor());
        let mut steps: Vec<u32> = best.map(|entry| entry.progress).collect();
        steps.sort_unstable();
        steps.get(self.depth - 1)?;
        Some(steps[self.depth - 1 - self.depth / 20])
    }

    /// With their upper bounds.
    pub fn into_best_first(mut self) -> impl Iterator<Item = (f32, Document)> {
        self.weed();
        self.entries.sort_unstable_by(|a, b| b.bounds.high.total_cmp(&a.bounds.high));
        self.entries.into_iter().map(|entry| (entry.bounds.high, entry.document))
    }

    fn weed(&mut self) {
        let floor = self.floor();
        self.entries.retain(|entry| entry.bounds.high >= floor);
    }
}
