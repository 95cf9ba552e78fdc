//! Writes superseded rows, packing a body against a newer one of its key where that pays.
//!
//! Versions of a document mostly repeat each other, so the newer body is a far better dictionary
//! than any block of neighbours, and one row still unpacks alone. A packed body's dictionary is
//! always the nearest newer plain body. Later merges keep that one plain, and so can copy the
//! packed bytes as they are.

use std::ops::Range;

use esker_model::{Result, Timestamp};
use lz4_flex::block::{compress_into_with_dict, get_maximum_output_size};
use zerocopy::{IntoBytes, little_endian::U64};

use super::{file::SetFile, input::Origin};
use crate::{
    Stored, StoredBody,
    row::{EXPIRES, TOMBSTONE, flag},
    set::format::{PACKED, Packing, PastEntry, PastHeader},
};

const MIN_PACKED_BODY_BYTES: usize = 128;
/// After this many bodies in a row that did not shrink, only one in so many is tried.
const PATIENCE: u32 = 32;

/// A key with older versions, which are written once all current rows are.
pub struct KeyWithPast {
    pub rank: u32,
    pub current_ts: Timestamp,
    pub current: Origin,
    /// Where the current row's body ends in the file.
    pub current_end: u64,
    pub past: Range<u32>,
}

#[derive(Default)]
pub struct PastWriter {
    index: Vec<PastEntry>,
    scratch: Vec<u8>,
    misses: u32,
}

/// A plain body, and where it is in the file.
#[derive(Clone, Copy, Default)]
struct Dictionary<'a> {
    bytes: &'a [u8],
    offset: u64,
}

impl PastWriter {
    /// `versions` are newest first.
    pub fn write_key<'a>(
        &mut self,
        file: &mut SetFile<'_>,
        key: &KeyWithPast,
        current: StoredBody<'a>,
        versions: &[Stored<'a>],
    ) -> Result<()> {
        let mut dictionary = Dictionary::ending_at(current, key.current_end);
        let mut superseded_at = key.current_ts;
        for (index, version) in versions.iter().enumerate() {
            let body = match version.body {
                StoredBody::Plain(plain) if may_pack(dictionary, &versions[index + 1..]) => {
                    pack(plain, dictionary.unwrap_or_default(), &mut self.scratch, &mut self.misses)
                }
                as_it_is => as_it_is,
            };
            self.index.push(PastEntry {
                commit_ts: version.id.commit_ts.0.into(),
                superseded_at: superseded_at.0.into(),
                offset: file.offset().into(),
            });
            let row = Stored { body, ..*version };
            file.put_with(|out| encode(row, key.rank, dictionary.unwrap_or_default(), out))?;
            if matches!(body, StoredBody::Plain(_)) {
                dictionary = Dictionary::ending_at(version.body, file.offset());
            }
            superseded_at = version.id.commit_ts;
        }
        Ok(())
    }

    pub fn into_index(self) -> Vec<PastEntry> {
        self.index
    }
}

impl<'a> Dictionary<'a> {
    fn ending_at(body: StoredBody<'a>, end: u64) -> Option<Self> {
        let StoredBody::Plain(bytes) = body else { return None };
        Some(Self { bytes, offset: end - bytes.len() as u64 })
    }
}

/// A body stays plain if the next older put was packed against it, or has nothing else to be
/// packed against.
fn may_pack(dictionary: Option<Dictionary<'_>>, older: &[Stored<'_>]) -> bool {
    let mut bodies = older.iter().map(|version| version.body);
    match bodies.find(|body| !body.is_tombstone()) {
        Some(StoredBody::Packed { .. }) => false,
        Some(_) => dictionary.is_some(),
        None => true,
    }
}

fn pack<'a>(
    plain: &'a [u8],
    dictionary: Dictionary<'_>,
    scratch: &'a mut Vec<u8>,
    misses: &mut u32,
) -> StoredBody<'a> {
    if plain.len() < MIN_PACKED_BODY_BYTES {
        return StoredBody::Plain(plain);
    }
    *misses = misses.wrapping_add(1);
    if *misses > PATIENCE && !misses.is_multiple_of(PATIENCE) {
        return StoredBody::Plain(plain);
    }
    scratch.resize(get_maximum_output_size(plain.len()), 0);
    let length = compress_into_with_dict(plain, scratch, dictionary.bytes)
        .expect("the scratch buffer has room for the worst case");
    // Unpacking costs every as-of read of the row, so it has to save a third.
    if length + size_of::<Packing>() > plain.len() / 3 * 2 {
        return StoredBody::Plain(plain);
    }
    *misses = 0;
    StoredBody::Packed { bytes: &scratch[..length], plain_bytes: plain.len() as u32 }
}

fn encode(row: Stored<'_>, owner: u32, dictionary: Dictionary<'_>, out: &mut Vec<u8>) {
    let expires = row.expires_at != Timestamp::MAX;
    let (kind, body) = match row.body {
        StoredBody::Tombstone(bytes) => (TOMBSTONE, bytes),
        StoredBody::Plain(bytes) => (0, bytes),
        StoredBody::Packed { bytes, .. } => (PACKED, bytes),
    };
    let flags = kind | flag(EXPIRES, expires) | row.parts;
    let header = PastHeader { flags, position: row.id.position.into(), owner: owner.into() };
    out.extend_from_slice(header.as_bytes());
    if expires {
        out.extend_from_slice(U64::new(row.expires_at.0).as_bytes());
    }
    if let StoredBody::Packed { plain_bytes, .. } = row.body {
        let packing = Packing {
            plain_bytes: plain_bytes.into(),
            dictionary_bytes: (dictionary.bytes.len() as u32).into(),
            dictionary_offset: dictionary.offset.into(),
        };
        out.extend_from_slice(packing.as_bytes());
    }
    out.extend_from_slice(body);
}
