//! A key's newest version, as a write meets it.

use esker_index::{Access, Columns, HashedKey, Read, Work};
use esker_model::{Author, Crdt, Timestamp, Version};

use super::draft::Change;
use crate::read::ReadState;

#[derive(Clone)]
pub struct Prior {
    pub commit_ts: Timestamp,
    pub change: Change,
    /// The latest author of a range tombstone over it, which compaction may drop at any time.
    pub range_deleter: Option<Author>,
    /// About how much is read to make or to copy it.
    pub bytes: usize,
}

impl Prior {
    pub fn new(commit_ts: Timestamp, change: Change) -> Self {
        Self { commit_ts, bytes: change.content_bytes(), change, range_deleter: None }
    }

    /// As a delete if a range tombstone lies over it.
    pub fn under_range_tombstones(mut self, state: &ReadState, key: &[u8]) -> Self {
        self.range_deleter = self.range_deleter.max(state.last_range_deleter(key, self.commit_ts));
        if self.range_deleter.is_some() {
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
        let columns = if with_body { Columns::All } else { Columns::Body };
        let newest = state.chain().winner(HashedKey::new(key), Timestamp::MAX, columns, access)?;
        newest.map_or(Ok(None), |version| Self::of(state, &version, with_body, access))
    }

    /// With the whole state of a set. `None` if compaction has forgotten that.
    pub fn of(
        state: &ReadState,
        version: &Version<'_>,
        with_body: bool,
        access: Access,
    ) -> Read<Option<Self>> {
        let mut prior = Self::as_stored(state, version, with_body, access)?;
        let Change { body, note, .. } = &mut prior.change;
        // Under a range tombstone its state no longer counts.
        if note.partial.is_some() && prior.range_deleter.is_none() {
            let Some(supports) = state.supports(version, note.clone(), None, access)? else {
                return Ok(None);
            };
            let set = supports.state(None)?;
            prior.bytes += set.memory_bytes();
            let crdt = note.crdt.as_mut().expect("it had a delta");
            crdt.state = Crdt::Set(set.into_whole());
            body.iter_mut().filter(|_| with_body).for_each(|body| *body = crdt.state.body());
        }
        note.partial = None;
        Ok(Some(prior))
    }

    /// It may be partial. Stops on a core if the version is long.
    pub fn as_stored(
        state: &ReadState,
        version: &Version<'_>,
        with_body: bool,
        access: Access,
    ) -> Read<Self> {
        let note_bytes = version.note.as_ref().map_or(0, |note| note.len());
        let bytes = if with_body { version.content_bytes() } else { note_bytes };
        access.allow(Work::ResolvedRows { count: 1, bytes })?;
        let mut change = Change::of(version, with_body)?;
        if with_body {
            change.vector = state
                .reader
                .shown(change.vector.map(Into::into), version.id.commit_ts)
                .map(Into::into);
        }
        if change.note.author.is_none() {
            change.note.author = state.chain().author_of_load(version.id, access)?;
        }
        let prior = Self { bytes, ..Self::new(version.id.commit_ts, change) };
        Ok(prior.under_range_tombstones(state, &version.key))
    }
}
