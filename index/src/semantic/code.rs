//! A vector's residual from a centroid, in a few bits a dimension.

use esker_model::Metric;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::rotation::dot;
use crate::simd::{self, widened};

/// In standard deviations, the spacing of 16 levels that loses least of a normal distribution.
const LEVEL_SPACING: f32 = 0.335;

/// What makes an estimate of a code: the affinity is about the centroid's, plus `offset`, plus
/// `weight` times the query's dot product with the code.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Estimator {
    pub weight: f32,
    pub offset: f32,
    /// The standard deviation of that, for a query at distance 1.
    pub error: f32,
}

pub struct Residual<'a> {
    metric: Metric,
    pub centroid: &'a [f32],
    pub numbers: Vec<f32>,
    squared_length: f32,
    /// What the affinity lacks of the dot product.
    penalty: f32,
}

impl<'a> Residual<'a> {
    pub fn new(metric: Metric, vector: &[f32], centroid: &'a [f32], penalty: f32) -> Self {
        let numbers = difference(vector, centroid);
        Self { metric, centroid, squared_length: dot(&numbers, &numbers), numbers, penalty }
    }

    /// One bit a dimension, which stands for -1 or 1.
    pub fn signs(&self, code: &mut [u8]) -> Estimator {
        self.estimator(&signs(&self.numbers, code))
    }

    /// Four bits a dimension, which stand for -7.5 to 7.5, as [`simd::level_dot`] wants them.
    pub fn levels(&self, code: &mut [u8]) -> Estimator {
        let deviation = (self.squared_length / self.numbers.len() as f32).sqrt();
        let per_level = (LEVEL_SPACING * deviation).max(f32::MIN_POSITIVE).recip();
        self.estimator(&levels(&self.numbers, per_level, code))
    }

    /// The estimate is linear in the query, so its error for the centroid itself is known here and
    /// taken out. What is left grows with the query's distance from the centroid, not its length.
    /// Under the dot product a query may have any scale, and so that would be no gain.
    fn estimator(&self, decoded: &[f32]) -> Estimator {
        let weight = self.squared_length / dot(decoded, &self.numbers).max(f32::MIN_POSITIVE);
        let known_error = match self.metric {
            Metric::Dot => 0.0,
            _ => dot(&self.numbers, self.centroid) - weight * dot(decoded, self.centroid),
        };
        let surplus = weight * weight * dot(decoded, decoded) - self.squared_length;
        let error = (surplus / decoded.len() as f32).max(0.0).sqrt();
        Estimator { weight, offset: known_error - self.penalty, error }
    }
}

/// What the affinity of a true vector lacks of its dot product.
pub fn penalty(metric: Metric, vector: &[f32]) -> f32 {
    if metric == Metric::L2 { dot(vector, vector) / 2.0 } else { 0.0 }
}

widened! {
    pub fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
        a.iter().zip(b).map(|(a, b)| a - b).collect()
    }

    /// Adds the residual that a `code` of four bits a dimension stands for.
    pub fn add_levels(vector: &mut [f32], code: &[u8], weight: f32) {
        let (low, high) = vector.split_at_mut(code.len());
        for ((low, high), byte) in low.iter_mut().zip(high).zip(code) {
            *low += weight * (f32::from(byte & 15) - simd::MID_LEVEL);
            *high += weight * (f32::from(byte >> 4) - simd::MID_LEVEL);
        }
    }
}

// Each fills `code`, and gives the numbers that it stands for.
widened! {
    fn signs(residual: &[f32], code: &mut [u8]) -> Vec<f32> {
        for (byte, eight) in code.iter_mut().zip(residual.as_chunks::<8>().0) {
            *byte = (0..8).fold(0, |byte, bit| byte | u8::from(eight[bit] > 0.0) << bit);
        }
        residual.iter().map(|&it| if it > 0.0 { 1.0 } else { -1.0 }).collect()
    }

    fn levels(residual: &[f32], per_level: f32, code: &mut [u8]) -> Vec<f32> {
        let level = |it: &f32| simd::low_byte((it * per_level + simd::MID_LEVEL).clamp(0.0, 15.0));
        let levels: Vec<u8> = residual.iter().map(level).collect();
        let (low, high) = levels.split_at(code.len());
        code.iter_mut().zip(low).zip(high).for_each(|((byte, low), high)| *byte = low | high << 4);
        levels.iter().map(|&it| f32::from(it) - simd::MID_LEVEL).collect()
    }
}
