//! The lists of documents that a clause stands for, segment by segment.
//!
//! A phrase, or a word with several spellings, gets a list that is made for the search. It looks like
//! any term's, so scoring need not know.

use std::{collections::BTreeMap, mem, ops::Range};

use esker_model::{Phrase, limits};
use fixedbitset::FixedBitSet;
use zerocopy::IntoBytes;

use super::{
    phrase::{self, PhraseTerm},
    query::{Clause, Form, ParsedQuery},
    typos::Fuzzy,
};
use crate::{
    Heap, Matches, Read, Work,
    layout::array,
    metadata::{FieldIndex, Posting, Postings, PostingsWriter, SURFACE_MARK},
    scratch::Scratch,
    segment::{WORD_BITS, ones},
    simd,
};

/// Holds the lists that are made for one search.
#[derive(Default)]
pub struct Arena(boxcar::Vec<Scratch<u8>>);

/// One segment of one of the query's fields.
pub struct Source<'a> {
    pub layer: usize,
    pub field: usize,
    pub index: FieldIndex<'a>,
    is_all_live: bool,
}

/// By source.
pub type Lists<'a> = Vec<Option<Postings<'a>>>;

/// By source, the lists of several spellings.
type Spellings<'a> = Vec<Vec<Postings<'a>>>;

