//! A layer's range tombstones, arranged to say quickly whether one hides a version.
//!
//! They lie in a few trees of doubling sizes, so that adding one is cheap. A tree is a list sorted
//! by start, in which the middle of each span knows how far and how late that span reaches.

use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CommitNote, KeyRange, Result, Timestamp, Version,
};

use crate::visibility;

/// Hides every version in `range` that was committed before `at`, from that snapshot on.
#[derive(Clone, Debug)]
pub struct RangeTombstone {
    pub at: Timestamp,
    /// It never holds the key of commit notes.
    pub range: KeyRange,
    /// `None` if that is this collection, at `at`.
    pub author: Option<Author>,
}

impl RangeTombstone {
    /// Those of a version, which has some only if it is a commit note.
    pub fn of(version: &Version<'_>) -> Result<Vec<Self>> {
        let note = version.note.as_deref().filter(|_| version.key == COMMIT_NOTE_KEY);
        let CommitNote { deleted_ranges, author, .. } = CommitNote::decode(note)?;
        let tombstone = |range| Self {
            at: version.id.commit_ts,
            range: KeyRange::beyond(COMMIT_NOTE_KEY, false).intersection(range),
            author: author.clone(),
        };
        Ok(deleted_ranges.into_iter().map(tombstone).collect())
    }
}

#[derive(Default)]
pub struct RangeTombstones {
    trees: Vec<Vec<Node>>,
}

struct Node {
    tombstone: RangeTombstone,
    /// The place in the tree of the span's range tombstone that ends last.
    farthest: usize,
    latest: Timestamp,
}

/// A version, and the snapshot that looks at it.
#[derive(Clone, Copy)]
struct Probe<'a> {
    key: &'a [u8],
    commit_ts: Timestamp,
    snapshot: Timestamp,
}

impl RangeTombstones {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.trees.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &RangeTombstone> {
        self.trees.iter().flatten().map(|node| &node.tombstone)
    }

    pub fn add(&mut self, range_tombstones: Vec<RangeTombstone>) {
        let leaf =
            |tombstone: RangeTombstone| Node { farthest: 0, latest: tombstone.at, tombstone };
        let mut tree: Vec<Node> = range_tombstones.into_iter().map(leaf).collect();
        while let Some(smaller) = self.trees.pop_if(|last| last.len() <= tree.len()) {
            tree.extend(smaller);
        }
        tree.sort_by(|a, b| a.tombstone.range.start.cmp(&b.tombstone.range.start));
        let length = tree.len();
        if summarise(&mut tree, 0, length).is_some() {
            self.trees.push(tree);
        }
    }

    /// For a set of a bulk commit, which stores no timestamp.
    pub(crate) fn stamp(&mut self, at: Timestamp) {
        for node in self.trees.iter_mut().flatten() {
            (node.tombstone.at, node.latest) = (at, at);
        }
    }

    /// Whether one above `commit_ts`, and at or below `snapshot`, covers the key.
    pub fn hides(&self, key: &[u8], commit_ts: Timestamp, snapshot: Timestamp) -> bool {
        let probe = Probe { key, commit_ts, snapshot };
        self.trees.iter().any(|tree| probe.any_in(tree, 0, tree.len(), &mut |_| true))
    }

    /// Those above `commit_ts` that cover the key, in no order.
    pub fn over(&self, key: &[u8], commit_ts: Timestamp) -> Vec<RangeTombstone> {
        let (probe, mut found) = (Probe { key, commit_ts, snapshot: Timestamp::MAX }, Vec::new());
        for tree in &self.trees {
            probe.any_in(tree, 0, tree.len(), &mut |tombstone| {
                found.push(tombstone.clone());
                false
            });
        }
        found
    }
}

/// Gives the middle of the span, unless that is empty.
fn summarise(tree: &mut [Node], start: usize, end: usize) -> Option<usize> {
    let middle = (start < end).then(|| start.midpoint(end))?;
    let (mut farthest, mut latest) = (middle, tree[middle].tombstone.at);
    for half in [summarise(tree, start, middle), summarise(tree, middle + 1, end)] {
        let Some(half) = half.map(|middle| &tree[middle]) else { continue };
        let reach = |place: usize| {
            let end = &tree[place].tombstone.range.end;
            (end.is_none(), end)
        };
        farthest = std::cmp::max_by_key(farthest, half.farthest, |&place| reach(place));
        latest = latest.max(half.latest);
    }
    (tree[middle].farthest, tree[middle].latest) = (farthest, latest);
    Some(middle)
}

impl Probe<'_> {
    /// Whether any range tombstone of the span that hides the version `is_wanted`.
    fn any_in(
        self,
        tree: &[Node],
        start: usize,
        end: usize,
        is_wanted: &mut impl FnMut(&RangeTombstone) -> bool,
    ) -> bool {
        if start == end {
            return false;
        }
        let middle = start.midpoint(end);
        let Node { tombstone: tombstone @ RangeTombstone { at, range, .. }, farthest, latest } =
            &tree[middle];
        let reach = tree[*farthest].tombstone.range.end.as_deref();
        if *latest <= self.commit_ts || reach.is_some_and(|reach| reach <= self.key) {
            return false;
        }
        (visibility::range_hides(*at, self.commit_ts, self.snapshot)
            && range.contains(self.key)
            && is_wanted(tombstone))
            || self.any_in(tree, start, middle, is_wanted)
            || (*range.start <= *self.key && self.any_in(tree, middle + 1, end, is_wanted))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn the_trees_agree_with_a_plain_list(
            commits in vec(vec((0..20u8, option::weighted(0.9, 0..6u8)), 0..4), 0..30),
            key in 0..26u8, commit_ts in 0..30u64, snapshot in 0..31u64,
        ) {
            let (mut range_tombstones, mut expected, mut over) = (RangeTombstones::default(), false, 0);
            for (at, ranges) in (1..).zip(commits) {
                let range = |(start, length): (u8, Option<u8>)| {
                    KeyRange { start: vec![start], end: length.map(|it| vec![start + it]) }
                };
                let ranges: Vec<_> = ranges.into_iter().map(range).collect();
                expected |= commit_ts < at && at <= snapshot
                    && ranges.iter().any(|range| range.contains(&[key]));
                over += ranges.iter().filter(|it| commit_ts < at && it.contains(&[key])).count();
                let tombstone = |range| RangeTombstone { at: Timestamp(at), range, author: None };
                range_tombstones.add(ranges.into_iter().map(tombstone).collect());
            }
            let found = range_tombstones.hides(&[key], Timestamp(commit_ts), Timestamp(snapshot));
            let visited = range_tombstones.over(&[key], Timestamp(commit_ts)).len();
            prop_assert_eq!((found, visited), (expected, over));
        }
    }
}
