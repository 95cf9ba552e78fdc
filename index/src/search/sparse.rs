//! The rows whose sparse vectors have the greatest dot product with a query. It is exact, and a
//! row that shares no index with the query is no hit.

use esker_model::{IndexId, SparseVector, bundle};

use super::{
    Document, Matches,
    top::{Hit, Top},
};
use crate::{
    Read, Work,
    segment::{WORD_BITS, has_bit},
    simd,
};

/// The documents whose scores are added up together. Their sums stay in the cache.
const WINDOW: u32 = 1 << 14;

impl<'a> Matches<'a> {
    /// Multiplies each value of a query by the inverse document frequency of its index, as BM25 has it.
    pub fn weigh_sparse(&self, id: IndexId, query: &mut SparseVector) -> Read<()> {
        let (mut documents, mut holders) = (0, vec![0; query.indices.len()]);
        for layer in self.layers {
            for index in layer.field(id, layer.live.bits(), self.meter)? {
                let live = index.segment.words_of(layer.live.bits());
                documents += simd::common_ones(live, index.presence()?);
                for (term, holders) in query.indices.iter().zip(&mut holders) {
                    let (count, steps) = index
                        .postings(&term.to_be_bytes())?
                        .map_or((0, 0), |it| it.count_among(live));
                    self.meter
                        .spend(Work::DictionarySeeks(1))
                        .and(self.meter.spend(Work::BitmapSteps(steps)))?;
                    *holders += count;
                }
            }
        }
        for (value, holders) in query.values.iter_mut().zip(holders) {
            *value *=
                (((documents - holders) as f64 + 0.5) / (holders as f64 + 0.5)).ln_1p() as f32;
        }
        Ok(())
    }

    /// Keeps the rows that share an index with the query.
    pub fn retain_sparse(&mut self, id: IndexId, query: &[u8]) -> Read<()> {
        let (layers, meter) = (self.layers, self.meter);
        self.retain_marked(|layer, marked| {
            for index in layers[layer].field(id, layers[layer].live.bits(), meter)? {
                for (term, _) in bundle::pairs(query) {
                    meter.spend(Work::DictionarySeeks(1))?;
                    if let Some(list) = index.postings(&term.to_be_bytes())? {
                        meter
                            .spend(Work::Postings(list.mark(index.segment.words_of_mut(marked))))?;
                    }
                }
            }
            Ok(())
        })
    }

    /// `query` is as a bundle has it.
    pub fn nearest_sparse(&self, id: IndexId, query: &[u8], depth: usize) -> Read<Vec<Hit<'a>>> {
        let (mut parts, mut count) = (Vec::new(), 0);
        for (layer, bits) in (0..).zip(&self.bits) {
            for index in self.layers[layer as usize].field(id, bits, self.meter)? {
                let mut lists = Vec::new();
                for (term, weight) in bundle::pairs(query) {
                    self.meter.spend(Work::DictionarySeeks(1))?;
                    lists.extend(
                        index.postings(&term.to_be_bytes())?.map(|it| (f64::from(weight), it)),
                    );
                }
                count += lists.iter().map(|it| it.1.len()).sum::<usize>();
                parts.extend((!lists.is_empty()).then_some((layer, index.segment, lists)));
            }
        }
        let work = Work::ScoredPostings { count, terms: 1 };
        self.meter.spend(work)?;
        let top = self.split((work, depth), |matches, slice| {
            let (mut top, mut sums) = (Top::new(depth), Vec::<Option<f64>>::new());
            for &(layer, ref segment, ref lists) in &parts {
                let (origin, matching) =
                    (segment.origin(), segment.words_of(&matches.bits[layer as usize]));
                let documents = slice.of(0..segment.ordinals.end - origin, WORD_BITS);
                matches.meter.spend(Work::BitmapSteps(documents.len()))?;
                sums.resize(documents.len().min(WINDOW as usize), None);
                let mut cursors = Vec::from_iter(lists.iter().map(|it| (it.0, it.1.cursor())));
                for first in documents.clone().step_by(WINDOW as usize) {
                    for (weight, cursor) in &mut cursors {
                        cursor.for_each_in(
                            first..documents.end.min(first + WINDOW),
                            |document, bits| {
                                let sum = sums[(document - first) as usize].get_or_insert(0.0);
                                *sum += *weight * f64::from(f32::from_bits(bits));
                            },
                        );
                    }
                    for (document, sum) in (first..documents.end).zip(&mut sums) {
                        if let Some(sum) = sum.take().filter(|_| has_bit(matching, document)) {
                            top.offer(
                                sum as f32 + 0.0,
                                Document { layer, ordinal: origin + document },
                            );
                        }
                    }
                }
            }
            Ok(top)
        });
        top?.into_hits(self)
    }
}
