//! Who wins when a commit is copied from another collection.
//!
//! What some copies write depends on which deletes compaction has forgotten, though what they
//! leave to be read does not. The model cannot know that, and so [foresees](Model::foresees) only
//! the others. `tests/engine/convergence` has all of them.

use esker_model::{Author, KeyRange, Timestamp};
use serde_json::json;

use super::{Blob, Change, Commit, Deed, Document, Effect, Model, Place, Row};

/// Sorts after the name of every other origin.
const AFTER_ALL: &str = "~";

impl Model {
    /// Applies the changes of a copy whose author is later than that of their key's version, and
    /// writes again what its range deletes spare.
    pub fn copy(&mut self, place: Place, batch: &[Change], author: &Author) -> Commit {
        let wins = |change: &&Change| {
            range_of(change).is_some() || goes_on(batch) || self.is_outranked(&change.key, author)
        };
        let winners: Vec<_> = batch.iter().filter(wins).cloned().collect();
        let restate = |key: &Blob| {
            let old = self.get(key, place.commit_ts).filter(|_| !self.is_outranked(key, author))?;
            let row = Row { commit_ts: place.commit_ts, ..old.row.clone() };
            Some(Effect::Set(key.clone(), Some(Document { row, ..old.clone() })))
        };
        let ranges: Vec<_> = batch.iter().filter_map(range_of).collect();
        let covered = self.versions.keys().filter(|key| ranges.iter().any(|it| key.is_in(it)));
        let spared: Vec<_> = covered.filter_map(restate).collect();

        let mut commit = self.commit(place, &winners).expect("a copy is never of the wrong kind");
        commit.effects.extend(spared);
        commit.author = Some(author.clone());
        self.restore(&commit);
        commit
    }

    /// Whether [`copy`](Self::copy) is sure which versions the batch writes.
    pub fn foresees(&self, batch: &[Change], author: &Author) -> bool {
        batch.iter().all(|Change { key, deed, .. }| match deed {
            Deed::Crdt { step, json } if goes_on(batch) => {
                let fits = |it: &Document| step.apply(it.crdt.as_ref()).is_some();
                let is_named = |born: &Author| json.json()["life"]["by"] == json!(born);
                self.copied_life(key).is_some_and(|born| born < author && is_named(born))
                    && self.newest(key).is_some_and(fits)
            }
            Deed::DeleteRange { .. } => {
                let may_be_reaped = |version: &Option<Document>| {
                    version.as_ref().is_none_or(|it| it.row.expires_at != Timestamp::MAX)
                };
                let versions = self.versions.values().flatten();
                let deletes = versions.filter(|it| may_be_reaped(it.1)).map(|it| it.0);
                let mut deletes = deletes.chain(self.range_tombstones.keys());
                deletes.all(|&(place, _)| self.author_of(place).clock < author.clock)
            }
            _ => {
                self.newest(key).is_none_or(|it| it.crdt.is_none())
                    || self.is_outranked(key, author)
            }
        })
    }

    /// The author who began the key's counter or set, if that was a copy and it never expires.
    pub fn copied_life(&self, key: &Blob) -> Option<&Author> {
        let is_lasting = |it: &&Document| it.crdt.is_some() && it.row.expires_at == Timestamp::MAX;
        self.authors.get(&self.newest(key).filter(is_lasting)?.began)
    }

    pub fn is_outranked(&self, key: &Blob, author: &Author) -> bool {
        let began = self.newest(key).map(|document| document.began);
        began.or(self.last_write(key)).is_none_or(|place| self.author_of(place) < *author)
    }

    /// Of the range deletes that are foreseen, the last has the latest author.
    pub fn last_write(&self, key: &Blob) -> Option<Place> {
        let written = self.versions.get(key).and_then(|versions| versions.keys().next_back());
        let deleted_ranges =
            self.range_tombstones.iter().rfind(|(_, range)| key.is_in(range)).map(|it| it.0);
        written.max(deleted_ranges).map(|order| order.0)
    }

    /// How many loads that the snapshot shows a row of have an author's clock beside their own.
    pub fn outrun_loads(&self, snapshot: Timestamp) -> usize {
        let rows = self.visible(snapshot).into_iter();
        let mut loads: Vec<_> = rows.filter_map(|row| self.last_write(&row.key)).collect();
        loads.retain(|&it| it == Place::of_load(it.commit_ts));
        loads.retain(|&it| self.author_of(it).origin == AFTER_ALL);
        loads.sort();
        loads.dedup();
        loads.len()
    }

    /// The key's document, be that expired.
    fn newest(&self, key: &Blob) -> Option<&Document> {
        let (&order, version) = self.versions.get(key)?.last_key_value()?;
        version.as_ref().filter(|_| !self.range_tombstones.range(order..).any(|it| key.is_in(it.1)))
    }

    /// A local batch or load comes after every author that was heard before it.
    fn author_of(&self, place: Place) -> Author {
        let own = Author { clock: place.commit_ts, origin: String::new() };
        if let Some(copied) = self.authors.get(&place) {
            return copied.clone();
        }
        match self.authors.range(..place).map(|(_, author)| author.clock).max() {
            Some(clock) => own.max(Author { clock, origin: AFTER_ALL.into() }),
            None => own,
        }
    }
}

/// Whether the batch changes a counter or set that is there. One that begins one deletes it first.
fn goes_on(batch: &[Change]) -> bool {
    matches!(batch, [Change { deed: Deed::Crdt { .. }, .. }])
}

fn range_of(change: &Change) -> Option<KeyRange> {
    let Deed::DeleteRange { end } = &change.deed else { return None };
    Some(KeyRange { start: change.key.0.to_vec(), end: end.as_ref().map(|end| end.0.to_vec()) })
}
