//! A query, prepared for scoring centroids, codes and true vectors.

use esker_model::{Metric, VectorSpace};
use zerocopy::FromBytes;

use super::{
    centroids::Coarse,
    format::{Centroid, Detail, Factors},
    index::Centroids,
    rotation,
};
use crate::simd::{self, BLOCK_SLOTS, low_byte, widened};

pub struct Probe<'a> {
    query: &'a [f32],
    metric: Metric,
    /// Of the query as given.
    squared_length: f32,
    coarse: Coarse<Vec<i8>>,
    tables: Tables,
}

/// For every four dimensions, the query's dot product with each pattern of signs, as a byte.
struct Tables {
    bytes: Vec<u8>,
    /// The dot product with a whole code is `step` times the sum of its bytes, less `bias`.
    step: f32,
    bias: f32,
}

/// What the estimates of all codes that are relative to one centroid have in common.
#[derive(Clone, Copy)]
pub struct Estimate {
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
        let (coarse, tables) = (Coarse::new(&rotated, vec![0; rotated.len()]), tables(&rotated));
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

    /// The estimate for each centroid. `dots` is only room to work in.
    pub fn survey<'c>(
        &'c self,
        centroids: Centroids<'c>,
        dots: &'c mut Vec<f32>,
    ) -> impl Iterator<Item = Estimate> {
        dots.resize(centroids.0.len(), 0.0);
        self.coarse.dots(centroids, dots);
        centroids.0.iter().zip(dots).map(|(centroid, dot)| self.estimate(centroid, *dot))
    }

    #[inline]
    fn estimate(&self, centroid: &Centroid, base: f32) -> Estimate {
        /// Against the error of a code, that of rounding the query is at most about this, times
        /// the query's length.
        const ROUNDING: f32 = 0.08;

        let squared = if self.metric == Metric::Cosine { 1.0 } else { self.squared_length };
        // Three and a half standard deviations of the rounding.
        let doubt = self.coarse.step * centroid.length.get();
        let squared_distance = match self.metric {
            Metric::Dot => squared,
            _ => (squared - 2.0 * (base - doubt) + centroid.squared_length()).max(0.0),
        };
        Estimate { base, doubt, reach: (squared_distance + ROUNDING * ROUNDING * squared).sqrt() }
    }

    /// Lists with more of it are the likelier to hold the nearest. `dot` is with the centroid.
    #[inline]
    pub fn promise(&self, list: &Centroid, dot: f32) -> f32 {
        match self.metric {
            Metric::Dot => dot,
            Metric::L2 => dot - list.squared_length() / 2.0,
            // A short centroid has members that are spread wide, not ones that are short.
            _ => dot / list.length.get().max(f32::EPSILON),
        }
    }

    /// The query's dot product with one centroid.
    #[inline]
    pub fn dot(&self, centroid: Centroids<'_>) -> f32 {
        let mut dot = [0.0];
        self.coarse.dots(centroid, &mut dot);
        dot[0]
    }

    /// From a vector's detail, its anchor, and the [`dot`](Self::dot) with that.
    #[inline]
    pub fn bounds(
        &self,
        detail: &[u8],
        (anchor, dot): (&Centroid, f32),
        error_bound: f32,
    ) -> Bounds {
        let (detail, levels) = Detail::ref_from_prefix(detail).expect("it starts with one");
        let Estimate { base, doubt, reach } = self.estimate(anchor, dot);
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
        list_estimate: Estimate,
        error_bound: f32,
        floor: f32,
    ) -> u32 {
        let (codes, factors) = Factors::ref_from_suffix(block).expect("a block ends with them");
        let sums = simd::table_sums(codes, &self.tables.bytes);
        let (base, reach) =
            (list_estimate.base + list_estimate.doubt, list_estimate.reach * error_bound);
        let list_estimate = Estimate { base, reach, ..list_estimate };
        combine(&sums, factors, &self.tables, list_estimate, floor)
    }
}

widened! {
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
        list_estimate: Estimate,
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
