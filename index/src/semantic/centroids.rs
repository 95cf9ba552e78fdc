//! Centroids of 7 bits a dimension, and the k-means that finds them.
//!
//! Bytes make every comparison several times cheaper than floats would. No precision is lost by
//! it, since a code is relative to its centroid as stored.

use esker_model::pace::give_way;
use zerocopy::{FromZeros, transmute_mut};

use super::{format::List, rotation::dot};
use crate::simd::{self, low_byte, widened};

const ITERATIONS: usize = 4;
/// In choosing a second list, how much more a shared error counts than distance does.
const SHARED_ERROR_WEIGHT: f32 = 3.0;
/// The byte of a centroid that stands for 0.
const ZERO: i32 = 64;

/// A vector in a signed byte a dimension.
pub struct Coarse {
    pub bytes: Vec<i8>,
    /// What a difference of 1 in a byte stands for.
    pub step: f32,
    pub sum: i32,
}

impl Coarse {
    pub fn new(vector: &[f32]) -> Self {
        let mut bytes = vec![0; vector.len()];
        let step = quantize(vector, 127.0, &mut bytes);
        Self { sum: bytes.iter().map(|&it| i32::from(it)).sum(), bytes, step }
    }

    /// Fills `dots` with the dot product with each centroid.
    pub fn dots(&self, centroids: &[u8], lists: &[List], dots: &mut Vec<f32>) {
        dots.resize(lists.len(), 0.0);
        let whole: &mut [i32] = transmute_mut!(&mut dots[..]);
        simd::byte_dots(&self.bytes, centroids, whole);
        for (dot, list) in dots.iter_mut().zip(lists) {
            let steps = dot.to_bits().cast_signed() - ZERO * self.sum;
            *dot = steps as f32 * self.step * list.scale.get();
        }
    }
}

widened! {
    /// Rounds to whole steps, of which the largest number has `most`. Gives the step.
    fn quantize(vector: &[f32], most: f32, bytes: &mut [i8]) -> f32 {
        let largest = f32::from_bits(vector.iter().fold(0, |bits, it| bits.max(it.abs().to_bits())));
        let step = (largest / most).max(f32::MIN_POSITIVE);
        let per_step = step.recip();
        bytes.iter_mut().zip(vector).for_each(|(byte, it)| *byte = low_byte(it * per_step) as i8);
        step
    }
}

pub struct Centroids {
    pub width: usize,
    pub bytes: Vec<u8>,
    /// With their scales and lengths, and no vectors yet.
    pub lists: Vec<List>,
    /// With the vector that was last placed.
    dots: Vec<f32>,
    scratch: Vec<f32>,
}

impl Centroids {
    /// `sample` has at least `count` vectors. The result depends on nothing else.
    pub fn train(sample: &[Coarse], count: usize, width: usize) -> Self {
        let (bytes, lists) = (vec![0; count * width], vec![List::new_zeroed(); count]);
        let mut centroids = Self { width, bytes, lists, dots: Vec::new(), scratch: Vec::new() };
        let mut members: Vec<Vec<&Coarse>> = match count {
            1 => vec![sample.iter().collect()],
            _ => (0..count).map(|list| vec![&sample[list * sample.len() / count]]).collect(),
        };
        centroids.move_to(&members);
        for _ in 0..if count == 1 { 0 } else { ITERATIONS } {
            members.iter_mut().for_each(Vec::clear);
            sample.iter().for_each(|vector| members[centroids.nearest(vector)].push(vector));
            share_out(&mut members);
            centroids.move_to(&members);
        }
        centroids
    }

    pub fn nearest(&mut self, vector: &Coarse) -> usize {
        give_way();
        vector.dots(&self.bytes, &self.lists, &mut self.dots);
        least(
            self.dots.iter().zip(&self.lists).map(|(dot, list)| list.squared_length() - 2.0 * dot),
        )
    }

    /// A second list for the vector whose [`nearest`](Self::nearest) was just found to be `home`:
    /// one that is near, and from which it lies in another direction than `residual`.
    pub fn complement(&mut self, home: usize, vector: &[f32], residual: &[f32]) -> usize {
        Coarse::new(residual).dots(&self.bytes, &self.lists, &mut self.scratch);
        let per_length = dot(residual, residual).sqrt().max(f32::MIN_POSITIVE).recip();
        let along = dot(residual, vector);
        self.dots[home] = f32::NEG_INFINITY;
        let sides = self.dots.iter().zip(&self.scratch).zip(&self.lists);
        least(sides.map(|((dot, centroid_along), list)| {
            let shared_error = (along - centroid_along) * per_length;
            list.squared_length() - 2.0 * dot + SHARED_ERROR_WEIGHT * shared_error * shared_error
        }))
    }

    pub fn get(&self, list: usize, out: &mut Vec<f32>) {
        let scale = self.lists[list].scale.get();
        let bytes = &self.bytes[list * self.width..][..self.width];
        out.clear();
        out.extend(bytes.iter().map(|&byte| (i32::from(byte) - ZERO) as f32 * scale));
    }

    fn move_to(&mut self, members: &[Vec<&Coarse>]) {
        let (mut mean, mut rounded) = (Vec::new(), vec![0; self.width]);
        for (list, members) in members.iter().enumerate() {
            give_way();
            mean.clear();
            mean.resize(self.width, 0.0);
            for member in members {
                let share = member.step / members.len() as f32;
                mean.iter_mut()
                    .zip(&member.bytes)
                    .for_each(|(sum, &it)| *sum += f32::from(it) * share);
            }
            self.lists[list].scale = quantize(&mean, 63.0, &mut rounded).into();
            let bytes = self.bytes[list * self.width..].iter_mut();
            bytes.zip(&rounded).for_each(|(byte, &it)| *byte = (i32::from(it) + ZERO) as u8);
            self.get(list, &mut mean);
            self.lists[list].length = dot(&mean, &mean).sqrt().into();
        }
    }
}

/// The place of the least.
#[inline]
fn least(losses: impl Iterator<Item = f32>) -> usize {
    let mut best = (0, f32::INFINITY);
    for (index, loss) in losses.enumerate() {
        if loss < best.1 {
            std::hint::cold_path();
            best = (index, loss);
        }
    }
    best.0
}

/// Gives each centroid that has hardly any members half of those of the fullest.
fn share_out(members: &mut [Vec<&Coarse>]) {
    const TOO_FEW: usize = 3;
    for starved in 0..members.len() {
        if members[starved].len() <= TOO_FEW {
            let fullest = members.iter_mut().max_by_key(|it| it.len()).expect("there is a list");
            members[starved] = fullest.split_off(fullest.len() / 2);
        }
    }
}
