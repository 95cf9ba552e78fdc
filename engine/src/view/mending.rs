//! Gives a history view the revisions that it lacks, from its source's log or from another history.
//!
//! Neither moves the checkpoint. Each writes only what is not there yet, so it can start over.

use esker_index::{Access, Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{Change, KeyRange, Result, Revision, Timestamp, VersionId};

use super::{
    archive::{self, Archive, agree, parse_key, row_key},
    drain::Drain,
    piece::{LARGE_PIECE, Piece},
    projection::Recording,
    sink::Sink,
};
use crate::{
    collection::Collection,
    log::{Place, Subject},
    snapshot::Snapshot,
};

const ACCESS: Access = Access::Helper;

/// Compares the rows of the era with the log above `base`, and puts them right. If revisions
/// `may_expire`, one that is not there stays away. `forewarn` runs before each repair.
pub async fn mend<E: Env>(
    drain: &mut Drain<'_, E>,
    view: &Collection<E>,
    [base, through]: [Timestamp; 2],
    may_expire: bool,
    forewarn: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let mut next = Some(VersionId::after(base));
    while let Some(first) = next {
        let recorded = Archive::of(view, 0).await?;
        let read = move |source: &Snapshot, recording: Recording, size| {
            let (mut piece, mut next) = (Piece::default(), None);
            source.log(ACCESS).walk(first.max(VersionId::after(source.horizon())), |version| {
                if piece.is_full(size) {
                    next = Some(version.id);
                    return Ok(false);
                }
                piece.count(&version, ACCESS)?;
                let (mut repairs, attribution) = (
                    Vec::new(),
                    source.log(ACCESS).state.attribution(version.id.commit_ts, ACCESS)?,
                );
                recording.shape.for_each_revision(&version, |subject, id, expected| {
                    let place = Place::in_log(recording.era, id);
                    let expected = Revision { attribution: attribution.clone(), ..expected };
                    repairs.push(recorded.find(subject, place, ACCESS).map(|found| {
                        // Of several losers for one key the view has the last.
                        let is_right = |it: Revision| it.is_loser || agree(&it, &expected);
                        (!found.map_or(may_expire, is_right))
                            .then(|| archive::row(subject, place, expected, recording.expires_at))
                    }));
                })?;
                for row in repairs {
                    piece.rows.extend(row?.map(|row| (version.id.commit_ts, row)));
                }
                Ok(true)
            })?;
            Ok((piece, next))
        };
        let piece;
        (piece, next) = drain.compare(through, read).await?;
        if !piece.rows.is_empty() {
            forewarn().await?;
            drain.sink.add(piece).await?;
        }
    }
    Ok(())
}

/// Copies the revisions of `other` that `view` lacks. The eras of `other` are numbered from `era` on.
pub async fn inherit<E: Env>(
    env: &E,
    view: &Collection<E>,
    other: &Collection<E>,
    era: u32,
) -> Result<()> {
    let (mut sink, mut rest) = (Sink::new(env, view, era), Some(KeyRange::all()));
    while let Some(range) = rest {
        let (ours, theirs) = (Archive::of(view, 0).await?, Archive::of(other, 0).await?);
        let read = move || on_helper(|_| lacking(&ours, &theirs, &range, era));
        let piece;
        (piece, rest) = env.offload(Lane::Query, read).await?;
        if !piece.rows.is_empty() {
            sink.add(piece).await?;
        }
    }
    sink.finish().await
}

fn lacking(
    ours: &Archive,
    theirs: &Archive,
    range: &KeyRange,
    era: u32,
) -> Read<(Piece, Option<KeyRange>)> {
    let (mut piece, mut rest) = (Piece::default(), None);
    theirs.rows.walk(range, false, ACCESS, |row| {
        if piece.is_full(LARGE_PIECE) {
            rest = Some(KeyRange { start: row.key.to_vec(), end: None });
            return Ok(false);
        }
        piece.count(&row, ACCESS)?;
        let (subject, place) = parse_key(&row.key)?;
        if let Some(revision) = theirs.revision(&row)?
            && !has(ours, subject, place, &revision, Place::start_of(era))?
        {
            let moved = place.moved_by(era);
            piece.rows.push((revision.commit_ts, Change::of(row_key(subject, moved), &row)));
        }
        Ok(true)
    })?;
    Ok((piece, rest))
}

/// Whether `archive` has the revision before `end`. Histories of one descent have it in one place.
fn has(
    archive: &Archive,
    subject: Subject<'_>,
    place: Place,
    revision: &Revision,
    end: Place,
) -> Read<bool> {
    let is_it = |found: Option<Revision>| found.is_some_and(|it| agree(&it, revision));
    let mut has = place < end && is_it(archive.find(subject, place, ACCESS)?);
    if !has {
        let then = revision.commit_ts..=revision.commit_ts;
        archive.walk(subject, [Place::FIRST, end], &then, ACCESS, |_, found| {
            has = is_it(found);
            Ok(!has)
        })?;
    }
    Ok(has)
}
