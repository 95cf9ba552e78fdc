//! Finds where some terms stand in a row.
//!
//! Each step goes through all the candidates before the next begins, so their cache misses overlap.

use std::ops::Range;

use crate::{
    metadata::{Positions, Posting, Postings},
    segment::has_bit,
    sift::sift,
};

pub struct PhraseTerm<'a> {
    /// From the start of the phrase.
    pub offset: u32,
    pub postings: Postings<'a>,
    pub positions: Positions<'a>,
}

/// The `live` documents that have the phrase, and how often.
pub fn occurrences(
    rarest: &PhraseTerm<'_>,
    others: &[PhraseTerm<'_>],
    live: &[usize],
) -> Vec<Posting> {
    let mut documents = Vec::with_capacity(rarest.postings.len());
    rarest.postings.for_each(|document, _| documents.push(document));
    for term in others {
        let mut cursor = term.postings.cursor();
        sift(&mut documents, |&mut document| cursor.has(document));
    }
    sift(&mut documents, |&mut document| has_bit(live, document));

    let mut starts = Vec::with_capacity(2 * documents.len());
    for (&document, own) in documents.iter().zip(rarest.ranges(documents.iter().copied())) {
        starts
            .extend(own.map(|it| (document, rarest.positions.get(it).wrapping_sub(rarest.offset))));
    }
    for term in others {
        let mut ranges = term.ranges(starts.iter().map(|it| it.0)).into_iter();
        sift(&mut starts, |&mut (_, start)| {
            let own = ranges.next().expect("each has one");
            term.positions.contains(own, start.wrapping_add(term.offset))
        });
    }
    starts.chunk_by(|a, b| a.0 == b.0).map(|it| Posting::new(it[0].0, it.len() as u32)).collect()
}

impl PhraseTerm<'_> {
    /// Which positions are those of each document. All of them have the term.
    fn ranges(&self, documents: impl Iterator<Item = u32>) -> Vec<Range<usize>> {
        let mut cursor = self.postings.cursor();
        let range = |document| {
            let index = cursor.index_of(document).expect("it has the term");
            let own = self.postings.own_positions(self.positions, index);
            self.positions.prefetch(own.start);
            own
        };
        documents.map(range).collect()
    }
}
