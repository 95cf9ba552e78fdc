//! Gathers the values or the terms of one field, for up to 65,536 documents.

use std::{collections::HashMap, ops::Range, sync::Arc};

use esker_model::{Field, FieldKind, analysis::Analyzer};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::{
    format::{Posting, SURFACE_MARK, lead},
    writer::FieldWriter,
};
use crate::{
    Read, Workspace,
    file::Sink,
    segment::{Word, origin, set_bit, word_count},
};

/// Between two strings of a list, so that no phrase runs from one into the next.
const POSITION_GAP: u32 = 1;
/// In the place of a position that two bytes cannot hold, and that follows in an entry of its own.
const FAR: u32 = u16::MAX as u32;

type Spelling = SmallVec<[u8; 16]>;

/// Each has its document in the high half, and its position in the low.
#[derive(Default)]
struct Occurrences(SmallVec<[u32; 4]>);

#[derive(Default)]
struct Names {
    /// By value, or by term.
    occurrences: IndexMap<Spelling, Occurrences, RandomState>,
    /// Of memory, since it was last asked.
    added_bytes: usize,
}

#[derive(Default)]
pub struct FieldBuilder {
    /// `None` unless the field is text.
    analyzer: Option<Analyzer>,
    is_stemmed: bool,
    names: Names,
    /// The places of the names that each word gives, so that it is stemmed once.
    words: HashMap<Spelling, SmallVec<[u32; 4]>, RandomState>,
    presence: Vec<Word>,
    lengths: Vec<U32>,
    /// In the last document.
    next_position: u32,
}

impl FieldBuilder {
    pub fn new(field: Option<&Field>) -> Self {
        let text = field.filter(|it| it.kind == FieldKind::Text);
        Self {
            analyzer: text.map(Analyzer::new),
            is_stemmed: text.is_some_and(|it| it.stemming.is_some()),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.presence.is_empty()
    }

    /// Gives about how much more memory it holds.
    pub fn add(&mut self, document: u16, value: &[u8]) -> usize {
        let (index, names, words) = (usize::from(document), &mut self.names, &mut self.words);
        self.presence.resize(index / 64 + 1, Word::default());
        set_bit(&mut self.presence, document.into());
        let Some(analyzer) = &self.analyzer else {
            names.note(value, document, 0);
            return std::mem::take(&mut names.added_bytes);
        };
        let new_lengths = index + 1 - self.lengths.len();
        let first = if new_lengths == 0 { self.next_position } else { 0 };
        let text = str::from_utf8(value).expect("a text field holds strings");
        let length = analyzer.for_each_word(text, |word| {
            let (spelling, position) = (word.text.as_bytes(), first + word.position);
            if !self.is_stemmed && spelling.is_ascii() {
                return names.note(spelling, document, position);
            }
            let places = match words.get(spelling) {
                Some(places) => places,
                None => words.entry(spelling.into()).or_insert(names.of_word(analyzer, word.text)),
            };
            places.iter().for_each(|&place| names.note_at(place as usize, document, position));
        });
        self.lengths.resize(index + 1, U32::ZERO);
        self.lengths[index] += length;
        self.next_position = first + length + POSITION_GAP;
        std::mem::take(&mut names.added_bytes) + new_lengths * size_of::<U32>()
    }

    pub fn write(
        mut self,
        ordinals: &Range<u32>,
        workspace: &Arc<dyn Workspace>,
        out: &mut impl Sink,
    ) -> Read<()> {
        let mut sorted: Vec<_> = self.names.occurrences.iter().map(|it| (lead(it.0), it)).collect();
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.0.cmp(b.1.0)));
        let is_text = self.analyzer.is_some();
        if is_text {
            self.lengths.resize((ordinals.end - origin(ordinals)) as usize, U32::ZERO);
        }
        let mut writer = FieldWriter::new(out, &self.lengths, ordinals, workspace);
        let (mut postings, mut positions) = (Vec::new(), Vec::new());
        for (_, (name, occurrences)) in sorted {
            occurrences.unpack(&mut postings, &mut positions);
            let has_positions = is_text && name[0] != SURFACE_MARK;
            writer.add(name, &mut postings, if has_positions { &positions } else { &[] })?;
        }
        self.presence.resize(word_count(ordinals), Word::default());
        Ok(writer.finish(&self.presence)?)
    }
}

impl Names {
    #[inline]
    fn note(&mut self, name: &[u8], document: u16, position: u32) {
        let place = self.place(name);
        self.note_at(place, document, position);
    }

    #[inline]
    fn note_at(&mut self, place: usize, document: u16, position: u32) {
        let Occurrences(entries) = &mut self.occurrences[place];
        entries.push(u32::from(document) << 16 | position.min(FAR));
        if position >= FAR {
            entries.push(position);
        }
        self.added_bytes += 3 * size_of::<u32>() / 2;
    }

    #[inline]
    fn place(&mut self, name: &[u8]) -> usize {
        self.occurrences.get_index_of(name).unwrap_or_else(|| {
            self.added_bytes += 2 * size_of::<(Spelling, Occurrences)>() + name.len();
            self.occurrences.insert_full(name.into(), Occurrences::default()).0
        })
    }

    fn of_word(&mut self, analyzer: &Analyzer, word: &str) -> SmallVec<[u32; 4]> {
        let terms = analyzer.terms(word);
        let surface = (terms.surface != terms.term)
            .then(|| [&[SURFACE_MARK], terms.surface.as_bytes()].concat());
        self.added_bytes += 4 * size_of::<Spelling>() + word.len();
        terms
            .all()
            .map(str::as_bytes)
            .chain(surface.as_deref())
            .map(|name| self.place(name) as u32)
            .collect()
    }
}

impl Occurrences {
    fn unpack(&self, postings: &mut Vec<Posting>, positions: &mut Vec<u32>) {
        postings.clear();
        positions.clear();
        let mut entries = self.0.iter().copied();
        while let Some(entry) = entries.next() {
            match postings.last_mut().filter(|last| last.document == entry >> 16) {
                Some(last) => last.frequency += 1,
                None => postings.push(Posting {
                    document: entry >> 16,
                    frequency: 1,
                    first_position: positions.len(),
                }),
            }
            positions.extend(if entry & FAR == FAR { entries.next() } else { Some(entry & FAR) });
        }
    }
}
