//! The lists of documents that a clause stands for, segment by segment.
//!
//! A phrase, or a word with several spellings, gets a list that is made for the search. It looks like
//! any term's, so scoring need not know.

use std::{collections::BTreeMap, ops::Range};

use esker_model::{Phrase, limits};
use fixedbitset::FixedBitSet;

use super::{
    query::{Clause, Form, ParsedQuery},
    typos::Fuzzy,
};
use crate::{
    Heap, Matches, Read, Work,
    metadata::{FieldIndex, Positions, Posting, Postings, PostingsWriter, SURFACE_MARK},
    scratch::Scratch,
    segment::{WORD_BITS, has_bit},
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

pub struct Resolved<'a> {
    /// The nearest spellings that any document has, and how many have them.
    pub nearest: (Lists<'a>, u64),
    /// Whether those are the clause's own.
    pub is_exact: bool,
    /// The same for all its spellings, if that is more documents.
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
                    let (Range { start, end }, live) =
                        (index.segment.ordinals.clone(), it.live.bits());
                    let is_all_live = end as usize <= live.len()
                        && live.contains_all_in_range(start as usize..end as usize);
                    all.push(Source { layer, field, index, is_all_live });
                }
            }
        }
        Ok(Self { matches, query, arena, all })
    }

    pub fn resolve(&self, clause: &Clause) -> Read<Resolved<'a>> {
        let exact = self.lists(clause, |source, form, found| {
            form.phrases
                .iter()
                .try_for_each(|phrase| self.phrase(source, phrase).map(|it| found.extend(it)))
        })?;
        let count = self.count(&exact)?;
        let mut resolved = Resolved {
            nearest: (exact, count),
            is_exact: count > 0,
            all: None,
            corrections: Vec::new(),
        };
        if !clause.is_prefix && clause.edits == 0 {
            return Ok(resolved);
        }
        let further = if clause.is_prefix {
            self.completions(clause)?
        } else {
            self.corrected(clause, &mut resolved.corrections)?
        };
        let mut levels = vec![resolved.nearest.0.clone()];
        for lists in further {
            if resolved.nearest.1 == 0 {
                resolved.nearest = (lists.clone(), self.count(&lists)?);
            }
            levels.push(lists);
        }
        let union = |(at, source)| {
            self.union(source, &Vec::from_iter(levels.iter().filter_map(|it: &Lists<'a>| it[at])))
        };
        let all = self.all.iter().enumerate().map(union).collect::<Read<Lists<'a>>>()?;
        let count = self.count(&all)?;
        resolved.all = (count > resolved.nearest.1).then_some((all, count));
        Ok(resolved)
    }

    /// The words that start with a clause, and then with one edit of it, and with two.
    fn completions(&self, clause: &Clause) -> Read<Vec<Lists<'a>>> {
        let mut levels = vec![vec![None; self.all.len()]; 1 + usize::from(clause.edits)];
        for (at, source) in self.all.iter().enumerate() {
            let Some(Form { surface, .. }) = clause.form(source) else { continue };
            let mut found = Vec::new();
            if clause.edits > 0 {
                found = self.near(source, &Fuzzy::new(surface, clause.edits, true))?;
            } else {
                for mark in [&[][..], &[SURFACE_MARK]] {
                    self.matches.meter.spend(Work::DictionarySeeks(2))?;
                    found.push((
                        source.index.starting_with(&[mark, surface.as_bytes()].concat())?,
                        0,
                    ));
                }
            }
            for (edits, level) in (0..).zip(&mut levels) {
                let places = Vec::from_iter(
                    found.iter().filter(|it| it.1 == edits).flat_map(|it| it.0.clone()),
                );
                self.matches.meter.spend(Work::FacetValues(places.len()))?;
                let lists = places.into_iter().map(|place| source.index.postings_at(place));
                level[at] = self.union(source, &lists.collect::<Read<Vec<_>>>()?)?;
            }
        }
        Ok(levels)
    }

    /// The terms of the words within one edit, and within two. Only a word that a live document has
    /// counts, so they are the same whatever dead versions the segments hold.
    fn corrected(
        &self,
        clause: &Clause,
        corrections: &mut Vec<(usize, String)>,
    ) -> Read<Vec<Lists<'a>>> {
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
            self.lists(clause, |source, _, found| {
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

    fn lists(
        &self,
        clause: &Clause,
        find: impl Fn(&Source<'a>, &Form, &mut Vec<Postings<'a>>) -> Read<()>,
    ) -> Read<Lists<'a>> {
        let mut found = Vec::new();
        let list = |source| {
            found.clear();
            clause.form(source).into_iter().try_for_each(|form| find(source, form, &mut found))?;
            self.union(source, &found)
        };
        self.all.iter().map(list).collect()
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
            terms.push((*offset, postings, positions));
        }
        terms.sort_by_key(|it| it.1.len());
        let (offset, rarest, positions) = terms.remove(0);
        meter.spend(Work::ScoredPostings { count: rarest.len(), terms: 12 * terms.len() })?;

        let live = source.index.segment.words_of(self.matches.layers[source.layer].live.bits());
        let mut cursors = Vec::from_iter(terms.iter().map(|it| (it.1.cursor(), 0)));
        let (mut found, mut starts, mut next_index) = (Vec::new(), Vec::new(), 0);
        let of = |postings: Postings<'a>, positions: Positions<'a>, index| {
            positions
                .of(index, |some| postings.occurrences(some))
                .map(move |it| i64::from(positions.get(it)))
        };
        rarest.for_each(|document, _| {
            next_index += 1;
            let has_all = cursors
                .iter_mut()
                .all(|(cursor, index)| cursor.index_of(document).map(|it| *index = it).is_some());
            if !has_all || !has_bit(live, document) {
                return;
            }
            starts.clear();
            starts.extend(of(rarest, positions, next_index - 1).map(|it| it - i64::from(offset)));
            for (&(offset, postings, positions), &(_, index)) in terms.iter().zip(&cursors) {
                let mut theirs =
                    of(postings, positions, index).map(|it| it - i64::from(offset)).peekable();
                starts.retain(|start| {
                    while theirs.next_if(|it| it < start).is_some() {}
                    theirs.peek() == Some(start)
                });
                if starts.is_empty() {
                    return;
                }
            }
            found.push(Posting::new(document, starts.len() as u32));
        });
        self.make(source, found)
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
        if count > documents / 16 {
            let mut frequencies = vec![0; documents];
            for list in lists {
                list.for_each(|it, frequency| {
                    frequencies[it as usize] = frequency.max(frequencies[it as usize])
                });
            }
            all.extend(
                (0..).zip(frequencies).filter(|it| it.1 > 0).map(|it| Posting::new(it.0, it.1)),
            );
        } else {
            lists.iter().for_each(|list| {
                list.for_each(|it, frequency| all.push(Posting::new(it, frequency)))
            });
            all.sort_unstable_by_key(|it| u64::from(it.document) << 32 | u64::from(!it.frequency));
            all.dedup_by_key(|it| it.document);
        }
        self.make(source, all)
    }

    fn make(&self, source: &Source<'a>, mut postings: Vec<Posting>) -> Read<Option<Postings<'a>>> {
        if postings.is_empty() {
            return Ok(None);
        }
        let (words, workspace) = (source.index.segment.word_count(), Heap::workspace());
        let mut bytes = Scratch::new(&workspace);
        PostingsWriter::new(words, &workspace).write(&mut postings, (&[], &[]), &mut bytes)?;
        Ok(Some(Postings::new(&self.arena.0[self.arena.0.push(bytes)], words)))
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
            count += marked.intersection_count(live);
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
