//! A commit in the making, normalised as it grows: one version a key, and range tombstones that
//! take back the writes before them and spare those after.

use std::{borrow::Cow, collections::BTreeMap, ops::Bound};

use esker_index::row;
use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CommitNote, KeyRange, Note, Op, Result, Timestamp,
    Version, VersionId,
};

/// A version without its key and id.
#[derive(Clone, PartialEq)]
pub struct Change {
    /// `None` in a delete.
    pub body: Option<Vec<u8>>,
    pub vector: Option<Vec<u8>>,
    pub expires_at: Timestamp,
    pub note: Note,
}

impl Change {
    pub fn delete() -> Self {
        Self { body: None, vector: None, expires_at: Timestamp::MAX, note: Note::default() }
    }

    /// Of a put or a delete. A TTL counts from `now`.
    pub fn plain(op: &Op<'_>, now: Timestamp) -> Self {
        let (body, vector) = (op.body().map(Into::into), op.vector().map(Into::into));
        Self { body, vector, expires_at: op.expires_at(now), note: Note::default() }
    }

    /// Without `with_content` it says only whether there is a body.
    pub fn of(version: &Version<'_>, with_content: bool) -> Result<Self> {
        let copy = |part: &Cow<'_, [u8]>| if with_content { part.to_vec() } else { Vec::new() };
        Ok(Self {
            body: version.body.as_ref().map(copy),
            vector: version.vector.as_ref().map(copy),
            expires_at: version.expires_at,
            note: Note::decode(version.note.as_deref())?,
        })
    }

    pub fn version<'a>(&'a self, id: VersionId, key: &'a [u8]) -> Version<'a> {
        Version {
            id,
            key: key.into(),
            body: self.body.as_deref().map(Into::into),
            vector: self.vector.as_deref().map(Into::into),
            note: self.note.encode().map(Into::into),
            expires_at: self.expires_at,
        }
    }

    pub fn content_bytes(&self) -> usize {
        self.body.iter().chain(&self.vector).map(Vec::len).sum()
    }
}

#[derive(Clone, Default)]
pub struct Draft {
    changes: BTreeMap<Vec<u8>, Change>,
    pub commit_note: CommitNote,
    /// How many documents its deletes by filter have matched, if it has any.
    pub matched: Option<u64>,
    /// On a source clock, as it is stored: that of the first of its batches that has one.
    pub attribution: Vec<u8>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.commit_note == CommitNote::default()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.changes.keys().map(Vec::as_slice)
    }

    /// For freeing a large draft bit by bit.
    pub fn into_changes(self) -> impl Iterator<Item = Change> {
        self.changes.into_values()
    }

    /// What the draft makes of the key, if it touches it.
    pub fn get(&self, key: &[u8]) -> Option<Cow<'_, Change>> {
        let deleted_ranges = || self.range_hides(key).then(|| Cow::Owned(Change::delete()));
        self.changes.get(key).map(Cow::Borrowed).or_else(deleted_ranges)
    }

    pub fn change_mut(&mut self, key: &[u8]) -> Option<&mut Change> {
        self.changes.get_mut(key)
    }

    pub fn range_hides(&self, key: &[u8]) -> bool {
        self.commit_note.deleted_ranges.iter().any(|range| range.contains(key))
    }

    /// Two changes to a CRDT leave the join of their deltas, so that the log loses neither.
    pub fn put(&mut self, key: &[u8], mut change: Change) {
        if let (Some(crdt), Some(earlier)) = (&mut change.note.crdt, self.changes.get(key)) {
            match &earlier.note.crdt {
                Some(earlier) if !crdt.restarts => {
                    crdt.restarts = earlier.restarts;
                    crdt.delta = crdt.delta.take().zip(earlier.delta.as_ref()).map(|(mut a, b)| {
                        a.join(b);
                        a
                    });
                }
                _ => crdt.restarts = true,
            }
        }
        self.changes.insert(key.to_vec(), change);
    }

    pub fn delete_range(&mut self, range: KeyRange) {
        let end = range.end.clone().map_or(Bound::Unbounded, Bound::Excluded);
        self.changes
            .extract_if((Bound::Included(range.start.clone()), end), |_, _| true)
            .for_each(drop);
        self.commit_note.deleted_ranges.push(range);
    }

    /// Applies a version of a later batch of the same commit.
    pub fn absorb(&mut self, version: &Version<'_>) -> Result<()> {
        if version.key == COMMIT_NOTE_KEY {
            CommitNote::decode(version.note.as_deref())?
                .deleted_ranges
                .into_iter()
                .for_each(|it| self.delete_range(it));
        } else {
            self.put(&version.key, Change::of(version, true)?);
        }
        Ok(())
    }

    /// Applies a later part of the same commit.
    pub fn extend(&mut self, later: Self) {
        if self.attribution.is_empty() {
            self.attribution = later.attribution;
        }
        later.commit_note.deleted_ranges.into_iter().for_each(|range| self.delete_range(range));
        later.changes.into_iter().for_each(|(key, change)| self.put(&key, change));
    }

    pub fn sign(&mut self, author: &Author) {
        self.changes.values_mut().for_each(|change| change.note.author = Some(author.clone()));
        if self.commit_note != CommitNote::default() {
            self.commit_note.author = Some(author.clone());
        }
    }

    /// The most that its rows take.
    pub fn row_bytes(&self) -> usize {
        self.versions(Timestamp::ZERO).map(|it| row::max_bytes(&it.key, it.content_bytes())).sum()
    }

    /// The commit note comes first, and then the keys in order.
    pub fn versions(&self, commit_ts: Timestamp) -> impl Iterator<Item = Version<'_>> {
        let id = move |position| VersionId { commit_ts, position };
        let commit_note = self.commit_note.encode().map(|note| Version {
            note: Some(note.into()),
            ..Version::tombstone(id(0), COMMIT_NOTE_KEY)
        });
        let changes = (1..).zip(&self.changes);
        let versions = changes.map(move |(position, (key, it))| it.version(id(position), key));
        commit_note.into_iter().chain(versions)
    }
}
