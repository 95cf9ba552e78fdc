//! A set of format 1, as a source from which it is written anew. Nothing else knows that format.
//!
//! It was one file, with each key's newest row whole in one section and the older ones in another.
//! Its filters and indexes are not read, so damage to them does no harm.

use std::{borrow::Cow, ops::Range, sync::Arc};

use esker_model::{FileBytes, Pages, Result, Timestamp, Version, VersionId};
use zerocopy::{
    FromBytes,
    little_endian::{U32, U64},
};

use crate::{
    Access, Columns, Documents, Head, Input, Read, Recipe, Run, SealedFile, SetWriter, Source,
    SplitKey, Supersession, Supersessions, Window, Workspace,
    bisect::partition_point,
    layout::{Entry, layout},
    row::{EXPIRES, Header, take_expiry, with_payload},
    rows::unpack,
};

pub const FORMAT: u32 = 1;

// The tags of the sections that are read.
const PAST_ROWS: usize = 1;
const ROW_OFFSETS: usize = 2;
const PAST_INDEX: usize = 3;
const COMMITS: usize = 7;
const SUPERSESSIONS: usize = 8;

/// In a current row: after any expiry comes the span of its key's entries in the past index.
const HAS_PAST: u8 = 4;
/// In a past row: after any expiry comes a [`Packing`], and the payload is LZ4.
const PACKED: u8 = 8;

layout! {
    SectionEntry {
        tag: U32,
        offset: U64,
        bytes: U64,
    }

    /// A past row reaches from its offset to the next one's.
    PastEntry {
        commit_ts: U64,
        superseded_at: U64,
        offset: U64,
    }

    PastHeader {
        flags: u8,
        position: U32,
        /// The rank of the key.
        owner: U32,
    }

    Packing {
        plain_bytes: U32,
        dictionary_bytes: U32,
        dictionary_offset: U64,
    }

    CommitEntry {
        commit_ts: U64,
        position: U32,
        ordinal: U32,
    }

    SupersessionEntry {
        commit_ts: U64,
        position: U32,
        at: U64,
    }
}

pub struct OldSet {
    file: SealedFile,
    window: Window,
    sections: [Range<usize>; SUPERSESSIONS + 1],
}

struct CurrentRow<'a> {
    header: &'a Header,
    expires_at: Timestamp,
    past: Range<u32>,
    key: &'a [u8],
    payload_at: usize,
}

impl OldSet {
    /// For helper threads.
    pub fn open(name: String, mapped: (FileBytes, Arc<dyn Pages>), salt: u64) -> Result<Self> {
        let (file, end) = SealedFile::open(name, mapped, (salt, FORMAT))?;
        let (entries, _) =
            <[SectionEntry]>::ref_from_prefix(&end.contents).expect("any number will do");
        let sections = std::array::from_fn(|tag| {
            let entry = entries.iter().find(|entry| entry.tag == tag as u32);
            entry.map_or(0..0, |it| {
                it.offset.get() as usize..it.offset.get().saturating_add(it.bytes.get()) as usize
            })
        });
        Ok(Self { file, window: end.window, sections })
    }

    /// The same commits in the present format.
    pub fn plan(self, recipe: Recipe) -> Read<SetWriter> {
        let supersessions = self.supersessions(&recipe.workspace)?;
        recipe.plan(vec![Input::whole(Arc::new(self))], supersessions)
    }

    pub fn supersessions(&self, workspace: &Arc<dyn Workspace>) -> Read<Supersessions> {
        let mut records = Supersessions::new(workspace);
        for index in 0..self.count::<SupersessionEntry>(SUPERSESSIONS) {
            let SupersessionEntry { commit_ts, position, at } = self.entry(SUPERSESSIONS, index)?;
            let target =
                VersionId { commit_ts: Timestamp(commit_ts.get()), position: position.get() };
            records.push(Supersession { target, at: Timestamp(at.get()) })?;
        }
        Ok(records)
    }

    fn count<T>(&self, section: usize) -> u32 {
        (self.sections[section].len() / size_of::<T>()) as u32
    }

    fn entry<T: Entry>(&self, section: usize, index: u32) -> Read<T> {
        let index = index as usize;
        Ok(self.file.array(self.sections[section].start, index..index + 1, Access::Helper)?[0])
    }

    fn read(&self, offset: usize, length: usize) -> Read<&[u8]> {
        self.file.read(offset, length, Access::Helper)
    }

