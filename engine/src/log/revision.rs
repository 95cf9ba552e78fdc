//! Turns versions into the revisions that history shows.

use std::time::Duration;

use crate::Collection;
use esker_io::Env;
use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CollectionId, CollectionOptions, CommitNote, CrdtNote,
    HistoryMode, HistoryWindow, KeyRange, Loser, Moment, Note, Result, Revision, RevisionKind,
    Span, Timestamp, Version, VersionId,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A loser has no version of its own. It stands behind all those of its commit.
const LOSER_POSITION: u32 = u32::MAX - 1;

/// What a collection's history is to keep.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HistoryPolicy {
    pub mode: HistoryMode,
    /// Zero if there is no age bound.
    pub window: Span,
    pub hybrid_window: Span,
    /// Whether there has been one. It is all that a view of format 1 knows of its windows.
    pub has_been_bounded: bool,
}

impl Default for HistoryPolicy {
    fn default() -> Self {
        let (mode, window, has_been_bounded) = Default::default();
        Self { mode, window, hybrid_window: Span(Duration::from_mins(5)), has_been_bounded }
    }
}

impl HistoryPolicy {
    pub fn altered(self, options: &CollectionOptions) -> Self {
        let window = match options.history_window {
            Some(HistoryWindow::For(span)) => Span(span),
            Some(HistoryWindow::None) => Span::default(),
            None => self.window,
        };
        Self {
            mode: options.history_mode.unwrap_or(self.mode),
            window,
            hybrid_window: options.hybrid_window.unwrap_or(self.hybrid_window),
            has_been_bounded: self.has_been_bounded || window != Span::default(),
        }
    }
}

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
    /// The history policy of `source` as it applies now.
    pub async fn now<E: Env>(source: &Collection<E>, preview_bytes: usize) -> Result<Self> {
        let policy = source.catalog().history;
        let keeps_bodies_after = match policy.mode {
            HistoryMode::Full => Timestamp::ZERO,
            HistoryMode::Hybrid => {
                let then = source.context().env.wall_clock().saturating_sub(policy.hybrid_window.0);
                source.resolve(&Moment::ServerTime(then.0)).await?
            }
            _ => Timestamp::MAX,
        };
        Ok(Self { id: source.info().id, keeps_bodies_after, preview_bytes })
    }

    /// A version of a document is one revision, and a commit note any number. Their ids are
    /// distinct for each subject, but for losers, of which the last counts.
    pub fn for_each_revision(
        self,
        version: &Version<'_>,
        mut visit: impl FnMut(Subject<'_>, VersionId, Revision),
    ) -> Result<()> {
        let commit_ts = version.id.commit_ts;
        if version.key != COMMIT_NOTE_KEY {
            visit(Subject::Key(version.key), version.id, self.revision(version)?);
            return Ok(());
        }
        let CommitNote { mut erased, author, losers, .. } =
            CommitNote::decode(version.note.as_deref())?;
        let author = self.foreign(author);
        erased.sort_by(|a, b| a.start.cmp(&b.start));
        for (position, range) in (0..).zip(erased) {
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
