//! Writes a new set's search indexes, by joining those of its inputs. Current and past rows get
//! segments of their own, so that a search of the present never looks at the past.

use std::{ops::Range, sync::Arc};

use esker_model::{FieldKind, FieldReader, VectorSpace};

use super::order::{DROPPED, Order};
use crate::{
    Access, BuiltSegments, IndexId, Read, Source, Workspace,
    file::Sink,
    metadata::{self, Piece},
    scratch::Scratch,
    segment::{ALIGNMENT, INDEX_VERSION, MAX_DOCUMENTS, SegmentEntry, WORD_BITS},
    semantic::{MAX_FLAT_VECTORS, Purpose, SemanticIndex, Vector, Vectors},
};

struct Indexes<'a, S> {
    order: &'a Order,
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
) -> Read<Vec<SegmentEntry>> {
    if reader.schema().is_empty() {
        return Ok(Vec::new());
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
    let mut indexes = Indexes { order, workspace, out, entries: Vec::new() };
    if !reader.schema().fields.is_empty() {
        indexes.write_fields(reader)?;
    }
    if let Some(space) = reader.schema().vector {
        indexes.write_vectors(space)?;
    }
    Ok(indexes.entries)
}

impl<S: Sink> Indexes<'_, S> {
    fn write_fields(&mut self, reader: &FieldReader) -> Read<()> {
        let (order, workspace) = (self.order, self.workspace);
        let parsed =
            order.inputs.iter().map(|input| parse_if_unindexed(&*input.source, reader, workspace));
        let parsed = parsed.collect::<Read<Vec<_>>>()?;
        for (id, field) in reader.schema().fields.iter().enumerate() {
            let (index, mut pieces) = (IndexId::Field(id), Vec::new());
            for ((input, parsed), renumbered) in
                order.inputs.iter().zip(&parsed).zip(&order.renumbered)
            {
                let own = input.source.segments(index).unwrap_or_default();
                let segments = own.into_iter().chain(parsed.iter().filter_map(|it| it.get(index)));
                pieces.extend(
                    segments.map(|segment| Piece { segment, renumbered: Some(renumbered) }),
                );
            }
            self.write_segments(index, |ordinals, out| {
                metadata::merge(&pieces, field.kind == FieldKind::Text, &ordinals, workspace, out)
            })?;
        }
        Ok(())
    }

    /// The few vectors of a segment with one list have only their mean for an anchor. They are
    /// encoded again, against centroids that are nearer.
    fn write_vectors(&mut self, space: VectorSpace) -> Read<()> {
        let (order, workspace, index) = (self.order, self.workspace, IndexId::Vector(0));
        let (mut coded, mut by_input) = (Vec::new(), Vec::new());
        for input in &order.inputs {
            let first = coded.len();
            for segment in input.source.segments(index).unwrap_or_default() {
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
                None => Ok(version.source.vector_at(old, Access::Helper)?.map(Vector::Exact)),
            }
        };
        let write = |ordinals, out: &mut S| {
            let vectors = Vectors { space, ordinals, vector: &vector, inputs: &coded, workspace };
            vectors.write(Purpose::Set, out)
        };
        self.write_segments(index, write)
    }

    fn write_segments(
        &mut self,
        index: IndexId,
        write: impl Fn(Range<u32>, &mut S) -> Read<()>,
    ) -> Read<()> {
        const STEP: u32 = MAX_DOCUMENTS - WORD_BITS;
        for half in [0..self.order.key_count, self.order.key_count..self.order.ordinals().end] {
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

fn parse_if_unindexed(
    source: &dyn Source,
    reader: &FieldReader,
    workspace: &Arc<dyn Workspace>,
) -> Read<Vec<BuiltSegments>> {
    let (mut parsed, mut rest) = (Vec::new(), 0..source.version_count());
    while !rest.is_empty() && source.segments(IndexId::Field(0)).is_none() {
        rest.start =
            parsed.push_mut(metadata::build(reader, source, rest.clone(), workspace)?).ordinals.end;
    }
    Ok(parsed)
}
