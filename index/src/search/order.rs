//! The first matches in the order of their keys, or of a field.
//!
//! By a field, a list counts as whichever of its elements comes first, rows with no value come
//! last in either direction, and equal values are in key order.

use std::{
    borrow::Cow,
    cmp::Ordering,
    collections::BinaryHeap,
    ops::Bound::{Included, Unbounded},
};

use esker_model::Column;
use fixedbitset::FixedBitSet;

use super::{Document, Matches, mark_valued};
use crate::{Read, Work, metadata::FieldIndex};

/// A row with its place in an order.
#[derive(Clone)]
pub struct Placed<'a> {
    pub document: Document,
    pub key: Cow<'a, [u8]>,
    /// In its sortable form.
    pub value: Option<&'a [u8]>,
    direction: Direction,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Ascending,
    ValuesDescending,
    KeysDescending,
}

/// The first `limit` of the rows that it is offered.
struct Page<'m, 'a> {
    matches: &'m Matches<'a>,
    rows: BinaryHeap<Placed<'a>>,
    limit: usize,
    direction: Direction,
    /// The value and the key of the previous page's last row.
    after: Option<(Option<&'m [u8]>, &'m [u8])>,
}

impl<'a> Matches<'a> {
    pub fn first_by_key(&self, reverse: bool, limit: usize) -> Read<Vec<Placed<'a>>> {
        let direction = if reverse { Direction::KeysDescending } else { Direction::Ascending };
        let mut page =
            Page { matches: self, rows: BinaryHeap::new(), limit, direction, after: None };
        for (layer, bits) in self.bits.iter().enumerate() {
            match reverse {
                false => page.offer(layer, None, bits.ones())?,
                true => page.offer(layer, None, bits.ones().rev())?,
            }
        }
        Ok(page.rows.into_sorted_vec())
    }

    /// `after` is the value and the key of a row that the page must follow.
    pub fn first_by_field(
        &self,
        column: &Column,
        descending: bool,
        after: Option<(Option<&[u8]>, &[u8])>,
        limit: usize,
    ) -> Read<Vec<Placed<'a>>> {
        let direction = if descending { Direction::ValuesDescending } else { Direction::Ascending };
        let mut page = Page { matches: self, rows: BinaryHeap::new(), limit, direction, after };
        for (layer, bits) in self.bits.iter().enumerate() {
            self.meter.spend(Work::BitmapSteps(3 * bits.as_slice().len()))?;
            let (mut unplaced, mut valued) =
                (bits.clone().into_owned(), FixedBitSet::with_capacity(bits.len()));
            for index in self.layers[layer].column(column, bits, self.meter)? {
                mark_valued(&index, &mut valued, self.meter)?;
                page.offer_values(layer, &index, &mut unplaced)?;
            }
            if page.has_room_for(None) {
                unplaced.difference_with(&valued);
                page.offer(layer, None, unplaced.ones())?;
            }
        }
        Ok(page.rows.into_sorted_vec())
    }
}

impl<'a> Page<'_, 'a> {
    fn offer_values(
        &mut self,
        layer: usize,
        index: &FieldIndex<'a>,
        unplaced: &mut FixedBitSet,
    ) -> Read<()> {
        let (meter, origin) = (self.matches.meter, index.segment.origin() as usize);
        let is_descending = self.direction == Direction::ValuesDescending;
        let all = index.places.clone();
        let mut ahead = match self.after {
            None => all.clone(),
            Some((None, _)) => return Ok(()),
            Some((Some(value), _)) if is_descending => {
                index.values(&(Unbounded, Included(value.into())))?
            }
            Some((Some(value), _)) => index.values(&(Included(value.into()), Unbounded))?,
        };
        let mut take = |ordinal: usize| {
            let is_unplaced = unplaced.contains(ordinal);
            if is_unplaced {
                unplaced.remove(ordinal);
            }
            is_unplaced
        };
        // Where there are lists, an earlier page may have placed a row by another element.
        let valued: u32 =
            index.presence()?.iter().map(|&it| u64::from_le_bytes(it).count_ones()).sum();
        if ahead != all
            && (!index.is_whole() || index.holders(all.clone())?.len() > valued as usize)
        {
            let behind = index.holders(if is_descending {
                ahead.end..all.end
            } else {
                all.start..ahead.start
            })?;
            meter.spend(Work::Postings(behind.len()))?;
            behind.iter().for_each(|it| _ = take(origin + it.get()));
        }
        while let Some(place) = if is_descending { ahead.next_back() } else { ahead.next() } {
            let (value, holders) = (index.name(place)?, index.holders(place..place + 1)?);
            if !self.has_room_for(Some(value)) {
                break;
            }
            meter.spend(Work::Ranked(1))?;
            meter.spend(Work::Postings(holders.len()))?;
            let ordinals = holders.iter().map(|it| origin + it.get());
            self.offer(layer, Some(value), ordinals.filter(|&ordinal| take(ordinal)))?;
        }
        Ok(())
    }

    fn has_room_for(&self, value: Option<&[u8]>) -> bool {
        let is_not_past = |last: &Placed<'_>| self.direction.by_value(value, last.value).is_le();
        self.rows.len() < self.limit || self.rows.peek().is_some_and(is_not_past)
    }

    /// If the layer is in key order, `ordinals` must be in the order of the page.
    fn offer(
        &mut self,
        layer: usize,
        value: Option<&'a [u8]>,
        ordinals: impl Iterator<Item = usize>,
    ) -> Read<()> {
        let is_key_ordered = self.matches.layers[layer].key_order_from.is_some();
        let last_key = self.after.filter(|after| after.0 == value).map(|after| after.1);
        let first = match last_key {
            Some(key) if is_key_ordered => self.matches.first_from(layer, key)?,
            _ => 0,
        };
        for ordinal in ordinals.filter(|&ordinal| ordinal >= first) {
            let document = Document { layer: layer as u32, ordinal: ordinal as u32 };
            let row = Placed {
                document,
                key: self.matches.key(document)?,
                value,
                direction: self.direction,
            };
            if last_key.is_some_and(|last_key| *row.key <= *last_key) {
                continue;
            }
            if self.rows.len() < self.limit {
                self.rows.push(row);
            } else if let Some(mut last) = self.rows.peek_mut().filter(|last| row < **last) {
                *last = row;
            } else if is_key_ordered {
                break;
            }
        }
        Ok(())
    }
}

impl Direction {
    fn by_value(self, a: Option<&[u8]>, b: Option<&[u8]>) -> Ordering {
        let by_bytes = if self == Self::ValuesDescending { b.cmp(&a) } else { a.cmp(&b) };
        a.is_none().cmp(&b.is_none()).then(by_bytes)
    }
}

impl Ord for Placed<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.direction {
            Direction::KeysDescending => other.key.cmp(&self.key),
            direction => {
                direction.by_value(self.value, other.value).then_with(|| self.key.cmp(&other.key))
            }
        }
    }
}

impl PartialOrd for Placed<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Placed<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Placed<'_> {}
