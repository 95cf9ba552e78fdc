//! A version with its key, as the WAL, the delta tier and a set's current rows all store it.
//!
//! A header, the optional fields that its flags name, the key, then the payload. A payload is the
//! body, then any vector and the number of its dimensions, then any note and its length.

use std::{borrow::Cow, ops::Range, ptr};

use bytes::BufMut;
use esker_model::{Timestamp, Version, VersionId};
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U16, U32, U64},
};

use crate::{Stored, StoredBody, simd};

pub(crate) const TOMBSTONE: u8 = 1;
/// An expiry follows the header.
pub(crate) const EXPIRES: u8 = 2;
/// The place of the key's older versions follows. Only in a set.
const HAS_PAST: u8 = 4;
pub const HAS_VECTOR: u8 = 16;
const HAS_NOTE: u8 = 32;
/// The flags that say what a payload holds beside the body.
pub(crate) const PARTS: u8 = HAS_VECTOR | HAS_NOTE;

pub(crate) const HEADER_BYTES: usize = size_of::<Header>();

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    flags: u8,
    key_bytes: U16,
    payload_bytes: U32,
    commit_ts: U64,
    position: U32,
}

impl Header {
    #[inline]
    fn key_offset(&self) -> usize {
        HEADER_BYTES + 8 * (self.flags & (EXPIRES | HAS_PAST)).count_ones() as usize
    }
}

/// The most that a row with no past can take, given the length of its body, vector and note together.
#[inline]
pub fn max_bytes(key: &[u8], content_bytes: usize) -> usize {
    HEADER_BYTES + 8 + key.len() + content_bytes + size_of::<U16>() + size_of::<U32>()
}

#[inline]
pub fn encode(version: &Version<'_>, out: &mut impl BufMut) {
    let Version { id, key, expires_at, .. } = *version;
    let (vector, note) = (version.vector.as_deref(), version.note.as_deref());
    let body = version.body.as_deref().map_or(StoredBody::Tombstone(&[]), StoredBody::Plain);
    let parts = flag(HAS_VECTOR, vector.is_some()) | flag(HAS_NOTE, note.is_some());
    let rest_bytes = vector.map_or(0, |it| it.len() + size_of::<U16>())
        + note.map_or(0, |it| it.len() + size_of::<U32>());
    encode_stored(key, Stored { id, expires_at, body, parts }, 0..0, rest_bytes, out);
    if let Some(vector) = vector {
        out.put_slice(vector);
        out.put_u16_le((vector.len() / size_of::<f32>()) as u16);
    }
    if let Some(note) = note {
        out.put_slice(note);
        out.put_u32_le(note.len() as u32);
    }
}

/// `rest_bytes` more of the payload are to follow.
#[inline]
pub(crate) fn encode_stored(
    key: &[u8],
    version: Stored<'_>,
    past: Range<u32>,
    rest_bytes: usize,
    out: &mut impl BufMut,
) {
    let payload = match version.body {
        StoredBody::Tombstone(payload) | StoredBody::Plain(payload) => payload,
        StoredBody::Packed { .. } => unreachable!("a kept put keeps its successor"),
    };
    let expires = version.expires_at != Timestamp::MAX;
    let header = Header {
        flags: flag(TOMBSTONE, version.body.is_tombstone())
            | version.parts
            | flag(EXPIRES, expires)
            | flag(HAS_PAST, !past.is_empty()),
        key_bytes: (key.len() as u16).into(),
        payload_bytes: ((payload.len() + rest_bytes) as u32).into(),
        commit_ts: version.id.commit_ts.0.into(),
        position: version.id.position.into(),
    };
    out.put_slice(header.as_bytes());
    if expires {
        out.put_u64_le(version.expires_at.0);
    }
    if !past.is_empty() {
        out.put_u32_le(past.start);
        out.put_u32_le(past.end);
    }
    out.put_slice(key);
    out.put_slice(payload);
}

/// Prefetches the header of a row, and the vector that it ends with.
#[inline]
pub fn prefetch_vector(row: *const [u8], vector_bytes: usize) {
    let skipped = row.len().saturating_sub(vector_bytes + size_of::<U16>());
    let part =
        |offset, bytes| ptr::slice_from_raw_parts(row.cast::<u8>().wrapping_add(offset), bytes);
    simd::prefetch(part(0, row.len().min(1)));
    simd::prefetch(part(skipped, row.len() - skipped));
}

/// Where the part is that a payload ends with, followed by its length in `unit`s.
#[inline]
fn last_part<Length: FromBytes + Into<u32>>(payload: &[u8], unit: usize) -> Option<Range<usize>> {
    let (rest, length) = Length::read_from_suffix(payload).ok()?;
    Some(rest.len().checked_sub(length.into() as usize * unit)?..rest.len())
}

#[inline]
fn split_part<'a, Length: FromBytes + Into<u32>>(
    payload: &mut Cow<'a, [u8]>,
    unit: usize,
) -> Cow<'a, [u8]> {
    let span = last_part::<Length>(payload, unit).expect("the flags promise the part");
    match payload {
        Cow::Borrowed(bytes) => {
            let part = &bytes[span.clone()];
            *bytes = &bytes[..span.start];
            part.into()
        }
        Cow::Owned(bytes) => bytes.drain(span.start..).take(span.len()).collect(),
    }
}

