//! A sorted map from names to contents: a count, the entries, the names, then the contents.

use std::ops::Range;

use esker_model::pace::give_way_at;
use zerocopy::{IntoBytes, big_endian, little_endian::U32};

use crate::{Access, Read, bisect::partition_point, layout::layout, segment::Segment};

layout! {
    /// A name and its content reach to the next entry's. One more entry marks the last ends.
    Entry {
        /// The name's first bytes, which settle most steps of a search without a look at it.
        lead: big_endian::U64,
        name_offset: U32,
        content_offset: U32,
    }
}

const ENTRIES_OFFSET: usize = size_of::<Entry>();

pub struct Dictionary<'a> {
    segment: Segment<'a>,
    count: usize,
    access: Access,
}

/// `names` are sorted. `content` appends what the name at a place leads to.
pub fn write(names: &[&[u8]], mut content: impl FnMut(usize, &mut Vec<u8>)) -> Vec<u8> {
    let mut name_offset = ENTRIES_OFFSET + (names.len() + 1) * size_of::<Entry>();
    let mut out = vec![0; name_offset];
    out[..4].copy_from_slice(U32::new(names.len() as u32).as_bytes());
    names.iter().for_each(|name| out.extend_from_slice(name));
    for place in 0..=names.len() {
        give_way_at(place);
        let name = names.get(place).copied().unwrap_or_default();
        let entry = Entry {
            lead: lead(name).into(),
            name_offset: (name_offset as u32).into(),
            content_offset: (out.len() as u32).into(),
        };
        let at = ENTRIES_OFFSET + place * size_of::<Entry>();
        out[at..][..size_of::<Entry>()].copy_from_slice(entry.as_bytes());
        name_offset += name.len();
        if place < names.len() {
            content(place, &mut out);
        }
    }
    out
}

pub fn lead(name: &[u8]) -> u64 {
    let mut word = [0; 8];
    let length = name.len().min(8);
    word[..length].copy_from_slice(&name[..length]);
    u64::from_be_bytes(word)
}

impl<'a> Dictionary<'a> {
    pub fn open(segment: &Segment<'a>, access: Access) -> Read<Self> {
        let count = segment.entry::<U32>(0, 0, access)?.get() as usize;
        Ok(Self { segment: segment.clone(), count, access })
    }

    pub fn get(&self, name: &[u8]) -> Read<Option<&'a [u8]>> {
        let place = self.lower_bound(name)?;
        if place == self.count || self.name(place)? != name {
            return Ok(None);
        }
        self.contents(place..place + 1).map(Some)
    }

    /// The place of the first name that is not below `name`.
    pub fn lower_bound(&self, name: &[u8]) -> Read<usize> {
        let wanted = lead(name);
        partition_point(0..self.count, |place| match self.entry(place)?.lead.get() {
            found if found == wanted => Ok(self.name(place)? < name),
            found => Ok(found < wanted),
        })
    }

    #[inline]
    pub fn name(&self, place: usize) -> Read<&'a [u8]> {
        self.between(self.entry(place)?.name_offset, self.entry(place + 1)?.name_offset)
    }

    /// The contents at `places`, end to end.
    #[inline]
    pub fn contents(&self, places: Range<usize>) -> Read<&'a [u8]> {
        self.between(
            self.entry(places.start)?.content_offset,
            self.entry(places.end)?.content_offset,
        )
    }

    #[inline]
    fn between(&self, start: U32, end: U32) -> Read<&'a [u8]> {
        self.segment.array(0, start.get() as usize..end.get() as usize, self.access)
    }

    #[inline]
    fn entry(&self, place: usize) -> Read<Entry> {
        self.segment.entry(ENTRIES_OFFSET, place, self.access)
    }
}
