//! A set's search indexes. Most are in its own file. Those of fields that were added later are in
//! index files, until the set is next merged.

use std::{iter, sync::Arc};

use esker_model::{Error, ErrorCode, FieldReader, FileBytes, IndexId, Pages, Result};

use super::{ExtentSet, IndexFile, contents::IndexContents};
use crate::{
    FORMAT, SealedFile, Segment,
    segment::{INDEX_VERSION, Place, SegmentEntry},
    source::Source,
};

impl ExtentSet {
    /// May wait for the disk.
    pub fn add_index_file(
        &mut self,
        name: String,
        mapped: (FileBytes, Arc<dyn Pages>),
        salt: u64,
    ) -> Result<()> {
        let (file, end) = SealedFile::open(name.clone(), mapped, (salt, FORMAT))?;
        let contents = postcard::from_bytes(&end.contents).map_err(|_| senseless(&name))?;
        self.check_indexes(&name, &contents)?;
        self.index_files.push(IndexFile { file: Arc::new(file), contents });
        Ok(())
    }

    pub(super) fn check_indexes(&self, name: &str, contents: &IndexContents) -> Result<()> {
        for SegmentEntry { version, ordinals, .. } in &contents.segments {
            if ordinals.is_empty() || ordinals.end > self.version_count() {
                return Err(senseless(name));
            } else if *version != INDEX_VERSION {
                return Err(ErrorCode::UnsupportedFormat.with(format!(
                    "{name} has an index of version {version}, which this build does not know"
                )));
            }
        }
        Ok(())
    }

    /// Whether it has an index for every field of the reader.
    pub fn is_indexed_for(&self, reader: &FieldReader) -> bool {
        reader.fields().iter().all(|it| self.has_field(it.id))
    }

    pub(crate) fn has_field(&self, index: IndexId) -> bool {
        self.indexes().any(|(_, contents)| contents.fields.contains(&index))
    }

    /// About what a rewrite would free of the indexes and vectors that the reader no longer has.
    pub fn unused_bytes(&self, reader: &FieldReader) -> u64 {
        // A vector takes about four times its index.
        let weight = |index| if matches!(index, IndexId::Field(_)) { 1 } else { 5 };
        self.unused(reader).map(|it| weight(it.index) * it.bytes.len() as u64).sum()
    }

    pub(super) fn unused(&self, reader: &FieldReader) -> impl Iterator<Item = &SegmentEntry> {
        self.indexes().flat_map(|it| &it.1.segments).filter(|it| !reader.has_index(it.index))
    }

    pub(super) fn find_segments(&self, index: IndexId) -> Vec<Segment<'_>> {
        let mut found = Vec::new();
        for (file, IndexContents { segments, .. }) in self.indexes() {
            let ours = segments[segments.partition_point(|it| it.index < index)..].iter();
            found.extend(ours.take_while(|it| it.index == index).map(|entry| Segment {
                ordinals: entry.ordinals.clone(),
                place: Place::Mapped { file, offset: entry.bytes.start },
                length: entry.bytes.len(),
            }));
        }
        found
    }

    fn indexes(&self) -> impl Iterator<Item = (&SealedFile, &IndexContents)> {
        let added = self.index_files.iter().map(|it| (&*it.file, &it.contents));
        iter::once((&*self.file, &self.contents.indexes)).chain(added)
    }
}

fn senseless(name: &str) -> Error {
    Error::corruption(name, 0, "the table of contents makes no sense")
}
