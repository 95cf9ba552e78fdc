//! Narrows matches by a condition on their fields, or by a range of keys.

use std::{borrow::Cow, ops::Bound};

use esker_model::{Column, Condition, IndexId, KeyRange, Test, ValueRange, is_within};
use fixedbitset::FixedBitSet;

use super::{Document, Layer, Matches, mark, mark_valued};
use crate::{
    Columns, Meter, Read, Work, bisect::partition_point, metadata::FieldIndex,
    semantic::SemanticIndex,
};

struct Evaluation<'a> {
    layer: &'a Layer<'a>,
    meter: &'a Meter,
}

impl Matches<'_> {
    pub fn retain(&mut self, condition: &Condition) -> Read<()> {
        let before = self.clone();
        self.retain_marked(|layer, marked| {
            before.evaluation(layer).mark(condition, &before.bits[layer], marked)
        })
    }

    pub fn retain_keys(&mut self, range: &KeyRange) -> Read<()> {
        if range.is_all() {
            return Ok(());
        }
        let range = (
            Bound::Included(range.start.clone()),
            range.end.clone().map_or(Bound::Unbounded, Bound::Excluded),
        );
        self.retain(&Condition::Key { ranges: vec![range], test: None, holds: true })
    }

    pub fn retain_documents(
        &mut self,
        documents: impl Iterator<Item = Document> + Clone,
    ) -> Read<()> {
        self.retain_marked(|layer, marked| {
            marked.extend(
                documents
                    .clone()
                    .filter(|it| it.layer as usize == layer)
                    .map(|it| it.ordinal as usize),
            );
            Ok(())
        })
    }

    pub fn remove(&mut self, Document { layer, ordinal }: Document) {
        self.bits[layer as usize].to_mut().remove(ordinal as usize);
    }

    /// In a layer that is in key order, the first ordinal whose key is not below `key`.
    pub(super) fn first_from(&self, layer: usize, key: &[u8]) -> Read<usize> {
        self.evaluation(layer).first_from(key)
    }

    fn evaluation(&self, layer: usize) -> Evaluation<'_> {
        Evaluation { layer: &self.layers[layer], meter: self.meter }
    }
}

