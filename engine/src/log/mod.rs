//! A collection's log: its retained versions in commit order, wherever they are stored.
//!
//! The change feed, history and views all read this, so none of them holds the WAL back, and all
//! of them see bulk loads. It gives versions as they are stored, and so a change to a large set
//! without its body: see [`ReadState::with_body`].

pub mod changes;
pub mod diff;
mod history;
mod place;
mod revision;

use esker_index::{Access, Columns, HashedKey, RangeTombstone, Read, Source};
use esker_model::{Timestamp, Version, VersionId};

pub use self::{
    history::{Listing, LogWindow, Timeline},
    place::{Cursor, Place},
    revision::{Shape, Subject},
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
        Ok(winner.filter(|winner| self.state.shows(winner, snapshot)))
    }

    fn bounded(
        self,
        first: VersionId,
        mut visit: impl FnMut(Version<'a>) -> Read<bool>,
    ) -> impl FnMut(Version<'a>) -> Read<bool> {
        move |version| {
            Ok(version.id < first || (version.id.commit_ts <= self.through && visit(version)?))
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
