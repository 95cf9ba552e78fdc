//! Filters, orders, facets and rankings over the layers of one snapshot.
//!
//! Every layer comes with the exact set of its versions that the snapshot shows, so no key is in
//! two layers and nothing here looks a key up.

mod bm25;
mod facets;
mod filter;
mod live;
mod nearest;
mod order;
mod shortlist;
mod top;

use std::borrow::Cow;

use esker_model::Version;
use fixedbitset::FixedBitSet;

pub use self::{bm25::TextSearch, live::Live, nearest::Effort, order::Placed, top::Hit};
use crate::{Documents, Meter, Read, Segment, Work, metadata::MetadataIndex};

/// A delta, or the current or the past rows of a set.
pub struct Layer<'a> {
    pub documents: &'a dyn Documents,
    pub live: &'a Live,
    /// If the ordinals are in key order, the first of them.
    pub key_order_from: Option<u32>,
    /// They cover every live ordinal, if the modality is enabled.
    pub metadata: Vec<Segment<'a>>,
    pub semantic: Vec<Segment<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Document {
    layer: u32,
    ordinal: u32,
}

/// Some of the rows that a snapshot shows.
#[derive(Clone)]
pub struct Matches<'a> {
    layers: &'a [Layer<'a>],
    /// By layer. Borrowed while it is all of the layer's live rows.
    bits: Vec<Cow<'a, FixedBitSet>>,
    meter: &'a Meter,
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

    pub fn version(&self, document: Document) -> Read<Version<'a>> {
        self.layers[document.layer as usize]
            .documents
            .version_at(document.ordinal, self.meter.access)
    }

    fn key(&self, document: Document) -> Read<&'a [u8]> {
        self.meter.spend(Work::CacheMisses(1))?;
        self.layers[document.layer as usize].documents.key_at(document.ordinal, self.meter.access)
    }

    /// Keeps in each layer the rows that `mark` sets in bits that start out clear.
    fn retain_marked(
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
    /// Those of `segments` that may hold any of `bits`.
    fn occupied<'s>(
        segments: &'s [Segment<'a>],
        bits: &FixedBitSet,
    ) -> impl Iterator<Item = &'s Segment<'a>> {
        segments.iter().filter(|segment| segment.words_of(bits).iter().any(|&word| word != 0))
    }

    fn metadata_for(&self, bits: &FixedBitSet, meter: &Meter) -> Read<Vec<MetadataIndex<'a>>> {
        meter.spend(Work::CacheMisses(self.metadata.len()))?;
        let segments = Self::occupied(&self.metadata, bits);
        segments.map(|segment| MetadataIndex::open(segment, meter.access)).collect()
    }
}

/// Sets a bit, unless it is past the end. A delta's segments may reach beyond the snapshot.
#[inline]
fn mark(bits: &mut FixedBitSet, ordinal: u32) {
    if (ordinal as usize) < bits.len() {
        bits.insert(ordinal as usize);
    }
}
