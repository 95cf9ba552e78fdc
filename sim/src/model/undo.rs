//! What takes commits back, or away: reverts, erasures, branches and dropped vectors.

use std::{collections::BTreeSet, ops::RangeBounds};

use esker_model::{KeyRange, Timestamp};

use super::{Blob, Commit, Document, Effect, Model, Place, Row, Where};

/// A revert, as its user means it.
#[derive(Clone, Debug)]
pub struct Undoing {
    /// The snapshot to go back to.
    pub start: Timestamp,
    /// The one commit after it that is to be undone. `None` for all of them.
    pub only: Option<Timestamp>,
    pub range: KeyRange,
    pub filter: Option<Where>,
}

impl Model {
    /// What a revert at `now` writes, or else the keys that later commits have changed.
    pub fn undo(
        &self,
        Undoing { start, only, range, filter }: &Undoing,
        now: Timestamp,
    ) -> Result<Vec<(Blob, Option<Document>)>, Vec<Blob>> {
        let (mut writes, mut conflicts) = (Vec::new(), Vec::new());
        for key in self.versions.keys().filter(|key| key.is_in(range)) {
            let [before, after, present] =
                [*start, only.unwrap_or(now), now].map(|at| self.get(key, at));
            let passes = |it: &Where| [before, after].iter().flatten().any(|d| it.matches(&d.row));
            if are_same(before, after) || !filter.iter().all(passes) {
                continue;
            }
            let [before, after] = [before, after].map(|it| it.filter(|it| now < it.row.expires_at));
            if !are_same(after, present) {
                conflicts.push(key.clone());
            } else if before.is_some() || after.is_some() {
                writes.push((key.clone(), before.cloned()));
            }
        }
        if conflicts.is_empty() { Ok(writes) } else { Err(conflicts) }
    }

    /// Commits what [`undo`](Self::undo) has given.
    pub fn write_back(&mut self, place: Place, writes: Vec<(Blob, Option<Document>)>) {
        let renewed = |old: Document| Document {
            row: Row { commit_ts: place.commit_ts, ..old.row },
            began: place,
            ..old
        };
        let effects = writes.into_iter().map(|(key, old)| Effect::Set(key, old.map(renewed)));
        self.restore(&Commit { place, effects: effects.collect(), author: None });
    }

    pub fn erase(&mut self, ranges: &[KeyRange]) {
        self.versions.retain(|key, _| !ranges.iter().any(|range| key.is_in(range)));
    }

    /// As if these commits had never been made.
    pub fn forget(&mut self, commits: impl RangeBounds<Timestamp>) {
        for versions in self.versions.values_mut() {
            versions.retain(|(place, _), _| !commits.contains(&place.commit_ts));
        }
        self.range_tombstones.retain(|(place, _), _| !commits.contains(&place.commit_ts));
    }

    pub fn drop_vector(&mut self, name: &str) {
        let documents = self.versions.values_mut().flat_map(|it| it.values_mut()).flatten();
        documents.for_each(|document| document.row.drop_vector(name));
    }

    /// The keys of which a snapshot in the span shows a document that passes.
    pub fn keys_ever(
        &self,
        [first, last]: [Timestamp; 2],
        passes: impl Fn(&Row) -> bool,
    ) -> BTreeSet<Blob> {
        let has_passed = |(key, versions): &(&Blob, &super::Versions)| {
            let commits = versions.keys().map(|(place, _)| place.commit_ts.max(first));
            let mut shown = commits.filter(|&at| at <= last).filter_map(|at| self.get(key, at));
            shown.any(|document| passes(&document.row))
        };
        self.versions.iter().filter(has_passed).map(|(key, _)| key.clone()).collect()
    }

    /// Of every version, be it one that no snapshot shows.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.versions.values().flat_map(|it| it.values()).flatten().map(|document| &document.row)
    }
}

fn are_same(a: Option<&Document>, b: Option<&Document>) -> bool {
    let content =
        |Document { row, .. }: &Document| (row.body.clone(), row.vector.clone(), row.expires_at);
    a.map(content) == b.map(content)
}
