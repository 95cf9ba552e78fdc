//! A version with its key, as the WAL and the delta tier store it.
//!
//! A header, any expiry, the key, then the payload. A payload is the body, then any vector and the
//! number of its dimensions, or a bundle and its length, then any note and its length.

use std::{borrow::Cow, ops::Range, ptr};

use bytes::BufMut;
use esker_model::{Timestamp, Version, VersionId, bundle};
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U16, U32, U64},
};

use crate::{Head, simd};

const TOMBSTONE: u8 = 1;
/// An expiry follows the header.
pub(crate) const EXPIRES: u8 = 2;
const HAS_BUNDLE: u8 = 4;
const HAS_VECTOR: u8 = 16;
const HAS_NOTE: u8 = 32;
/// The header is a [`ShortHeader`]. Only in the WAL.
const SHORT: u8 = 64;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Header {
    pub flags: u8,
    pub key_bytes: U16,
    pub payload_bytes: U32,
    pub commit_ts: U64,
    pub position: U32,
}

/// For a small row that is the next of the last row's commit, or the first of a commit soon after.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct ShortHeader {
    flags: u8,
    key_bytes: u8,
    payload_bytes: U16,
    /// From the last row's commit to this one's.
    step: [u8; 3],
}

/// The most that a row can take, given the length of its body, vector and note together.
#[inline]
pub fn max_bytes(key: &[u8], content_bytes: usize) -> usize {
    size_of::<Header>() + 8 + key.len() + content_bytes + 2 * size_of::<U32>()
}

#[inline]
pub fn encode(version: &Version<'_>, out: &mut impl BufMut) {
    let (body, vector, note) =
        (version.body.as_deref(), version.vector.as_deref(), version.note.as_deref());
    let is_bundle = vector.is_some_and(bundle::is_bundle);
    let vector_length = if is_bundle { size_of::<U32>() } else { size_of::<U16>() };
    let lengths = vector.map_or(0, |_| vector_length) + note.map_or(0, |_| size_of::<U32>());
    let header = Header {
        flags: flag(TOMBSTONE, body.is_none())
            | flag(if is_bundle { HAS_BUNDLE } else { HAS_VECTOR }, vector.is_some())
            | flag(HAS_NOTE, note.is_some())
            | flag(EXPIRES, version.expiry().is_some()),
        key_bytes: (version.key.len() as u16).into(),
        payload_bytes: ((version.content_bytes() + lengths) as u32).into(),
        commit_ts: version.id.commit_ts.0.into(),
        position: version.id.position.into(),
    };
    out.put_slice(header.as_bytes());
    if let Some(expiry) = version.expiry() {
        out.put_u64_le(expiry.0);
    }
    out.put_slice(&version.key);
    out.put_slice(body.unwrap_or_default());
    if let Some(vector) = vector {
        out.put_slice(vector);
        match is_bundle {
            true => out.put_u32_le(vector.len() as u32),
            false => out.put_u16_le((vector.len() / size_of::<f32>()) as u16),
        }
    }
    if let Some(note) = note {
        out.put_slice(note);
        out.put_u32_le(note.len() as u32);
    }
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

pub(crate) fn flag(bit: u8, is_set: bool) -> u8 {
    if is_set { bit } else { 0 }
}

/// A row in a delta.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    header: &'a Header,
    /// What follows the header.
    rest: &'a [u8],
}

impl<'a> Row<'a> {
    /// `bytes` must be what [`encode`] wrote.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, rest) = Header::ref_from_prefix(bytes).expect("a row starts with its header");
        Self { header, rest }
    }

    #[inline]
    pub fn id(self) -> VersionId {
        self.header.id()
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.rest[expiry_bytes(self.header.flags)..][..self.header.key_bytes.get().into()]
    }

    /// It reads only the first bytes of the row.
    #[inline]
    pub fn head(mut self) -> Head {
        let flags = self.header.flags;
        Head {
            id: self.id(),
            expires_at: take_expiry(flags, &mut self.rest).expect("it was encoded so"),
            is_tombstone: flags & TOMBSTONE != 0,
            has_vector: flags & (HAS_VECTOR | HAS_BUNDLE) != 0,
            has_note: flags & HAS_NOTE != 0,
            content_bytes: self.header.payload_bytes.get().into(),
        }
    }

    #[inline]
    pub fn version(self) -> Version<'a> {
        let Header { flags, key_bytes, .. } = *self.header;
        parse(flags, self.id(), key_bytes.get().into(), self.rest).expect("it was encoded so")
    }
}

impl Header {
    #[inline]
    pub fn id(&self) -> VersionId {
        VersionId { commit_ts: Timestamp(self.commit_ts.get()), position: self.position.get() }
    }
}

/// Writes or reads the rows of one group of the WAL, each against the one before it.
#[derive(Clone, Copy, Default)]
pub struct GroupCoder {
    last: Option<VersionId>,
}

impl GroupCoder {
    #[inline]
    pub fn write(&mut self, row: Row<'_>, out: &mut Vec<u8>) {
        match self.last.replace(row.id()).and_then(|last| shorten(row.header, last)) {
            Some(short) => out.extend_from_slice(short.as_bytes()),
            None => out.extend_from_slice(row.header.as_bytes()),
        }
        out.extend_from_slice(row.rest);
    }

