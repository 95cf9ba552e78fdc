//! A key's newest version, as a write meets it.

use esker_index::{Access, HashedKey, Read, Work};
use esker_model::{Author, Timestamp, Version};

use super::draft::Change;
use crate::read::ReadState;

#[derive(Clone)]
pub struct Prior {
    pub commit_ts: Timestamp,
    pub change: Change,
    /// The latest author of a range tombstone over it, which compaction may drop at any time.
    pub eraser: Option<Author>,
    /// About how much is read to make or to copy it.
    pub bytes: usize,
}

impl Prior {
    pub fn new(commit_ts: Timestamp, change: Change) -> Self {
        Self { commit_ts, bytes: change.content_bytes(), change, eraser: None }
    }

    /// Stops on a core if the version is long.
    pub fn read(version: &Version<'_>, with_body: bool, access: Access) -> Read<Self> {
        let note_bytes = version.note.as_ref().map_or(0, |note| note.len());
        let bytes = if with_body { version.content_bytes() } else { note_bytes };
        access.allow(Work::ResolvedRows { count: 1, bytes })?;
        Ok(Self { bytes, ..Self::new(version.id.commit_ts, Change::of(version, with_body)?) })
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
        let mut prior = Self::read(version, with_body, access)?;
        if prior.change.note.author.is_none() {
            prior.change.note.author = state.chain().author_of_load(version.id, access)?;
        }
        Ok(prior.under_erasures(state, version.key))
    }
}