    fn current(&self, rank: u32) -> Read<CurrentRow<'_>> {
        let offset = self.entry::<U64>(ROW_OFFSETS, rank)?.get() as usize;
        let header =
            Header::ref_from_bytes(self.read(offset, size_of::<Header>())?).expect("it is sized");
        let optional_bytes = 8 * (header.flags & (EXPIRES | HAS_PAST)).count_ones() as usize;
        let (rest_at, length) =
            (offset + size_of::<Header>(), optional_bytes + usize::from(header.key_bytes.get()));
        let mut rest = self.read(rest_at, length)?;
        let expires_at = take_expiry(header.flags, &mut rest).expect("it was read");
        let span = (header.flags & HAS_PAST != 0)
            .then(|| take::<[U32; 2]>(&mut rest).expect("it was read"));
        let past = span.map_or(0..0, |[start, end]| start.get()..end.get());
        Ok(CurrentRow { header, expires_at, past, key: rest, payload_at: rest_at + length })
    }

    /// Gives `None` if the row makes no sense.
    fn past(&self, index: u32) -> Read<Option<Version<'_>>> {
        let entry: PastEntry = self.entry(PAST_INDEX, index)?;
        let end = match index + 1 < self.count::<PastEntry>(PAST_INDEX) {
            true => self.entry::<PastEntry>(PAST_INDEX, index + 1)?.offset.get() as usize,
            false => self.sections[PAST_ROWS].end,
        };
        let start = entry.offset.get() as usize;
        let mut rest = self.read(start, end.wrapping_sub(start))?;
        let Some(PastHeader { flags, position, owner }) = take(&mut rest) else { return Ok(None) };
        let Some(expires_at) = take_expiry(flags, &mut rest) else { return Ok(None) };
        let mut payload = Some(Cow::from(rest));
        if flags & PACKED != 0 {
            let Some(it) = take::<Packing>(&mut rest) else { return Ok(None) };
            let dictionary =
                self.read(it.dictionary_offset.get() as usize, it.dictionary_bytes.get() as usize)?;
            payload = unpack(rest, it.plain_bytes.get() as usize, dictionary, Access::Helper)?
                .map(Cow::from);
        }
        let id =
            VersionId { commit_ts: Timestamp(entry.commit_ts.get()), position: position.get() };
        let bare = Version { expires_at, ..Version::tombstone(id, self.current(owner.get())?.key) };
        Ok(payload.and_then(|payload| with_payload(bare, flags, payload)))
    }
}

fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    T::read_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
}

impl Run for OldSet {
    fn key_count(&self) -> u32 {
        self.count::<U64>(ROW_OFFSETS)
    }

    fn key(&self, rank: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.current(rank)?.key.into())
    }

    fn lower_bound(&self, key: &[u8], _: Access) -> Read<u32> {
        let is_below = |rank| Ok(self.current(rank as u32)?.key < key);
        Ok(partition_point(0..self.key_count() as usize, is_below)? as u32)
    }

    fn winner<'a>(
        &'a self,
        _: (u32, &'a [u8]),
        _: Timestamp,
        _: Columns,
        _: Access,
    ) -> Read<Option<Version<'a>>> {
        unreachable!("only a build reads it, and that takes every version")
    }
}

impl Documents for OldSet {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<SplitKey<'_>> {
        let Some(index) = ordinal.checked_sub(self.key_count()) else {
            return self.key(ordinal, access);
        };
        let offset = self.entry::<PastEntry>(PAST_INDEX, index)?.offset.get() as usize;
        self.key(self.file.array::<PastHeader>(offset, 0..1, access)?[0].owner.get(), access)
    }

    fn version_at(&self, ordinal: u32, _: Columns, _: Access) -> Read<Version<'_>> {
        let version = match ordinal.checked_sub(self.key_count()) {
            Some(index) => self.past(index)?,
            None => {
                let CurrentRow { header, expires_at, key, payload_at, .. } =
                    self.current(ordinal)?;
                let payload = self.read(payload_at, header.payload_bytes.get() as usize)?;
                let bare = Version { expires_at, ..Version::tombstone(header.id(), key) };
                with_payload(bare, header.flags & !HAS_PAST, payload.into())
            }
        };
        version.ok_or_else(|| self.file.damage(0, "a row makes no sense"))
    }
}

impl Source for OldSet {
    fn window(&self) -> Window {
        self.window
    }

    fn version_count(&self) -> u32 {
        self.key_count() + self.count::<PastEntry>(PAST_INDEX)
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()> {
        visit(rank)?;
        self.current(rank)?.past.try_for_each(|index| visit(self.key_count() + index))
    }

    fn head(&self, ordinal: u32) -> Read<Head> {
        Ok(Head::from(&self.version_at(ordinal, Columns::All, Access::Helper)?))
    }

    fn committed(&self, index: u32) -> Read<u32> {
        Ok(self.entry::<CommitEntry>(COMMITS, index)?.ordinal.get())
    }
}
