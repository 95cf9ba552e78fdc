//! Who wins when a commit is copied from another collection.

use esker_model::Author;

use super::{Blob, Change, Commit, Model, Place};

/// Sorts after the name of every other origin.
const AFTER_ALL: &str = "~";

impl Model {
    /// Applies the changes of a copy whose author is later than that of their key's version.
    pub fn copy(&mut self, place: Place, batch: &[Change], author: &Author) -> Commit {
        let wins = |change: &&Change| self.is_outranked(&change.key, author);
        let winners: Vec<_> = batch.iter().filter(wins).cloned().collect();
        let mut commit = self.commit(place, &winners).expect("a copy reads nothing");
        commit.author = Some(author.clone());
        self.restore(&commit);
        commit
    }

    pub fn is_outranked(&self, key: &Blob, author: &Author) -> bool {
        self.last_write(key).is_none_or(|place| self.author_of(place) < *author)
    }

    /// Only local batches delete ranges here, so the last of those has the latest author.
    pub fn last_write(&self, key: &Blob) -> Option<Place> {
        let written = self.versions.get(key).and_then(|versions| versions.keys().next_back());
        let erased = self.erasures.iter().rfind(|(_, range)| key.is_in(range)).map(|it| it.0);
        written.max(erased).map(|order| order.0)
    }

    /// A local batch comes after every author that was heard before it. A load does not.
    fn author_of(&self, place: Place) -> Author {
        let own = Author { clock: place.commit_ts, origin: String::new() };
        if let Some(copied) = self.authors.get(&place) {
            return copied.clone();
        }
        let heard = self.authors.range(..place).map(|(_, author)| author.clock).max();
        match heard.filter(|_| place != Place::of_load(place.commit_ts)) {
            Some(clock) => own.max(Author { clock, origin: AFTER_ALL.into() }),
            None => own,
        }
    }
}
