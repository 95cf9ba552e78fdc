//! The rows of a history view, one for each revision.
//!
//! A row's key is the length of the source's key, that key, and the version's id. So no key's rows
//! lie among those of another, and they sort by time. Markers go under the empty key.

use esker_index::{Access, Read};
use esker_model::{
    Author, ErrorCode, KeyRange, Result, Revision, RevisionKind, Timestamp, Version, VersionId,
};
use serde::{Deserialize, Serialize};

use crate::{
    Snapshot,
    log::{Listing, Subject, Timeline},
};

/// A row's body is this in postcard's format, and then the content.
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

pub fn row_key(subject: Subject<'_>, id: VersionId) -> Vec<u8> {
    let key = if let Subject::Key(key) = subject { key } else { &[] };
    [&(key.len() as u16).to_be_bytes(), key, &id.to_bytes()].concat()
}

/// The revision that a row's key stands for.
pub fn revision_of(row_key: &[u8]) -> Option<VersionId> {
    VersionId::from_bytes(row_key.last_chunk::<12>()?)
}

pub fn row_body(revision: Revision) -> Vec<u8> {
    let Revision { kind, author, is_loser, hash, length, content, expires_at, range, .. } =
        revision;
    let (digest, has_content) = (hash.map(u64::to_le_bytes).zip(length), content.is_some());
    let header = Header { kind, author, is_loser, digest, has_content, expires_at, range };
    let content = content.unwrap_or_default();
    let body = Vec::with_capacity(32 + content.len());
    let mut body = postcard::to_extend(&header, body).expect("a vector grows");
    body.extend_from_slice(&content);
    body
}

pub fn revision_in(row: &Version<'_>, preview_bytes: usize) -> Result<(VersionId, Revision)> {
    let id = revision_of(row.key);
    let body = postcard::take_from_bytes(row.body.as_deref().unwrap_or_default());
    let (Some(id), Ok((header, content))) = (id, body) else {
        return Err(ErrorCode::UnsupportedFormat.with("a row of a history view is no revision"));
    };
    let Header { kind, author, is_loser, digest, has_content, expires_at, range } = header;
    let revision = Revision {
        commit_ts: id.commit_ts,
        kind,
        author,
        is_loser,
        hash: digest.map(|(hash, _)| u64::from_le_bytes(hash)),
        length: digest.map(|(_, length)| length),
        content: has_content.then(|| content[..content.len().min(preview_bytes)].to_vec()),
        expires_at,
        range,
    };
    Ok((id, revision))
}

/// A history view, ready to be read.
pub struct Archive {
    pub rows: Snapshot,
    /// The last commit of the source that it has whole.
    pub through: Timestamp,
    /// It has only the revisions that were live at this snapshot, and later ones.
    pub base: Timestamp,
    pub preview_bytes: usize,
}

impl Archive {
    pub fn find(
        &self,
        subject: Subject<'_>,
        id: VersionId,
        access: Access,
    ) -> Read<Option<Revision>> {
        let row = self.rows.get(&row_key(subject, id), access)?;
        Ok(row.map(|row| revision_in(&row, self.preview_bytes)).transpose()?.map(|it| it.1))
    }

    fn offer(&self, subject: Subject<'_>, key: &[u8], listing: &mut Listing) -> Read<()> {
        let first = VersionId::first_of(listing.first.commit_ts);
        let end = VersionId::after(listing.last);
        let rows = KeyRange::between(row_key(subject, first), row_key(subject, end));
        self.rows.walk(&rows, false, listing.access, |row| {
            listing.examine(row.content_bytes().min(self.preview_bytes))?;
            let (id, revision) = revision_in(&row, self.preview_bytes)?;
            let is_for_others = revision.range.iter().any(|range| !range.contains(key));
            Ok(is_for_others || listing.offer(id, revision))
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
