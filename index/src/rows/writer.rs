//! Writes the content of versions, and says where it went.

use esker_model::{
    ErrorCode, FieldReader, Precision, Result, Version,
    bundle::{self, Form, Part},
};
use lzzzz::lz4::{ACC_LEVEL_DEFAULT, Compressor};
use zerocopy::IntoBytes;

use super::location::{Base, Coding, IS_BUNDLE, Location};
use crate::file::Sink;

const MIN_COMPRESSED_BYTES: usize = 32;
/// Below this, the dictionary does about as well as an earlier revision.
const MIN_REVISION_BYTES: usize = 128;
/// How far back LZ4 can refer.
const WINDOW_BYTES: usize = 64 << 10;
/// After this many bodies in a row that did not shrink, only one in so many is tried.
const PATIENCE: u32 = 32;

pub struct BodyWriter {
    dictionary: Compressor<'static>,
    compressor: Compressor<'static>,
    compresses: bool,
    packed: Vec<u8>,
    /// Against the dictionary, and against newer revisions.
    misses: [Misses; 2],
}

#[derive(Default)]
struct Misses(u32);

impl Misses {
    /// Counts the attempt as a miss.
    fn is_worth_trying(&mut self) -> bool {
        self.0 = self.0.wrapping_add(1);
        self.0 <= PATIENCE || self.0.is_multiple_of(PATIENCE)
    }
}

impl BodyWriter {
    /// `out` must be at the start of its file. With no dictionary, nothing is compressed.
    pub fn new(out: &mut impl Sink, dictionary: Option<Vec<u8>>) -> Result<Self> {
        let (compresses, dictionary) = (dictionary.is_some(), dictionary.unwrap_or_default());
        out.put(&(dictionary.len() as u32).to_le_bytes())?;
        out.put(&dictionary)?;
        Ok(Self {
            dictionary: Compressor::with_dict_slow(dictionary).map_err(failure)?,
            compressor: Compressor::new().map_err(failure)?,
            compresses,
            packed: Vec::new(),
            misses: Default::default(),
        })
    }

    /// Whether to look for a newer revision of such a body, and offer it to [`put`](Self::put).
    pub fn wants_newer(&mut self, body: &[u8]) -> bool {
        self.compresses && body.len() >= MIN_REVISION_BYTES && self.misses[1].is_worth_trying()
    }

    /// Writes the body and the note. `newer` is a body of the same key that it has written whole.
    pub fn put(
        &mut self,
        out: &mut impl Sink,
        version: &Version<'_>,
        newer: Option<(Location, &[u8])>,
    ) -> Result<Location> {
        let (body, note) = (version.body.as_deref().unwrap_or_default(), version.note.as_deref());
        let coding = match newer {
            _ if version.body.is_none() => Coding::Absent,
            Some(newer) if self.pack_revision(body, newer)? => Coding::Revision,
            _ if self.compresses && self.compress(body)? => Coding::Compressed,
            _ => Coding::Plain,
        };
        let stored =
            if matches!(coding, Coding::Absent | Coding::Plain) { body } else { &self.packed };
        let mut location = Location {
            body_at: out.offset() as u64,
            body_bytes: stored.len() as u32,
            note_bytes: note.map_or(0, <[u8]>::len) as u32,
            ..Location::default()
        };
        location.set_body(coding, note.is_some());
        out.put(stored)?;
        out.put(note.unwrap_or_default()).map(|()| location)
    }

    /// Unpacking costs every cold read of the row, so it has to save an eighth.
    fn compress(&mut self, body: &[u8]) -> Result<bool> {
        if body.len() < MIN_COMPRESSED_BYTES || !self.misses[0].is_worth_trying() {
            return Ok(false);
        }
        self.packed.clear();
        self.compressor.attach_dict(None);
        self.compressor.attach_dict(Some(&mut self.dictionary));
        pack(&mut self.compressor, body, &mut self.packed)?;
        let has_shrunk = self.packed.len() <= body.len() / 8 * 7;
        self.misses[0].0 *= u32::from(!has_shrunk);
        Ok(has_shrunk)
    }

    /// Revisions mostly repeat each other. A read unpacks two bodies, so it has to save two thirds.
    fn pack_revision(&mut self, body: &[u8], (at, newer): (Location, &[u8])) -> Result<bool> {
        let base = Base {
            at: at.body_at.into(),
            bytes: at.body_bytes.into(),
            is_compressed: (at.coding() == Coding::Compressed).into(),
        };
        self.packed.clear();
        self.packed.extend_from_slice(base.as_bytes());
        let within_reach = &newer[newer.len().saturating_sub(WINDOW_BYTES)..];
        let mut compressor = Compressor::with_dict_slow(within_reach).map_err(failure)?;
        pack(&mut compressor, body, &mut self.packed)?;
        let has_shrunk = self.packed.len() <= body.len() / 3;
        self.misses[1].0 *= u32::from(!has_shrunk);
        Ok(has_shrunk)
    }
}

impl Location {
    /// Whether an older revision may be packed against this body.
    pub fn is_whole_body(&self) -> bool {
        matches!(self.coding(), Coding::Plain | Coding::Compressed)
    }
}

/// Each in the precision that the reader has for it.
pub fn put_vectors(
    out: &mut impl Sink,
    vectors: &[u8],
    reader: &FieldReader,
    location: &mut Location,
) -> Result<()> {
    let narrowed = bundle::parts(vectors).map(|part| narrow(reader.precision_of(part.name), part));
    let (stored, precision) = if bundle::is_bundle(vectors) {
        location.form |= IS_BUNDLE;
        (bundle::pack(narrowed).unwrap_or_default().into(), Precision::F32)
    } else {
        let Some(Part { form: Form::Dense(precision), bytes, .. }) = narrowed.last() else {
            unreachable!("it is one dense vector");
        };
        (bytes, precision)
    };
    (location.vector_at, location.vector_bytes) = (out.offset() as u64, stored.len() as u32);
    location.set_precision(precision);
    out.put(&stored)
}

/// A vector that `precision` cannot hold exactly stays as it is: no snapshot may change.
#[inline]
fn narrow(precision: Precision, part: Part<'_>) -> Part<'_> {
    if precision.is_exact() || part.form != Form::Dense(Precision::F32) {
        return part;
    }
    let mut narrowed = Vec::new();
    precision.encode(&part.bytes, &mut narrowed);
    match precision.decode(&narrowed) == part.bytes {
        true => Part { form: Form::Dense(precision), bytes: narrowed.into(), ..part },
        false => part,
    }
}

fn pack(compressor: &mut Compressor<'_>, body: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(&(body.len() as u32).to_le_bytes());
    compressor.next_to_vec(body, out, ACC_LEVEL_DEFAULT).map(drop).map_err(failure)
}

fn failure(cause: lzzzz::Error) -> esker_model::Error {
    ErrorCode::Io.with(format!("cannot compress a body: {cause}"))
}
