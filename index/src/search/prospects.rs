//! The lists that a vector search has yet to scan, from all segments, the most promising first.
//!
//! A group's lists are compared with the query only once the search has gone deep enough to need them.

use std::{collections::BinaryHeap, ops::Range};

use super::top::ordered;
use crate::{
    Meter, Read, Work,
    semantic::{Centroid, Estimate, Probe, SemanticIndex},
};

/// The groups that are opened hold this many times the slots that are to be scanned.
const SURVEY: f32 = 20.0;

/// A list or a group of one of the search's segments.
#[derive(Clone, Copy)]
pub struct Prospect<'a> {
    pub part: usize,
    pub centroid: &'a Centroid,
    pub estimate: Estimate,
}

pub struct Prospects<'m, 'a> {
    probe: &'m Probe<'m>,
    meter: &'m Meter,
    /// Each segment, with the share of its vectors that are eligible.
    parts: Vec<(&'m SemanticIndex<'a>, f32)>,
    groups: Queue<'a>,
    lists: Queue<'a>,
    /// Of eligible rows, in the lists that have been compared.
    surveyed_slots: f32,
    dots: Vec<f32>,
}

#[derive(Default)]
struct Queue<'a> {
    all: Vec<Prospect<'a>>,
    /// The promise of each that has not been taken, and its place in `all`.
    ahead: BinaryHeap<(i32, u32)>,
    /// Far from the origin, rounding may leave the order of many to chance. All that promise this
    /// much may be the best.
    tied: Option<i32>,
}

impl<'m, 'a> Prospects<'m, 'a> {
    pub fn new(
        probe: &'m Probe<'m>,
        meter: &'m Meter,
        parts: Vec<(&'m SemanticIndex<'a>, f32)>,
    ) -> Self {
        let (groups, lists, surveyed_slots, dots) = Default::default();
        Self { probe, meter, parts, groups, lists, surveyed_slots, dots }
    }

    pub fn add(&mut self, part: usize) -> Read<()> {
        let index = self.parts[part].0;
        match index.groups().is_empty() {
            true => self.compare(part, index.lists(), false),
            false => self.compare(part, index.groups(), true),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lists.ahead.is_empty() && self.groups.ahead.is_empty()
    }

    /// Opens enough groups for a search that is to scan so many slots.
    pub fn survey(&mut self, goal: f32) -> Read<()> {
        while let Some(group) =
            self.groups.take(self.surveyed_slots < SURVEY * goal || self.lists.ahead.is_empty())
        {
            self.compare(group.part, group.centroid.lists(), false)?;
        }
        Ok(())
    }

    /// The best list, if another `is_wanted` or it may be the very best.
    pub fn next_list(&mut self, is_wanted: bool) -> Option<Prospect<'a>> {
        self.lists.take(is_wanted)
    }

    fn compare(&mut self, part: usize, places: Range<usize>, are_groups: bool) -> Read<()> {
        let (probe, (index, density)) = (self.probe, self.parts[part]);
        self.meter
            .spend(Work::Centroids { count: places.len(), vector_bytes: probe.vector_bytes() })?;
        let queue = if are_groups { &mut self.groups } else { &mut self.lists };
        let centroids = index.centroids(places)?;
        for (centroid, estimate) in centroids.0.iter().zip(probe.survey(centroids, &mut self.dots))
        {
            if centroid.count > 0 {
                queue.add(probe, Prospect { part, centroid, estimate });
                self.surveyed_slots +=
                    if are_groups { 0.0 } else { centroid.count.get() as f32 * density };
            }
        }
        Ok(())
    }
}

impl<'a> Queue<'a> {
    #[inline]
    fn add(&mut self, probe: &Probe<'_>, prospect: Prospect<'a>) {
        let Prospect { centroid, estimate: Estimate { base, doubt, .. }, .. } = prospect;
        let promise = ordered(probe.promise(centroid, base));
        if self.tied.is_none_or(|tied| promise > tied) {
            self.tied = self.tied.max(Some(ordered(probe.promise(centroid, base - 2.0 * doubt))));
        }
        self.ahead.push((promise, self.all.len() as u32));
        self.all.push(prospect);
    }

    fn take(&mut self, is_wanted: bool) -> Option<Prospect<'a>> {
        let &(promise, place) = self.ahead.peek()?;
        (is_wanted || Some(promise) >= self.tied).then(|| {
            self.ahead.pop();
            self.all[place as usize]
        })
    }
}
