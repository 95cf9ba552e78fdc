//! Writes a new set's search indexes, by joining those of its inputs. Current and past rows get
//! segments of their own, so that a search of the present never looks at the past.

use std::{ops::Range, sync::Arc};

use esker_model::{FieldReader, IndexId, Modality, Result, VectorIndex, VectorSpace};

use super::{
    delta::exact_vector,
    input::Input,
    order::{DROPPED, Order},
};
use crate::{
    Access, BuiltSegments, ExtentSet, Read, Source, Workspace,
    file::Sink,
    metadata::{self, Piece},
    run::Run,
    scratch::Scratch,
    segment::{ALIGNMENT, INDEX_VERSION, MAX_DOCUMENTS, SegmentEntry, WORD_BITS},
    semantic::{MAX_FLAT_VECTORS, Purpose, SemanticIndex, Vector, Vectors},
    set::contents::IndexContents,
};

struct Indexes<'a, S> {
    /// The ordinals of the current rows, and of the past ones.
    halves: [Range<u32>; 2],
    workspace: &'a Arc<dyn Workspace>,
    out: &'a mut S,
    entries: Vec<SegmentEntry>,
}

/// It uses up the order's renumbering.
pub fn write(
    order: &mut Order,
    reader: &FieldReader,
    workspace: &Arc<dyn Workspace>,
    out: &mut impl Sink,
) -> Read<IndexContents> {
    if reader.is_empty() {
        return Ok(IndexContents::default());
    }
    // Nothing of a put that has become a tombstone may stay.
    for (input, renumbered) in order.inputs.iter().zip(&mut order.renumbered) {
        input.garbage.emptied.ones().for_each(|ordinal| renumbered[ordinal] = DROPPED);
        if input.source.is_indexed_in_commit_order() {
            let mut by_commit = Scratch::with_capacity(workspace, renumbered.len())?;
            for index in 0..input.source.version_count() {
                by_commit.push(renumbered[input.source.committed(index)? as usize])?;
            }
            *renumbered = by_commit;
        }
    }
    let halves = [0..order.key_count, order.key_count..order.ordinals().end];
    let mut indexes = Indexes { halves, workspace, out, entries: Vec::new() };
    indexes.write_dictionaries(order, reader)?;
    for dense in reader.dense_vectors() {
        indexes.write_vectors(order, reader, dense)?;
    }
    Ok(indexes.finish(reader))
}

/// Indexes the fields of `reader` for a set that is written already.
pub fn add(
    set: &ExtentSet,
    reader: &FieldReader,
    (workspace, go_on): (&Arc<dyn Workspace>, &dyn Fn(usize) -> Result<()>),
    out: &mut impl Sink,
) -> Read<IndexContents> {
    let halves = [0..set.key_count(), set.key_count()..set.version_count()];
    let mut indexes = Indexes { halves, workspace, out, entries: Vec::new() };
    let parsed = parse(set, reader, workspace, go_on)?;
    for dictionary @ (index, _) in reader.dictionaries() {
        let segments = parsed.iter().filter_map(|it| it.get(index));
        indexes.join(
            dictionary,
            segments.map(|segment| Piece { segment, renumbered: None }).collect(),
        )?;
    }
    Ok(indexes.finish(reader))
}