    /// Takes the first row off `bytes`. `None` if it is malformed or of an unknown kind.
    pub fn read<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Version<'a>> {
        let (flags, id, key_bytes, payload_bytes);
        if bytes.first()? & SHORT == 0 {
            let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
            (flags, id, *bytes) = (header.flags, header.id(), rest);
            (key_bytes, payload_bytes) = (header.key_bytes.get(), header.payload_bytes.get());
        } else {
            let (header, rest) = ShortHeader::ref_from_prefix(bytes).ok()?;
            let [low, middle, high] = header.step;
            let step = u32::from_le_bytes([low, middle, high, 0]);
            (flags, id, *bytes) = (header.flags & !SHORT, follower(self.last?, step.into())?, rest);
            (key_bytes, payload_bytes) =
                (header.key_bytes.into(), header.payload_bytes.get().into());
        }
        self.last = Some(id);
        let length = expiry_bytes(flags) + usize::from(key_bytes) + payload_bytes as usize;
        let version = parse(flags, id, key_bytes.into(), bytes.split_off(..length)?);
        version.filter(|_| flags & !(TOMBSTONE | EXPIRES | HAS_VECTOR | HAS_BUNDLE | HAS_NOTE) == 0)
    }
}

#[inline]
fn shorten(header: &Header, last: VersionId) -> Option<ShortHeader> {
    let step = header.commit_ts.get().checked_sub(last.commit_ts.0)?;
    let [low, middle, high, 0, 0, 0, 0, 0] = step.to_le_bytes() else { return None };
    (follower(last, step)? == header.id()).then_some(ShortHeader {
        flags: header.flags | SHORT,
        key_bytes: header.key_bytes.get().try_into().ok()?,
        payload_bytes: u16::try_from(header.payload_bytes.get()).ok()?.into(),
        step: [low, middle, high],
    })
}

#[inline]
fn follower(last: VersionId, step: u64) -> Option<VersionId> {
    let position = if step == 0 { last.position.checked_add(1)? } else { 0 };
    Some(VersionId { commit_ts: Timestamp(last.commit_ts.0.checked_add(step)?), position })
}

#[inline]
fn expiry_bytes(flags: u8) -> usize {
    flag(8, flags & EXPIRES != 0).into()
}

/// `rest` is all that follows the header.
#[inline]
fn parse(flags: u8, id: VersionId, key_bytes: usize, mut rest: &[u8]) -> Option<Version<'_>> {
    let expires_at = take_expiry(flags, &mut rest)?;
    let (key, payload) = rest.split_at_checked(key_bytes)?;
    with_payload(Version { expires_at, ..Version::tombstone(id, key) }, flags, payload.into())
}

#[inline]
pub(crate) fn take_expiry(flags: u8, bytes: &mut &[u8]) -> Option<Timestamp> {
    if flags & EXPIRES == 0 {
        return Some(Timestamp::MAX);
    }
    Some(Timestamp(U64::read_from_bytes(bytes.split_off(..size_of::<U64>())?).ok()?.get()))
}

/// Gives the version the body, vector and note that `flags` say are in `payload`.
#[inline]
pub(crate) fn with_payload<'a>(
    mut version: Version<'a>,
    flags: u8,
    mut payload: Cow<'a, [u8]>,
) -> Option<Version<'a>> {
    if flags & HAS_NOTE != 0 {
        version.note = Some(split_part::<U32>(&mut payload, 1)?);
    }
    if flags & HAS_VECTOR != 0 {
        version.vector = Some(split_part::<U16>(&mut payload, size_of::<f32>())?);
    } else if flags & HAS_BUNDLE != 0 {
        version.vector = Some(split_part::<U32>(&mut payload, 1)?);
    }
    version.body = (flags & TOMBSTONE == 0).then_some(payload);
    Some(version)
}

/// Takes off the part that a payload ends with, which is followed by its length in `unit`s.
#[inline]
fn split_part<'a, Length: FromBytes + Into<u32>>(
    payload: &mut Cow<'a, [u8]>,
    unit: usize,
) -> Option<Cow<'a, [u8]>> {
    let (rest, length) = Length::read_from_suffix(payload).ok()?;
    let span: Range<usize> = rest.len().checked_sub(length.into() as usize * unit)?..rest.len();
    Some(match payload {
        Cow::Borrowed(bytes) => {
            let part = &bytes[span.clone()];
            *bytes = &bytes[..span.start];
            part.into()
        }
        Cow::Owned(bytes) => bytes.drain(span.start..).take(span.len()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    proptest! {
        #[test]
        fn a_group_reads_back_whichever_headers_its_rows_take(
            rows in vec((
                select(vec![0, 1, (1 << 24) - 1, 1 << 24]),
                select(vec![0, 1, 2]),
                select(vec![0, 255, 256]),
                select(vec![None, Some(0), Some(65_535), Some(65_536)]),
                any::<[bool; 3]>(),
            ), 1..8)
        ) {
            let (mut commit_ts, mut versions, mut group) = (Timestamp(9), Vec::new(), Vec::new());
            let mut coder = GroupCoder::default();
            for (step, position, key_bytes, body_bytes, [expires, has_vector, has_note]) in rows {
                commit_ts.0 += step;
                let version = versions.push_mut(Version {
                    id: VersionId { commit_ts, position },
                    key: vec![1; key_bytes].into(),
                    body: body_bytes.map(|bytes| vec![2; bytes].into()),
                    vector: (has_vector && body_bytes.is_some()).then(|| vec![3; 8].into()),
                    note: has_note.then(|| vec![4; 3].into()),
                    expires_at: if expires { commit_ts } else { Timestamp::MAX },
                });
                let mut row = Vec::new();
                encode(version, &mut row);
                coder.write(Row::new(&row), &mut group);
            }
            let (mut coder, mut rest) = (GroupCoder::default(), &group[..]);
            let found: Vec<_> = std::iter::from_fn(|| coder.read(&mut rest)).collect();
            prop_assert!(found == versions && rest.is_empty());
        }
    }
}
