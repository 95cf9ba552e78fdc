//! The metadata index of a segment: one sorted dictionary from names to lists of documents.
//!
//! A segment has at most 65,536 documents, so a document is a 16-bit number.

mod analyzer;
mod build;
mod dictionary;
mod names;
mod postings;

use std::ops::{Bound, Range};

use esker_model::ValueRange;
use zerocopy::{
    FromBytes,
    little_endian::{U16, U32, U64},
};

pub(crate) use self::{
    analyzer::Analyzer,
    build::build,
    postings::{Cursor, Postings},
};
use self::{
    dictionary::Dictionary,
    names::{PREFIX_BYTES, Topic, name},
};
use crate::{
    Access, Read,
    layout::array,
    segment::{Segment, Word},
};

pub(crate) struct MetadataIndex<'a> {
    pub segment: Segment<'a>,
    dictionary: Dictionary<'a>,
}

/// How long a text field is in each document.
pub(crate) struct Lengths<'a> {
    pub total: u64,
    pub each: &'a [U32],
}

impl<'a> MetadataIndex<'a> {
    pub fn open(segment: &Segment<'a>, access: Access) -> Read<Self> {
        Ok(Self { segment: segment.clone(), dictionary: Dictionary::open(segment, access)? })
    }

    /// Empty if no document has the field.
    pub fn presence(&self, field: usize) -> Read<&'a [Word]> {
        Ok(array(self.dictionary.get(&name(Topic::Presence, field, &[]))?.unwrap_or_default()))
    }

    pub fn lengths(&self, field: usize) -> Read<Option<Lengths<'a>>> {
        Ok(self.dictionary.get(&name(Topic::Lengths, field, &[]))?.map(|bytes| {
            let (total, each) = U64::read_from_prefix(bytes).expect("lengths start with their sum");
            Lengths { total: total.get(), each: array(each) }
        }))
    }

    pub fn postings(&self, field: usize, term: &str) -> Read<Option<Postings<'a>>> {
        let found = self.dictionary.get(&name(Topic::Term, field, term.as_bytes()))?;
        Ok(found.map(|bytes| Postings::new(bytes, self.segment.word_count())))
    }

    /// The places in the dictionary of the field's values within `range`, in their order.
    pub fn values(&self, field: usize, range: &ValueRange) -> Read<Range<usize>> {
        let from = |value: &[u8]| self.dictionary.lower_bound(&name(Topic::Value, field, value));
        let after = |value: &[u8]| from(&[value, &[0]].concat());
        let start = match &range.0 {
            Bound::Included(value) => from(value)?,
            Bound::Excluded(value) => after(value)?,
            Bound::Unbounded => from(&[])?,
        };
        let end = match &range.1 {
            Bound::Included(value) => after(value)?,
            Bound::Excluded(value) => from(value)?,
            Bound::Unbounded => {
                let next_field = ((Topic::Value as u16) << 8) + field as u16 + 1;
                self.dictionary.lower_bound(&next_field.to_be_bytes())?
            }
        };
        Ok(start..end.max(start))
    }

    pub fn value(&self, place: usize) -> Read<&'a [u8]> {
        Ok(&self.dictionary.name(place)?[PREFIX_BYTES..])
    }

    /// The documents of the values at `places`, value by value.
    pub fn holders(&self, places: Range<usize>) -> Read<&'a [U16]> {
        self.dictionary.contents(places).map(array)
    }
}
