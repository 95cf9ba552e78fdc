//! The rows of a history view, one for each revision.
//!
//! A row's key is the length of the source's key, that key, and the revision's place. So no key's
//! rows lie among those of another, and they sort as they happened. Markers go under the empty key.

use std::ops::RangeInclusive;

use esker_index::{Access, Read, visibility};
use esker_io::Env;
use esker_model::{
    Attribution, Author, Change, Consistency, Error, ErrorCode, KeyRange, ReadOptions, Result,
    Revision, RevisionKind, Timestamp, Version, VersionId,
};
use serde::{Deserialize, Serialize};

use crate::{
    collection::Collection,
    log::{Listing, Place, Subject, Timeline},
    snapshot::Snapshot,
};

/// Comes before the number of any chapter but the first, and sorts above every id.
const CHAPTER_MARK: [u8; 12] = [0xFF; 12];

/// No header starts with it.
const ATTRIBUTION_MARK: u8 = 0x7F;

/// A row's body is this in postcard's format, and then the content. If its commit has an attribution,
/// the mark and that come first.
#[derive(Serialize, Deserialize)]
struct Header {
    kind: RevisionKind,
    author: Option<Author>,
    is_loser: bool,
    digest: Option<([u8; 8], u64)>,
    has_content: bool,
    expires_at: Option<Timestamp>,
    range: Option<KeyRange>,
}

pub fn row_key(subject: Subject<'_>, Place { chapter, id }: Place) -> Vec<u8> {
    let key = if let Subject::Key(key) = subject { key } else { &[] };
    let mut row_key = Vec::with_capacity(30 + key.len());
    row_key.extend((key.len() as u16).to_be_bytes());
    row_key.extend_from_slice(key);
    if chapter > 0 {
        row_key.extend(CHAPTER_MARK.into_iter().chain(chapter.to_be_bytes()));
    }
    row_key.extend(id.to_bytes());
    row_key
}

/// The revision that a row's key stands for.
pub fn parse_key(row_key: &[u8]) -> Result<(Subject<'_>, Place)> {
    let parse = || {
        let (length, rest) = row_key.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        let (chapter, id) = rest.split_last_chunk::<12>()?;
        let chapter = chapter.last_chunk().map_or(0, |number| u32::from_be_bytes(*number));
        let subject = if key.is_empty() { Subject::Range } else { Subject::Key(key) };
        Some((subject, Place { chapter, id: VersionId::from_bytes(id)? }))
    };
    parse().ok_or_else(no_revision)
}

/// `expires_at` is when the row leaves the view.
pub fn row(
    subject: Subject<'_>,
    place: Place,
    revision: Revision,
    expires_at: Option<Timestamp>,
) -> Change {
    Change::Put { key: row_key(subject, place), body: row_body(revision), vector: None, expires_at }
}

fn row_body(revision: Revision) -> Vec<u8> {
    let Revision {
        kind,
        author,
        attribution,
        is_loser,
        hash,
        length,
        content,
        expires_at,
        range,
        ..
    } = revision;
    let (digest, has_content) = (hash.map(u64::to_le_bytes).zip(length), content.is_some());
    let header = Header { kind, author, is_loser, digest, has_content, expires_at, range };
    let content = content.unwrap_or_default();
    let mut body = Vec::with_capacity(64 + content.len());
    if attribution != Attribution::default() {
        body = postcard::to_extend(&(ATTRIBUTION_MARK, attribution), body).expect("a vector grows");
    }
    let mut body = postcard::to_extend(&header, body).expect("a vector grows");
    body.extend_from_slice(&content);
    body
}

fn no_revision() -> Error {
    ErrorCode::UnsupportedFormat.with("a row of a history view is no revision")
}

/// Whether both tell of the same change, whatever each has kept of its content.
pub fn agree(a: &Revision, b: &Revision) -> bool {
    (a.kind, a.hash, &a.range) == (b.kind, b.hash, &b.range)
}

/// The rows of a history view, ready to be read.
pub struct Archive {
    pub rows: Snapshot,
    /// Rows expire by this too, since a view that has been closed has not moved its own clock.
    pub now: Timestamp,
    pub preview_bytes: usize,
}

