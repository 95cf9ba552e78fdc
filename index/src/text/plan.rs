//! A text query at one snapshot: its terms with their weights, and the rows that it matches.
//!
//! The fields count as one text, in which a field's frequencies and length are multiplied by its
//! weight (BM25F). All statistics are counted over the live rows alone. So a score is the same wherever
//! the rows lie, and whatever dead versions lie beside them.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::{
    lists::{Arena, Resolved, Source, Sources},
    query::ParsedQuery,
    syntax::Occur,
};
use crate::{Matches, Read, Work, metadata::Postings, segment::WORD_BITS};

pub const K1: f64 = 1.2;
pub const B: f64 = 0.75;
/// The part of its weight that a word has through a worse spelling than some document has.
const FURTHER_SPELLING: f64 = 0.2;

pub struct TextSearch<'a> {
    pub(super) query: ParsedQuery,
    /// Those that score, rarest first, and after them those that a row must not have.
    pub(super) terms: Vec<Term>,
    /// How many of them score.
    pub(super) scoring: usize,
    /// `K1 * B` over the mean length.
    pub(super) length_factor: f64,
    pub(super) parts: Vec<Part<'a>>,
    pub(super) corrections: Vec<(usize, String)>,
    min_terms: usize,
}

pub(super) struct Term {
    pub clause: usize,
    /// What its nearest spellings add to a score as their frequency grows without end.
    pub weight: f64,
    /// The same for the others. A row with a nearest one gets all of this too, and so ranks higher.
    pub further_weight: f64,
    pub is_required: bool,
    pub is_exact: bool,
    pub documents: u64,
}

/// Ordinals of one layer, within which each field has one segment or none.
pub(super) struct Part<'a> {
    pub layer: usize,
    pub ordinals: Range<u32>,
    /// Of each field, with its segment's origin and its weight.
    pub lengths: SmallVec<[(&'a [U32], u32, f64); 2]>,
    /// Term by term.
    pub lists: Vec<List<'a>>,
    /// Where each term's lists start, and where the last one's end.
    pub bounds: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    pub postings: Postings<'a>,
    pub origin: u32,
    pub weight: f64,
    pub is_further: bool,
}

impl<'a> TextSearch<'a> {
    /// `matches` gives only the snapshot: the statistics do not depend on any filter.
    pub fn new(matches: &Matches<'a>, query: ParsedQuery, arena: &'a Arena) -> Read<Self> {
        let sources = Sources::open(matches, &query, arena)?;
        let (documents, length) = totals(matches, &query, &sources.all)?;
        let weight = |holders: u64| {
            (K1 + 1.0) * ((documents - holders as f64 + 0.5) / (holders as f64 + 0.5)).ln_1p()
        };

        let (mut terms, mut corrections) = (Vec::new(), Vec::new());
        for (place, clause) in query.clauses.iter().enumerate() {
            let mut resolved = sources.resolve(clause)?;
            let (documents, is_required) = (resolved.nearest.1, clause.occur == Occur::Must);
            let further_weight =
                resolved.all.as_ref().map_or(0.0, |it| FURTHER_SPELLING * weight(it.1));
            // That a few documents happen to have the start of a word does not make the word rare.
            let holders = resolved.all.as_ref().filter(|_| clause.is_prefix && resolved.is_exact);
            let holders = holders.map_or(documents, |it| it.1);
            corrections.append(&mut resolved.corrections);
            // What a document is likened by, it has itself.
            if is_required
                || documents > query.most_terms.is_some().into()
                || clause.occur == Occur::MustNot
            {
                let is_exact = resolved.is_exact;
                terms.push((
                    Term {
                        clause: place,
                        weight: weight(holders),
                        further_weight,
                        is_required,
                        is_exact,
                        documents: holders,
                    },
                    resolved,
                ));
            }
        }
        if let Some(most) = query.most_terms {
            let worth = |term: &Term| term.weight * query.clauses[term.clause].repeats as f64;
            terms.sort_by(|a, b| worth(&b.0).total_cmp(&worth(&a.0)));
            terms.truncate(most);
        }
        let is_denied = |term: &Term| query.clauses[term.clause].occur == Occur::MustNot;
        terms.sort_by_key(|(term, lists)| {
            (is_denied(term), lists.all.as_ref().map_or(term.documents, |it| it.1))
        });

        let (terms, lists): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        let scoring = terms.partition_point(|it| !is_denied(it));
        let parts = parts(&query, &sources.all, &lists)?;
        let min_terms = query
            .min_terms
            .min(query.clauses.iter().filter(|it| it.occur != Occur::MustNot).count());
        let length_factor = K1 * B * documents / if length > 0.0 { length } else { 1.0 };
        Ok(Self { query, terms, scoring, length_factor, parts, corrections, min_terms })
    }

    /// Keeps the rows that match.
    pub fn narrow(&self, matches: &mut Matches<'a>) -> Read<()> {
        self.constrain(matches)?;
        let mut required =
            (0..self.scoring).filter(|&term| self.terms[term].is_required).peekable();
        let meter = matches.meter;
        if required.peek().is_none() && !self.only_denies() {
            return matches.retain_marked(|layer, marked| {
                meter.spend(self.mark(0..self.scoring, layer, marked))
            });
        }
        required.try_for_each(|term| {
            matches.retain_marked(|layer, marked| {
                meter.spend(self.mark(term..term + 1, layer, marked))
            })
        })
    }

    /// A query such as `-draft` matches all that is left, with a score of zero.
    pub(super) fn only_denies(&self) -> bool {
        !self.terms.is_empty() && self.query.clauses.iter().all(|it| it.occur == Occur::MustNot)
    }

    /// Applies what scoring does not: the terms that a row must not have, and how many it must.
    pub(super) fn constrain(&self, matches: &mut Matches<'a>) -> Read<()> {
        let (meter, scoring) = (matches.meter, self.scoring);
        if scoring < self.terms.len() {
            matches.retain_marked(|layer, marked| {
                meter.spend(self.mark(scoring..self.terms.len(), layer, marked))?;
                marked.toggle_range(..);
                Ok(())
            })?;
        }
        if self.min_terms <= 1 {
            return Ok(());
        }
        matches.retain_marked(|layer, marked| {
            let mut counts = vec![0u16; marked.len()];
            for term in 0..scoring {
                meter.spend(self.mark(term..term + 1, layer, marked))?;
                meter.spend(Work::Postings(marked.count_ones(..)))?;
                marked
                    .ones()
                    .take_while(|&it| it < marked.len())
                    .for_each(|ordinal| counts[ordinal] += 1);
                marked.clear();
            }
            marked.extend(
                (0..counts.len()).filter(|&ordinal| usize::from(counts[ordinal]) >= self.min_terms),
            );
            Ok(())
        })
    }

    /// Sets the bits of the rows that have any of these terms.
    fn mark(&self, terms: Range<usize>, layer: usize, marked: &mut FixedBitSet) -> Work {
        let lists = self
            .parts
            .iter()
            .filter(|part| part.layer == layer)
            .flat_map(|part| part.lists_of(terms.clone()));
        let mark = |list: &List<'_>| {
            list.postings.mark(
                marked
                    .as_mut_slice()
                    .get_mut((list.origin / WORD_BITS) as usize..)
                    .unwrap_or_default(),
            )
        };
        Work::Postings(lists.map(mark).sum())
    }
}