pub struct Resolved<'a> {
    /// The nearest spellings that any document has, and how many have them.
    pub nearest: (Lists<'a>, u64),
    /// Whether those are the clause's own.
    pub is_exact: bool,
    /// The same for all its spellings, if that is more documents. Their frequencies mean nothing.
    pub all: Option<(Lists<'a>, u64)>,
    /// The terms that its typos lead to, each with its field.
    pub corrections: Vec<(usize, String)>,
}

pub struct Sources<'m, 'a> {
    matches: &'m Matches<'a>,
    query: &'m ParsedQuery,
    arena: &'a Arena,
    /// Layer by layer.
    pub all: Vec<Source<'a>>,
}

impl<'m, 'a> Sources<'m, 'a> {
    pub fn open(matches: &'m Matches<'a>, query: &'m ParsedQuery, arena: &'a Arena) -> Read<Self> {
        let mut all = Vec::new();
        for (layer, it) in matches.layers.iter().enumerate() {
            for (field, searched) in query.fields.iter().enumerate() {
                for index in it.field(searched.field.index(), it.live.bits(), matches.meter)? {
                    let is_all_live = it.live.contains_all(index.segment.ordinals.clone());
                    all.push(Source { layer, field, index, is_all_live });
                }
            }
        }
        Ok(Self { matches, query, arena, all })
    }

    pub fn resolve(&self, clause: &Clause) -> Read<Resolved<'a>> {
        let mut spellings = self.spellings(clause, |source, form, found| {
            for phrase in &form.phrases {
                found.extend(self.phrase(source, phrase)?);
            }
            for whole in &form.wholes {
                found.extend(self.lists_at(source, self.starting_with(source, whole)?)?);
            }
            Ok(())
        })?;
        let (mut nearest, mut corrections) = (self.unite(&mut spellings, Self::union)?, Vec::new());
        let further = match (clause.is_prefix, clause.edits) {
            (true, _) => self.completions(clause)?,
            (false, 0) => Vec::new(),
            (false, _) => self.corrected(clause, &mut corrections)?,
        };
        let (is_exact, mut has_more) = (nearest.1 > 0, false);
        for level in further.into_iter().filter(|level| level.iter().any(|it| !it.is_empty())) {
            for (all, more) in spellings.iter_mut().zip(level) {
                let fewer = mem::replace(all, more);
                all.extend(fewer);
            }
            match nearest.1 {
                0 => nearest = self.unite(&mut spellings, Self::union)?,
                _ => has_more = true,
            }
        }
        let all = has_more.then(|| self.unite(&mut spellings, Self::holders)).transpose()?;
        Ok(Resolved { is_exact, all: all.filter(|it| it.1 > nearest.1), nearest, corrections })
    }

    /// Leaves each source one list at most. Gives those, and how many documents they have.
    fn unite(
        &self,
        spellings: &mut Spellings<'a>,
        union: impl Fn(&Self, &Source<'a>, &[Postings<'a>]) -> Read<Option<Postings<'a>>>,
    ) -> Read<(Lists<'a>, u64)> {
        let unite = |(source, lists): (_, &mut Vec<_>)| {
            let union = union(self, source, lists)?;
            lists.splice(.., union);
            Ok(union)
        };
        let lists = self.all.iter().zip(spellings).map(unite).collect::<Read<Lists<'a>>>()?;
        self.count(&lists).map(|count| (lists, count))
    }

    /// The words that start with a clause, and then with one edit of it, and with two.
    fn completions(&self, clause: &Clause) -> Read<Vec<Spellings<'a>>> {
        let mut levels = vec![vec![Vec::new(); self.all.len()]; 1 + usize::from(clause.edits)];
        for (at, source) in self.all.iter().enumerate() {
            let Some(Form { surface, .. }) = clause.form(source) else { continue };
            if clause.edits == 0 {
                levels[0][at] = self.lists_at(source, self.starting_with(source, surface)?)?;
                continue;
            }
            let found = self.near(source, &Fuzzy::new(surface, clause.edits, true))?;
            for (edits, level) in (0..).zip(&mut levels) {
                let places = found.iter().filter(|it| it.1 == edits).map(|it| it.0.clone());
                level[at] = self.lists_at(source, places)?;
            }
        }
        Ok(levels)
    }

    /// The places of such terms, and of such words that are not their own stems.
    fn starting_with(&self, source: &Source<'a>, start: &str) -> Read<[Range<usize>; 2]> {
        self.matches.meter.spend(Work::DictionarySeeks(4))?;
        let marked = [&[SURFACE_MARK], start.as_bytes()].concat();
        Ok([source.index.starting_with(&marked[1..])?, source.index.starting_with(&marked)?])
    }

    fn lists_at(
        &self,
        source: &Source<'a>,
        places: impl IntoIterator<Item = Range<usize>>,
    ) -> Read<Vec<Postings<'a>>> {
        let mut lists = Vec::new();
        for places in places {
            self.matches.meter.spend(Work::FacetValues(places.len()))?;
            lists.reserve(places.len());
            for place in places {
                lists.push(source.index.postings_at(place)?);
            }
        }
        Ok(lists)
    }

    /// The terms of the words within one edit, and within two. Only a word that a live document has
    /// counts, so they are the same whatever dead versions the segments hold.
    fn corrected(
        &self,
        clause: &Clause,
        corrections: &mut Vec<(usize, String)>,
    ) -> Read<Vec<Spellings<'a>>> {
        let mut terms = BTreeMap::new();
        for source in &self.all {
            let Some(form) = clause.form(source) else { continue };
            for (places, edits) in
                self.near(source, &Fuzzy::new(&form.surface, clause.edits, false))?
            {
                if self.count_in(source, source.index.postings_at(places.start)?)? > 0 {
                    let name = String::from_utf8_lossy(source.index.name(places.start)?);
                    let term = match name.strip_prefix(char::from(SURFACE_MARK)) {
                        Some(word) => {
                            self.query.fields[source.field].analyzer.stem(word).into_owned()
                        }
                        None => name.into_owned(),
                    };
                    let least = terms.entry((term, source.field)).or_insert(edits.max(1));
                    *least = edits.clamp(1, *least);
                }
            }
        }
        let mut terms = Vec::from_iter(terms);
        terms.sort_by_key(|it| it.1);
        terms.truncate(limits::MAX_CORRECTIONS);
        corrections.extend(terms.iter().map(|((term, field), _)| (*field, term.clone())));
        let level = |edits| {
            self.spellings(clause, |source, _, found| {
                for ((term, _), _) in
                    terms.iter().filter(|it| (it.0.1, it.1) == (source.field, edits))
                {
                    self.matches.meter.spend(Work::DictionarySeeks(1))?;
                    found.extend(source.index.postings(term.as_bytes())?);
                }
                Ok(())
            })
        };
        (1..=clause.edits).map(level).collect()
    }

    fn near(&self, source: &Source<'a>, fuzzy: &Fuzzy) -> Read<Vec<(Range<usize>, u8)>> {
        let mut found = Vec::new();
        let nodes =
            fuzzy.search(&source.index.names()?, source.index.count(), &mut |places, edits| {
                found.push((places, edits))
            });
        self.matches.meter.spend(Work::CacheMisses(nodes)).map(|()| found)
    }

    fn spellings(
        &self,
        clause: &Clause,
        find: impl Fn(&Source<'a>, &Form, &mut Vec<Postings<'a>>) -> Read<()>,
    ) -> Read<Spellings<'a>> {
        let lists = |source| {
            let mut found = Vec::new();
            clause.form(source).into_iter().try_for_each(|form| find(source, form, &mut found))?;
            Ok(found)
        };
        self.all.iter().map(lists).collect()
    }

    fn phrase(&self, source: &Source<'a>, phrase: &Phrase) -> Read<Option<Postings<'a>>> {
        let meter = self.matches.meter;
        meter.spend(Work::DictionarySeeks(phrase.len()))?;
        if let [(_, term)] = &phrase[..] {
            return source.index.postings(term.as_bytes());
        }
        let mut terms = Vec::new();
        for (offset, term) in phrase {
            let Some(place) = source.index.find(term.as_bytes())? else { return Ok(None) };
            let (postings, positions) = source.index.positions_at(place)?;
            terms.push(PhraseTerm { offset: *offset, postings, positions });
        }
        terms.sort_by_key(|it| it.postings.len());
        let (rarest, others) = terms.split_first().expect("a phrase is not empty");
        meter.spend(Work::ScoredPostings {
            count: rarest.postings.len(),
            terms: 12 * others.len(),
        })?;
        let live = source.index.segment.words_of(self.matches.layers[source.layer].live.bits());
        self.make(source, phrase::occurrences(rarest, others, live))
    }

    /// A document's frequency is that of the spelling which it has most often.
    fn union(&self, source: &Source<'a>, lists: &[Postings<'a>]) -> Read<Option<Postings<'a>>> {
        if let [] | [_] = lists {
            return Ok(lists.first().copied());
        }
        let (count, documents) = (
            lists.iter().map(|it| it.len()).sum(),
            source.index.segment.word_count() * WORD_BITS as usize,
        );
        self.matches.meter.spend(Work::ScoredPostings { count, terms: 8 })?;
        let mut all = Vec::with_capacity(documents.min(count));
        if count > documents / 128 {
            let (mut frequencies, mut marked) =
                (vec![0; documents], vec![0; documents / WORD_BITS as usize]);
            for list in lists {
                list.mark(&mut marked);
                list.for_each(|it, frequency| {
                    frequencies[it as usize] = frequency.max(frequencies[it as usize])
                });
            }
            ones(marked.into_iter())
                .for_each(|it| all.push(Posting::new(it, frequencies[it as usize])));
        } else {
            lists.iter().for_each(|list| {
                list.for_each(|it, frequency| all.push(Posting::new(it, frequency)))
            });
            all.sort_unstable_by_key(|it| u64::from(it.document) << 32 | u64::from(!it.frequency));
            all.dedup_by_key(|it| it.document);
        }
        self.make(source, all)
    }

    /// As [`union`](Self::union), and much quicker for common words, since it keeps no frequencies.
    fn holders(&self, source: &Source<'a>, lists: &[Postings<'a>]) -> Read<Option<Postings<'a>>> {
        let (count, words) =
            (lists.iter().map(|it| it.len()).sum::<usize>(), source.index.segment.word_count());
        if lists.len() <= 1 || count <= words / 2 {
            return self.union(source, lists);
        }
        let (mut marked, mut bytes) = (vec![0; words], Scratch::new(&Heap::workspace()));
        let steps: usize = lists.iter().map(|list| list.mark(&mut marked)).sum();
        self.matches.meter.spend(Work::Postings(steps + 4 * words))?;
        PostingsWriter::write_bitmap(&marked, &mut bytes)?;
        Ok(Some(self.keep(bytes, words)))
    }

    fn keep(&self, bytes: Scratch<u8>, words: usize) -> Postings<'a> {
        Postings::new(&self.arena.0[self.arena.0.push(bytes)], words)
    }

    fn make(&self, source: &Source<'a>, mut postings: Vec<Posting>) -> Read<Option<Postings<'a>>> {
        if postings.is_empty() {
            return Ok(None);
        }
        let (words, workspace) = (source.index.segment.word_count(), Heap::workspace());
        let mut bytes = Scratch::new(&workspace);
        PostingsWriter::new(words, &workspace).write(&mut postings, (&[], &[]), &mut bytes)?;
        Ok(Some(self.keep(bytes, words)))
    }

    /// The live documents that are in any of the lists.
    fn count(&self, lists: &Lists<'a>) -> Read<u64> {
        let (mut count, mut rest) = (0, &lists[..]);
        for sources in self.all.chunk_by(|a, b| a.layer == b.layer) {
            let lists = rest.split_off(..sources.len()).expect("each has one");
            let mut found =
                sources.iter().zip(lists).filter_map(|(source, list)| Some((source, (*list)?)));
            let first_field = found.clone().next().map(|it| it.0.field);
            if found.clone().all(|it| Some(it.0.field) == first_field) {
                found.try_for_each(|(source, list)| {
                    self.count_in(source, list).map(|it| count += it)
                })?;
                continue;
            }
            let live = self.matches.layers[sources[0].layer].live.bits();
            let mut marked = FixedBitSet::with_capacity(live.len());
            let steps: usize = found
                .map(|(source, list)| list.mark(source.index.segment.words_of_mut(&mut marked)))
                .sum();
            self.matches.meter.spend(Work::BitmapSteps(steps + marked.as_slice().len()))?;
            count += simd::common_ones(live.as_slice(), array(marked.as_slice().as_bytes()));
        }
        Ok(count as u64)
    }

    fn count_in(&self, source: &Source<'a>, list: Postings<'a>) -> Read<usize> {
        if source.is_all_live {
            return Ok(list.len());
        }
        let (count, steps) = list.count_among(
            source.index.segment.words_of(self.matches.layers[source.layer].live.bits()),
        );
        self.matches.meter.spend(Work::BitmapSteps(steps)).map(|()| count)
    }
}

impl Clause {
    fn form(&self, source: &Source<'_>) -> Option<&Form> {
        self.forms.iter().find(|it| it.field == source.field)
    }
}
