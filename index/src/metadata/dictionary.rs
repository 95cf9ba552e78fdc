//! Finds names, and the lists that they lead to.

use std::ops::Range;

use super::{
    format::{Entry, Tail, lead},
    positions::Positions,
    postings::{Header, Postings},
};
use crate::{
    Access, Read, Segment,
    bisect::{partition_point, split_point},
    layout::array,
};
use zerocopy::IntoBytes;

pub struct Dictionary<'a> {
    pub segment: Segment<'a>,
    /// Of the names that a search is to look at.
    pub places: Range<usize>,
    pub(super) tail: Tail,
    pub(super) access: Access,
}

pub struct Names<'a> {
    entries: &'a [Entry],
    bytes: &'a [u8],
}

impl<'a> Names<'a> {
    #[inline]
    pub fn get(&self, place: usize) -> &'a [u8] {
        &self.bytes[self.entries[place].name.get()..self.entries[place + 1].name.get()]
    }

    /// Zero past the end of the name. No term has that byte.
    #[inline]
    pub fn byte(&self, place: usize, index: usize) -> u8 {
        match self.entries[place].lead.as_bytes().get(index) {
            Some(&byte) => byte,
            None => self.get(place).get(index).copied().unwrap_or_default(),
        }
    }

    /// The one that starts at this byte of the name.
    #[inline]
    pub fn letter(&self, place: usize, index: usize) -> char {
        let byte = self.byte(place, index);
        if byte.is_ascii() {
            return byte.into();
        }
        let text = self.get(place)[index..].utf8_chunks().next();
        text.and_then(|it| it.valid().chars().next()).unwrap_or_default()
    }

    /// Of names that agree before the byte at `index`, those that have this one there.
    #[inline]
    pub fn narrow(&self, places: Range<usize>, index: usize, byte: u8) -> Range<usize> {
        let start = split_point(places.clone(), |it| self.byte(it, index) < byte);
        let is_found = start < places.end && self.byte(start, index) == byte;
        start..if is_found { self.end_of_run(start..places.end, index) } else { start }
    }

    /// Of such names, the first that differs there from the first of all.
    #[inline]
    pub fn end_of_run(&self, places: Range<usize>, index: usize) -> usize {
        let byte = self.byte(places.start, index);
        split_point(places.start + 1..places.end, |it| self.byte(it, index) == byte)
    }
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

    pub fn find(&self, name: &[u8]) -> Read<Option<usize>> {
        let place = self.lower_bound(name)?;
        Ok((place < self.count() && self.name(place)? == name).then_some(place))
    }

    /// The documents of the term at `place`. It reads none of their positions.
    #[inline]
    pub fn postings_at(&self, place: usize) -> Read<Postings<'a>> {
        let (start, words) = (self.entry(place)?.list.get(), self.segment.word_count());
        let header: Header = self.segment.entry(start, 0, self.access)?;
        Ok(Postings::new(
            self.segment.array(start, 0..header.list_bytes(words), self.access)?,
            words,
        ))
    }

    pub fn positions_at(&self, place: usize) -> Read<(Postings<'a>, Positions<'a>)> {
        let (list, words) = (self.lists(place..place + 1)?, self.segment.word_count());
        let (header, postings) =
            (array::<Header>(&list[..size_of::<Header>()])[0], Postings::new(list, words));
        Ok((
            postings,
            Positions::new(
                &list[header.list_bytes(words)..],
                postings.len(),
                header.position_width(),
            ),
        ))
    }

    /// For a search that looks at many of them.
    pub fn names(&self) -> Read<Names<'a>> {
        let entries: &[Entry] =
            self.segment.array(self.tail.entries.get(), 0..self.count() + 1, self.access)?;
        let bytes = self.segment.array(
            self.tail.names.get(),
            0..entries[self.count()].name.get(),
            self.access,
        )?;
        Ok(Names { entries, bytes })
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
