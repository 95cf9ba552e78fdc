//! Scores rows by BM25. A score adds its terms in an order that depends on nothing but the snapshot.
//!
//! Terms are taken rarest first, and a document is scored when its rarest term is. That asks the
//! commoner terms about it, unless even their peaks could not lift it to the best so far. Spans of
//! documents for which that is known from the term's own peak are skipped. The search ends once it
//! is true of a document with all the remaining terms, so the commonest ones are only ever asked about.
//!
//! While many terms remain that could bring a hit, asking each about every document would cost more
//! than reading them. So those are added up instead, a window of documents at a time (as in MAXSCORE).
//! The other terms are then asked one by one, each about the documents that are still in the running.

use std::{mem, ops::Range};

use esker_model::{TermShare, crew::Slice};
use fixedbitset::FixedBitSet;

use super::{
    plan::{B, Frequencies, K1, List, Part, Term, TextSearch},
    sums::Sums,
};
use crate::{
    Document, Hit, Matches, Read, Work,
    metadata::{Cursor, Peak},
    search::Top,
    segment::{WORD_BITS, origin},
    sift::sift,
    simd::prefetch,
};

/// The documents whose scores are added up together. Their sums stay in the cache.
const WINDOW: u32 = 1 << 12;

/// With no more terms that could bring a hit, asking them is always cheaper than adding them up.
const FEW_TERMS: usize = 2;
/// So many questions are worth asking for the floor that the rarest terms give.
const FEW_QUESTIONS: usize = 4000;

/// How far a search has got in its slice of one part.
struct Walk<'s, 'a> {
    part: &'s Part<'a>,
    ordinals: Range<u32>,
    unscored: Unscored<'s>,
    tails: Vec<f64>,
}

impl Walk<'_, '_> {
    /// A document that has none of so many rarest terms cannot reach `floor`.
    #[inline]
    fn essential(&self, floor: f64) -> usize {
        self.tails[..self.tails.len() - 1].partition_point(|&tail| tail >= floor)
    }
}

trait Collector {
    /// It has no use for a lower score.
    fn floor(&self) -> f64;

    fn collect(&mut self, document: Document, score: f32);
}

impl Collector for Top {
    /// Nothing below this rounds to a score that ties with the least of the best.
    #[inline]
    fn floor(&self) -> f64 {
        f64::from(Top::floor(self)) * (1.0 - f64::from(f32::EPSILON))
    }

    #[inline]
    fn collect(&mut self, document: Document, score: f32) {
        self.offer(score, document);
    }
}

struct Every<F>(F);

impl<F: FnMut(Document, f32)> Collector for Every<F> {
    fn floor(&self) -> f64 {
        f64::NEG_INFINITY
    }

    fn collect(&mut self, document: Document, score: f32) {
        self.0(document, score);
    }
}

