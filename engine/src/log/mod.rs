//! A collection's log: its retained versions in commit order, wherever they are stored.
//!
//! The change feed, history and views all read this, so none of them holds the WAL back, and all
//! of them see bulk loads. It gives versions as they are stored, and so a change to a large set
//! without its body: see [`ReadState::with_body`].

pub mod changes;
pub mod commits;
pub mod diff;
mod history;
mod place;
mod revision;
mod scoped;

use esker_index::{Access, Columns, HashedKey, KeyMerge, RangeTombstone, Read, Run, Source};
use esker_model::{
    Annotation, COMMIT_NOTE_KEY, CommitNote, KeyRange, Revision, Timestamp, Version, VersionId,
    interrupt,
};

pub use self::{
    history::{Listing, LogWindow, Timeline},
    place::{Cursor, Place},
    revision::{Shape, Subject},
    scoped::ScopedTimeline,
};
use crate::read::ReadState;

/// It ends at a snapshot. Below the horizon it has only what compaction happens to have left.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub state: &'a ReadState,
    pub through: Timestamp,
    pub access: Access,
}

impl<'a> Log<'a> {
    /// Visits the versions whose ids are not below `first`, for as long as `visit` says so.
    pub fn walk(self, first: VersionId, visit: impl FnMut(Version<'a>) -> Read<bool>) -> Read<()> {
        let Self { state, access, .. } = self;
        let mut visit = self.bounded(first, visit);
        for set in state.sets.iter().filter(|set| set.window().last >= first.commit_ts) {
            for version in set.log_from(first, access)? {
                if !visit(version?)? {
                    return Ok(());
                }
            }
        }
        drain(state.deltas.iter().flat_map(|delta| delta.log_from(first)), visit)
    }

    /// The same for the versions of one key.
    pub fn walk_key(
        self,
        key: &[u8],
        first: VersionId,
        visit: impl FnMut(Version<'a>) -> Read<bool>,
    ) -> Read<()> {
        let (Self { state, access, .. }, key) = (self, HashedKey::new(key));
        let mut visit = self.bounded(first, visit);
        for set in state.sets.iter().filter(|set| set.window().last >= first.commit_ts) {
            for version in set.versions_of(key, first.commit_ts, access)? {
                if !visit(version?)? {
                    return Ok(());
                }
            }
        }
        drain(state.deltas.iter().flat_map(|it| it.versions_of(key, first.commit_ts)), visit)
    }

    /// The range tombstones above `after` that cover the key: one for each commit, oldest first.
    pub fn range_tombstones_over(self, key: &[u8], after: Timestamp) -> Vec<RangeTombstone> {
        let mut found = self.state.range_tombstones_over(key, after);
        found.retain(|tombstone| tombstone.at <= self.through);
        found.sort_by(|a, b| (a.at, &a.range.start).cmp(&(b.at, &b.range.start)));
        found.dedup_by_key(|tombstone| tombstone.at);
        found
    }

    /// The version that a snapshot of this log shows.
    pub fn visible(self, key: &'a [u8], snapshot: Timestamp) -> Read<Option<Version<'a>>> {
        let winner = self.state.winner(HashedKey::new(key), snapshot, Columns::All, self.access)?;
        let shown = winner.filter(|winner| self.state.shows(winner, snapshot));
        Ok(shown.map(|version| self.state.with_declared_vectors(version)))
    }

    /// With who made its commit.
    pub fn attributed(self, revision: Revision, commit_ts: Timestamp) -> Read<Revision> {
        Ok(Revision { attribution: self.state.attribution(commit_ts, self.access)?, ..revision })
    }

    /// The keys in `range` that have any version at all, in order. For helper threads.
    pub fn for_each_key(
        self,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8]) -> Read<()>,
    ) -> Read<()> {
        let (Self { state, access, .. }, mut in_deltas) = (self, Vec::new());
        for delta in &state.deltas {
            in_deltas.extend(delta.sorted_runs(access)?);
        }
        let runs = state
            .sets
            .iter()
            .map(|set| &**set as &dyn Run)
            .chain(in_deltas.iter().map(|it| it as &dyn Run));
        let mut keys = KeyMerge::new(runs, range, false, access)?;
        while let Some((key, _)) = keys.next_key()? {
            interrupt::check()?;
            let newest = state.winner(HashedKey::new(key), self.through, Columns::Body, access)?;
            if key != COMMIT_NOTE_KEY
                && newest.is_some_and(|it| !state.erasures.hides(key, it.id.commit_ts))
            {
                visit(key)?;
            }
        }
        Ok(())
    }

    fn bounded(
        self,
        first: VersionId,
        mut visit: impl FnMut(Version<'a>) -> Read<bool>,
    ) -> impl FnMut(Version<'a>) -> Read<bool> {
        move |mut version| {
            let (erasures, commit_ts) = (&self.state.erasures, version.id.commit_ts);
            if version.id < first || erasures.hides(&version.key, commit_ts) {
                return Ok(true);
            }
            if erasures.is_pending() && version.key == COMMIT_NOTE_KEY {
                let mut note = CommitNote::decode(version.note.as_deref())?;
                note.losers.retain(|loser| !erasures.hides(&loser.key, commit_ts));
                version.note = note.encode().map(Into::into);
            }
            Ok(commit_ts <= self.through && visit(self.state.with_declared_vectors(version))?)
        }
    }
}

fn drain<'a>(
    versions: impl Iterator<Item = Version<'a>>,
    mut visit: impl FnMut(Version<'a>) -> Read<bool>,
) -> Read<()> {
    for version in versions {
        if !visit(version)? {
            break;
        }
    }
    Ok(())
}