impl Archive {
    /// All that is durable in `view`.
    pub async fn of<E: Env>(view: &Collection<E>, preview_bytes: usize) -> Result<Self> {
        // It has no modality to wait for, and a follower need not ask the store again.
        let at_once =
            ReadOptions { consistency: Consistency::BestEffort, ..ReadOptions::default() };
        let rows = view.rows(&at_once, Default::default()).await?;
        Ok(Self { rows, now: view.context().env.wall_clock(), preview_bytes })
    }

    /// `None` if the row has expired.
    pub fn revision(&self, row: &Version<'_>) -> Result<Option<Revision>> {
        let (attribution, body) = match row.body.as_deref().unwrap_or_default() {
            [ATTRIBUTION_MARK, rest @ ..] => {
                postcard::take_from_bytes(rest).map_err(|_| no_revision())?
            }
            body => (Attribution::default(), body),
        };
        let (header, content) = postcard::take_from_bytes(body).map_err(|_| no_revision())?;
        let Header { kind, author, is_loser, digest, has_content, expires_at, range } = header;
        let revision = Revision {
            commit_ts: parse_key(&row.key)?.1.id.commit_ts,
            kind,
            author,
            attribution,
            is_loser,
            hash: digest.map(|(hash, _)| u64::from_le_bytes(hash)),
            length: digest.map(|(_, length)| length),
            content: has_content.then(|| content[..content.len().min(self.preview_bytes)].to_vec()),
            expires_at,
            range,
        };
        Ok(visibility::is_unexpired_put(row, self.now).then_some(revision))
    }

    pub fn find(
        &self,
        subject: Subject<'_>,
        place: Place,
        access: Access,
    ) -> Read<Option<Revision>> {
        let key = row_key(subject, place);
        let row = self.rows.get(&key, access)?;
        Ok(row.map(|row| self.revision(&row)).transpose()?.flatten())
    }

    /// The key's last revision before `end` that took effect. Markers do not count.
    pub fn latest(
        &self,
        key: &[u8],
        end: Place,
        access: Access,
    ) -> Read<Option<(Place, Revision)>> {
        let (subject, mut latest) = (Subject::Key(key), None);
        let rows = KeyRange::between(row_key(subject, Place::FIRST), row_key(subject, end));
        self.rows.walk(&rows, true, access, |row| {
            let place = parse_key(&row.key)?.1;
            latest = self.revision(&row)?.filter(|it| !it.is_loser).map(|it| (place, it));
            Ok(latest.is_none())
        })?;
        Ok(latest)
    }

    /// Visits the rows from `first` up to `end`, for as long as `visit` says so. In each chapter it
    /// steps over those outside `times`, and gives `None` for the one that it lands on.
    pub fn walk(
        &self,
        subject: Subject<'_>,
        [first, end]: [Place; 2],
        times: &RangeInclusive<Timestamp>,
        access: Access,
        mut visit: impl FnMut(Place, Option<Revision>) -> Read<bool>,
    ) -> Read<()> {
        let mut next = Some(first);
        while let Some(first) = next.take().filter(|&first| first < end) {
            let rows = KeyRange::between(row_key(subject, first), row_key(subject, end));
            self.rows.walk(&rows, false, access, |row| {
                let place = parse_key(&row.key)?.1;
                if times.contains(&place.id.commit_ts) {
                    return visit(place, self.revision(&row)?);
                }
                let chapter = place.chapter + u32::from(place.id.commit_ts >= *times.start());
                let beyond = Place { chapter, id: VersionId::first_of(*times.start()) };
                next = visit(place, None)?.then_some(beyond);
                Ok(false)
            })?;
        }
        Ok(())
    }

    fn offer(&self, subject: Subject<'_>, key: &[u8], listing: &mut Listing) -> Read<()> {
        let id = VersionId::first_of(listing.first.id.commit_ts);
        let (places, times) = ([Place { id, ..listing.first }, listing.end], listing.times.clone());
        self.walk(subject, places, &times, listing.access, |place, revision| {
            let content = revision.as_ref().and_then(|it| it.content.as_ref());
            listing.examine(content.map_or(0, Vec::len))?;
            let ours = revision.filter(|it| it.range.iter().all(|range| range.contains(key)));
            Ok(ours.is_none_or(|revision| listing.offer(place, revision)))
        })
    }
}

impl Timeline for Archive {
    fn list_own(&self, key: &[u8], listing: &mut Listing) -> Read<()> {
        self.offer(Subject::Key(key), key, listing)
    }

    fn list_apart(&self, key: &[u8], listing: &mut Listing) -> Read<()> {
        self.offer(Subject::Range, key, listing)
    }
}
