//! The versions of one layer that a snapshot shows.

use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

use esker_model::IndexId;
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use crate::{
    Access, Meter, Read, Work,
    metadata::FieldIndex,
    segment::{WORD_BITS, ones},
    simd,
};

const MAX_CACHED_TOTALS: usize = 16;

#[derive(Default)]
pub struct Live {
    bits: FixedBitSet,
    count: usize,
    /// By the fields, for as long as the bits stay as they are.
    text_totals: Mutex<Vec<(Vec<IndexId>, TextTotals)>>,
}

/// Of the live documents that have any of some text fields.
#[derive(Clone, Default)]
pub(crate) struct TextTotals {
    pub documents: u64,
    /// By field.
    pub terms: SmallVec<[u64; 4]>,
}

impl Clone for Live {
    fn clone(&self) -> Self {
        Self { bits: self.bits.clone(), count: self.count, text_totals: Mutex::default() }
    }
}

impl Live {
    pub(crate) fn new(bits: FixedBitSet) -> Self {
        Self { count: bits.count_ones(..), bits, text_totals: Mutex::default() }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn contains(&self, ordinal: u32) -> bool {
        self.bits.contains(ordinal as usize)
    }

    pub(crate) fn contains_all(&self, ordinals: Range<u32>) -> bool {
        let (start, end) = (ordinals.start as usize, ordinals.end as usize);
        end <= self.bits.len()
            && (self.count == self.bits.len() || self.bits.contains_all_in_range(start..end))
    }

    pub fn ordinals(&self) -> impl Iterator<Item = u32> {
        self.bits.ones().map(|ordinal| ordinal as u32)
    }

    pub fn set(&mut self, ordinal: u32, is_live: bool) {
        self.bits.grow(ordinal as usize + 1);
        self.count = self.count + usize::from(is_live) - usize::from(self.contains(ordinal));
        self.bits.set(ordinal as usize, is_live);
        self.text_totals.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub fn clear(&mut self, ordinals: Range<u32>) {
        let [start, end] =
            [ordinals.start, ordinals.end].map(|it| self.bits.len().min(it as usize));
        self.count -= self.bits.count_ones(start..end);
        self.bits.remove_range(start..end);
        self.text_totals.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The first of `ordinals` that is live, or the last.
    pub(crate) fn find(
        &self,
        ordinals: Range<u32>,
        reverse: bool,
        access: Access,
    ) -> Read<Option<u32>> {
        let end = ordinals.end.min(self.bits.len() as u32);
        if ordinals.start >= end {
            return Ok(None);
        }
        let (first, last) = (ordinals.start / WORD_BITS, (end - 1) / WORD_BITS);
        for step in 0..=last - first {
            access.allow(Work::BitmapSteps(step as usize))?;
            let at = if reverse { last - step } else { first + step };
            let mut word = self.bits.as_slice()[at as usize];
            if at == first {
                word &= !0 << (ordinals.start % WORD_BITS);
            }
            if at == last {
                word &= !0 >> (WORD_BITS - 1 - (end - 1) % WORD_BITS);
            }
            if word != 0 {
                return Ok(Some(
                    at * WORD_BITS + if reverse { word.ilog2() } else { word.trailing_zeros() },
                ));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(crate) fn bits(&self) -> &FixedBitSet {
        &self.bits
    }

    /// `indexes` must cover every live ordinal. Each has the place of its field.
    pub(crate) fn text_totals<'i, 'a: 'i>(
        &self,
        fields: &[IndexId],
        indexes: impl Iterator<Item = (usize, &'i FieldIndex<'a>)>,
        meter: &Meter,
    ) -> Read<TextTotals> {
        let cache = || self.text_totals.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, totals)) = cache().iter().find(|cached| cached.0 == fields) {
            return Ok(totals.clone());
        }
        let mut totals = TextTotals { documents: 0, terms: SmallVec::from_elem(0, fields.len()) };
        let mut valued = FixedBitSet::with_capacity(self.bits.len());
        for (field, index) in indexes {
            let (lengths, total) = index.lengths()?;
            let (live, presence) = (index.segment.words_of(&self.bits), index.presence()?);
            let count = simd::common_ones(live, presence);
            // Whichever are fewer, the live or the dead, are looked at one by one.
            let flip = if 2 * count > lengths.len() { !0 } else { 0 };
            meter.spend(Work::BitmapSteps(presence.len()))?;
            meter.spend(Work::Postings(count.min(lengths.len() - count)))?;
            let words = presence.iter().zip(live.iter().chain(std::iter::repeat(&0)));
            let fewer =
                ones(words.map(|(&present, live)| usize::from_le_bytes(present) & (live ^ flip)));
            let terms: u64 = fewer.map(|it| u64::from(lengths[it as usize].get())).sum();
            index.segment.add_to(&mut valued, presence);
            totals.terms[field] += if flip == 0 { terms } else { total - terms };
        }
        totals.documents = valued.intersection_count(&self.bits) as u64;
        let mut cache = cache();
        cache.truncate(MAX_CACHED_TOTALS - 1);
        cache.insert(0, (fields.to_vec(), totals.clone()));
        Ok(totals)
    }
}
