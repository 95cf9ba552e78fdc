//! Builds a metadata segment from bodies.

use std::ops::Range;

use esker_model::{Field, FieldKind, FieldReader};
use indexmap::IndexMap;
use smallvec::SmallVec;
use zerocopy::{IntoBytes, little_endian::U32};

use super::{
    Analyzer, dictionary,
    names::{Topic, name},
    postings,
};
use crate::{
    Access, BuiltSegment, Documents, Read,
    segment::{Word, origin, set_bit, word_count},
};

const MAX_DOCUMENTS: u32 = 1 << 16;
/// A segment ends early once its builder holds about this much.
const MAX_BUILDER_BYTES: usize = 32 << 20;

type Occurrences = SmallVec<[u16; 8]>;
type Spelling = SmallVec<[u8; 16]>;

struct FieldBuilder {
    /// `None` unless the field is text.
    analyzer: Option<Analyzer>,
    /// By value, or by term.
    occurrences: IndexMap<Spelling, Occurrences, foldhash::fast::RandomState>,
    presence: Vec<Word>,
    lengths: Vec<U32>,
}

enum Content<'a> {
    Presence(&'a [Word]),
    Lengths(&'a [U32]),
    Holders(&'a [u16]),
    Postings(&'a [u16]),
}

pub fn build(
    reader: &FieldReader,
    documents: &dyn Documents,
    mut ordinals: Range<u32>,
) -> Read<BuiltSegment> {
    let origin = origin(&ordinals);
    ordinals.end = ordinals.end.min(origin.saturating_add(MAX_DOCUMENTS));
    let mut fields: Vec<_> = reader.schema().fields.iter().map(FieldBuilder::new).collect();
    let mut held_bytes = 0;
    for ordinal in ordinals.clone() {
        if let Some(body) = documents.version_at(ordinal, Access::Helper)?.body {
            let document = (ordinal - origin) as u16;
            reader.read(&body, &mut |field, value| {
                held_bytes += fields[field].add(document, value)
            })?;
        }
        if held_bytes > MAX_BUILDER_BYTES {
            ordinals.end = ordinal + 1;
            break;
        }
    }
    Ok(BuiltSegment { bytes: finish(&mut fields, &ordinals), ordinals })
}

impl FieldBuilder {
    fn new(field: &Field) -> Self {
        Self {
            analyzer: (field.kind == FieldKind::Text).then(|| Analyzer::new(field.stemming)),
            occurrences: IndexMap::default(),
            presence: Vec::new(),
            lengths: Vec::new(),
        }
    }

    /// Gives about how much more memory it holds.
    fn add(&mut self, document: u16, value: &[u8]) -> usize {
        let index = usize::from(document);
        self.presence.resize(index / 64 + 1, Word::default());
        set_bit(&mut self.presence, document.into());

        let mut added_bytes = 0;
        let mut note = |spelling: &[u8]| {
            added_bytes += 2 * size_of::<u16>();
            match self.occurrences.get_mut(spelling) {
                Some(occurrences) => occurrences.push(document),
                None => {
                    added_bytes += 2 * size_of::<(Spelling, Occurrences)>() + spelling.len();
                    self.occurrences.insert(spelling.into(), [document][..].into());
                }
            }
        };
        match &mut self.analyzer {
            None => note(value),
            Some(analyzer) => {
                self.lengths.resize(index + 1, U32::ZERO);
                let text = str::from_utf8(value).expect("a text field holds strings");
                analyzer.for_each_term(text, |term| {
                    self.lengths[index] += 1;
                    note(term.as_bytes());
                });
            }
        }
        added_bytes
    }
}

fn finish(fields: &mut [FieldBuilder], ordinals: &Range<u32>) -> Vec<u8> {
    let word_count = word_count(ordinals);
    let mut entries = Vec::new();
    for (place, field) in fields.iter_mut().enumerate().filter(|(_, it)| !it.presence.is_empty()) {
        field.presence.resize(word_count, Word::default());
        entries.push((name(Topic::Presence, place, &[]), Content::Presence(&field.presence)));
        let is_text = field.analyzer.is_some();
        if is_text {
            entries.push((name(Topic::Lengths, place, &[]), Content::Lengths(&field.lengths)));
        }
        entries.extend(field.occurrences.iter().map(|(spelling, occurrences)| match is_text {
            true => (name(Topic::Term, place, spelling), Content::Postings(occurrences)),
            false => (name(Topic::Value, place, spelling), Content::Holders(occurrences)),
        }));
    }
    let mut sorted: Vec<_> =
        entries.iter().map(|entry| (dictionary::lead(&entry.0), entry)).collect();
    sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.0.cmp(&b.1.0)));

    let names: Vec<&[u8]> = sorted.iter().map(|(_, (name, _))| &name[..]).collect();
    dictionary::write(&names, |place, out| match sorted[place].1.1 {
        Content::Presence(words) => out.extend_from_slice(words.as_bytes()),
        Content::Lengths(each) => {
            out.extend(each.iter().map(|it| u64::from(it.get())).sum::<u64>().to_le_bytes());
            out.extend_from_slice(each.as_bytes());
        }
        Content::Holders(occurrences) => {
            out.extend(occurrences.chunk_by(|a, b| a == b).flat_map(|run| run[0].to_le_bytes()));
        }
        Content::Postings(occurrences) => postings::write(occurrences, word_count, out),
    })
}
