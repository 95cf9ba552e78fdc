//! A collection's log: what each commit left behind, once its operations have been added up.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use esker_model::{KeyRange, Timestamp};

use super::{Blob, Document, Model, Order, Place};

#[derive(Clone, Copy, Debug)]
pub enum Revision<'a> {
    Marker,
    Delete,
    Set(&'a Document),
}

/// `None` is a delete.
pub type Writes<'a> = BTreeMap<&'a Blob, Option<&'a Document>>;

impl Model {
    /// Oldest first. A commit leaves a key at most a marker, a version, and that of a load.
    pub fn revisions(&self, key: &Blob) -> Vec<(Timestamp, Revision<'_>)> {
        let mut found = BTreeMap::new();
        for ((place, _), _) in self.range_tombstones.iter().filter(|(_, range)| key.is_in(range)) {
            found.insert((place.commit_ts, 0), Revision::Marker);
        }
        for (&order, version) in self.versions.get(key).into_iter().flatten() {
            if !self.is_taken_back(key, order) {
                let (Place { commit_ts, .. }, _) = order;
                let rank = if order.0 == Place::of_load(commit_ts) { 2 } else { 1 };
                found.insert(
                    (commit_ts, rank),
                    version.as_ref().map_or(Revision::Delete, Revision::Set),
                );
            }
        }
        found.into_iter().map(|((commit_ts, _), revision)| (commit_ts, revision)).collect()
    }

    /// Those that changed anything: the ranges that each covered, and what it wrote after that.
    pub fn commits(
        &self,
        span: RangeInclusive<Timestamp>,
    ) -> BTreeMap<Timestamp, (BTreeSet<Bounds>, Writes<'_>)> {
        let mut commits = BTreeMap::<_, (BTreeSet<_>, Writes<'_>)>::new();
        for ((place, _), range) in &self.range_tombstones {
            let is_empty = range.end.as_ref().is_some_and(|end| *end <= range.start);
            if span.contains(&place.commit_ts) && !is_empty {
                commits.entry(place.commit_ts).or_default().0.insert(bounds(range));
            }
        }
        for (key, versions) in &self.versions {
            for (&order, version) in versions.iter().filter(|it| span.contains(&it.0.0.commit_ts)) {
                if !self.is_taken_back(key, order) {
                    commits.entry(order.0.commit_ts).or_default().1.insert(key, version.as_ref());
                }
            }
        }
        commits
    }

    /// Whether a later range delete of the same commit covers the version.
    pub(super) fn is_taken_back(&self, key: &Blob, order: Order) -> bool {
        let mut later = self.range_tombstones.range(order..=Place::last_at(order.0.commit_ts));
        later.any(|(_, range)| key.is_in(range))
    }
}

pub type Bounds = (Vec<u8>, Option<Vec<u8>>);

pub fn bounds(range: &KeyRange) -> Bounds {
    (range.start.clone(), range.end.clone())
}
