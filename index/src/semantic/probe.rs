//! A query, prepared for scoring centroids, codes and true vectors.

use esker_model::{Metric, VectorSpace};
use zerocopy::FromBytes;

use super::{
    SemanticIndex,
    centroids::Coarse,
    format::{Detail, Factors, List},
    rotation,
};
use crate::{
    Read,
    simd::{self, BLOCK_SLOTS, low_byte, widened},
};

pub struct Probe<'a> {
    query: &'a [f32],
    metric: Metric,
    /// Of the query as given.
    squared_length: f32,
    coarse: Coarse,
    tables: Tables,
}

/// For every four dimensions, the query's dot product with each pattern of signs, as a byte.
struct Tables {
    bytes: Vec<u8>,
    /// The dot product with a whole code is `step` times the sum of its bytes, less `bias`.
    step: f32,
    bias: f32,
}

/// What the estimates of one list have in common.
#[derive(Clone, Copy)]
pub struct ListEstimate {
    /// The query's dot product with the centroid.
    pub base: f32,
    /// How far rounding may have put that off.
    pub doubt: f32,
    /// What a code's error is multiplied by.
    reach: f32,
}

/// An affinity is very likely to lie between these.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: f32,
    pub high: f32,
}

impl<'a> Probe<'a> {
    pub fn new(space: VectorSpace, query: &'a [f32]) -> Self {
        let mut rotated = Vec::new();
        rotation::prepare(space, query.iter().copied(), &mut rotated);
        let squared_length = simd::squared_length(query, &esker_model::vector::to_bytes(query));
        let (coarse, tables) = (Coarse::new(&rotated), tables(&rotated));
        Self { query, metric: space.metric, squared_length, coarse, tables }
    }

    pub fn vector_bytes(&self) -> usize {
        size_of_val(self.query)
    }

    /// The true score.
    pub fn score(&self, stored: &[u8]) -> f32 {
        // Adding zero turns -0 into 0, so that equal scores are equal in any order.
        0.0 + match self.metric {
            Metric::Dot => simd::dot(self.query, stored),
            Metric::L2 => -simd::squared_distance(self.query, stored).sqrt(),
            _ => {
                let squares = f64::from(self.squared_length)
                    * f64::from(simd::squared_length(self.query, stored));
                ((f64::from(simd::dot(self.query, stored)) / squares.sqrt()) as f32)
                    .clamp(-1.0, 1.0)
            }
        }
    }

    pub fn affinity(&self, score: f32) -> f32 {
        if self.metric == Metric::L2 { (self.squared_length - score * score) / 2.0 } else { score }
    }

    /// The estimate for each of the index's lists.
    pub fn survey(&self, index: &SemanticIndex<'_>) -> Read<Vec<ListEstimate>> {
        let (lists, mut dots) = (index.lists()?, Vec::new());
        self.coarse.dots(index.centroids()?, lists, &mut dots);
        let squared = if self.metric == Metric::Cosine { 1.0 } else { self.squared_length };
        Ok(list_estimates(self.metric, squared, self.coarse.step, lists, &dots))
    }

    /// Lists with more of it are the likelier to hold the nearest. `dot` is with the centroid.
    #[inline]
    pub fn promise(&self, list: &List, dot: f32) -> f32 {
        match self.metric {
            Metric::Dot => dot,
            Metric::L2 => dot - list.squared_length() / 2.0,
            // A short centroid has members that are spread wide, not ones that are short.
            _ => dot / list.length.get().max(f32::EPSILON),
        }
    }

    /// From a vector's detail, and the [`survey`](Self::survey) of its index.
    #[inline]
    pub fn bounds(
        &self,
        detail: &[u8],
        list_estimates: &[ListEstimate],
        error_bound: f32,
    ) -> Bounds {
        let (detail, levels) = Detail::ref_from_prefix(detail).expect("it starts with one");
        let ListEstimate { base, doubt, reach } = list_estimates[detail.list.get() as usize];
        let steps = simd::level_dot(&self.coarse.bytes, levels) as f32
            - simd::MID_LEVEL * self.coarse.sum as f32;
        let estimate = base + detail.offset.get() + detail.weight.get() * self.coarse.step * steps;
        let spread = doubt + error_bound * detail.error.get() * reach;
        Bounds { low: estimate - spread, high: estimate + spread }
    }

    /// The slots whose estimated affinity, plus `error_bound` standard deviations, reaches `floor`.
    #[inline]
    pub fn reaching(
        &self,
        block: &[u8],
        list_estimate: ListEstimate,
        error_bound: f32,
        floor: f32,
    ) -> u32 {
        let (codes, factors) = Factors::ref_from_suffix(block).expect("a block ends with them");
        let sums = simd::table_sums(codes, &self.tables.bytes);
        let (base, reach) =
            (list_estimate.base + list_estimate.doubt, list_estimate.reach * error_bound);
        let list_estimate = ListEstimate { base, reach, ..list_estimate };
        combine(&sums, factors, &self.tables, list_estimate, floor)
    }
}

widened! {
    /// `squared` is the query's squared length, and `step` that of its bytes.
    fn list_estimates(
        metric: Metric,
        squared: f32,
        step: f32,
        lists: &[List],
        dots: &[f32],
    ) -> Vec<ListEstimate> {
        /// Against the error of a code, that of rounding the query is at most about this, times
        /// the query's length.
        const ROUNDING: f32 = 0.08;

        let list_estimate = |(list, &base): (&List, &f32)| {
            // Three and a half standard deviations of the rounding.
            let doubt = step * list.length.get();
            let squared_distance = match metric {
                Metric::Dot => squared,
                _ => (squared - 2.0 * (base - doubt) + list.squared_length()).max(0.0),
            };
            let reach = (squared_distance + ROUNDING * ROUNDING * squared).sqrt();
            ListEstimate { base, doubt, reach }
        };
        lists.iter().zip(dots).map(list_estimate).collect()
    }

    fn tables(query: &[f32]) -> Tables {
        let fours = query.as_chunks::<4>().0;
        let spread = |four: &[f32; 4]| four.iter().map(|it| it.abs()).sum::<f32>();
        let levels = (usize::from(u16::MAX) / fours.len()).min(u8::MAX.into()) as f32;
        let step = (fours.iter().map(spread).fold(0.0, f32::max) / levels).max(f32::MIN_POSITIVE);
        let mut bytes = vec![[0u8; 16]; fours.len()];
        for (table, four) in bytes.iter_mut().zip(fours) {
            let mut sums = [0.0; 16];
            for (bit, steps) in four.map(|it| it / step).into_iter().enumerate() {
                for (pattern, sum) in sums.iter_mut().enumerate() {
                    *sum += if pattern >> bit & 1 == 1 { steps.max(0.0) } else { (-steps).max(0.0) };
                }
            }
            *table = sums.map(low_byte);
        }
        Tables { bytes: bytes.into_flattened(), step: 2.0 * step, bias: fours.iter().map(spread).sum() }
    }

    fn combine(
        sums: &[u16; BLOCK_SLOTS],
        factors: &Factors,
        tables: &Tables,
        list_estimate: ListEstimate,
        floor: f32,
    ) -> u32 {
        let mut reaching = 0;
        for (slot, &sum) in sums.iter().enumerate() {
            let along_signs = f32::from(sum) * tables.step - tables.bias;
            let ceiling = list_estimate.base
                + factors.offset[slot].get()
                + factors.weight[slot].get() * along_signs
                + factors.error[slot].get() * list_estimate.reach;
            reaching |= u32::from(ceiling >= floor) << slot;
        }
        reaching
    }
}
