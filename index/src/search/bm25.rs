//! BM25, with statistics that are exact at the snapshot.
//!
//! The number of documents, their lengths and each term's frequency are counted over the live rows
//! alone, and a score adds its terms in an order that depends on nothing else. So it is the same
//! wherever the rows lie, and whatever dead versions lie beside them.
//!
//! Terms are taken rarest first. Each document of a term is scored in full by asking the commoner
//! terms about it, unless even their whole weight could not lift it to the best so far. The search
//! ends once that is true of a document with all the remaining terms, so the commonest ones are
//! only ever asked about. Where that would ask more often than there are postings, as with hundreds
//! of terms that are equally rare, it adds up the postings term by term instead.

use std::collections::BTreeSet;

use esker_model::{Field, limits};
use fixedbitset::FixedBitSet;
use zerocopy::little_endian::U32;

use super::{Document, Hit, Matches, mark, top::Top};
use crate::{
    Read, Segment, Work,
    metadata::{Analyzer, Cursor, Postings},
    segment::{WORD_BITS, has_bit},
};

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// The documents whose scores are added up together. Their sums stay in the cache.
const WINDOW: u32 = 1 << 14;

pub struct TextSearch<'a> {
    /// For each term, rarest first, what it adds to a score as its frequency grows without end.
    weights: Vec<f64>,
    /// For each term, the sum of its weight and those after it.
    tails: Vec<f64>,
    /// `K1 * B` over the mean length.
    length_factor: f64,
    all_terms: bool,
    parts: Vec<Part<'a>>,
}

/// A segment that has the field.
struct Part<'a> {
    layer: usize,
    segment: Segment<'a>,
    lengths: &'a [U32],
    /// By term.
    postings: Vec<Option<Postings<'a>>>,
}

impl<'a> TextSearch<'a> {
    /// `matches` gives only the snapshot: the statistics do not depend on any filter.
    pub fn new(matches: &Matches<'a>, field: &Field, text: &str, all_terms: bool) -> Read<Self> {
        let (meter, id) = (matches.meter, field.index());
        meter.spend(Work::QueryBytes(text.len()))?;
        let mut terms = BTreeSet::new();
        Analyzer::new(field.stemming).for_each_term(text, |term| _ = terms.insert(term.to_owned()));
        limits::check("distinct terms in a search", terms.len(), limits::MAX_QUERY_TERMS)?;

        let (mut documents, mut length, mut holders) = (0, 0, vec![0; terms.len()]);
        let mut parts = Vec::new();
        for (layer, it) in matches.layers.iter().enumerate() {
            let indexes = it.field(id, it.live.bits(), meter)?;
            let totals = it.live.text_totals(id, &indexes, meter)?;
            (documents, length) = (documents + totals.documents, length + totals.terms);
            for index in indexes {
                let (lengths, _) = index.lengths()?;
                meter.spend(Work::DictionarySeeks(terms.len()))?;
                let postings = terms.iter().map(|term| index.postings(term.as_bytes()));
                let postings = postings.collect::<Read<Vec<_>>>()?;
                let ordinals = &index.segment.ordinals;
                let (span, live) = (ordinals.start as usize..ordinals.end as usize, it.live.bits());
                let is_all_live = span.end <= live.len() && live.contains_all_in_range(span);
                for (holders, postings) in holders.iter_mut().zip(&postings) {
                    let (count, steps) = match postings {
                        None => continue,
                        Some(postings) if is_all_live => (postings.len(), 0),
                        Some(postings) => postings.count_among(index.segment.words_of(live)),
                    };
                    meter.spend(Work::BitmapSteps(steps))?;
                    *holders += count;
                }
                parts.push(Part { layer, segment: index.segment, lengths, postings });
            }
        }

        let mut order: Vec<usize> =
            (0..terms.len()).filter(|&term| all_terms || holders[term] > 0).collect();
        order.sort_by_key(|&term| holders[term]);
        for part in &mut parts {
            part.postings = order.iter().map(|&term| part.postings[term]).collect();
        }
        let weight = |holders: f64| {
            (K1 + 1.0) * ((documents as f64 - holders + 0.5) / (holders + 0.5)).ln_1p()
        };
        let weights: Vec<f64> = order.iter().map(|&term| weight(holders[term] as f64)).collect();
        let tails = (0..weights.len()).map(|term| weights[term..].iter().sum()).collect();
        let length_factor = K1 * B * documents as f64 / length.max(1) as f64;
        Ok(Self { weights, tails, length_factor, all_terms, parts })
    }

