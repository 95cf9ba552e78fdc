//! The feed and the history of a key, as they show to a caller with a [`Scope`].

use esker_index::{Access, Columns, HashedKey, Read, Work};
use esker_model::{
    COMMIT_NOTE_KEY, Change, CrdtOp, HistoryQuery, Revision, RevisionKind, Timestamp, Version,
    interrupt, limits,
};

use super::{
    Log,
    history::{Listing, Timeline},
    place::Cursor,
};
use crate::scope::Scope;

/// What is left of the `changes` that `version` stands for.
pub fn changes(
    log: Log<'_>,
    scope: &Scope<'_>,
    version: &Version<'_>,
    changes: Vec<Change>,
) -> Read<Vec<Change>> {
    let (Log { state, access, .. }, key, at) = (log, &*version.key, version.id.commit_ts);
    if key == COMMIT_NOTE_KEY {
        let mut own = Vec::new();
        for change in changes {
            if let Change::DeleteRange(range) = change {
                own.extend(
                    scope.span(state, at.previous(), &range, access)?.map(Change::DeleteRange),
                );
            }
        }
        return Ok(own);
    }
    // Only a commit's last version of a key can be judged against the commit before.
    let last = state.winner(HashedKey::new(key), at, Columns::Body, access)?;
    if changes.is_empty() || last.is_none_or(|last| last.id != version.id) {
        return Ok(Vec::new());
    }
    let within = |at| {
        let shown = log.visible(key, at)?.map(|it| state.with_body(it, access)).transpose()?;
        scope.keep(shown, access)
    };
    let deletion = || Change::Delete { key: key.to_vec() };
    Ok(match within(at)? {
        None => Vec::from_iter(within(at.previous())?.map(|_| deletion())),
        Some(shown) => match state.crdt_state(&shown)? {
            None => vec![Change::of(key.to_vec(), &shown)],
            // The reader may lack what a delta rests on.
            Some(whole) => {
                let (op, expires_at) = (CrdtOp::Resync(whole).to_json(), shown.expiry());
                vec![deletion(), Change::Crdt { key: key.to_vec(), op, expires_at }]
            }
        },
    })
}

/// The revisions whose bodies pass, and a delete where the next one does not.
pub struct ScopedTimeline<'a, T> {
    /// It must give whole bodies. A revision that has none cannot be judged, and does not pass.
    pub whole: &'a T,
    pub scope: Scope<'a>,
    pub era: u32,
    pub snapshot: Timestamp,
    /// The caller is shown the bodies after this commit, cut to so many bytes.
    pub shown: (Timestamp, usize),
}

impl<T: Timeline> Timeline for ScopedTimeline<'_, T> {
    /// It starts at the first revision, wherever the page does, to know if the one before had passed.
    /// The page is cut only from what is shown, so neither its length nor its token tells of the rest.
    fn list_own(&self, key: &[u8], listing: &mut Listing) -> Read<()> {
        listing.access.allow(Work::Unbounded)?;
        let mut query = HistoryQuery::new(key);
        query.limit = limits::MAX_PAGE_ROWS;
        let (mut cursor, mut was_within) =
            (Cursor::new(self.era, Timestamp::ZERO..=Timestamp::MAX), false);
        loop {
            interrupt::check()?;
            let (revisions, next) =
                self.whole.list_placed(&query, &cursor, self.snapshot, Access::Helper)?;
            for (place, revision) in revisions {
                let shown = self.show(key, revision, &mut was_within);
                let shown = shown.filter(|it| listing.times.contains(&it.commit_ts));
                if place >= listing.end || shown.is_some_and(|it| !listing.offer(place, it)) {
                    return Ok(());
                }
            }
            let Some(next) = next else { return Ok(()) };
            cursor.next = next;
        }
    }

    fn list_apart(&self, _: &[u8], _: &mut Listing) -> Read<()> {
        Ok(())
    }
}

impl<T> ScopedTimeline<'_, T> {
    fn show(&self, key: &[u8], mut revision: Revision, was_within: &mut bool) -> Option<Revision> {
        let body = revision.content.as_deref().filter(|_| revision.kind == RevisionKind::Set);
        let is_within = body.is_some_and(|body| self.scope.holds(key, body));
        let has_left = !revision.is_loser && std::mem::replace(was_within, is_within) && !is_within;
        if is_within {
            revision.content.take_if(|_| revision.commit_ts <= self.shown.0);
            revision.content.iter_mut().for_each(|body| body.truncate(self.shown.1));
            return Some(revision);
        }
        let Revision { commit_ts, attribution, .. } = revision;
        has_left.then(|| Revision {
            commit_ts,
            attribution,
            kind: RevisionKind::Delete,
            ..Revision::default()
        })
    }
}
