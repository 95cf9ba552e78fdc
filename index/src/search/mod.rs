//! Filters, orders, facets and rankings over the layers of one snapshot.
//!
//! Every layer comes with the exact set of its versions that the snapshot shows, so no key is in
//! two layers and nothing here looks a key up.

mod alone;
mod facets;
mod filter;
mod live;
mod nearest;
mod order;
mod prospects;
mod shortlist;
mod sparse;
mod split;
mod top;
mod values;

use std::{borrow::Cow, ops::Range};

use esker_model::{Column, IndexId, Version};
use fixedbitset::FixedBitSet;

pub(crate) use self::top::Top;
pub use self::{live::Live, nearest::Effort, order::Placed, top::Hit};
use crate::{Columns, Documents, Meter, Read, Segment, Work, metadata::FieldIndex};

/// A delta, or the current or the past rows of a set.
pub struct Layer<'a> {
    pub documents: &'a dyn Documents,
    pub live: &'a Live,
    /// If the ordinals are in key order, the first of them.
    pub key_order_from: Option<u32>,
    pub indexes: &'a dyn Indexes,
    /// Only the segments that start here are the layer's.
    pub ordinals: Range<u32>,
}

pub trait Indexes: Sync {
    /// They cover every live ordinal that has a value for the index.
    fn segments_of(&self, index: IndexId) -> Vec<Segment<'_>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Document {
    pub(crate) layer: u32,
    pub(crate) ordinal: u32,
}

/// Some of the rows that a snapshot shows.
#[derive(Clone)]
pub struct Matches<'a> {
    pub(crate) layers: &'a [Layer<'a>],
    /// By layer. Borrowed while it is all of the layer's live rows.
    pub(crate) bits: Vec<Cow<'a, FixedBitSet>>,
    pub(crate) meter: &'a Meter,
}

impl<'a> Matches<'a> {
    pub fn all(layers: &'a [Layer<'a>], meter: &'a Meter) -> Self {
        Self {
            layers,
            bits: layers.iter().map(|it| Cow::Borrowed(it.live.bits())).collect(),
            meter,
        }
    }

    pub fn count(&self) -> u64 {
        self.bits.iter().map(|bits| bits.count_ones(..) as u64).sum()
    }

    /// In order.
    pub fn documents(&self) -> impl Iterator<Item = Document> {
        (0..).zip(&self.bits).flat_map(|(layer, bits)| {
            bits.ones().map(move |it| Document { layer, ordinal: it as u32 })
        })
    }

    /// For work on these rows that is done elsewhere.
    pub fn spend(&self, work: Work) -> Read<()> {
        self.meter.spend(work)
    }

    /// By layer, what a snapshot would show if these rows were all that it had.
    pub fn into_live(self) -> Vec<Live> {
        self.bits.into_iter().map(|bits| Live::new(bits.into_owned())).collect()
    }

    /// Adds the rows of `other`, which is of the same layers.
    pub fn include(&mut self, other: &Self) {
        self.bits
            .iter_mut()
            .zip(&other.bits)
            .for_each(|(ours, theirs)| ours.to_mut().union_with(theirs));
    }

    pub fn version(&self, document: Document, columns: Columns) -> Read<Version<'a>> {
        self.rows_of(document).version_at(document.ordinal, columns, self.meter.access)
    }

    pub fn key(&self, document: Document) -> Read<Cow<'a, [u8]>> {
        self.meter.spend(Work::CacheMisses(1))?;
        Ok(self.rows_of(document).key_at(document.ordinal, self.meter.access)?.joined())
    }

    fn rows_of(&self, document: Document) -> &'a dyn Documents {
        self.layers[document.layer as usize].documents
    }

    /// Keeps in each layer the rows that `mark` sets in bits that start out clear.
    pub(crate) fn retain_marked(
        &mut self,
        mut mark: impl FnMut(usize, &mut FixedBitSet) -> Read<()>,
    ) -> Read<()> {
        for (layer, bits) in self.bits.iter_mut().enumerate() {
            self.meter.spend(Work::BitmapSteps(bits.as_slice().len()))?;
            let mut marked = FixedBitSet::with_capacity(bits.len());
            mark(layer, &mut marked)?;
            marked.intersect_with(bits);
            *bits = Cow::Owned(marked);
        }
        Ok(())
    }
}

impl<'a> Layer<'a> {
    fn segments(&self, index: IndexId) -> Vec<Segment<'a>> {
        let mut segments = self.indexes.segments_of(index);
        segments.retain(|segment| self.ordinals.contains(&segment.ordinals.start));
        segments
    }

    /// The segments of an index that may hold any of `bits`.
    fn occupied(
        &self,
        index: IndexId,
        bits: &FixedBitSet,
        meter: &Meter,
    ) -> Read<Vec<Segment<'a>>> {
        let mut segments = self.segments(index);
        meter.spend(Work::CacheMisses(segments.len()))?;
        segments.retain(|segment| segment.words_of(bits).iter().any(|&word| word != 0));
        Ok(segments)
    }

    pub(crate) fn field(
        &self,
        index: IndexId,
        bits: &FixedBitSet,
        meter: &Meter,
    ) -> Read<Vec<FieldIndex<'a>>> {
        let segments = self.occupied(index, bits, meter)?;
        segments.into_iter().map(|segment| FieldIndex::open(segment, meter.access)).collect()
    }

    fn column(
        &self,
        column: &Column,
        bits: &FixedBitSet,
        meter: &Meter,
    ) -> Read<Vec<FieldIndex<'a>>> {
        let indexes = self.field(column.index, bits, meter)?;
        meter.spend(Work::DictionarySeeks(2 * indexes.len() * column.prefix.len().min(1)))?;
        indexes.into_iter().map(|index| index.within(&column.prefix)).collect()
    }
}

/// Sets the bits of the documents that have any of the index's values.
fn mark_valued(index: &FieldIndex<'_>, bits: &mut FixedBitSet, meter: &Meter) -> Read<()> {
    if index.is_whole() {
        index.segment.add_to(bits, index.presence()?);
        return Ok(());
    }
    let holders = index.holders(index.places.clone())?;
    meter.spend(Work::Postings(holders.len()))?;
    holders.iter().for_each(|it| mark(bits, index.segment.origin() + it.get() as u32));
    Ok(())
}

/// Sets a bit, unless it is past the end. A delta's segments may reach beyond the snapshot.
#[inline]
fn mark(bits: &mut FixedBitSet, ordinal: u32) {
    if (ordinal as usize) < bits.len() {
        bits.insert(ordinal as usize);
    }
}