impl<'a> TextSearch<'a> {
    pub fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<Vec<Hit<'a>>> {
        let mut matches = matches.clone();
        self.constrain(&mut matches)?;
        let all = self.parts.iter().flat_map(|part| part.lists_of(0..self.scoring));
        let work = Work::ScoredPostings { count: all.map(|it| it.postings.len()).sum(), terms: 0 };
        let top = matches.split((work, depth), |matches, slice| {
            let (mut top, mut walks) = (Top::new(depth), self.walks(matches, slice));
            if let Some(first) = self.rank_by_term(&mut walks, &mut top, matches)? {
                self.add_up(&mut walks, first, &mut top, matches)?;
            }
            Ok(top)
        });
        top?.into_hits(&matches)
    }

    /// Visits every row that matches, in order.
    pub fn for_each_score(
        &self,
        matches: &Matches<'a>,
        visit: impl FnMut(Document, f32),
    ) -> Read<()> {
        let mut matches = matches.clone();
        self.constrain(&mut matches)?;
        self.add_up(&mut self.walks(&matches, Slice::WHOLE), 0, &mut Every(visit), &matches)
    }

    fn walks<'s>(&'s self, matches: &'s Matches<'_>, slice: Slice) -> Vec<Walk<'s, 'a>> {
        let walk = |part| Walk {
            part,
            ordinals: Part::slice(part, slice),
            unscored: Unscored::new(part, matches),
            tails: self.tails(part),
        };
        self.parts.iter().map(walk).collect()
    }

    /// Gives the term from which on it is better to add up, if any is.
    fn rank_by_term(
        &self,
        walks: &mut [Walk<'_, 'a>],
        top: &mut Top,
        matches: &Matches<'_>,
    ) -> Read<Option<usize>> {
        if self.only_denies() {
            return Ok(Some(0));
        }
        // A document that has not been met by then lacks a term that it needs.
        let leading =
            self.terms.iter().position(|it| it.is_required).map_or(self.scoring, |it| it + 1);
        let mut questions = 0;
        for term in 0..leading {
            let floor = Collector::floor(top);
            let essential =
                walks.iter().map(|it| it.essential(floor).min(leading).saturating_sub(term));
            let others = essential.max().unwrap_or_default().saturating_sub(1);
            let lists = walks.iter().flat_map(|it| it.part.lists_of(term..term + 1));
            questions += others * lists.map(|it| it.postings.len()).sum::<usize>();
            if others > FEW_TERMS && questions > FEW_QUESTIONS {
                return Ok(Some(term));
            }
            walks.iter_mut().try_for_each(|walk| self.rank_term(term, walk, top, matches))?;
        }
        Ok(None)
    }

    /// Scores the documents whose rarest term this is.
    fn rank_term(
        &self,
        term: usize,
        walk: &mut Walk<'_, 'a>,
        top: &mut Top,
        matches: &Matches<'_>,
    ) -> Read<()> {
        let Walk { part, ordinals, unscored, tails } = walk;
        let (own, mut hopeful) = (part.lists_of(term..term + 1), Vec::new());
        // A term with one list need not be asked what that list has just told.
        let asked = term + usize::from(own.len() == 1);
        for list in own {
            if tails[term] < Collector::floor(top) {
                break;
            }
            let reach = |peak| {
                if asked > term {
                    self.ceiling(term, list, peak) + tails[asked]
                } else {
                    tails[term]
                }
            };
            let spans =
                list.postings.peaks.spans(ordinals.start - list.origin..ordinals.end - list.origin);
            let spans = spans.map(|(span, peak)| (span, reach(peak), peak));
            let mut spans = Vec::from_iter(spans.filter(|it| it.1 >= Collector::floor(top)));
            let mut cursors = part.cursors(asked..self.scoring);
            // The best spans raise the floor soonest, but cursors only go forward.
            if cursors.is_empty() {
                matches.meter.spend(Work::Ranked(spans.len()))?;
                spans.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
            }
            for (span, most, peak) in spans {
                // A later term may meet a skipped document, but scores it lower still.
                if most < Collector::floor(top) {
                    continue;
                }
                // The length of a document is a cache miss away, and most have the term too seldom.
                let is_hopeless =
                    |&frequency: &u8| reach(Peak { frequency, ..peak }) < Collector::floor(top);
                let too_few = (1..peak.frequency).take_while(is_hopeless).count() as u32;
                let mut count = 0;
                list.postings.cursor().for_each_in(span, |document, frequency| {
                    let ordinal = list.origin + document;
                    count += 1;
                    if frequency > too_few && unscored.take(ordinal) {
                        part.prefetch_lengths(ordinal..ordinal + 1);
                        hopeful.push((ordinal, frequency));
                    }
                });
                for (ordinal, frequency) in hopeful.drain(..) {
                    let damping = self.damping(part, ordinal);
                    let share = || self.terms[term].share(list.alone(frequency), damping);
                    let known = (asked, if asked > term { share() } else { 0.0 });
                    let (row, bar) = ((ordinal, damping), (Collector::floor(top), &mut count));
                    let score = self.finish((part, tails), row, known, &mut cursors, bar);
                    score.into_iter().for_each(|it| top.offer(it, part.document(ordinal)));
                }
                matches.meter.spend(Work::ScoredPostings { count, terms: 4 })?;
            }
        }
        Ok(())
    }

    /// For each term that scores and for the end, the most that it and those after it add in a part.
    fn tails(&self, part: &Part<'a>) -> Vec<f64> {
        let mut tails = vec![0.0; self.scoring + 1];
        for (at, term) in self.terms[..self.scoring].iter().enumerate().rev() {
            tails[at] = tails[at + 1]
                + match part.lists_of(at..at + 1) {
                    [] => 0.0,
                    [only] => self.ceiling(at, only, only.postings.peaks.all),
                    _ => term.weight + term.further_weight,
                };
        }
        tails
    }

    /// The most that a term with only this list adds under a peak. A share grows with the frequency
    /// and shrinks with the spacing, and other fields only lengthen a document.
    #[inline]
    fn ceiling(&self, term: usize, list: &List<'_>, Peak { frequency, spacing }: Peak) -> f64 {
        let frequency = match frequency {
            _ if list.is_further => 1,
            u8::MAX => u32::MAX,
            some => some.into(),
        };
        let length = list.weight * f64::from(spacing) * f64::from(frequency);
        self.terms[term].share(list.alone(frequency), K1 * (1.0 - B) + self.length_factor * length)
    }

    /// Adds to `score` the terms from `first` on, which `cursors` are for. `None` if the row lacks one
    /// that it needs, or cannot reach `floor`.
    #[inline(always)]
    fn finish(
        &self,
        (part, tails): (&Part<'a>, &[f64]),
        (ordinal, damping): (u32, f64),
        (first, mut score): (usize, f64),
        mut cursors: &mut [(&List<'a>, Cursor<'a>)],
        (floor, questions): (f64, &mut usize),
    ) -> Option<f32> {
        let terms = self.terms[first..self.scoring]
            .iter()
            .zip(&tails[first..])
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

    /// Scores the documents that have no term before `first`, in order. It adds their terms in the
    /// same order as [`rank_term`](Self::rank_term), and so gives the same scores.
    fn add_up(
        &self,
        walks: &mut [Walk<'_, 'a>],
        first: usize,
        out: &mut impl Collector,
        matches: &Matches<'_>,
    ) -> Read<()> {
        if self.only_denies() {
            // It has no postings, and so is never split.
            matches.meter.spend(Work::Ranked(matches.count() as usize))?;
            matches.documents().for_each(|document| out.collect(document, 0.0));
            return Ok(());
        }
        let longest = walks.iter().map(|it| it.ordinals.len()).max().unwrap_or_default();
        let (mut sums, mut running, mut count) =
            (Sums::new(longest.min(WINDOW as usize)), Vec::new(), 0);
        for walk in walks {
            let (part, mut cursors) = (walk.part, walk.part.cursors(0..self.scoring));
            for start in walk.ordinals.clone().step_by(WINDOW as usize) {
                let (window, floor) = (start..walk.ordinals.end.min(start + WINDOW), out.floor());
                // Terms after one that is required bring no documents of their own.
                let required = self.terms.iter().position(|it| it.is_required);
                let essential =
                    walk.essential(floor).min(required.map_or(usize::MAX, |it| it + 1)).max(first);
                // Where a window has had many documents, the next will read most lines of its lengths.
                if mem::take(&mut count) > window.len() / 16 {
                    part.prefetch_lengths(window.clone());
                }
                for term in first..essential {
                    let own = &mut cursors[part.bounds[term]..part.bounds[term + 1]];
                    count +=
                        1 + sums.add(&self.terms[term], own, &window, |it| self.damping(part, it));
                }
                sums.drain(start, &mut running);
                for term in essential..self.scoring {
                    sift(&mut running, |it| it.1 + walk.tails[term] >= floor);
                    count += running.len();
                    let own = &mut cursors[part.bounds[term]..part.bounds[term + 1]];
                    self.ask_all(&self.terms[term], (part, own), &mut running);
                }
                for &(ordinal, score) in running.iter().filter(|it| it.1 >= floor) {
                    if walk.unscored.take(ordinal) {
                        out.collect(part.document(ordinal), score as f32);
                    }
                }
                matches.meter.spend(Work::ScoredPostings { count, terms: 2 })?;
            }
        }
        Ok(())
    }

    /// Adds a term to the scores of some rows, and drops those that lack it if it is required.
    #[inline]
    fn ask_all(
        &self,
        term: &Term,
        (part, cursors): (&Part<'a>, &mut [(&List<'a>, Cursor<'a>)]),
        rows: &mut Vec<(u32, f64)>,
    ) {
        sift(rows, |(ordinal, score)| {
            let share =
                ask(cursors, *ordinal).map(|it| term.share(it, self.damping(part, *ordinal)));
            *score += share.unwrap_or_default();
            share.is_some() || !term.is_required
        });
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
        (0..self.scoring).filter_map(move |at| {
            let mut cursors = part?.cursors(at..at + 1);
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
            list.add_to(&mut frequencies, frequency);
        }
    }
    (frequencies != [0.0; 2]).then_some(frequencies)
}

impl<'a> Part<'a> {
    fn cursors(&self, terms: Range<usize>) -> Vec<(&List<'a>, Cursor<'a>)> {
        self.lists_of(terms).iter().map(|it| (it, it.postings.cursor())).collect()
    }

    #[inline]
    fn document(&self, ordinal: u32) -> Document {
        Document { layer: self.layer as u32, ordinal }
    }

    #[inline]
    fn prefetch_lengths(&self, ordinals: Range<u32>) {
        for &(lengths, origin, _) in &self.lengths {
            let own = (ordinals.start - origin) as usize..(ordinals.end - origin) as usize;
            prefetch(lengths.get(own).unwrap_or_default());
        }
    }

    /// It starts at a word of the bitmaps.
    #[inline]
    fn slice(&self, slice: Slice) -> Range<u32> {
        slice.of(origin(&self.ordinals)..self.ordinals.end, WORD_BITS)
    }
}

/// The rows of a part that match, less those that have been scored.
struct Unscored<'m> {
    matching: &'m FixedBitSet,
    ordinals: Range<u32>,
    /// From the first ordinal on. Empty if there is only one list, which has each row once.
    scored: FixedBitSet,
}

impl<'m> Unscored<'m> {
    fn new(part: &Part<'_>, matches: &'m Matches<'_>) -> Self {
        let ordinals = part.ordinals.clone();
        let scored =
            FixedBitSet::with_capacity(if part.lists.len() > 1 { ordinals.len() } else { 0 });
        Self { matching: &matches.bits[part.layer], ordinals, scored }
    }

    /// Says whether the row was among them.
    #[inline]
    fn take(&mut self, ordinal: u32) -> bool {
        self.ordinals.contains(&ordinal)
            && self.matching.contains(ordinal as usize)
            && (self.scored.is_empty()
                || !self.scored.put((ordinal - self.ordinals.start) as usize))
    }
}