impl Evaluation<'_> {
    /// Sets the bits of those of the rows `among` for which `condition` is true, and perhaps others.
    fn mark(
        &self,
        condition: &Condition,
        among: &FixedBitSet,
        marked: &mut FixedBitSet,
    ) -> Read<()> {
        self.meter.spend(Work::BitmapSteps(marked.as_slice().len()))?;
        let narrowed = |condition: &Condition, among: &FixedBitSet| -> Read<FixedBitSet> {
            let mut bits = FixedBitSet::with_capacity(among.len());
            self.mark(condition, among, &mut bits)?;
            bits.intersect_with(among);
            Ok(bits)
        };
        match *condition {
            Condition::Any(ref parts) => {
                parts.iter().try_for_each(|part| self.mark(part, among, marked))?
            }
            Condition::All(ref parts) => {
                // What must look at each row comes last, when the fewest are left.
                let (late, early): (Vec<_>, Vec<_>) = parts.iter().partition(|it| {
                    matches!(it, Condition::Element { .. } | Condition::Key { .. })
                });
                marked.union_with(
                    &early
                        .into_iter()
                        .chain(late)
                        .try_fold(among.clone(), |common, part| narrowed(part, &common))?,
                );
            }
            Condition::Within { ref column, ref ranges, ref test, holds: true } => {
                for index in self.layer.column(column, among, self.meter)? {
                    ranges.iter().try_for_each(|range| {
                        self.mark_values((column, &index), range, test.as_ref(), marked)
                    })?;
                }
            }
            Condition::HasValue { ref column, holds: true } => {
                for index in self.layer.column(column, among, self.meter)? {
                    mark_valued(&index, marked, self.meter)?;
                }
            }
            Condition::HasVector { index: index @ IndexId::Sparse(_), holds: true } => {
                for index in self.layer.field(index, among, self.meter)? {
                    mark_valued(&index, marked, self.meter)?;
                }
            }
            Condition::HasVector { index, holds: true } => {
                for segment in self.layer.occupied(index, among, self.meter)? {
                    let index = SemanticIndex::open(segment, self.meter.access)?;
                    index.segment.add_to(marked, index.presence);
                }
            }
            Condition::Key { ref ranges, ref test, holds: true } => {
                self.mark_keys(ranges, test.as_ref(), among, marked)?
            }
            Condition::Element { ref element, holds: true } => {
                for ordinal in narrowed(&element.candidates, among)?.ones() {
                    if element.is_in(&self.body(ordinal as u32)?) {
                        marked.insert(ordinal);
                    }
                }
            }
            ref denial => {
                let mut remaining = match denial {
                    Condition::Within { column, .. } => narrowed(
                        &Condition::HasValue { column: column.clone(), holds: true },
                        among,
                    )?,
                    _ => among.clone(),
                };
                let mut affirmation = denial.clone();
                affirmation.negate();
                remaining.difference_with(&narrowed(&affirmation, &remaining)?);
                marked.union_with(&remaining);
            }
        }
        Ok(())
    }

    fn mark_values(
        &self,
        (column, index): (&Column, &FieldIndex<'_>),
        range: &ValueRange,
        test: Option<&Test>,
        marked: &mut FixedBitSet,
    ) -> Read<()> {
        self.meter.spend(Work::DictionarySeeks(2))?;
        let (mut places, origin) = (index.values(range)?, index.segment.origin());
        if column.is_text() {
            return places.try_for_each(|place| {
                self.meter.spend(Work::Postings(
                    index.postings_at(place)?.mark(index.segment.words_of_mut(marked)),
                ))
            });
        }
        let holders = index.holders(places.clone())?;
        self.meter.spend(Work::Postings(holders.len()))?;
        let Some(test) = test else {
            holders.iter().for_each(|it| mark(marked, origin + it.get() as u32));
            return Ok(());
        };
        for place in places {
            let form = index.name(place)?;
            self.meter.spend(Work::CheckedBytes(20 + 4 * form.len()))?;
            let holders =
                index.holders(place..place + 1)?.iter().map(|it| origin + it.get() as u32);
            let passes = match column.is_cut(form) {
                // Each of its holders has the same whole string.
                true => match holders.clone().find(|&it| self.layer.live.contains(it)) {
                    Some(holder) => test.passes_in(column, form, &self.body(holder)?),
                    None => false,
                },
                false => test.passes(column, form),
            };
            if passes {
                holders.for_each(|it| mark(marked, it));
            }
        }
        Ok(())
    }

    fn mark_keys(
        &self,
        ranges: &[ValueRange],
        test: Option<&Test>,
        among: &FixedBitSet,
        marked: &mut FixedBitSet,
    ) -> Read<()> {
        let is_ordered = self.layer.key_order_from.is_some();
        let mut within = FixedBitSet::with_capacity(marked.len());
        for (start, end) in ranges.iter().filter(|_| is_ordered) {
            let after = |key: &[u8]| self.first_from(&[key, &[0]].concat());
            let start = match start {
                Bound::Included(key) => self.first_from(key)?,
                Bound::Excluded(key) => after(key)?,
                Bound::Unbounded => 0,
            };
            let end = match end {
                Bound::Included(key) => after(key)?,
                Bound::Excluded(key) => self.first_from(key)?,
                Bound::Unbounded => within.len(),
            };
            within.insert_range(start..end.max(start));
        }
        if is_ordered && test.is_none() {
            marked.union_with(&within);
            return Ok(());
        }
        for ordinal in among.ones().filter(|&it| !is_ordered || within.contains(it)) {
            self.meter.spend(Work::Postings(ranges.len()))?;
            let key = self.key(ordinal)?;
            if (is_ordered || is_within(ranges, &key)) && test.is_none_or(|it| it.passes_key(&key))
            {
                marked.insert(ordinal);
            }
        }
        Ok(())
    }

    fn first_from(&self, key: &[u8]) -> Read<usize> {
        let (first, end) =
            (self.layer.key_order_from.unwrap_or_default() as usize, self.layer.live.bits().len());
        partition_point(first..end, |ordinal| Ok(*self.key(ordinal)? < *key))
    }

    fn key(&self, ordinal: usize) -> Read<Cow<'_, [u8]>> {
        self.meter.spend(Work::CacheMisses(1))?;
        Ok(self.layer.documents.key_at(ordinal as u32, self.meter.access)?.joined())
    }

    fn body(&self, ordinal: u32) -> Read<Cow<'_, [u8]>> {
        let body = self
            .layer
            .documents
            .version_at(ordinal, Columns::Body, self.meter.access)?
            .body
            .unwrap_or_default();
        self.meter.spend(Work::FilterBytes(body.len())).map(|()| body)
    }
}
