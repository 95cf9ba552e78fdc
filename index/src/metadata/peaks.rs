//! Bounds on what a term can add to a score, so that a search skips the documents where it is weak.
//!
//! A term with many documents has one peak for all of them, and then one for each span of the
//! segment. A peak says nothing of the mean length, and so holds at every snapshot.

use std::ops::Range;

use zerocopy::little_endian::U32;

use super::format::Posting;
use crate::{layout::layout, segment::WORD_BITS};

/// A span has at most about this many of the term's documents.
const SPAN_POSTINGS: usize = 64;

layout! {
    /// Of some documents of a term. Both saturate.
    Peak {
        /// The highest. Zero if there is no document.
        frequency: u8,
        /// The least length for each occurrence, rounded down.
        spacing: u8,
    }
}

impl Peak {
    pub const UNBOUNDED: Self = Self { frequency: u8::MAX, spacing: 0 };
    const EMPTY: Self = Self { frequency: 0, spacing: u8::MAX };

    #[inline]
    fn raise(&mut self, other: Self) {
        self.frequency = self.frequency.max(other.frequency);
        self.spacing = self.spacing.min(other.spacing);
    }
}

/// The documents in a span, for a term that has `count` in a segment of so many words.
#[inline]
fn span(count: usize, word_count: usize) -> u32 {
    WORD_BITS << (SPAN_POSTINGS * word_count / count).max(1).ilog2()
}

pub fn are_worthwhile(count: usize) -> bool {
    count > 2 * SPAN_POSTINGS
}

#[inline]
pub fn count(postings: usize, word_count: usize) -> usize {
    1 + (word_count * WORD_BITS as usize).div_ceil(span(postings, word_count) as usize)
}

/// `peaks` has room for just those of the term, and `lengths` one for each document of the segment.
pub fn fill(peaks: &mut [Peak], postings: &[Posting], lengths: &[U32], word_count: usize) {
    peaks.fill(Peak::EMPTY);
    let (all, each) = peaks.split_first_mut().expect("the first is of all");
    let (shift, byte) = (span(postings.len(), word_count).ilog2(), |it: u32| it.min(255) as u8);
    for &Posting { document, frequency, .. } in postings {
        let length = lengths[document as usize].get();
        // Most terms occur once, and a division takes longer than all the rest.
        let spacing = if frequency <= 1 { length } else { length / frequency };
        each[(document >> shift) as usize]
            .raise(Peak { frequency: byte(frequency), spacing: byte(spacing) });
    }
    each.iter().for_each(|&it| all.raise(it));
}

#[derive(Clone, Copy)]
pub struct Peaks<'a> {
    pub all: Peak,
    each: &'a [Peak],
    span: u32,
}

impl<'a> Peaks<'a> {
    /// `stored` is empty for a term that has none.
    #[inline]
    pub fn new(stored: &'a [Peak], postings: usize, word_count: usize) -> Self {
        match stored {
            [all, each @ ..] => Self { all: *all, each, span: span(postings, word_count) },
            [] => Self { all: Peak::UNBOUNDED, each: &[Peak::UNBOUNDED], span: 1 << 31 },
        }
    }

    /// Cuts `documents` where spans end.
    #[inline]
    pub fn spans(self, documents: Range<u32>) -> impl Iterator<Item = (Range<u32>, Peak)> {
        let places = documents.start / self.span..documents.end.div_ceil(self.span);
        places.map(move |place| {
            let (start, end) = (place * self.span, (place + 1) * self.span);
            (start.max(documents.start)..end.min(documents.end), self.each[place as usize])
        })
    }
}
