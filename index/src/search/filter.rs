//! Narrows matches by a condition on their fields, or by a range of keys.

use esker_model::{Condition, IndexId, KeyRange};
use fixedbitset::FixedBitSet;

use super::{Document, Hit, Layer, Matches, mark, mark_valued};
use crate::{Meter, Read, Work, bisect::partition_point, semantic::SemanticIndex};

struct Evaluation<'a> {
    layer: &'a Layer<'a>,
    meter: &'a Meter,
}

impl Matches<'_> {
    pub fn retain(&mut self, condition: &Condition) -> Read<()> {
        let (layers, meter) = (self.layers, self.meter);
        self.retain_marked(|layer, marked| {
            Evaluation { layer: &layers[layer], meter }.mark(condition, marked)
        })
    }

    pub fn retain_keys(&mut self, range: &KeyRange) -> Read<()> {
        if range.is_all() {
            return Ok(());
        }
        let before = self.clone();
        self.retain_marked(|layer, marked| {
            if before.layers[layer].key_order_from.is_some() {
                let start = before.first_from(layer, &range.start)?;
                let end = range.end.as_ref().map(|end| before.first_from(layer, end));
                marked.insert_range(start..end.transpose()?.unwrap_or(marked.len()).max(start));
                return Ok(());
            }
            for ordinal in before.bits[layer].ones() {
                let document = Document { layer: layer as u32, ordinal: ordinal as u32 };
                marked.set(ordinal, range.contains(&before.key(document)?));
            }
            Ok(())
        })
    }

    pub fn retain_hits(&mut self, hits: &[Hit<'_>]) -> Read<()> {
        self.retain_marked(|layer, marked| {
            let here = hits.iter().filter(|hit| hit.document.layer as usize == layer);
            marked.extend(here.map(|hit| hit.document.ordinal as usize));
            Ok(())
        })
    }

    /// In a layer that is in key order, the first ordinal whose key is not below `key`.
    pub(super) fn first_from(&self, layer: usize, key: &[u8]) -> Read<usize> {
        let first = self.layers[layer].key_order_from.unwrap_or_default() as usize;
        partition_point(first..self.bits[layer].len(), |ordinal| {
            Ok(*self.key(Document { layer: layer as u32, ordinal: ordinal as u32 })? < *key)
        })
    }
}

impl Evaluation<'_> {
    /// Sets the bits of the live rows for which `condition` is true, and perhaps some dead ones.
    fn mark(&self, condition: &Condition, marked: &mut FixedBitSet) -> Read<()> {
        self.meter.spend(Work::BitmapSteps(marked.as_slice().len()))?;
        let (length, live) = (marked.len(), self.layer.live.bits());
        let alone = |condition: &Condition| -> Read<FixedBitSet> {
            let mut bits = FixedBitSet::with_capacity(length);
            self.mark(condition, &mut bits).map(|()| bits)
        };
        match *condition {
            Condition::Any(ref parts) => {
                parts.iter().try_for_each(|part| self.mark(part, marked))?
            }
            Condition::All(ref parts) => {
                let mut common = live.clone();
                for part in parts {
                    common.intersect_with(&alone(part)?);
                }
                marked.union_with(&common);
            }
            Condition::Within { ref column, ref ranges, holds: true } => {
                let indexes = self.layer.column(column, live, self.meter)?;
                for (index, range) in
                    indexes.iter().flat_map(|it| std::iter::repeat(it).zip(ranges))
                {
                    let holders = index.holders(index.values(range)?)?;
                    self.meter.spend(Work::DictionarySeeks(2))?;
                    self.meter.spend(Work::Postings(holders.len()))?;
                    let origin = index.segment.origin();
                    holders.iter().for_each(|it| mark(marked, origin + it.get() as u32));
                }
            }
            Condition::HasValue { ref column, holds: true } => {
                for index in self.layer.column(column, live, self.meter)? {
                    mark_valued(&index, marked, self.meter)?;
                }
            }
            Condition::HasVector { index: index @ IndexId::Sparse(_), holds: true } => {
                for index in self.layer.field(index, live, self.meter)? {
                    mark_valued(&index, marked, self.meter)?;
                }
            }
            Condition::HasVector { index, holds: true } => {
                for segment in self.layer.occupied(index, live, self.meter)? {
                    let index = SemanticIndex::open(segment, self.meter.access)?;
                    index.segment.add_to(marked, index.presence);
                }
            }
            ref denial @ (Condition::Within { holds: false, .. }
            | Condition::HasValue { holds: false, .. }
            | Condition::HasVector { holds: false, .. }) => {
                let mut remaining = match *denial {
                    Condition::Within { ref column, .. } => {
                        alone(&Condition::HasValue { column: column.clone(), holds: true })?
                    }
                    _ => live.clone(),
                };
                let mut affirmation = denial.clone();
                affirmation.negate();
                remaining.difference_with(&alone(&affirmation)?);
                marked.union_with(&remaining);
            }
        }
        Ok(())
    }
}
