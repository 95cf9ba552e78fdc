//! Server time on a source clock: where the frontier stood at a given moment.
//!
//! Each advance of the frontier leaves a commit note that says when it happened.

use esker_index::{Access, Columns, HashedKey, Read, Work};
use esker_model::{Annotation, COMMIT_NOTE_KEY, CommitNote, Timestamp};

use super::state::ReadState;

/// The frontier at `server_time`, but not above `frontier`. Zero if no advance that early is kept.
pub fn frontier_at(
    state: &ReadState,
    server_time: Timestamp,
    frontier: Timestamp,
    access: Access,
) -> Read<Timestamp> {
    access.allow(Work::Unbounded)?;
    let (mut found, mut unknown) = (Timestamp::ZERO, 1..frontier.0 + 1);
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end - 1);
        match last_advance(state, Timestamp(middle), access)? {
            Some((to, when)) if when > server_time => unknown.end = to.0,
            earlier => {
                found = earlier.map_or(found, |(to, _)| to);
                unknown.start = middle + 1;
            }
        }
    }
    Ok(found)
}

/// The last advance to `limit` or below: where to, and when.
fn last_advance(
    state: &ReadState,
    mut limit: Timestamp,
    access: Access,
) -> Read<Option<(Timestamp, Timestamp)>> {
    while let Some(commit_note) =
        state.winner(HashedKey::new(COMMIT_NOTE_KEY), limit, Columns::Body, access)?
    {
        if let Some(when) = CommitNote::decode(commit_note.note.as_deref())?.server_time {
            return Ok(Some((commit_note.id.commit_ts, when)));
        }
        limit = commit_note.id.commit_ts.previous();
    }
    Ok(None)
}