/// Of a term in a row: its nearest spellings, and all of them.
pub(super) type Frequencies = [f64; 2];

impl Term {
    #[inline(always)]
    pub fn share(&self, [nearest, all]: Frequencies, damping: f64) -> f64 {
        match nearest > 0.0 {
            true => self.weight * nearest / (nearest + damping) + self.further_weight,
            false => self.further_weight * all / (all + damping),
        }
    }
}

impl List<'_> {
    /// A further spelling counts once, however often a row has it.
    #[inline(always)]
    pub fn alone(&self, frequency: u32) -> Frequencies {
        if self.is_further { [0.0, self.weight] } else { [self.weight * f64::from(frequency), 0.0] }
    }

    #[inline(always)]
    pub fn add_to(&self, [nearest, all]: &mut Frequencies, frequency: u32) {
        let own = self.alone(frequency);
        (*nearest, *all) = (*nearest + own[0], *all + own[1]);
    }
}

impl<'a> Part<'a> {
    #[inline]
    pub fn lists_of(&self, terms: Range<usize>) -> &[List<'a>] {
        &self.lists[self.bounds[terms.start]..self.bounds[terms.end]]
    }
}

/// The live documents that have any of the fields, and their weighted length.
fn totals(matches: &Matches<'_>, query: &ParsedQuery, sources: &[Source<'_>]) -> Read<(f64, f64)> {
    let (mut documents, mut lengths) = (0, vec![0; query.fields.len()]);
    let ids = Vec::from_iter(query.fields.iter().map(|it| it.field.index()));
    for sources in sources.chunk_by(|a, b| a.layer == b.layer) {
        let indexes = sources.iter().map(|it| (it.field, &it.index));
        let totals =
            matches.layers[sources[0].layer].live.text_totals(&ids, indexes, matches.meter)?;
        documents += totals.documents;
        lengths.iter_mut().zip(&totals.terms).for_each(|(length, terms)| *length += terms);
    }
    Ok((
        documents as f64,
        lengths.iter().zip(&query.fields).map(|(&length, it)| length as f64 * it.weight).sum(),
    ))
}

fn parts<'a>(
    query: &ParsedQuery,
    sources: &[Source<'a>],
    terms: &[Resolved<'a>],
) -> Read<Vec<Part<'a>>> {
    let ends = sources.iter().flat_map(|it| {
        [it.index.segment.ordinals.start, it.index.segment.ordinals.end].map(|end| (it.layer, end))
    });
    let (mut ends, mut parts) = (Vec::from_iter(ends), Vec::new());
    ends.sort_unstable();
    ends.dedup();
    for &[(layer, start), (_, end)] in ends.array_windows() {
        let covers = |it: &(usize, &Source<'a>)| {
            it.1.layer == layer && it.1.index.segment.ordinals.contains(&start)
        };
        let own = SmallVec::<[_; 4]>::from_iter(sources.iter().enumerate().filter(covers));
        if own.is_empty() {
            continue;
        }
        let (lists, bounds) =
            (Vec::with_capacity(terms.len() * own.len()), Vec::with_capacity(terms.len() + 1));
        let mut part =
            Part { layer, ordinals: start..end, lengths: SmallVec::new(), lists, bounds };
        for (_, source) in &own {
            part.lengths.push((
                source.index.lengths()?.0,
                source.index.segment.origin(),
                query.fields[source.field].weight,
            ));
        }
        for Resolved { nearest, all, .. } in terms {
            part.bounds.push(part.lists.len());
            for (lists, is_further) in
                [(nearest, false)].into_iter().chain(all.iter().map(|it| (it, true)))
            {
                for (&(at, _), &(_, origin, weight)) in own.iter().zip(&part.lengths) {
                    part.lists.extend(lists.0[at].map(|postings| List {
                        postings,
                        origin,
                        weight,
                        is_further,
                    }));
                }
            }
        }
        part.bounds.push(part.lists.len());
        parts.push(part);
    }
    Ok(parts)
}
