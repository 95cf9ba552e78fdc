//! A set's superseded rows, which lie apart from the current ones and may be packed.

use std::{borrow::Cow, ops::Range};

use esker_model::{Timestamp, Version, VersionId};
use zerocopy::{FromBytes, little_endian::U64};

use super::{
    ExtentSet,
    format::{PACKED, Packing, PastEntry, PastHeader, Section},
};
use crate::{
    Access, Read, Stored, StoredBody, Work,
    bisect::partition_point,
    row::{EXPIRES, PARTS, Row, TOMBSTONE},
};

/// A short slice is read whole: its cache misses then overlap, which those of a search cannot.
const MAX_COUNTED_ENTRIES: usize = 16;

pub(crate) struct PastRow<'a> {
    pub stored: Stored<'a>,
    /// The rank of the key.
    pub owner: u32,
    offset: usize,
    dictionary: Range<usize>,
}

impl ExtentSet {
    /// Searches the key's slice of the past index, and touches no row but the winner's.
    pub(super) fn past_winner<'a>(
        &'a self,
        current: Row<'a>,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        let past = current.past();
        let is_later = |entry: &PastEntry| entry.commit_ts.get() > snapshot.0;
        let slice = past.start as usize..past.end as usize;
        let index = if slice.len() <= MAX_COUNTED_ENTRIES {
            let entries = self.entries::<PastEntry>(Section::PastIndex, slice.clone(), access)?;
            slice.start + entries.iter().filter(|entry| is_later(entry)).count()
        } else {
            partition_point(slice, |index| {
                Ok(is_later(&self.entry(Section::PastIndex, index, access)?))
            })?
        } as u32;
        if index == past.end {
            return Ok(None);
        }
        self.past_version(&self.past_row(index, access)?, current.key(), access).map(Some)
    }

    pub(super) fn past_version<'a>(
        &'a self,
        row: &PastRow<'a>,
        key: &'a [u8],
        access: Access,
    ) -> Read<Version<'a>> {
        Ok(row.stored.with(key, self.body(row, access)?))
    }

    /// The ordinals of the past rows of the keys with these ranks.
    pub(crate) fn past_ordinals(&self, ranks: &Range<u32>, access: Access) -> Read<Range<u32>> {
        let first_from = |rank| -> Read<u32> {
            if rank < self.current_count()
                && let Some(index) = self.head(rank, access)?.row.past().next()
            {
                return Ok(self.current_count() + index);
            }
            let index = partition_point(0..self.past_count() as usize, |index| {
                Ok(self.past_row(index as u32, access)?.owner < rank)
            })?;
            Ok(self.current_count() + index as u32)
        };
        Ok(first_from(ranks.start)?..first_from(ranks.end)?)
    }

    pub(crate) fn past_row(&self, index: u32, access: Access) -> Read<PastRow<'_>> {
        let (entry, span) = self.past_span(index, access)?;
        let bytes = self.blocks.read(span.start, span.len(), access)?;
        parse(entry, bytes).ok_or_else(|| self.blocks.damage(span.start, "a past row is cut short"))
    }

    pub(super) fn past_span(&self, index: u32, access: Access) -> Read<(PastEntry, Range<usize>)> {
        let has_next = index.saturating_add(1) < self.past_count();
        let with_next = index as usize..index as usize + 1 + usize::from(has_next);
        let entries = self.entries::<PastEntry>(Section::PastIndex, with_next, access)?;
        let offset = |entry: &PastEntry| entry.offset.get() as usize;
        let end = entries.get(1).map_or(self.section(Section::PastRows).end, offset);
        Ok((entries[0], offset(&entries[0])..end))
    }

    fn body<'a>(&self, row: &PastRow<'a>, access: Access) -> Read<Cow<'a, [u8]>> {
        let (packed, plain_bytes) = match row.stored.body {
            StoredBody::Tombstone(body) | StoredBody::Plain(body) => return Ok(body.into()),
            StoredBody::Packed { bytes, plain_bytes } => (bytes, plain_bytes),
        };
        access.allow(Work::Bytes(plain_bytes as usize))?;
        let dictionary = self.blocks.read(row.dictionary.start, row.dictionary.len(), access)?;
        match lz4_flex::block::decompress_with_dict(packed, plain_bytes as usize, dictionary) {
            Ok(body) if body.len() == plain_bytes as usize => Ok(body.into()),
            _ => Err(self.blocks.damage(row.offset, "a packed body does not unpack")),
        }
    }
}

fn parse(entry: PastEntry, mut bytes: &[u8]) -> Option<PastRow<'_>> {
    fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
        T::read_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
    }
    let header: PastHeader = take(&mut bytes)?;
    let expires_at = match header.flags & EXPIRES {
        0 => Timestamp::MAX,
        _ => Timestamp(take::<U64>(&mut bytes)?.get()),
    };
    let mut dictionary = 0..0;
    let body = if header.flags & TOMBSTONE != 0 {
        StoredBody::Tombstone(bytes)
    } else if header.flags & PACKED != 0 {
        let packing: Packing = take(&mut bytes)?;
        let start = packing.dictionary_offset.get() as usize;
        dictionary = start..start.checked_add(packing.dictionary_bytes.get() as usize)?;
        StoredBody::Packed { bytes, plain_bytes: packing.plain_bytes.get() }
    } else {
        StoredBody::Plain(bytes)
    };
    let id =
        VersionId { commit_ts: Timestamp(entry.commit_ts.get()), position: header.position.get() };
    Some(PastRow {
        stored: Stored { id, expires_at, body, parts: header.flags & PARTS },
        owner: header.owner.get(),
        offset: entry.offset.get() as usize,
        dictionary,
    })
}
