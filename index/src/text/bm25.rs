//! Scores rows by BM25. A score adds its terms in an order that depends on nothing but the snapshot.
//!
//! Terms are taken rarest first. Each document of a term is scored in full by asking the commoner
//! terms about it, unless even their whole weight could not lift it to the best so far. The search
//! ends once that is true of a document with all the remaining terms, so the commonest ones are
//! only ever asked about. Where that would ask more often than there are postings, as with hundreds
//! of terms that are equally rare, it adds up the postings term by term instead.

use esker_model::TermShare;

use super::plan::{B, K1, List, Part, Term, TextSearch};
use crate::{
    Document, Hit, Matches, Read, Work,
    metadata::Cursor,
    search::Top,
    segment::{WORD_BITS, origin},
};

/// The documents whose scores are added up together. Their sums stay in the cache.
const WINDOW: u32 = 1 << 13;

/// Of a term in a row: its nearest spellings, and all of them.
type Frequencies = [f64; 2];

impl<'a> TextSearch<'a> {
    pub fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<Vec<Hit<'a>>> {
        let mut matches = matches.clone();
        self.constrain(&mut matches)?;
        if let Some(top) = self.best_by_document(&matches, depth)? {
            return top.into_hits(&matches);
        }
        let mut top = Top::new(depth);
        self.add_up(&matches, |document, score| top.offer(score, document))?;
        top.into_hits(&matches)
    }

    /// Visits every row that matches, in order.
    pub fn for_each_score(
        &self,
        matches: &Matches<'a>,
        visit: impl FnMut(Document, f32),
    ) -> Read<()> {
        let mut matches = matches.clone();
        self.constrain(&mut matches)?;
        self.add_up(&matches, visit)
    }

    /// `None` once it has asked about documents more often than the terms have postings.
    fn best_by_document(&self, matches: &Matches<'a>, depth: usize) -> Read<Option<Top>> {
        if self.only_denies() {
            return Ok(None);
        }
        let (mut top, scoring) = (Top::new(depth), self.tails.len());
        let mut unscored = Vec::from_iter(self.parts.iter().map(|part| part.words(matches)));
        let all = self.parts.iter().flat_map(|part| part.lists_of(0..scoring));
        let most_questions = 2 * WINDOW as usize + all.map(|it| it.postings.len()).sum::<usize>();
        let (mut cursors, mut questions) = (Vec::new(), 0);
        // A document that has not been met by then lacks a term that it needs.
        let leading = self.terms.iter().position(|it| it.is_required).map_or(scoring, |it| it + 1);
        for term in 0..leading {
            for (part, unscored) in self.parts.iter().zip(&mut unscored) {
                let (own, first) = (part.lists_of(term..term + 1), origin(&part.ordinals));
                // A term with one list need not be asked what that list has just told.
                let asked = term + usize::from(own.len() == 1);
                for list in own {
                    if self.tails[term] < floor_of(&top) {
                        return Ok(Some(top));
                    }
                    matches.meter.spend(Work::ScoredPostings {
                        count: list.postings.len(),
                        terms: scoring - term,
                    })?;
                    cursors.clear();
                    cursors.extend(
                        part.lists_of(asked..scoring).iter().map(|it| (it, it.postings.cursor())),
                    );
                    list.postings.for_each(|document, frequency| {
                        let ordinal = list.origin + document;
                        if questions > most_questions
                            || !take_bit(unscored, ordinal.wrapping_sub(first))
                        {
                            return;
                        }
                        let damping = self.damping(part, ordinal);
                        let known = if asked > term {
                            self.terms[term].share(list.alone(frequency), damping)
                        } else {
                            0.0
                        };
                        let score = self.finish(
                            part,
                            (ordinal, damping),
                            (asked, known),
                            &mut cursors,
                            (floor_of(&top), &mut questions),
                        );
                        score
                            .into_iter()
                            .for_each(|score| top.offer(score, part.document(ordinal)));
                    });
                    if questions > most_questions {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(top))
    }

    /// Adds to `score` the terms from `first` on, which `cursors` are for. `None` if the row lacks one
    /// that it needs, or cannot reach `floor`.
    #[inline(always)]
    fn finish(
        &self,
        part: &Part<'a>,
        (ordinal, damping): (u32, f64),
        (first, mut score): (usize, f64),
        mut cursors: &mut [(&List<'a>, Cursor<'a>)],
        (floor, questions): (f64, &mut usize),
    ) -> Option<f32> {
        let terms = self.terms[first..]
            .iter()
            .zip(&self.tails[first..])
            .zip(part.bounds[first..].array_windows());
        for ((term, tail), [start, end]) in terms {
            if score + tail < floor {
                return None;
            }
            *questions += 1;
            match ask(cursors.split_off_mut(..end - start)?, ordinal) {
                Some(frequencies) => score += term.share(frequencies, damping),
                None if term.is_required => return None,
                None => {}
            }
        }
        Some(score as f32)
    }

    /// It adds a document's terms in the same order, and so gives the same scores.
    fn add_up(&self, matches: &Matches<'a>, mut visit: impl FnMut(Document, f32)) -> Read<()> {
        if self.only_denies() {
            matches.meter.spend(Work::Ranked(matches.count() as usize))?;
            matches.documents().for_each(|document| visit(document, 0.0));
            return Ok(());
        }
        let required = self.terms.iter().filter(|it| it.is_required).count();
        let window = self
            .parts
            .iter()
            .map(|it| it.ordinals.len() + WORD_BITS as usize)
            .max()
            .unwrap_or_default()
            .min(WINDOW as usize);
        let (mut sums, mut gathered, mut met) =
            (vec![(0.0, 0); window], vec![[0.0; 2]; window], Vec::new());
        for part in &self.parts {
            let (start, mut matching) = (origin(&part.ordinals), part.words(matches));
            let mut cursors = Vec::from_iter(part.lists.iter().map(|it| it.postings.cursor()));
            for first in (start..part.ordinals.end).step_by(WINDOW as usize) {
                let (end, mut count) = (part.ordinals.end.min(first + WINDOW), 0);
                for (at, term) in self.terms[..self.tails.len()].iter().enumerate() {
                    for (list, cursor) in
                        part.lists_of(at..at + 1).iter().zip(&mut cursors[part.bounds[at]..])
                    {
                        // The bitmaps are in words, so a window may begin a little before its part.
                        cursor.for_each_in(
                            first - list.origin..end - list.origin,
                            |document, frequency| {
                                let slot = (list.origin + document - first) as usize;
                                met.extend((gathered[slot] == [0.0; 2]).then_some(slot));
                                gathered[slot][usize::from(list.is_further)] +=
                                    list.weight * f64::from(frequency);
                            },
                        );
                    }
                    count += met.len() + 1;
                    for slot in met.drain(..) {
                        let (frequencies, ordinal) =
                            (std::mem::take(&mut gathered[slot]), first + slot as u32);
                        if ordinal < end {
                            sums[slot].0 += term.share(frequencies, self.damping(part, ordinal));
                            sums[slot].1 += usize::from(term.is_required);
                        }
                    }
                }
                matches.meter.spend(Work::ScoredPostings { count, terms: 2 })?;
                for (ordinal, sum) in (first..end).zip(&mut sums) {
                    let (score, found) = std::mem::take(sum);
                    if score > 0.0 && found == required && take_bit(&mut matching, ordinal - start)
                    {
                        visit(part.document(ordinal), score as f32);
                    }
                }
            }
        }
        Ok(())
    }

    /// What each term adds to the score of a row.
    pub fn explain(&self, row: Document) -> Vec<TermShare> {
        let shares = self.shares(row).map(|(term, [nearest, all], damping)| TermShare {
            term: self.query.clauses[term.clause].label.clone(),
            score: term.share([nearest, all], damping),
            exact: term.is_exact && nearest > 0.0,
            frequency: if nearest > 0.0 { nearest } else { all },
            documents: term.documents,
            relative_length: (damping / K1 - (1.0 - B)) / B,
        });
        shares.collect()
    }

    /// Of a row that matches.
    pub fn score_of(&self, row: Document) -> f32 {
        self.shares(row)
            .fold(0.0, |sum, (term, frequencies, damping)| sum + term.share(frequencies, damping))
            as f32
    }

    fn shares(&self, row: Document) -> impl Iterator<Item = (&Term, Frequencies, f64)> {
        let part = self
            .parts
            .iter()
            .find(|it| it.layer == row.layer as usize && it.ordinals.contains(&row.ordinal));
        (0..self.tails.len()).filter_map(move |at| {
            let mut cursors = Vec::from_iter(
                part?.lists_of(at..at + 1).iter().map(|it| (it, it.postings.cursor())),
            );
            Some((
                &self.terms[at],
                ask(&mut cursors, row.ordinal)?,
                self.damping(part?, row.ordinal),
            ))
        })
    }

    #[inline(always)]
    fn damping(&self, part: &Part<'_>, ordinal: u32) -> f64 {
        let of = |&(lengths, origin, weight): &(&[zerocopy::little_endian::U32], u32, f64)| {
            weight * f64::from(lengths[(ordinal - origin) as usize].get())
        };
        let length = if let [only] = &part.lengths[..] {
            of(only)
        } else {
            part.lengths.iter().map(of).sum()
        };
        K1 * (1.0 - B) + self.length_factor * length
    }
}

#[inline(always)]
fn ask(cursors: &mut [(&List<'_>, Cursor<'_>)], ordinal: u32) -> Option<Frequencies> {
    if let [(list, cursor)] = cursors {
        return cursor.frequency_in(ordinal - list.origin).map(|frequency| list.alone(frequency));
    }
    let mut frequencies = [0.0; 2];
    for (list, cursor) in cursors {
        if let Some(frequency) = cursor.frequency_in(ordinal - list.origin) {
            frequencies[usize::from(list.is_further)] += list.weight * f64::from(frequency);
        }
    }
    (frequencies != [0.0; 2]).then_some(frequencies)
}

impl Term {
    #[inline(always)]
    fn share(&self, [nearest, all]: Frequencies, damping: f64) -> f64 {
        match nearest > 0.0 {
            true => self.weight * nearest / (nearest + damping) + self.further_weight,
            false => self.further_weight * all / (all + damping),
        }
    }
}

impl List<'_> {
    #[inline(always)]
    fn alone(&self, frequency: u32) -> Frequencies {
        let weighted = self.weight * f64::from(frequency);
        if self.is_further { [0.0, weighted] } else { [weighted, 0.0] }
    }
}

impl Part<'_> {
    #[inline]
    fn document(&self, ordinal: u32) -> Document {
        Document { layer: self.layer as u32, ordinal }
    }

    /// The bits of its own rows that are among `matches`, from its origin on.
    fn words(&self, matches: &Matches<'_>) -> Vec<usize> {
        let (start, end) = (self.ordinals.start, self.ordinals.end);
        let (all, count) = (
            matches.bits[self.layer].as_slice(),
            (end - origin(&self.ordinals)).div_ceil(WORD_BITS) as usize,
        );
        let all = all.get((start / WORD_BITS) as usize..).unwrap_or_default();
        let mut words = all[..count.min(all.len())].to_vec();
        words.first_mut().into_iter().for_each(|word| *word &= !0 << (start % WORD_BITS));
        words
            .get_mut(count - 1)
            .into_iter()
            .for_each(|word| *word &= !0 >> (end.wrapping_neg() % WORD_BITS));
        words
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
