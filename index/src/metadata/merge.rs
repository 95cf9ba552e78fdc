//! Joins the indexes of one field. It reads no body, and analyses no text.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    ops::Range,
    sync::Arc,
};

use esker_model::pace::{give_way, give_way_at};
use zerocopy::little_endian::U32;

use super::{
    dictionary::Dictionary,
    format::{DocumentNumber, Posting, lead},
    writer::FieldWriter,
};
use crate::{
    Access, Read, Segment, Workspace,
    file::Sink,
    layout::array,
    scratch::Scratch,
    segment::{Word, ones, origin, set_bit, word_count},
};

/// A segment, and the new ordinal for each of its layer's. With `None` they stay as they are.
pub struct Piece<'a> {
    pub segment: Segment<'a>,
    pub renumbered: Option<&'a [u32]>,
}

struct Input<'a> {
    index: Dictionary<'a>,
    renumbered: Option<&'a [u32]>,
    /// The ordinals of the output.
    wanted: Range<u32>,
}

/// Writes the segment of `ordinals`, or nothing if none of them has the field.
pub fn merge(
    pieces: &[Piece<'_>],
    is_text: bool,
    ordinals: &Range<u32>,
    workspace: &Arc<dyn Workspace>,
    out: &mut impl Sink,
) -> Read<()> {
    let documents = if is_text { ordinals.end - origin(ordinals) } else { 0 };
    let mut presence = Scratch::<Word>::zeroed(workspace, word_count(ordinals))?;
    let mut lengths = Scratch::<U32>::zeroed(workspace, documents as usize)?;
    let mut inputs = Vec::new();
    for Piece { segment, renumbered } in pieces {
        let index = Dictionary::open(segment.clone(), Access::Helper)?;
        let input = Input { index, renumbered: *renumbered, wanted: ordinals.clone() };
        if input.place_documents(&mut presence, &mut lengths)? {
            inputs.push(input);
        }
    }
    if inputs.is_empty() {
        return Ok(());
    }

    let mut ahead = BinaryHeap::new();
    for (at, input) in inputs.iter().enumerate() {
        ahead.extend(input.name(at, 0)?);
    }
    let mut writer = FieldWriter::new(out, &lengths, ordinals, workspace);
    let (mut postings, mut positions) = (Scratch::new(workspace), Scratch::new(workspace));
    while let Some(&Reverse((_, name, ..))) = ahead.peek() {
        postings.truncate(0);
        positions.truncate(0);
        while let Some(mut first) = ahead.peek_mut().filter(|first| first.0.1 == name) {
            let (.., at, place) = first.0;
            inputs[at].gather(place, is_text, &mut postings, &mut positions)?;
            match inputs[at].name(at, place + 1)? {
                Some(next) => *first = next,
                None => _ = PeekMut::pop(first),
            }
        }
        if !postings.is_empty() {
            writer.add(name, &mut postings, &positions)?;
        }
    }
    Ok(writer.finish(&presence)?)
}

/// A name's lead, the name, its input and its place there.
type Name<'a> = Reverse<(u64, &'a [u8], usize, usize)>;

impl<'a> Input<'a> {
    /// A document's number in the output, if it is there.
    #[inline]
    fn renumber(&self, document: u32) -> Option<u32> {
        let old = self.index.segment.origin() + document;
        let new = self.renumbered.map_or(Some(old), |all| all.get(old as usize).copied())?;
        self.wanted.contains(&new).then(|| new - origin(&self.wanted))
    }

    /// Whether the output has any of them. `lengths` is empty unless the field is text.
    fn place_documents(&self, presence: &mut [Word], lengths: &mut [U32]) -> Read<bool> {
        let own = if lengths.is_empty() { &[] } else { self.index.lengths()?.0 };
        let mut has_any = false;
        for old in ones(self.index.presence()?.iter().map(|&word| usize::from_le_bytes(word))) {
            give_way_at(old as usize);
            let Some(new) = self.renumber(old) else { continue };
            has_any = true;
            set_bit(presence, new);
            if let Some(&length) = own.get(old as usize) {
                lengths[new as usize] = length;
            }
        }
        Ok(has_any)
    }

    fn name(&self, at: usize, place: usize) -> Read<Option<Name<'a>>> {
        let name = (place < self.index.count()).then(|| self.index.name(place)).transpose()?;
        Ok(name.map(|name| Reverse((lead(name), name, at, place))))
    }

    fn gather(
        &self,
        place: usize,
        is_text: bool,
        postings: &mut Scratch<Posting>,
        positions: &mut Scratch<u32>,
    ) -> Read<()> {
        let terms = is_text.then(|| self.index.positions_at(place)).transpose()?;
        let holders = if is_text {
            &[]
        } else {
            array::<DocumentNumber>(self.index.lists(place..place + 1)?)
        };
        let (mut count, mut placed, mut passed) = (postings.len(), positions.len(), 0);
        postings
            .resize(count + terms.map_or(holders.len(), |it| it.0.len()), Posting::default())?;
        let own = terms.map(|it| it.1).filter(|it| it.len() > 0);
        positions.resize(placed + own.map_or(0, |it| it.len()), 0)?;
        let (room, position_room) = (&mut **postings, &mut **positions);
        let mut add = |document, frequency: u32| {
            let theirs = passed..passed + frequency as usize;
            passed = theirs.end;
            let Some(document) = self.renumber(document) else { return };
            room[count] = Posting { document, frequency, first_position: placed };
            count += 1;
            if let Some(own) = own {
                theirs
                    .zip(&mut position_room[placed..])
                    .for_each(|(index, position)| *position = own.get(index));
                placed += frequency as usize;
            }
            if count % 4096 == 0 {
                give_way();
            }
        };
        match terms {
            Some((terms, _)) => terms.for_each(add),
            None => holders.iter().for_each(|it| add(it.get() as u32, 1)),
        }
        postings.truncate(count);
        positions.truncate(placed);
        Ok(())
    }
}
