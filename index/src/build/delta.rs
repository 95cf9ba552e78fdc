//! The search indexes of a delta, whose ordinals stay as they are.

use std::ops::Range;

use esker_model::{FieldReader, Modality, VectorIndex, bundle};

use crate::{
    Access, BuiltSegments, Columns, Documents, Heap, Read,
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
    if modality == Modality::Metadata {
        return metadata::build(reader, documents, ordinals, workspace).map(BuiltSegments::shrunk);
    }
    ordinals.end = ordinals.end.min(ordinals.start.saturating_add(MAX_DOCUMENTS / 2));
    let mut built = BuiltSegments::new(ordinals.clone(), workspace);
    for (index, space) in reader.dense_vectors() {
        let vector = &|ordinal| exact_vector(documents, ordinal, reader, index);
        let vectors = Vectors { space, ordinals: ordinals.clone(), vector, inputs: &[], workspace };
        built.add(index.id, |out| vectors.write(Purpose::Delta, out))?;
    }
    Ok(built.shrunk())
}

/// Joins the dictionaries of neighbouring ranges of ordinals, of which there is at least one.
pub fn join_segments(reader: &FieldReader, neighbours: &[&BuiltSegments]) -> Read<BuiltSegments> {
    let ordinals = neighbours[0].ordinals.start..neighbours[neighbours.len() - 1].ordinals.end;
    let workspace = &Heap::workspace();
    let mut built = BuiltSegments::new(ordinals.clone(), workspace);
    for (index, is_text) in reader.dictionaries() {
        let segments = neighbours.iter().filter_map(|it| it.get(index));
        let pieces: Vec<_> = segments.map(|segment| Piece { segment, renumbered: None }).collect();
        built.add(index, |out| metadata::merge(&pieces, is_text, &ordinals, workspace, out))?;
    }
    Ok(built.shrunk())
}

/// What a version gives the index of a dense vector.
#[inline]
pub(super) fn exact_vector<'a>(
    documents: &'a dyn Documents,
    ordinal: u32,
    reader: &FieldReader,
    index: &VectorIndex,
) -> Read<Option<Vector<'a>>> {
    let vectors = if reader.was_dropped(&index.name) {
        let version = documents.version_at(ordinal, Columns::All, Access::Helper)?;
        reader.shown(version.vector, version.id.commit_ts)
    } else {
        documents.vector_at(ordinal, Access::Helper)?
    };
    Ok(vectors.and_then(|it| bundle::find(it, &index.name)).map(Vector::Exact))
}
