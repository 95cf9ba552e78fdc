//! Counts the matches that have each value of a field.

use std::{cmp::Reverse, collections::HashMap};

use super::Matches;
use crate::{Read, Work, segment::has_bit};

impl<'a> Matches<'a> {
    /// The `limit` commonest values, in their sortable form. Equally common ones are in order.
    pub fn facet(&self, field: usize, limit: usize) -> Read<Vec<(&'a [u8], u64)>> {
        let mut counts = HashMap::<_, u64, foldhash::fast::RandomState>::default();
        for (layer, bits) in self.layers.iter().zip(&self.bits) {
            for index in layer.field(field, bits, self.meter)? {
                let (places, words) = (0..index.count(), index.segment.words_of(bits));
                self.meter.spend(Work::FacetValues(places.len()))?;
                self.meter.spend(Work::BitmapSteps(index.holders(places.clone())?.len()))?;
                for place in places {
                    let holders = index.holders(place..place + 1)?;
                    let count = holders.iter().filter(|it| has_bit(words, it.get() as u32)).count();
                    if count > 0 {
                        *counts.entry(index.name(place)?).or_default() += count as u64;
                    }
                }
            }
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
        counts.truncate(limit);
        Ok(counts)
    }
}
