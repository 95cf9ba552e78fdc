//! An extent set: the versions of one window of commits, immutable and memory-mapped.

mod erasures;
pub(crate) mod filter;
pub(crate) mod format;
pub(crate) mod key_table;
mod log;
mod lookup;
mod mask;
mod mask_cache;
mod past;
mod prefetch;
mod segments;

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use esker_model::{
    Error, ErrorCode, FileBytes, Pages, Result, Timestamp, VersionId, envelope::check_format,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::{FromBytes, little_endian::U64};

use self::{
    format::{
        CommitEntry, ExpiryEntry, FORMAT, Footer, MAGIC, PastEntry, SECTION_COUNT, Section,
        SectionEntry, Trailer,
    },
    mask_cache::MaskCache,
};
pub(crate) use self::{mask_cache::Mask, prefetch::prefetch_gets};
use crate::{
    Access, Erasures, Read, Window,
    bisect::partition_point,
    blocks::{BLOCK_BYTES, Blocks},
    layout::Entry,
    on_helper,
    row::Stamp,
    visibility::has_happened,
};

pub struct ExtentSet {
    blocks: Blocks,
    trailer: Box<[u8]>,
    window: Window,
    stamp: Stamp,
    erasures: Erasures,
    sections: [Range<usize>; SECTION_COUNT],
    masks: MaskCache,
}

impl ExtentSet {
    /// Reads the footer and any range tombstones, and nothing else. May wait for the disk.
    pub fn open(name: String, bytes: FileBytes, pages: Arc<dyn Pages>, salt: u64) -> Result<Self> {
        let attempt = || Self::parse(name.clone(), bytes.clone(), Arc::clone(&pages), salt);
        match attempt() {
            Err(error) if error.code() == ErrorCode::Corruption && bytes.is_copy() => {
                pages.refill(bytes.length().saturating_sub(BLOCK_BYTES)..bytes.length())?;
                attempt()
            }
            opened => opened,
        }
    }

    fn parse(name: String, bytes: FileBytes, pages: Arc<dyn Pages>, salt: u64) -> Result<Self> {
        let tail = |skip: usize, length: usize| {
            let Some(start) = bytes.length().checked_sub(skip + length) else {
                return Err(Error::corruption(&name, 0, "the file is too short for its footer"));
            };
            pages
                .fetch(start..start + length)
                .map_err(|error| Error::from(error).context(&name))?;
            Ok(bytes.inspect(|file| file[start..][..length].to_vec()))
        };
        let damaged = |what| {
            Error::corruption(
                &name,
                bytes.length().saturating_sub(size_of::<Trailer>()) as u64,
                what,
            )
        };

        let end = tail(0, size_of::<Trailer>())?;
        let trailer = Trailer::read_from_bytes(&end).expect("it is sized");
        if trailer.magic != MAGIC {
            return Err(damaged("the file does not end as a set does"));
        }
        let footer_bytes = &tail(size_of::<Trailer>(), trailer.footer_bytes.get() as usize)?;
        if trailer.checksum != xxh3_64_with_seed(footer_bytes, trailer.format.into()) {
            return Err(damaged("the footer does not match its checksum"));
        }
        check_format(&name, trailer.format.get(), FORMAT)?;

        let (footer, entries) = Footer::ref_from_prefix(footer_bytes)
            .ok()
            .and_then(|(footer, rest)| Some((footer, <[SectionEntry]>::ref_from_bytes(rest).ok()?)))
            .ok_or_else(|| damaged("the footer has the wrong length"))?;
        if footer.salt != salt {
            return Err(damaged("this is not the set that the catalog names"));
        }
        let checked_bytes = (footer.checked_bytes.get() as usize).min(bytes.length());
        let checksum_bytes = checked_bytes.div_ceil(BLOCK_BYTES) * size_of::<U64>();
        if checked_bytes + checksum_bytes + footer_bytes.len() + size_of::<Trailer>()
            != bytes.length()
        {
            return Err(damaged("the file's length is not the one in its footer"));
        }
        let sections = std::array::from_fn(|tag| {
            let entry = entries.iter().find(|entry| entry.tag == tag as u32);
            entry.map_or(0..0, SectionEntry::range)
        });
        let bounds = entries.iter().map(SectionEntry::range).flat_map(|it| [it.start, it.end]);
        if !bounds.chain([checked_bytes]).is_sorted() {
            return Err(damaged("the footer's sections overlap, or lead past the end"));
        }
        let window = Window {
            first: Timestamp(footer.first_ts.get()),
            last: Timestamp(footer.last_ts.get()),
        };
        let blocks = Blocks::new(name, bytes, pages, salt, checked_bytes);
        let (stamp, erasures, masks) = Default::default();
        let set = Self { blocks, trailer: end.into(), window, stamp, erasures, sections, masks };
        Ok(Self { erasures: on_helper(|_| set.read_erasures())?, ..set })
    }

    /// Gives a set of a bulk commit its timestamp.
    pub fn stamped(mut self, at: Timestamp) -> Self {
        self.erasures.stamp(at);
        Self { window: Window { first: at, last: at }, stamp: Stamp(at), ..self }
    }

    pub fn file_bytes(&self) -> u64 {
        self.blocks.file_bytes()
    }

    pub fn salt(&self) -> u64 {
        self.blocks.salt()
    }

    /// The end of the file, which tells it from any other.
    pub fn trailer(&self) -> &[u8] {
        &self.trailer
    }

    /// The whole file, having checked every block. For helper threads.
    pub fn verified_bytes(&self) -> Result<Bytes> {
        on_helper(|_| self.blocks.verified())
    }

    /// Call when the system may have evicted pages: reads will check again before they touch any.
    pub fn forget_residency(&self) {
        self.blocks.forget_residency();
    }

    /// The newest commit here that is at or below `limit`.
    pub(crate) fn last_commit(&self, limit: Timestamp, access: Access) -> Read<Option<Timestamp>> {
        let count = self.commits_before(VersionId::after(limit), access)?;
        let last = count.checked_sub(1).map(|index| self.commit(index, access));
        Ok(last.transpose()?.map(|(id, _)| id.commit_ts))
    }

    /// How many versions here have an id below `id`.
    pub fn commits_before(&self, id: VersionId, access: Access) -> Read<u32> {
        let is_before = |entry: CommitEntry| entry.id.get(self.stamp) < id;
        Ok(self.count_while(Section::Commits, access, is_before)? as u32)
    }

    /// The id and ordinal of the version at `index` in commit order.
    pub fn commit(&self, index: u32, access: Access) -> Read<(VersionId, u32)> {
        let entry: CommitEntry = self.entry(Section::Commits, index as usize, access)?;
        Ok((entry.id.get(self.stamp), entry.ordinal.get()))
    }

    /// The puts that have expired at `snapshot`, winners or not.
    pub(crate) fn expired(&self, snapshot: Timestamp, access: Access) -> Read<&[ExpiryEntry]> {
        let count = self.expired_count(snapshot, access)?;
        self.entries(Section::Expiries, 0..count, access)
    }

    pub(crate) fn next_expiry(&self, after: Timestamp, access: Access) -> Read<Timestamp> {
        let index = self.expired_count(after, access)?;
        if index == self.entry_count::<ExpiryEntry>(Section::Expiries) {
            return Ok(Timestamp::MAX);
        }
        Ok(Timestamp(self.entry::<ExpiryEntry>(Section::Expiries, index, access)?.expires_at.get()))
    }

    /// The bytes of a version's row, found without touching it.
    pub(crate) fn row_bytes(&self, ordinal: u32, access: Access) -> Read<usize> {
        match ordinal.checked_sub(self.current_count()) {
            Some(past) => Ok(self.past_span(past, access)?.1.len()),
            None if ordinal + 1 == self.current_count() => {
                Ok(self.section(Section::Rows).end - self.row_offset(ordinal, access)?)
            }
            None => Ok(self.row_offset(ordinal + 1, access)? - self.row_offset(ordinal, access)?),
        }
    }

    fn expired_count(&self, snapshot: Timestamp, access: Access) -> Read<usize> {
        self.count_while(Section::Expiries, access, |entry: ExpiryEntry| {
            has_happened(Timestamp(entry.expires_at.get()), snapshot)
        })
    }

    #[inline]
    pub(crate) fn current_count(&self) -> u32 {
        self.entry_count::<U64>(Section::RowOffsets) as u32
    }

    #[inline]
    fn past_count(&self) -> u32 {
        self.entry_count::<PastEntry>(Section::PastIndex) as u32
    }

    #[inline]
    fn section(&self, section: Section) -> &Range<usize> {
        &self.sections[section as usize]
    }

    #[inline]
    fn entry_count<T>(&self, section: Section) -> usize {
        self.section(section).len() / size_of::<T>()
    }

    #[inline]
    fn entries<T: Entry>(
        &self,
        section: Section,
        range: Range<usize>,
        access: Access,
    ) -> Read<&[T]> {
        let start = self.section(section).start;
        if range.end > self.entry_count::<T>(section) {
            return Err(self.blocks.damage(start, "a reference leads past the end of a section"));
        }
        self.blocks.array(start, range, access)
    }

    #[inline]
    pub(crate) fn entry<T: Entry>(
        &self,
        section: Section,
        index: usize,
        access: Access,
    ) -> Read<T> {
        Ok(self.entries(section, index..index + 1, access)?[0])
    }

    pub(crate) fn whole<T: Entry>(&self, section: Section, access: Access) -> Read<&[T]> {
        self.entries(section, 0..self.entry_count::<T>(section), access)
    }

    /// The length of the prefix of a sorted section for which `holds`, read entry by entry.
    fn count_while<T: Entry>(
        &self,
        section: Section,
        access: Access,
        holds: impl Fn(T) -> bool,
    ) -> Read<usize> {
        partition_point(0..self.entry_count::<T>(section), |index| {
            Ok(holds(self.entry(section, index, access)?))
        })
    }
}
