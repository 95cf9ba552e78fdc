//! The index of one field: a sorted dictionary from its values, or its terms, to lists of documents.
//!
//! ```text
//! lists | names | entries | a bitmap of the documents that have the field | their lengths | tail
//! ```

mod build;
mod dictionary;
mod field;
mod format;
mod merge;
mod peaks;
mod positions;
mod postings;
mod sparse;
mod writer;

use std::ops::{Bound, Range};

use esker_model::{KeyRange, ValueRange};
use zerocopy::little_endian::U32;

use self::format::{DocumentNumber, Tail};
pub(crate) use self::{
    build::build,
    dictionary::{Dictionary as FieldIndex, Names},
    format::{Posting, SURFACE_MARK},
    merge::{Piece, merge},
    peaks::Peak,
    positions::Positions,
    postings::{Cursor, Postings, PostingsWriter},
};
use crate::{Read, layout::array, segment::Word};

impl<'a> FieldIndex<'a> {
    pub fn presence(&self) -> Read<&'a [Word]> {
        self.segment.array(self.tail.presence.get(), 0..self.segment.word_count(), self.access)
    }

    /// How many terms a text field has in each document, and in all.
    pub fn lengths(&self) -> Read<(&'a [U32], u64)> {
        let Tail { lengths, total_length, .. } = self.tail;
        let documents = 0..(self.segment.ordinals.end - self.segment.origin()) as usize;
        Ok((self.segment.array(lengths.get(), documents, self.access)?, total_length.get()))
    }

    pub fn postings(&self, term: &[u8]) -> Read<Option<Postings<'a>>> {
        self.find(term)?.map(|place| self.postings_at(place)).transpose()
    }

    /// The places in the dictionary of the values within `range`, in their order.
    pub fn values(&self, range: &ValueRange) -> Read<Range<usize>> {
        let after = |value: &[u8]| self.lower_bound(&[value, &[0]].concat());
        let start = match &range.0 {
            Bound::Included(value) => self.lower_bound(value)?,
            Bound::Excluded(value) => after(value)?,
            Bound::Unbounded => 0,
        };
        let end = match &range.1 {
            Bound::Included(value) => after(value)?,
            Bound::Excluded(value) => self.lower_bound(value)?,
            Bound::Unbounded => self.count(),
        };
        let [start, end] =
            [start, end.max(start)].map(|it| it.clamp(self.places.start, self.places.end));
        Ok(start..end)
    }

    /// With only the values that start with `prefix`.
    pub fn within(self, prefix: &[u8]) -> Read<Self> {
        if prefix.is_empty() {
            return Ok(self);
        }
        Ok(Self { places: self.starting_with(prefix)?, ..self })
    }

    pub fn starting_with(&self, prefix: &[u8]) -> Read<Range<usize>> {
        let KeyRange { start, end } = KeyRange::prefix(prefix);
        self.values(&(Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded)))
    }

    pub fn is_whole(&self) -> bool {
        self.places.len() == self.count()
    }

    /// The documents of the values at `places`, value by value.
    #[inline]
    pub fn holders(&self, places: Range<usize>) -> Read<&'a [DocumentNumber]> {
        self.lists(places).map(array)
    }
}
