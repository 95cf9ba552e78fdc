//! Builds a new set's search indexes from its rows. Current and past rows get segments of their
//! own, so that a search of the present never looks at the past.

use std::ops::Range;

use esker_model::{FieldReader, Modality, Version, pace::give_way};

use super::{
    file::SetFile,
    input::{Input, Origin},
};
use crate::{
    Access, BuiltSegment, Documents, Purpose, Read, metadata, semantic,
    set::format::{METADATA_INDEX, SEMANTIC_INDEX, Section, SegmentEntry},
};

/// Indexes the first of `ordinals`, and as many more as one segment should hold.
pub fn build_segment(
    modality: Modality,
    reader: &FieldReader,
    documents: &dyn Documents,
    ordinals: Range<u32>,
    purpose: Purpose,
) -> Read<BuiltSegment> {
    match (modality, reader.schema().vector) {
        (Modality::Semantic, Some(space)) => semantic::build(space, documents, ordinals, purpose),
        _ => metadata::build(reader, documents, ordinals),
    }
}

/// The versions of the set that is being written, read from its inputs.
pub(super) struct Output<'a> {
    pub inputs: &'a [Input<'a>],
    /// By ordinal.
    pub origins: Vec<Origin>,
}

impl Output<'_> {
    pub fn write_segments(
        &self,
        file: &mut SetFile<'_>,
        reader: &FieldReader,
        current: u32,
    ) -> Read<()> {
        let mut table = Vec::new();
        file.begin(Section::Segments);
        for modality in reader.schema().modalities() {
            for mut rest in [0..current, current..self.origins.len() as u32] {
                while !rest.is_empty() {
                    let built = build_segment(modality, reader, self, rest.clone(), Purpose::Set)?;
                    rest.start = built.ordinals.end;
                    table.push(entry(modality, built.ordinals, file.put_aligned(&built.bytes)?));
                }
            }
        }
        Ok(file.put_section(Section::SegmentTable, &table)?)
    }
}

fn entry(modality: Modality, ordinals: Range<u32>, offset: u64) -> SegmentEntry {
    SegmentEntry {
        kind: if modality == Modality::Semantic { SEMANTIC_INDEX } else { METADATA_INDEX }.into(),
        first: ordinals.start.into(),
        count: (ordinals.len() as u32).into(),
        offset: offset.into(),
    }
}

impl Documents for Output<'_> {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<&[u8]> {
        Ok(self.version_at(ordinal, access)?.key)
    }

    fn version_at(&self, ordinal: u32, access: Access) -> Read<Version<'_>> {
        give_way();
        let origin = self.origins[ordinal as usize];
        let Input { source, garbage } = &self.inputs[origin.input as usize];
        let version = source.version_at(origin.ordinal, access)?;
        if garbage.emptied.contains(origin.ordinal as usize) {
            return Ok(Version::tombstone(version.id, version.key));
        }
        Ok(version)
    }
}
