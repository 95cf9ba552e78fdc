//! The search indexes of a delta, whose ordinals stay as they are.

use std::ops::Range;

use esker_model::{FieldKind, FieldReader, Modality, Schema};

use crate::{
    Access, BuiltSegments, Documents, Heap, IndexId, Read,
    metadata::{self, Piece},
    segment::MAX_DOCUMENTS,
    semantic::{Purpose, Vector, Vectors},
};

/// Indexes the first of `ordinals`, and as many more as one job should.
pub fn index_documents(
    modality: Modality,
    reader: &FieldReader,
    documents: &dyn Documents,
    mut ordinals: Range<u32>,
) -> Read<BuiltSegments> {
    let workspace = &Heap::workspace();
    let mut built = match (modality, reader.schema().vector) {
        (Modality::Semantic, Some(space)) => {
            ordinals.end = ordinals.end.min(ordinals.start.saturating_add(MAX_DOCUMENTS / 2));
            let vector =
                &|ordinal| Ok(documents.vector_at(ordinal, Access::Helper)?.map(Vector::Exact));
            let mut built = BuiltSegments::new(ordinals.clone(), workspace);
            let vectors = Vectors { space, ordinals, vector, inputs: &[], workspace };
            built.add(IndexId::Vector(0), |out| vectors.write(Purpose::Delta, out))?;
            built
        }
        _ => metadata::build(reader, documents, ordinals, workspace)?,
    };
    built.bytes.shrink_to_fit();
    Ok(built)
}

/// Joins the field indexes of neighbouring ranges of ordinals, of which there is at least one.
pub fn join_segments(schema: &Schema, neighbours: &[&BuiltSegments]) -> Read<BuiltSegments> {
    let ordinals = neighbours[0].ordinals.start..neighbours[neighbours.len() - 1].ordinals.end;
    let workspace = &Heap::workspace();
    let mut built = BuiltSegments::new(ordinals.clone(), workspace);
    for (id, field) in schema.fields.iter().enumerate() {
        let (index, is_text) = (IndexId::Field(id), field.kind == FieldKind::Text);
        let segments = neighbours.iter().filter_map(|it| it.get(index));
        let pieces: Vec<_> = segments.map(|segment| Piece { segment, renumbered: None }).collect();
        built.add(index, |out| metadata::merge(&pieces, is_text, &ordinals, workspace, out))?;
    }
    built.bytes.shrink_to_fit();
    Ok(built)
}
