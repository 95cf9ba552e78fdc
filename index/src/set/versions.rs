//! A set's versions: by ordinal, and the older ones of a key.

use std::{borrow::Cow, ops::Range};

use esker_model::{FieldReader, IndexId, Timestamp, Version};

use super::{ExtentSet, record::Record};
use crate::{
    Access, Columns, Documents, Head, Read, Run, SealedFile, Segment, Source, SplitKey, Window,
    bisect::partition_point,
    rows::{Location, RowFileEntry},
};

impl ExtentSet {
    #[inline]
    pub(crate) fn record(&self, ordinal: u32, access: Access) -> Read<Record<'_>> {
        let row = self.contents.records.row(&self.file, ordinal as usize, access)?;
        Ok(Record { row, stamp: self.stamp })
    }

    /// Searches the records of the key's versions, and touches no content but the winner's.
    #[inline]
    pub(crate) fn winner_of<'a>(
        &'a self,
        (rank, key): (u32, &'a [u8]),
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        let (mut record, snapshot) = (self.record(rank, access)?, snapshot.min(self.window.last));
        if record.commit_ts() > snapshot {
            let past = self.past_ordinals(&(rank..rank + 1), access)?;
            let ordinal = self.first_not_after(past.clone(), snapshot, access)?;
            if ordinal == past.end {
                return Ok(None);
            }
            record = self.record(ordinal, access)?;
        }
        self.version(record, key.into(), columns, access).map(Some)
    }

    /// The ordinal of the key's newest version in the window.
    #[inline]
    pub(crate) fn newest(&self, rank: u32, access: Access) -> Read<Option<u32>> {
        if !self.is_cut() || self.record(rank, access)?.commit_ts() <= self.window.last {
            return Ok(Some(rank));
        }
        let past = self.past_ordinals(&(rank..rank + 1), access)?;
        Ok(Some(self.first_not_after(past.clone(), self.window.last, access)?)
            .filter(|&it| it < past.end))
    }

    /// The ordinals of the past rows of the keys with these ranks.
    #[inline]
    pub fn past_ordinals(&self, ranks: &Range<u32>, access: Access) -> Read<Range<u32>> {
        let (keys, versions) = (self.key_count(), self.version_count());
        let first_from = |rank| -> Read<u32> {
            if rank == keys || keys == versions {
                return Ok(versions);
            }
            Ok(keys.saturating_add(self.record(rank, access)?.link()).min(versions))
        };
        Ok(first_from(ranks.start)?..first_from(ranks.end)?)
    }

    /// Among the past rows of one key.
    #[inline]
    pub(super) fn first_not_after(
        &self,
        past: Range<u32>,
        limit: Timestamp,
        access: Access,
    ) -> Read<u32> {
        let is_later = |ordinal| Ok(self.record(ordinal as u32, access)?.commit_ts() > limit);
        Ok(partition_point(past.start as usize..past.end as usize, is_later)? as u32)
    }

    #[inline]
    pub(super) fn version<'a>(
        &'a self,
        record: Record<'_>,
        key: Cow<'a, [u8]>,
        columns: Columns,
        access: Access,
    ) -> Read<Version<'a>> {
        let location = record.location();
        let file = self.file_of(&location)?;
        Ok(Version {
            id: record.id(),
            key,
            body: location.body(file, access)?,
            vector: if columns == Columns::All { location.floats(file, access)? } else { None },
            note: location.note(file, access)?.map(Into::into),
            expires_at: record.expires_at(),
        })
    }

    /// Does nothing unless the record is in memory.
    #[inline]
    pub(super) fn prefetch_body(&self, ordinal: u32) {
        if let Ok((location, file)) = self.locate(ordinal, Access::Core) {
            location.prefetch_body(file);
        }
    }

    #[inline]
    fn locate(&self, ordinal: u32, access: Access) -> Read<(Location, &SealedFile)> {
        let location = self.record(ordinal, access)?.location();
        Ok((location, self.file_of(&location)?))
    }

    #[inline]
    fn file_of(&self, location: &Location) -> Read<&SealedFile> {
        let Some(index) = location.file.checked_sub(1) else { return Ok(&self.file) };
        let missing =
            || self.file.damage(0, "a record names a row file that the set does not have");
        self.row_files.get(index as usize).map(|file| &**file).ok_or_else(missing)
    }
}

impl Documents for ExtentSet {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<SplitKey<'_>> {
        let is_past = ordinal >= self.key_count();
        self.key(if is_past { self.record(ordinal, access)?.link() } else { ordinal }, access)
    }

    fn version_at(&self, ordinal: u32, columns: Columns, access: Access) -> Read<Version<'_>> {
        let key = self.key_at(ordinal, access)?.joined();
        self.version(self.record(ordinal, access)?, key, columns, access)
    }

    fn vector_at(&self, ordinal: u32, access: Access) -> Read<Option<Cow<'_, [u8]>>> {
        let (location, file) = self.locate(ordinal, access)?;
        location.vector(file, access)
    }

    fn prefetch_vector(&self, ordinal: u32, _: usize) {
        if let Ok((location, file)) = self.locate(ordinal, Access::Core) {
            location.prefetch_vector(file);
        }
    }
}

impl Source for ExtentSet {
    #[inline]
    fn window(&self) -> Window {
        self.window
    }

    #[inline]
    fn version_count(&self) -> u32 {
        self.contents.records.count() as u32
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()> {
        let Some(newest) = self.newest(rank, Access::Helper)? else { return Ok(()) };
        visit(newest)?;
        let past = self.past_ordinals(&(rank..rank + 1), Access::Helper)?;
        (past.start.max(newest + 1)..past.end).try_for_each(visit)
    }

    fn head(&self, ordinal: u32) -> Read<Head> {
        Ok(self.located(ordinal)?.0)
    }

    fn committed(&self, index: u32) -> Read<u32> {
        self.ordinal_in_commit_order(index as usize, Access::Helper)
    }

    fn row_files(&self) -> &[RowFileEntry] {
        &self.contents.row_files
    }

    fn located(&self, ordinal: u32) -> Read<(Head, Option<Location>)> {
        let record = self.record(ordinal, Access::Helper)?;
        let location = record.location();
        self.file_of(&location)?;
        Ok((record.head(&location), (location.file > 0).then_some(location)))
    }

    fn dead_rows(&self) -> Read<Vec<[u64; 2]>> {
        let rows = self.contents.dead_rows.all(&self.file, Access::Helper)?;
        Ok(rows.map(|row| [row.get(0), row.get(1)]).collect())
    }

    fn attribution(&self, index: usize) -> Read<Option<(Timestamp, &[u8])>> {
        self.attribution_run(index, Access::Helper)
    }

    fn has_dropped_vectors(&self, reader: &FieldReader) -> bool {
        self.unused(reader).any(|it| !matches!(it.index, IndexId::Field(_)))
    }

    fn segments(&self, index: IndexId) -> Option<Vec<Segment<'_>>> {
        let is_missing = matches!(index, IndexId::Field(_)) && !self.has_field(index);
        (!is_missing).then(|| self.find_segments(index))
    }
}
