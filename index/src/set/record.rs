//! What a set records of a version: all but its key and its content, and where that content is.

use esker_model::{Timestamp, VersionId};

use crate::{Head, packed::Row, rows::Location};

const COMMIT_TS: usize = 0;
const POSITION: usize = 1;
/// One more than the expiry, and so zero for none.
const EXPIRY: usize = 2;
const LINK: usize = 3;
const FORM: usize = 4;
const FILE: usize = 5;
const BODY_AT: usize = 6;
const BODY_BYTES: usize = 7;
const NOTE_BYTES: usize = 8;
const VECTOR_AT: usize = 9;
const VECTOR_BYTES: usize = 10;
pub const COLUMNS: usize = 11;

/// The timestamp of a bulk commit, in whose sets every timestamp of a commit is stored as zero.
/// It is itself zero for any other set.
#[derive(Clone, Copy, Default)]
pub struct Stamp(pub Timestamp);

impl Stamp {
    #[inline]
    pub fn on(self, stored: u64) -> Timestamp {
        Timestamp(stored | self.0.0)
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub row: Row<'a, COLUMNS>,
    pub stamp: Stamp,
}

#[inline]
pub fn encode(head: Head, link: u32, location: Location) -> [u64; COLUMNS] {
    let mut row = [0; COLUMNS];
    (row[COMMIT_TS], row[POSITION]) = (head.id.commit_ts.0, head.id.position.into());
    (row[EXPIRY], row[LINK]) = (head.expires_at.0.wrapping_add(1), link.into());
    (row[FORM], row[FILE]) = (location.form, location.file.into());
    (row[BODY_AT], row[BODY_BYTES]) = (location.body_at, location.body_bytes.into());
    (row[VECTOR_AT], row[VECTOR_BYTES]) = (location.vector_at, location.vector_bytes.into());
    row[NOTE_BYTES] = location.note_bytes.into();
    row
}

impl Record<'_> {
    #[inline]
    pub fn commit_ts(self) -> Timestamp {
        self.stamp.on(self.row.get(COMMIT_TS))
    }

    #[inline]
    pub fn id(self) -> VersionId {
        VersionId { commit_ts: self.commit_ts(), position: self.row.get(POSITION) as u32 }
    }

    #[inline]
    pub fn expires_at(self) -> Timestamp {
        Timestamp(self.row.get(EXPIRY).wrapping_sub(1))
    }

    #[inline]
    pub fn is_tombstone(self) -> bool {
        Location::is_tombstone(self.row.get(FORM))
    }

    /// For a key's newest version, how many past rows the keys before it have. For a past row, the
    /// rank of its key.
    #[inline]
    pub fn link(self) -> u32 {
        self.row.get(LINK) as u32
    }

    #[inline(always)]
    pub fn location(self) -> Location {
        Location {
            form: self.row.get(FORM),
            file: self.row.get(FILE) as u32,
            body_at: self.row.get(BODY_AT),
            body_bytes: self.row.get(BODY_BYTES) as u32,
            note_bytes: self.row.get(NOTE_BYTES) as u32,
            vector_at: self.row.get(VECTOR_AT),
            vector_bytes: self.row.get(VECTOR_BYTES) as u32,
        }
    }

    /// `location` is its own.
    #[inline]
    pub fn head(self, location: &Location) -> Head {
        Head {
            id: self.id(),
            expires_at: self.expires_at(),
            is_tombstone: Location::is_tombstone(location.form),
            has_vector: location.vector_bytes > 0,
            has_note: location.has_note(),
            content_bytes: location.content_bytes(),
        }
    }
}
