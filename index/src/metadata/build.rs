//! Indexes the fields of some documents. This is the one time that their bodies are parsed.

use std::{ops::Range, sync::Arc};

use esker_model::{FieldReader, VectorKind, bundle, pace::give_way};

use super::{field::FieldBuilder, sparse::SparseBuilder};
use crate::{Access, BuiltSegments, Columns, Documents, Read, Workspace, segment::origin};

/// A builder numbers its documents in two bytes.
const MAX_DOCUMENTS: u32 = 1 << 16;
/// It ends early once it holds about this much.
const MAX_BUILDER_BYTES: usize = 12 << 20;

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
    for (index, field) in reader.fields().iter().zip(fields).filter(|it| !it.1.is_empty()) {
        built.add(index.id, |out| field.write(&ordinals, workspace, out))?;
    }
    for (index, builder) in sparse {
        built.add(index.id, |out| Ok(builder.write(&ordinals, workspace, out)?))?;
    }
    Ok(built)
}
