//! Turns versions into the revisions that history shows.

use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CollectionId, CommitNote, CrdtNote, KeyRange, Loser, Note,
    Result, Revision, RevisionKind, Timestamp, Version, VersionId,
};
use xxhash_rust::xxh3::xxh3_64;

/// A loser has no version of its own. It stands behind all those of its commit.
const LOSER_POSITION: u32 = u32::MAX - 1;

/// Whose history a revision belongs to.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Key(&'a [u8]),
    /// Every key in the revision's range.
    Range,
}

/// A policy as it applies at one moment.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Of the collection. Its own revisions name no author.
    pub id: CollectionId,
    pub keeps_bodies_after: Timestamp,
    pub preview_bytes: usize,
}

impl Shape {
    /// A version of a document is one revision, and a commit note any number. Their ids are
    /// distinct for each subject, but for losers, of which the last counts.
    pub fn for_each_revision(
        self,
        version: &Version<'_>,
        mut visit: impl FnMut(Subject<'_>, VersionId, Revision),
    ) -> Result<()> {
        let commit_ts = version.id.commit_ts;
        if version.key != COMMIT_NOTE_KEY {
            visit(Subject::Key(&version.key), version.id, self.revision(version)?);
            return Ok(());
        }
        let CommitNote { mut deleted_ranges, author, losers, .. } =
            CommitNote::decode(version.note.as_deref())?;
        let author = self.foreign(author);
        deleted_ranges.sort_by(|a, b| a.start.cmp(&b.start));
        for (position, range) in (0..).zip(deleted_ranges) {
            let marker = Revision { author: author.clone(), ..Self::marker(commit_ts, range) };
            visit(Subject::Range, VersionId { commit_ts, position }, marker);
        }
        for Loser { key, body, expires_at, crdt, .. } in losers {
            let revision = Revision {
                author: author.clone(),
                is_loser: true,
                ..self.change(commit_ts, body.as_deref(), crdt, expires_at)
            };
            visit(Subject::Key(&key), VersionId { commit_ts, position: LOSER_POSITION }, revision);
        }
        Ok(())
    }

    /// Of a version that is not a commit note.
    pub fn revision(self, version: &Version<'_>) -> Result<Revision> {
        let Note { author, outranked_by, crdt, is_restated, .. } =
            Note::decode(version.note.as_deref())?;
        let author = outranked_by.filter(|_| is_restated).or(author);
        let (commit_ts, body) = (version.id.commit_ts, version.body.as_deref());
        let change = self.change(commit_ts, body, crdt, version.expires_at);
        Ok(Revision { author: self.foreign(author), ..change })
    }

    /// A document as a whole, which has become its key's `at` that moment.
    pub fn state(self, live: &Version<'_>, at: Timestamp) -> Result<Revision> {
        let author = self.foreign(Note::decode(live.note.as_deref())?.author);
        Ok(Revision { author, ..self.change(at, live.body.as_deref(), None, live.expires_at) })
    }

    pub fn marker(commit_ts: Timestamp, range: KeyRange) -> Revision {
        let kind = RevisionKind::RangeTombstone;
        Revision { commit_ts, kind, range: Some(range), ..Revision::default() }
    }

    fn change(
        self,
        commit_ts: Timestamp,
        body: Option<&[u8]>,
        crdt: Option<CrdtNote>,
        expires_at: Timestamp,
    ) -> Revision {
        let as_json = |delta| serde_json::to_vec(&delta).expect("its maps have string keys");
        let delta = crdt.and_then(|crdt| crdt.delta).map(as_json);
        let (kind, content, is_kept) = match (&delta, body) {
            (Some(delta), _) => (RevisionKind::CrdtDelta, &delta[..], true),
            (None, Some(body)) => (RevisionKind::Set, body, commit_ts > self.keeps_bodies_after),
            (None, None) => {
                return Revision { commit_ts, kind: RevisionKind::Delete, ..Revision::default() };
            }
        };
        Revision {
            commit_ts,
            kind,
            hash: Some(xxh3_64(content)),
            length: Some(content.len() as u64),
            content: is_kept.then(|| content[..content.len().min(self.preview_bytes)].to_vec()),
            expires_at: Some(expires_at).filter(|&at| at != Timestamp::MAX),
            ..Revision::default()
        }
    }

    fn foreign(self, author: Option<Author>) -> Option<Author> {
        author.filter(|author| author.origin != self.id.to_string())
    }
}
