//! Finds names, and the lists that they lead to.

use std::ops::Range;

use super::format::{Entry, Tail, lead};
use crate::{Access, Read, Segment, bisect::partition_point};

pub struct Dictionary<'a> {
    pub segment: Segment<'a>,
    /// Of the names that a search is to look at.
    pub places: Range<usize>,
    pub(super) tail: Tail,
    pub(super) access: Access,
}

impl<'a> Dictionary<'a> {
    pub fn open(segment: Segment<'a>, access: Access) -> Read<Self> {
        let whole = Self { tail: segment.tail(access)?, places: 0..0, segment, access };
        Ok(Self { places: 0..whole.count(), ..whole })
    }

    /// Of names.
    pub fn count(&self) -> usize {
        let bytes = self.tail.presence.get().saturating_sub(self.tail.entries.get());
        (bytes / size_of::<Entry>()).saturating_sub(1)
    }

    pub(super) fn get(&self, name: &[u8]) -> Read<Option<&'a [u8]>> {
        let place = self.lower_bound(name)?;
        if place == self.count() || self.name(place)? != name {
            return Ok(None);
        }
        self.lists(place..place + 1).map(Some)
    }

    /// The place of the first name that is not below `name`.
    pub(super) fn lower_bound(&self, name: &[u8]) -> Read<usize> {
        let wanted = lead(name);
        partition_point(0..self.count(), |place| match self.entry(place)?.lead.get() {
            found if found == wanted => Ok(self.name(place)? < name),
            found => Ok(found < wanted),
        })
    }

    /// A value in the form that sorts, or a term.
    #[inline]
    pub fn name(&self, place: usize) -> Read<&'a [u8]> {
        let bytes = self.entry(place)?.name.get()..self.entry(place + 1)?.name.get();
        self.segment.array(self.tail.names.get(), bytes, self.access)
    }

    /// The lists at `places`, end to end.
    #[inline]
    pub(super) fn lists(&self, places: Range<usize>) -> Read<&'a [u8]> {
        let bytes = self.entry(places.start)?.list.get()..self.entry(places.end)?.list.get();
        self.segment.array(0, bytes, self.access)
    }

    #[inline]
    fn entry(&self, place: usize) -> Read<Entry> {
        self.segment.entry(self.tail.entries.get(), place, self.access)
    }
}
