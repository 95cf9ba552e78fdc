//! The range deletes of a copied commit.
//!
//! A range tombstone hides every earlier commit, but a copied one must end only what earlier
//! *authors* wrote. So its commit writes again, or *restates*, the keys that it spares.

use esker_index::{Access, KeyMerge, Read, Run, Source};
use esker_model::{COMMIT_NOTE_KEY, KeyRange, Timestamp, pace::give_way_at};

use super::Arrival;
use crate::read::ReadState;

/// What a commit's range deletes do to a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cover {
    Outside,
    /// A range tombstone will lie over it.
    Covered,
    /// It is deleted by itself, if its author is earlier.
    Deleted,
}

#[derive(Clone)]
pub struct RangeDeletes {
    /// Without those that have come before.
    ranges: Vec<KeyRange>,
    pub(super) spans: Spans,
    cover: Cover,
    /// Versions that were committed before this need not be looked at.
    earliest: Timestamp,
}

impl RangeDeletes {
    pub fn new(mut ranges: Vec<KeyRange>, arrival: &Arrival, state: &ReadState) -> Self {
        ranges.retain(|range| !range.is_empty() && !is_covered(range, arrival, state));
        // So old a tombstone may have come and been forgotten, and would restate all that is there.
        // Nor is it needed: whatever it would keep out is refused as too old.
        let (cover, earliest) = match arrival.author.clock <= arrival.reaped {
            true => (Cover::Deleted, Timestamp::ZERO),
            false => (Cover::Covered, arrival.earliest),
        };
        Self { spans: Spans::new(ranges.clone()), ranges, cover, earliest }
    }

    pub(super) fn cover(&self, key: &[u8]) -> Cover {
        if self.spans.contain(key) { self.cover } else { Cover::Outside }
    }

    pub fn restates(&self) -> bool {
        self.cover == Cover::Covered
    }

    pub(super) fn tombstones(&self) -> Vec<KeyRange> {
        if self.restates() { self.ranges.clone() } else { Vec::new() }
    }

    /// Those of `state` that may hold a key for which the commit needs a version.
    pub(super) fn sets_to_search<'a>(&self, state: &'a ReadState) -> Vec<&'a dyn Run> {
        let recent = state.sets.iter().filter(|set| set.window().last >= self.earliest);
        recent.map(|set| &**set as &dyn Run).collect()
    }
}

/// Whether one tombstone, of this author or a later one, lies over all of `range`.
fn is_covered(range: &KeyRange, arrival: &Arrival, state: &ReadState) -> bool {
    let range = KeyRange::beyond(COMMIT_NOTE_KEY, false).intersection(range.clone());
    state.range_tombstones_over(&range.start, Timestamp::ZERO).into_iter().any(|it| {
        it.author.unwrap_or_else(|| state.own_author(it.at)) >= arrival.author
            && it.range.intersection(range.clone()) == range
    })
}

/// Ranges in order, no two of which touch.
#[derive(Clone)]
pub(super) struct Spans(Vec<KeyRange>);

impl Spans {
    pub fn new(mut ranges: Vec<KeyRange>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by(|a, b| a.start.cmp(&b.start));
        ranges.dedup_by(|next, kept| {
            let touches = kept.end.as_ref().is_none_or(|end| next.start <= *end);
            if touches {
                kept.end = kept.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
            }
            touches
        });
        Self(ranges)
    }

    pub fn contain(&self, key: &[u8]) -> bool {
        let begun = &self.0[..self.0.partition_point(|span| *span.start <= *key)];
        begun.last().is_some_and(|span| span.contains(key))
    }

    /// Visits in order, from `start` on, the keys of the first `everywhere` runs and those keys of
    /// the others that lie in a span, each with its [holders](KeyMerge::holders). Gives the key at
    /// which `visit` said to stop. For helper threads.
    pub fn walk(
        &self,
        (runs, everywhere): (&[&dyn Run], usize),
        start: &[u8],
        mut visit: impl FnMut(&[u8], &[(usize, u32)]) -> Read<bool>,
    ) -> Read<Option<Vec<u8>>> {
        let (mut stretches, mut rest) = (Vec::new(), Some(Vec::new()));
        for span in &self.0 {
            let gap = KeyRange::between(rest.unwrap_or_default(), span.start.clone());
            stretches.extend([(gap, &runs[..everywhere]), (span.clone(), runs)]);
            rest = span.end.clone();
        }
        stretches.extend(rest.map(|start| (KeyRange { start, end: None }, &runs[..everywhere])));

        let mut visited = 0;
        for (range, runs) in stretches {
            let range = range.intersection(KeyRange { start: start.to_vec(), end: None });
            if range.is_empty() {
                continue;
            }
            let mut keys = KeyMerge::new(runs.iter().copied(), &range, false, Access::Helper)?;
            while let Some((key, holders)) = keys.next_key()? {
                visited += 1;
                give_way_at(visited);
                if key != COMMIT_NOTE_KEY && !visit(key, holders)? {
                    return Ok(Some(key.to_vec()));
                }
            }
        }
        Ok(None)
    }
}
