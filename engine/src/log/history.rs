//! One page of a key's history, from a view or from the retained log.

use std::ops::RangeInclusive;

use esker_index::{Access, Read, Work};
use esker_model::{COMMIT_NOTE_KEY, Clock, HistoryQuery, Revision, Timestamp, Version, VersionId};

use super::{
    Log,
    place::{Cursor, Place},
    revision::{Shape, Subject},
};

/// A page ends with the revision that takes it past this.
const PAGE_BYTES: usize = 4 << 20;

type Placed = (Place, Revision);

/// Where the revisions of a key come from. Each method offers them oldest first.
pub trait Timeline {
    /// Those that name the key.
    fn list_own(&self, key: &[u8], listing: &mut Listing) -> Read<()>;

    /// Those that are stored apart from it.
    fn list_apart(&self, key: &[u8], listing: &mut Listing) -> Read<()>;

    fn list(
        &self,
        query: &HistoryQuery,
        cursor: &Cursor,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<(Vec<Revision>, Option<Place>)> {
        let (placed, next) = self.list_placed(query, cursor, snapshot, access)?;
        let within = |(_, it): (_, Revision)| Revision {
            range: it.range.map(|range| range.intersection(query.within.clone())),
            ..it
        };
        Ok((placed.into_iter().map(within).collect(), next))
    }

    fn list_placed(
        &self,
        query: &HistoryQuery,
        cursor: &Cursor,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<(Vec<Placed>, Option<Place>)> {
        let end = cursor.end(snapshot);
        let mut own = Listing::new(query, cursor, end, access);
        self.list_own(&query.key, &mut own)?;
        let rest_of_commit = |it: Place| Place { id: VersionId::after(it.id.commit_ts), ..it };
        let mut apart = Listing::new(query, cursor, own.next.map_or(end, rest_of_commit), access);
        self.list_apart(&query.key, &mut apart)?;

        let (mut all, next) = (own.revisions, own.next.into_iter().chain(apart.next).min());
        all.append(&mut apart.revisions);
        all.sort_by_key(|&(place, _)| place);
        all.retain(|&(place, _)| next.is_none_or(|next| place < next));
        let next = all.get(query.limit).map(|&(place, _)| place).or(next);
        all.truncate(query.limit);
        Ok((all, next))
    }
}

/// Gathers at most a page.
pub struct Listing {
    pub first: Place,
    /// Above the last.
    pub end: Place,
    pub times: RangeInclusive<Timestamp>,
    pub access: Access,
    limit: usize,
    revisions: Vec<(Place, Revision)>,
    /// The first that did not fit.
    next: Option<Place>,
    bytes: usize,
    examined: (usize, usize),
}

impl Listing {
    fn new(query: &HistoryQuery, cursor: &Cursor, end: Place, access: Access) -> Self {
        let (revisions, next, bytes, examined) = Default::default();
        let (first, times) = (cursor.next, cursor.times.clone());
        Self { first, end, times, access, limit: query.limit, revisions, next, bytes, examined }
    }

    /// Counts a stored row that has been read, whatever came of it.
    pub fn examine(&mut self, bytes: usize) -> Read<()> {
        self.examined = (self.examined.0 + 1, self.examined.1 + bytes);
        self.access.allow(Work::ScannedKeys(self.examined.0))?;
        self.access.allow(Work::Bytes(self.examined.1))
    }

    /// False once no more are wanted. A commit shows only the first of its markers, and the last
    /// of its losers.
    pub fn offer(&mut self, mut place: Place, revision: Revision) -> bool {
        if revision.range.is_some() {
            place.id = VersionId::first_of(place.id.commit_ts);
        }
        let is_full = self.revisions.len() == self.limit || self.bytes >= PAGE_BYTES;
        match self.revisions.last_mut() {
            _ if place >= self.end || self.next.is_some() => return false,
            _ if place < self.first => {}
            Some((last, kept)) if *last == place && revision.is_loser => *kept = revision,
            Some((last, _)) if *last == place => {}
            _ if is_full => self.next = Some(place),
            _ => {
                self.bytes += revision.content.as_ref().map_or(0, Vec::len);
                self.revisions.push((place, revision));
            }
        }
        self.next.is_none()
    }
}

/// What the collection itself still knows: the revision that is live at the horizon, and all after
/// it. What compaction has yet to drop is left out, so that the answer does not depend on that.
pub struct LogWindow<'a> {
    pub log: Log<'a>,
    pub shape: Shape,
    pub clock: Clock,
}

impl LogWindow<'_> {
    fn revision(&self, version: &Version<'_>) -> Read<Revision> {
        self.log.attributed(self.shape.revision(version)?, version.id.commit_ts)
    }

    fn start(&self, listing: &Listing) -> VersionId {
        listing.first.id.max(VersionId::after(self.log.state.horizon))
    }
}

impl Timeline for LogWindow<'_> {
    fn list_own(&self, key: &[u8], listing: &mut Listing) -> Read<()> {
        let horizon = self.log.state.horizon;
        if listing.first.id.commit_ts <= horizon
            && let Some(live) = self.log.visible(key, horizon)?
        {
            listing.examine(live.content_bytes())?;
            listing.offer(Place::in_log(0, live.id), self.revision(&live)?);
        }
        self.log.walk_key(key, self.start(listing), |version| {
            listing.examine(version.content_bytes())?;
            Ok(listing.offer(Place::in_log(0, version.id), self.revision(&version)?))
        })
    }

    fn list_apart(&self, key: &[u8], listing: &mut Listing) -> Read<()> {
        let start = self.start(listing);
        // A source clock leaves a commit note at every advance, and has neither authors nor losers.
        if self.clock == Clock::Source {
            for tombstone in self.log.range_tombstones_over(key, start.whole_before()) {
                listing.offer(
                    Place::in_log(0, VersionId::first_of(tombstone.at)),
                    self.log
                        .attributed(Shape::marker(tombstone.at, tombstone.range), tombstone.at)?,
                );
            }
            return Ok(());
        }
        let first = VersionId::first_of(start.whole_before().next(Timestamp::ZERO));
        self.log.walk_key(COMMIT_NOTE_KEY, first, |commit_note| {
            listing.examine(commit_note.content_bytes())?;
            let attribution =
                self.log.state.attribution(commit_note.id.commit_ts, listing.access)?;
            self.shape.for_each_revision(&commit_note, |subject, id, revision| {
                let is_ours = match subject {
                    Subject::Key(theirs) => theirs == key,
                    Subject::Range => revision.range.iter().any(|range| range.contains(key)),
                };
                if is_ours {
                    listing.offer(
                        Place::in_log(0, id),
                        Revision { attribution: attribution.clone(), ..revision },
                    );
                }
            })?;
            Ok(listing.next.is_none() && commit_note.id.commit_ts < listing.end.id.commit_ts)
        })
    }
}
