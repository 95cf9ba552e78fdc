//! The opening of an era: the revisions that take each key from its last recorded state to the
//! snapshot that the name has come to.
//!
//! They depend only on that snapshot and on earlier eras, so an opening that fails can start over.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use esker_index::{Access, Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Change, KeyRange, Result, Revision, RevisionKind, Timestamp, Version, VersionId,
};

use super::{
    archive::{self, Archive, agree, parse_key, row_key},
    drain::Drain,
    piece::{Piece, Size},
    projection::Recording,
};
use crate::{
    catalog::Cutover,
    collection::Collection,
    log::{Place, Shape, Subject},
    snapshot::Snapshot,
};

const ACCESS: Access = Access::Helper;
/// After this many rows of one key, seeking the next key is cheaper than stepping to it.
const MAX_STEPS: usize = 32;

/// Where the next piece begins.
#[derive(Clone)]
enum Next {
    /// Among the documents of the snapshot, which may be new or changed.
    Documents(KeyRange),
    /// Among the rows of the view, whose keys may be gone.
    Rows(KeyRange),
}

pub async fn record<E: Env>(
    drain: &mut Drain<'_, E>,
    view: &Collection<E>,
    cutover: Cutover,
    mut last_piece: u32,
) -> Result<()> {
    let (earlier, start) = (Archive::of(view, 0).await?, Place::start_of(drain.sink.era));
    let find = move || on_helper(|_| Markers::before(&earlier, start));
    let markers = Arc::new(drain.env.offload(Lane::Query, find).await?);
    let mut next = Some(Next::Documents(KeyRange::all()));
    while let Some(from) = next {
        let (earlier, markers) = (Archive::of(view, 0).await?, Arc::clone(&markers));
        let read = move |source: &Snapshot, recording: Recording, size| {
            let opening =
                Opening { source, earlier: &earlier, markers: &markers, recording, cutover, size };
            match &from {
                Next::Documents(range) => opening.changed(range),
                Next::Rows(range) => opening.gone(range),
            }
        };
        let piece;
        (piece, next) = drain.compare(cutover.base, read).await?;
        last_piece += 1;
        let position = if next.is_some() { last_piece } else { u32::MAX };
        drain.sink.take(piece, VersionId { commit_ts: cutover.base, position }).await?;
    }
    Ok(())
}

/// Whether a key's `last` revision already tells of the document `live`.
pub fn tells_of(last: &Revision, live: &Version<'_>, shape: Shape) -> Result<bool> {
    let shape = Shape { preview_bytes: 0, ..shape };
    Ok(last.commit_ts >= live.id.commit_ts
        && last.expires_at == live.expiry()
        && (agree(last, &shape.state(live, last.commit_ts)?)
            || agree(last, &shape.revision(live)?)))
}

struct Opening<'a> {
    source: &'a Snapshot,
    earlier: &'a Archive,
    markers: &'a Markers,
    recording: Recording,
    cutover: Cutover,
    size: Size,
}

