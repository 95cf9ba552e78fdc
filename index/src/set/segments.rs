//! A set as search sees it: its segments, its versions by ordinal, and which of them are live.

use esker_model::{ErrorCode, Timestamp, Version};
use zerocopy::little_endian::U64;

use super::{
    ExtentSet,
    format::{ExpiryEntry, METADATA_INDEX, SEMANTIC_INDEX, Section, SegmentEntry},
};
use crate::{
    Access, Documents, HashedKey, Layer, Live, Read, Run, Segment, bisect::partition_point, row,
    segment::Place,
};

impl ExtentSet {
    /// The bytes of its search indexes.
    pub fn index_bytes(&self) -> u64 {
        self.section(Section::Segments).len() as u64
    }

    /// The current rows, or else the past ones, of which `live` must hold no others.
    pub fn layer<'a>(&'a self, is_past: bool, live: &'a Live, access: Access) -> Read<Layer<'a>> {
        let first = if is_past { self.current_count() } else { 0 };
        let (mut metadata, mut semantic) = (Vec::new(), Vec::new());
        for entry in self.whole::<SegmentEntry>(Section::SegmentTable, access)? {
            let ordinals = entry.first.get()..entry.first.get() + entry.count.get();
            let of_its_kind = match entry.kind.get() {
                METADATA_INDEX => &mut metadata,
                SEMANTIC_INDEX => &mut semantic,
                kind => {
                    let why = format!(
                        "a set has an index of kind {kind}, which this build does not know"
                    );
                    return Err(ErrorCode::UnsupportedFormat.with(why).into());
                }
            };
            if (ordinals.start >= self.current_count()) == is_past {
                let place =
                    Place::Mapped { blocks: &self.blocks, offset: entry.offset.get() as usize };
                of_its_kind.push(Segment { ordinals, place });
            }
        }
        Ok(Layer { documents: self, live, key_order_from: Some(first), metadata, semantic })
    }

    /// The ordinal of the key's newest version here.
    pub(crate) fn newest_ordinal(&self, key: HashedKey<'_>, access: Access) -> Read<Option<u32>> {
        let Some(head) = self.find_head(key, access)? else { return Ok(None) };
        let ranks = 0..self.current_count() as usize;
        let rank =
            partition_point(ranks, |rank| Ok(self.row_offset(rank as u32, access)? < head.offset))?;
        Ok(Some(rank as u32))
    }

    /// The ordinals of the puts that expire above `after`, and by `until`.
    pub fn expiring(
        &self,
        after: Timestamp,
        until: Timestamp,
        access: Access,
    ) -> Read<impl ExactSizeIterator<Item = u32>> {
        let span = self.expired_count(after, access)?..self.expired_count(until, access)?;
        let puts = self.entries::<ExpiryEntry>(Section::Expiries, span, access)?;
        Ok(puts.iter().map(|put| put.ordinal.get()))
    }
}

impl Documents for ExtentSet {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<&[u8]> {
        match ordinal.checked_sub(self.current_count()) {
            None => self.key(ordinal, access),
            Some(index) => self.key(self.past_row(index, access)?.owner, access),
        }
    }

    fn version_at(&self, ordinal: u32, access: Access) -> Read<Version<'_>> {
        match ordinal.checked_sub(self.current_count()) {
            None => Ok(self.whole_row(self.head(ordinal, access)?, access)?.version()),
            Some(index) => {
                let row = self.past_row(index, access)?;
                self.past_version(&row, self.key(row.owner, access)?, access)
            }
        }
    }

    /// A row ends with its vector, and the next row's offset says where that is.
    fn prefetch_vector(&self, ordinal: u32, bytes: usize) {
        let ordinal = ordinal as usize;
        if ordinal + 1 < self.current_count() as usize
            && let Ok([start, end]) =
                self.entries::<U64>(Section::RowOffsets, ordinal..ordinal + 2, Access::Core)
        {
            let row = start.get() as usize..end.get() as usize;
            row::prefetch_vector(self.blocks.address(row), bytes);
        }
    }
}
