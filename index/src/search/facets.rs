//! Counts the matches that have each value of a field.

use std::{cmp::Reverse, collections::HashMap};

use esker_model::Column;

use super::{Document, Matches};
use crate::{Read, Work, segment::has_bit};

/// A value in its sortable form, how many matches have it, and one of them.
pub type Tally<'a> = (&'a [u8], u64, Document);

impl<'a> Matches<'a> {
    /// The `limit` commonest values. Equally common ones are in order.
    pub fn facet(&self, column: &Column, limit: usize) -> Read<Vec<Tally<'a>>> {
        let mut counts = HashMap::<_, _, foldhash::fast::RandomState>::default();
        for (layer, bits) in (0..).zip(&self.bits) {
            for index in self.layers[layer as usize].column(column, bits, self.meter)? {
                let (places, words) = (index.places.clone(), index.segment.words_of(bits));
                self.meter.spend(Work::FacetValues(places.len()))?;
                self.meter.spend(Work::BitmapSteps(index.holders(places.clone())?.len()))?;
                for place in places {
                    let holders = index.holders(place..place + 1)?.iter().map(|it| it.get() as u32);
                    let mut matching = holders.filter(|&it| has_bit(words, it));
                    if let Some(first) = matching.next() {
                        let one = Document { layer, ordinal: index.segment.origin() + first };
                        counts.entry(index.name(place)?).or_insert((0, one)).0 +=
                            1 + matching.count() as u64;
                    }
                }
            }
        }
        let mut counts: Vec<_> =
            counts.into_iter().map(|(value, (count, one))| (value, count, one)).collect();
        counts.sort_unstable_by_key(|&(value, count, _)| (Reverse(count), value));
        counts.truncate(limit);
        Ok(counts)
    }
}
