//! Where the content of a version is.

use esker_model::Precision;
use serde::{Deserialize, Serialize};
use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{U32, U64},
};

use crate::{file::MAGIC, layout::layout};

/// The dictionary's length is here, and the dictionary follows.
pub const DICTIONARY_AT: usize = MAGIC.len();

/// What a set knows of one of its row files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RowFileEntry {
    pub salt: u64,
    /// Of all the rows that were written to it, and of those that the set still has.
    pub content_bytes: u64,
    pub live_bytes: u64,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Location {
    pub body_at: u64,
    pub vector_at: u64,
    /// Zero is the set's own file, and its row files count from one.
    pub file: u32,
    pub body_bytes: u32,
    /// A note follows its body.
    pub note_bytes: u32,
    pub vector_bytes: u32,
    /// A [`Coding`] in two bits, the vector's precision in two, whether there is a note in one, and
    /// in one whether the vectors are a bundle, whose parts each have their own precision.
    pub form: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Coding {
    /// A tombstone has no body.
    Absent = 0,
    Plain = 1,
    /// Its length in 4 bytes, then LZ4 against the file's dictionary.
    Compressed = 2,
    /// A [`Base`], its length in 4 bytes, then LZ4 against that body.
    Revision = 3,
}

layout! {
    /// A newer body of the same key in the same file, which is plain or compressed.
    Base {
        at: U64,
        bytes: U32,
        is_compressed: u8,
    }
}

const CODING_BITS: u64 = 3;
const PRECISION_BITS: u64 = 3 << 2;
const HAS_NOTE: u64 = 1 << 4;
pub(super) const IS_BUNDLE: u64 = 1 << 5;

impl Location {
    #[inline]
    pub fn content_bytes(&self) -> u64 {
        [self.body_bytes, self.note_bytes, self.vector_bytes].into_iter().map(u64::from).sum()
    }

    #[inline]
    pub fn is_tombstone(form: u64) -> bool {
        form & CODING_BITS == Coding::Absent as u64
    }

    /// As a tombstone. It keeps its note, by whose author copies are judged.
    pub fn emptied(self) -> Self {
        let Self { file, note_bytes, .. } = self;
        let (body_at, form) = (self.body_at + u64::from(self.body_bytes), self.form & HAS_NOTE);
        Self { file, body_at, note_bytes, form, ..Self::default() }
    }

    #[inline]
    pub(super) fn coding(&self) -> Coding {
        [Coding::Absent, Coding::Plain, Coding::Compressed, Coding::Revision]
            [(self.form & CODING_BITS) as usize]
    }

    #[inline]
    pub fn has_note(&self) -> bool {
        self.form & HAS_NOTE != 0
    }

    /// `None` if there is no vector.
    #[inline]
    pub(super) fn precision(&self) -> Option<Precision> {
        PRECISIONS[(self.form & PRECISION_BITS) as usize >> 2]
    }

    pub(super) fn set_body(&mut self, coding: Coding, has_note: bool) {
        self.form |= coding as u64 | if has_note { HAS_NOTE } else { 0 };
    }

    pub(super) fn set_precision(&mut self, precision: Precision) {
        let place = PRECISIONS.iter().position(|it| *it == Some(precision));
        self.form |= (place.expect("each is listed") as u64) << 2;
    }
}

const PRECISIONS: [Option<Precision>; 4] =
    [None, Some(Precision::F32), Some(Precision::F16), Some(Precision::Int8)];