    pub fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<Vec<Hit<'a>>> {
        let top = match self.best_by_document(matches, depth)? {
            Some(top) => top,
            None => self.best_by_term(matches, depth)?,
        };
        top.into_hits(matches)
    }

    /// `None` once it has asked about documents more often than the terms have postings.
    fn best_by_document(&self, matches: &Matches<'a>, depth: usize) -> Read<Option<Top>> {
        let mut top = Top::new(depth);
        let unscored = |part: &Part<'_>| part.segment.words_of(&matches.bits[part.layer]).to_vec();
        let mut unscored: Vec<_> = self.parts.iter().map(unscored).collect();
        let all = self.parts.iter().flat_map(|part| part.postings.iter().flatten());
        let most_questions = WINDOW as usize + all.map(|it| it.len()).sum::<usize>();
        let (mut cursors, mut questions) = (Vec::new(), 0);
        // A document that lacks the rarest term does not have all.
        for term in (0..self.weights.len()).take(if self.all_terms { 1 } else { usize::MAX }) {
            for (part, unscored) in self.parts.iter().zip(&mut unscored) {
                let Some(postings) = part.postings[term] else { continue };
                if self.tails[term] < floor_of(&top) {
                    return Ok(Some(top));
                }
                let terms = self.weights.len() - term;
                matches.meter.spend(Work::ScoredPostings { count: postings.len(), terms })?;
                cursors.clear();
                cursors.extend(part.postings[term + 1..].iter().map(|it| it.map(Postings::cursor)));
                postings.for_each(|document, frequency| {
                    if questions <= most_questions && take_bit(unscored, document) {
                        let asked = cursors.iter_mut().inspect(|_| questions += 1);
                        let score =
                            self.score(part, document, (term, frequency), asked, floor_of(&top));
                        score
                            .into_iter()
                            .for_each(|score| top.offer(score, part.document(document)));
                    }
                });
                if questions > most_questions {
                    return Ok(None);
                }
            }
        }
        Ok(Some(top))
    }

    /// It adds a document's terms in the same order, and so gives the same scores.
    fn best_by_term(&self, matches: &Matches<'a>, depth: usize) -> Read<Top> {
        let (mut top, mut sums) = (Top::new(depth), vec![(0.0, 0); WINDOW as usize]);
        let least_terms = if self.all_terms { self.weights.len() } else { 1 };
        for part in &self.parts {
            let matching = part.segment.words_of(&matches.bits[part.layer]);
            let cursor = |(term, it): (_, &Option<Postings<'a>>)| Some((term, (*it)?.cursor()));
            let mut cursors: Vec<_> = part.postings.iter().enumerate().filter_map(cursor).collect();
            for first in (0..part.lengths.len() as u32).step_by(WINDOW as usize) {
                let mut count = 0;
                for (term, cursor) in &mut cursors {
                    cursor.for_each_in(first..first + WINDOW, |document, frequency| {
                        let (sum, terms) = &mut sums[(document - first) as usize];
                        *sum += self.share(*term, frequency, self.damping(part, document));
                        (*terms, count) = (*terms + 1, count + 1);
                    });
                }
                matches
                    .meter
                    .spend(Work::ScoredPostings { count: count + cursors.len(), terms: 1 })?;
                for (document, sum) in (first..part.lengths.len() as u32).zip(&mut sums) {
                    let (score, terms) = std::mem::take(sum);
                    if terms >= least_terms && has_bit(matching, document) {
                        top.offer(score as f32, part.document(document));
                    }
                }
            }
        }
        Ok(top)
    }

    /// Keeps the rows that have any of the terms, or all.
    pub fn narrow(&self, matches: &mut Matches<'a>) -> Read<()> {
        let meter = matches.meter;
        let holding = |terms: std::ops::Range<usize>| {
            move |layer: usize, marked: &mut FixedBitSet| {
                for part in self.parts.iter().filter(|part| part.layer == layer) {
                    for postings in part.postings[terms.clone()].iter().flatten() {
                        meter.spend(Work::Postings(postings.len()))?;
                        postings
                            .for_each(|document, _| mark(marked, part.document(document).ordinal));
                    }
                }
                Ok(())
            }
        };
        match self.weights.len() {
            count @ 1.. if self.all_terms => {
                (0..count).try_for_each(|term| matches.retain_marked(holding(term..term + 1)))
            }
            count => matches.retain_marked(holding(0..count)),
        }
    }

    /// The score of one row, or 0 if it does not match.
    pub fn score_of(&self, row: Document) -> f32 {
        let holds = |part: &&Part<'_>| {
            part.layer == row.layer as usize && part.segment.ordinals.contains(&row.ordinal)
        };
        let score = self.parts.iter().find(holds).and_then(|part| {
            let document = row.ordinal - part.segment.origin();
            let mut cursors: Vec<_> =
                part.postings.iter().map(|it| it.map(Postings::cursor)).collect();
            let frequency = |(term, cursor): (usize, &mut Option<Cursor<'_>>)| {
                Some((term, cursor.as_mut()?.frequency_in(document)?))
            };
            let known = cursors.iter_mut().enumerate().find_map(frequency)?;
            self.score(part, document, known, &mut cursors[known.0 + 1..], 0.0)
        });
        score.unwrap_or_default()
    }

    /// Given the document's rarest term with its frequency, and cursors for the terms after that.
    /// `None` if it lacks a term that it needs, or cannot reach `floor`.
    #[inline]
    fn score<'c>(
        &self,
        part: &Part<'_>,
        document: u32,
        (first, frequency): (usize, u32),
        cursors: impl IntoIterator<Item = &'c mut Option<Cursor<'a>>>,
        floor: f64,
    ) -> Option<f32>
    where
        'a: 'c,
    {
        let damping = self.damping(part, document);
        let mut score = self.share(first, frequency, damping);
        for (term, cursor) in (first + 1..).zip(cursors) {
            if score + self.tails[term] < floor {
                return None;
            }
            match cursor.as_mut().and_then(|cursor| cursor.frequency_in(document)) {
                Some(frequency) => score += self.share(term, frequency, damping),
                None if self.all_terms => return None,
                None => {}
            }
        }
        Some(score as f32)
    }

    #[inline]
    fn damping(&self, part: &Part<'_>, document: u32) -> f64 {
        K1 * (1.0 - B) + self.length_factor * f64::from(part.lengths[document as usize].get())
    }

    #[inline]
    fn share(&self, term: usize, frequency: u32, damping: f64) -> f64 {
        self.weights[term] * f64::from(frequency) / (f64::from(frequency) + damping)
    }
}

impl Part<'_> {
    #[inline]
    fn document(&self, document: u32) -> Document {
        Document { layer: self.layer as u32, ordinal: self.segment.origin() + document }
    }
}

/// Nothing below this rounds to a score that ties with the least of the best.
#[inline]
fn floor_of(top: &Top) -> f64 {
    f64::from(top.floor()) * (1.0 - f64::from(f32::EPSILON))
}

/// Clears a bit, and says whether it was set.
#[inline]
fn take_bit(words: &mut [usize], bit: u32) -> bool {
    let Some(word) = words.get_mut((bit / WORD_BITS) as usize) else { return false };
    let mask = 1 << (bit % WORD_BITS);
    std::mem::replace(word, *word & !mask) & mask != 0
}