impl Opening<'_> {
    fn changed(&self, range: &KeyRange) -> Read<(Piece, Option<Next>)> {
        let markers = KeyRange::prefix([0, 0]);
        let rows = KeyRange { start: markers.end.unwrap_or_default(), end: None };
        let (mut piece, mut next) = (Piece::default(), Next::Rows(rows));
        self.source.walk(range, false, ACCESS, |live| {
            if piece.is_full(self.size) {
                next = Next::Documents(KeyRange { start: live.key.to_vec(), end: None });
                return Ok(false);
            }
            piece.count(&live, ACCESS)?;
            let (last, shape, own) =
                (self.last(&live.key)?, self.recording.shape, live.id.commit_ts);
            let at = match last {
                Some(last) if tells_of(&last, &live, shape)? => return Ok(true),
                // An older document has come back, and that happened at the cutover.
                Some(last) if last.commit_ts >= own => self.cutover.at,
                _ => own,
            };
            piece.rows.push((
                at,
                self.row(
                    &live.key,
                    self.source.log(ACCESS).attributed(shape.state(&live, at)?, own)?,
                ),
            ));
            Ok(true)
        })?;
        Ok((piece, Some(next)))
    }

    fn gone(&self, range: &KeyRange) -> Read<(Piece, Option<Next>)> {
        let (mut piece, mut rest, at) = (Piece::default(), Some(range.clone()), self.cutover.at);
        while let Some(range) = rest.take_if(|_| !piece.is_full(self.size)) {
            let (mut current, mut steps) = (Vec::new(), 0);
            self.earlier.rows.walk(&range, false, ACCESS, |row| {
                let (subject @ Subject::Key(key), _) = parse_key(&row.key)? else {
                    return Ok(true);
                };
                steps += 1;
                if key != current {
                    (current, steps) = (key.to_vec(), 0);
                    piece.count(&row, ACCESS)?;
                    if self.source.get(key, ACCESS)?.is_none() && self.was_live(key)? {
                        let kind = RevisionKind::Delete;
                        let delete = Revision { commit_ts: at, kind, ..Revision::default() };
                        piece.rows.push((at, self.row(key, delete)));
                    }
                }
                if steps == MAX_STEPS || piece.is_full(self.size) {
                    let start = row_key(subject, Place { chapter: u32::MAX, ..Place::FIRST });
                    rest = Some(KeyRange { start, end: None });
                }
                Ok(rest.is_none())
            })?;
        }
        Ok((piece, rest.map(Next::Rows)))
    }

    fn was_live(&self, key: &[u8]) -> Read<bool> {
        Ok(self.last(key)?.is_some_and(|last| {
            matches!(last.kind, RevisionKind::Set | RevisionKind::CrdtDelta)
                && last.expires_at.is_none_or(|expiry| expiry > self.cutover.at)
        }))
    }

    /// Of the earlier eras. It may be a marker.
    fn last(&self, key: &[u8]) -> Read<Option<Revision>> {
        let own = self.earlier.latest(key, Place::start_of(self.recording.era), ACCESS)?;
        // A commit's markers come before its other versions.
        let is_later = |&marker: &Place| own.as_ref().is_none_or(|(place, _)| marker > *place);
        Ok(match self.markers.over(key).filter(is_later) {
            Some(marker) => Some(Shape::marker(marker.id.commit_ts, KeyRange::all())),
            None => own.map(|(_, revision)| revision),
        })
    }

    fn row(&self, key: &[u8], revision: Revision) -> Change {
        let place = Place::in_opening(self.recording.era, revision.commit_ts);
        archive::row(Subject::Key(key), place, revision, self.recording.expires_at)
    }
}

/// The last marker over each key: an entry holds from its key up to the next.
#[derive(Default)]
struct Markers(BTreeMap<Vec<u8>, Option<Place>>);

impl Markers {
    fn before(archive: &Archive, end: Place) -> Read<Self> {
        let (mut markers, always) = (Self::default(), Timestamp::ZERO..=Timestamp::MAX);
        archive.walk(Subject::Range, [Place::FIRST, end], &always, ACCESS, |place, marker| {
            if let Some(range) = marker.and_then(|it| it.range).filter(|it| !it.is_empty()) {
                markers
                    .cover(range, Place { id: VersionId::first_of(place.id.commit_ts), ..place });
            }
            Ok(true)
        })?;
        Ok(markers)
    }

    fn cover(&mut self, KeyRange { start, end }: KeyRange, marker: Place) {
        if let Some(end) = &end {
            self.0.insert(end.clone(), self.over(end));
        }
        let covered =
            (Bound::Included(start.clone()), end.map_or(Bound::Unbounded, Bound::Excluded));
        self.0.extract_if(covered, |_, _| true).for_each(drop);
        self.0.insert(start, Some(marker));
    }

    fn over(&self, key: &[u8]) -> Option<Place> {
        *self.0.range::<[u8], _>((Bound::Unbounded, Bound::Included(key))).next_back()?.1
    }
}