impl Stored<'_> {
    /// As a tombstone. It keeps its note, by whose author copies are judged; a packed version has
    /// been superseded, and needs none.
    pub(crate) fn emptied(self) -> Self {
        let (kept, parts) = match self.body {
            StoredBody::Plain(payload) if self.parts & HAS_NOTE != 0 => {
                let note = last_part::<U32>(payload, 1).expect("the flags promise the part");
                (&payload[note.start..], HAS_NOTE)
            }
            _ => (&[][..], 0),
        };
        Self { expires_at: Timestamp::MAX, body: StoredBody::Tombstone(kept), parts, ..self }
    }

    /// The version, given its key and its payload unpacked.
    #[inline]
    pub(crate) fn with<'a>(self, key: &'a [u8], mut payload: Cow<'a, [u8]>) -> Version<'a> {
        let has = |part| self.parts & part != 0;
        let note = has(HAS_NOTE).then(|| split_part::<U32>(&mut payload, 1));
        let vector = has(HAS_VECTOR).then(|| split_part::<U16>(&mut payload, size_of::<f32>()));
        let body = (!self.body.is_tombstone()).then_some(payload);
        Version { id: self.id, key, body, vector, note, expires_at: self.expires_at }
    }
}

pub(crate) fn flag(bit: u8, is_set: bool) -> u8 {
    if is_set { bit } else { 0 }
}

/// The timestamp of a bulk commit, in whose sets every timestamp of a commit is stored as zero.
/// It is itself zero for any other set.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp(pub Timestamp);

impl Stamp {
    #[inline]
    pub fn on(self, stored: U64) -> Timestamp {
        Timestamp(stored.get() | self.0.0)
    }
}

/// A row's header and key, with or without the payload that follows them.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    header: &'a Header,
    bytes: &'a [u8],
    stamp: Stamp,
}

impl<'a> Row<'a> {
    /// The lengths of the row that `bytes` start with: up to the end of its key, and in all.
    #[inline]
    pub(crate) fn measure(bytes: &[u8]) -> Option<(usize, usize)> {
        let (header, _) = Header::ref_from_prefix(bytes).ok()?;
        let head = header.key_offset() + usize::from(header.key_bytes.get());
        Some((head, head + header.payload_bytes.get() as usize))
    }

    /// Takes the first row off `bytes`. `None` if it is malformed or of an unknown kind.
    pub fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let row = Self::new(bytes.split_off(..Self::measure(bytes)?.1)?);
        let (flags, mut payload) = (row.header.flags, row.payload());
        if flags & HAS_NOTE != 0 {
            payload = &payload[..last_part::<U32>(payload, 1)?.start];
        }
        if flags & HAS_VECTOR != 0 {
            last_part::<U16>(payload, size_of::<f32>())?;
        }
        (flags & !(TOMBSTONE | EXPIRES | PARTS) == 0).then_some(row)
    }

    /// `bytes` must hold an encoded row, at least up to the end of its key.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, _) = Header::ref_from_prefix(bytes).expect("a row starts with its header");
        Self { header, bytes, stamp: Stamp::default() }
    }

    #[inline]
    pub(crate) fn stamped(self, stamp: Stamp) -> Self {
        Self { stamp, ..self }
    }

    #[inline]
    pub fn id(self) -> VersionId {
        let commit_ts = self.stamp.on(self.header.commit_ts);
        VersionId { commit_ts, position: self.header.position.get() }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.bytes[self.header.key_offset()..][..self.header.key_bytes.get().into()]
    }

    #[inline]
    pub(crate) fn payload_bytes(self) -> usize {
        self.header.payload_bytes.get() as usize
    }

    #[inline]
    pub(crate) fn is_tombstone(self) -> bool {
        self.header.flags & TOMBSTONE != 0
    }

    /// The key's entries in its set's index of past versions.
    #[inline]
    pub(crate) fn past(self) -> Range<u32> {
        if self.header.flags & HAS_PAST == 0 {
            return 0..0;
        }
        let [start, end]: [U32; 2] = self.field(self.header.key_offset() - 8);
        start.get()..end.get()
    }

    /// Needs the whole row.
    #[inline]
    pub fn version(self) -> Version<'a> {
        self.stored().with(self.key(), self.payload().into())
    }

    /// Needs the whole row.
    #[inline]
    pub fn stored(self) -> Stored<'a> {
        let kind = if self.is_tombstone() { StoredBody::Tombstone } else { StoredBody::Plain };
        Stored {
            id: self.id(),
            expires_at: self.expires_at(),
            body: kind(self.payload()),
            parts: self.header.flags & PARTS,
        }
    }

    #[inline]
    fn payload(self) -> &'a [u8] {
        let start = self.header.key_offset() + usize::from(self.header.key_bytes.get());
        &self.bytes[start..][..self.payload_bytes()]
    }

    #[inline]
    fn expires_at(self) -> Timestamp {
        if self.header.flags & EXPIRES == 0 {
            return Timestamp::MAX;
        }
        Timestamp(self.field::<U64>(HEADER_BYTES).get())
    }

    #[inline]
    fn field<T: FromBytes>(self, offset: usize) -> T {
        T::read_from_prefix(&self.bytes[offset..]).expect("the flags promise the field").0
    }
}
