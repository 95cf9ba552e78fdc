//! A key's newest version, as a write meets it.

use esker_index::{Access, HashedKey, Read};
use esker_model::{Author, Timestamp, Version};

use super::draft::Change;
use crate::read::ReadState;

#[derive(Clone)]
pub struct Prior {
    pub commit_ts: Timestamp,
    pub change: Change,
    /// The latest author of a range tombstone over it, which compaction may drop at any time.
    pub eraser: Option<Author>,
}

impl Prior {
    pub fn new(commit_ts: Timestamp, change: Change) -> Self {
        Self { commit_ts, change, eraser: None }
    }

    /// As a delete if a range tombstone lies over it.
    pub fn under_erasures(mut self, state: &ReadState, key: &[u8]) -> Self {
        self.eraser = self.eraser.max(state.last_eraser(key, self.commit_ts));
        if self.eraser.is_some() {
            self.change = Change { note: self.change.note, ..Change::delete() };
        }
        self
    }

    /// The latest of those who have had a hand in it.
    pub fn rank(&self, state: &ReadState) -> Author {
        self.change.note.rank().cloned().unwrap_or_else(|| state.own_author(self.commit_ts))
    }

    pub fn in_sets(
        state: &ReadState,
        key: &[u8],
        with_body: bool,
        access: Access,
    ) -> Read<Option<Self>> {
        let newest = state.chain().winner(HashedKey::new(key), Timestamp::MAX, access)?;
        newest.map(|version| Self::of(state, &version, with_body, access)).transpose()
    }

    pub fn of(
        state: &ReadState,
        version: &Version<'_>,
        with_body: bool,
        access: Access,
    ) -> Read<Self> {
        let mut change = Change::of(version, with_body)?;
        if change.note.author.is_none() {
            change.note.author = state.chain().author_of_load(version.id, access)?;
        }
        Ok(Self::new(version.id.commit_ts, change).under_erasures(state, version.key))
    }
}
