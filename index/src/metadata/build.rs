//! Indexes the fields of some documents. This is the one time that their bodies are parsed.

use std::{ops::Range, sync::Arc};

use esker_model::{Field, FieldKind, FieldReader, VectorKind, bundle, pace::give_way};
use indexmap::IndexMap;
use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use super::{
    analyzer::Analyzer, format::lead, postings::Posting, sparse::SparseBuilder, writer::FieldWriter,
};
use crate::{
    Access, BuiltSegments, Columns, Documents, Read, Workspace,
    file::Sink,
    segment::{Word, origin, set_bit, word_count},
};

/// A builder numbers its documents in two bytes.
const MAX_DOCUMENTS: u32 = 1 << 16;
/// It ends early once it holds about this much.
const MAX_BUILDER_BYTES: usize = 12 << 20;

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

/// Takes the first of `ordinals`, and as many more as it has room for.
pub fn build(
    reader: &FieldReader,
    documents: &dyn Documents,
    mut ordinals: Range<u32>,
    workspace: &Arc<dyn Workspace>,
) -> Read<BuiltSegments> {
    let origin = origin(&ordinals);
    ordinals.end = ordinals.end.min(origin.saturating_add(MAX_DOCUMENTS));
    let mut fields: Vec<_> =
        reader.fields().iter().map(|it| FieldBuilder::new(it.field.as_ref())).collect();
    let sparse = reader.vectors().iter().filter(|it| it.kind == VectorKind::Sparse);
    let mut sparse: Vec<_> = sparse.map(|it| (it, SparseBuilder::default())).collect();
    let (mut held_bytes, columns) =
        (0, if sparse.is_empty() { Columns::Body } else { Columns::All });
    for ordinal in ordinals.clone() {
        give_way();
        let (version, document) =
            (documents.version_at(ordinal, columns, Access::Helper)?, ordinal - origin);
        if let Some(body) = version.body {
            reader.read(&body, &mut |field, value| {
                held_bytes += fields[field].add(document as u16, value)
            });
        }
        let vectors = reader.shown(version.vector, version.id.commit_ts);
        for (index, builder) in &mut sparse {
            let pairs = vectors.as_deref().and_then(|it| bundle::find(it.into(), &index.name));
            held_bytes += pairs.map_or(0, |pairs| builder.add(document, &pairs));
        }
        if held_bytes > MAX_BUILDER_BYTES {
            ordinals.end = ordinal + 1;
            break;
        }
    }

    let mut built = BuiltSegments::new(ordinals.clone(), workspace);
    for (index, field) in reader.fields().iter().zip(fields).filter(|it| !it.1.presence.is_empty())
    {
        built.add(index.id, |out| field.write(&ordinals, workspace, out))?;
    }
    for (index, builder) in sparse {
        built.add(index.id, |out| Ok(builder.write(&ordinals, workspace, out)?))?;
    }
    Ok(built)
}

impl FieldBuilder {
    fn new(field: Option<&Field>) -> Self {
        Self {
            analyzer: field
                .filter(|it| it.kind == FieldKind::Text)
                .map(|it| Analyzer::new(it.stemming)),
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
        let Some(analyzer) = &mut self.analyzer else {
            note(value);
            return added_bytes;
        };
        let new_lengths = index + 1 - self.lengths.len();
        self.lengths.resize(index + 1, U32::ZERO);
        let text = str::from_utf8(value).expect("a text field holds strings");
        analyzer.for_each_term(text, |term| {
            self.lengths[index] += 1;
            note(term.as_bytes());
        });
        added_bytes + new_lengths * size_of::<U32>()
    }

    fn write(
        mut self,
        ordinals: &Range<u32>,
        workspace: &Arc<dyn Workspace>,
        out: &mut impl Sink,
    ) -> Read<()> {
        let mut sorted: Vec<_> = self.occurrences.iter().map(|it| (lead(it.0), it)).collect();
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.0.cmp(b.1.0)));
        let is_text = self.analyzer.is_some();
        let (mut writer, mut postings) =
            (FieldWriter::new(out, is_text, ordinals, workspace), Vec::new());
        for (_, (name, occurrences)) in sorted {
            let posting =
                |run: &[u16]| Posting { document: run[0].into(), frequency: run.len() as u32 };
            postings.clear();
            postings.extend(occurrences.chunk_by(|a, b| a == b).map(posting));
            writer.add(name, &mut postings)?;
        }
        self.presence.resize(word_count(ordinals), Word::default());
        if is_text {
            self.lengths.resize((ordinals.end - origin(ordinals)) as usize, U32::ZERO);
        }
        Ok(writer.finish(&self.presence, &self.lengths)?)
    }
}