impl<S: Sink> Indexes<'_, S> {
    fn finish(mut self, reader: &FieldReader) -> IndexContents {
        self.entries.sort_by_key(|it| it.index);
        IndexContents {
            fields: reader.fields().iter().map(|it| it.id).collect(),
            segments: self.entries,
        }
    }

    /// A body is parsed only for the indexes that its input lacks.
    fn write_dictionaries(&mut self, order: &Order, reader: &FieldReader) -> Read<()> {
        let parsed = order.inputs.iter().map(|Input { source, .. }| {
            parse(
                &**source,
                &reader.only(|id| source.segments(id).is_none()),
                self.workspace,
                &|_| Ok(()),
            )
        });
        let parsed = parsed.collect::<Read<Vec<_>>>()?;
        for dictionary @ (index, _) in reader.dictionaries() {
            let mut pieces = Vec::new();
            for ((input, parsed), renumbered) in
                order.inputs.iter().zip(&parsed).zip(&order.renumbered)
            {
                let own = input.source.segments(index).unwrap_or_default();
                let segments = own.into_iter().chain(parsed.iter().filter_map(|it| it.get(index)));
                pieces.extend(
                    segments.map(|segment| Piece { segment, renumbered: Some(renumbered) }),
                );
            }
            self.join(dictionary, pieces)?;
        }
        Ok(())
    }

    fn join(&mut self, (index, is_text): (IndexId, bool), pieces: Vec<Piece<'_>>) -> Read<()> {
        let workspace = self.workspace;
        self.write_segments(index, |ordinals, out| {
            metadata::merge(&pieces, is_text, &ordinals, workspace, out)
        })
    }

    /// The few vectors of a segment with one list have only their mean for an anchor. They are
    /// encoded again, against centroids that are nearer.
    fn write_vectors(
        &mut self,
        order: &Order,
        reader: &FieldReader,
        (index, space): (&VectorIndex, VectorSpace),
    ) -> Read<()> {
        let (workspace, mut coded, mut by_input) = (self.workspace, Vec::new(), Vec::new());
        for Input { source, garbage } in &order.inputs {
            let first = coded.len();
            for segment in
                source.segments(index.id).filter(|_| garbage.tainted.is_none()).unwrap_or_default()
            {
                let opened = SemanticIndex::open(segment, Access::Helper)?;
                coded.extend((opened.vector_count() > MAX_FLAT_VECTORS).then_some(opened));
            }
            by_input.push(first..coded.len());
        }
        let vector = |ordinal| {
            order.read_ahead(ordinal);
            let version = order.get(ordinal);
            let (mut candidates, old) =
                (by_input[version.origin.input as usize].clone(), version.origin.ordinal);
            match candidates.find(|&it| coded[it].segment.ordinals.contains(&old)) {
                _ if version.is_emptied => Ok(None),
                Some(input) if !coded[input].has_vector(old) => Ok(None),
                Some(input) => Ok(Some(Vector::Coded { input, detail: coded[input].detail(old)? })),
                None => exact_vector(version.source, old, reader, index),
            }
        };
        let write = |ordinals, out: &mut S| {
            let vectors = Vectors { space, ordinals, vector: &vector, inputs: &coded, workspace };
            vectors.write(Purpose::Set, out)
        };
        self.write_segments(index.id, write)
    }

    fn write_segments(
        &mut self,
        index: IndexId,
        write: impl Fn(Range<u32>, &mut S) -> Read<()>,
    ) -> Read<()> {
        const STEP: u32 = MAX_DOCUMENTS - WORD_BITS;
        for half in self.halves.clone() {
            for first in half.clone().step_by(STEP as usize) {
                let ordinals = first..half.end.min(first.saturating_add(STEP));
                let start = self.out.align(ALIGNMENT)?;
                write(ordinals.clone(), self.out)?;
                let bytes = start..self.out.offset();
                if !bytes.is_empty() {
                    self.entries.push(SegmentEntry {
                        index,
                        version: INDEX_VERSION,
                        ordinals,
                        bytes,
                    });
                }
            }
        }
        Ok(())
    }
}

fn parse(
    source: &dyn Source,
    reader: &FieldReader,
    workspace: &Arc<dyn Workspace>,
    go_on: &dyn Fn(usize) -> Result<()>,
) -> Read<Vec<BuiltSegments>> {
    let (mut parsed, mut rest) = (Vec::new(), 0..source.version_count());
    while !rest.is_empty() && reader.has(Modality::Metadata) {
        let done =
            &parsed.push_mut(metadata::build(reader, source, rest.clone(), workspace)?).ordinals;
        rest.start = done.end;
        go_on(done.len())?;
    }
    Ok(parsed)
}
