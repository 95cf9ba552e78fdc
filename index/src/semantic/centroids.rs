//! Centroids of 7 bits a dimension, and the k-means that finds them.
//!
//! Bytes make every comparison several times cheaper than floats would. No precision is lost by
//! it, since a code is relative to its centroid as stored.

use std::{ops::Range, sync::Arc};

use esker_model::{Result, pace::give_way};
use zerocopy::{FromZeros, transmute_mut};

use super::{format::Centroid, rotation::dot};
use crate::{
    Workspace,
    scratch::Scratch,
    simd::{self, low_byte, widened},
};

const ITERATIONS: usize = 4;
/// The byte of a centroid that stands for 0.
const ZERO: i32 = 64;

/// A vector in a signed byte a dimension.
#[derive(Clone, Copy)]
pub struct Coarse<B> {
    pub bytes: B,
    /// What a difference of 1 in a byte stands for.
    pub step: f32,
    pub sum: i32,
}

impl<B: AsRef<[i8]> + AsMut<[i8]>> Coarse<B> {
    /// `bytes` has one for each dimension.
    pub fn new(vector: &[f32], mut bytes: B) -> Self {
        let step = quantize(vector, 127.0, bytes.as_mut());
        Self { sum: bytes.as_ref().iter().map(|&it| i32::from(it)).sum(), bytes, step }
    }
}

impl<B: AsRef<[i8]>> Coarse<B> {
    /// Fills `dots` with the dot product with each centroid.
    #[inline]
    pub fn dots(&self, (centroids, bytes): (&[Centroid], &[u8]), dots: &mut [f32]) {
        let whole: &mut [i32] = transmute_mut!(&mut *dots);
        simd::byte_dots(self.bytes.as_ref(), bytes, whole);
        for (dot, centroid) in dots.iter_mut().zip(centroids) {
            let steps = dot.to_bits().cast_signed() - ZERO * self.sum;
            *dot = steps as f32 * self.step * centroid.scale.get();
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

    /// Fills `out` with the coordinates of a centroid.
    pub fn coordinates(centroid: &Centroid, bytes: &[u8], out: &mut [f32]) {
        let scale = centroid.scale.get();
        out.iter_mut().zip(bytes).for_each(|(it, &byte)| *it = (i32::from(byte) - ZERO) as f32 * scale);
    }

    fn add_share(mean: &mut [f32], bytes: &[i8], share: f32) {
        mean.iter_mut().zip(bytes).for_each(|(sum, &it)| *sum += f32::from(it) * share);
    }
}

pub struct Codebook {
    pub width: usize,
    pub bytes: Scratch<u8>,
    pub centroids: Vec<Centroid>,
}

type Member<'a> = &'a Coarse<&'a mut [i8]>;

impl Codebook {
    pub fn new(width: usize, workspace: &Arc<dyn Workspace>) -> Self {
        Self { width, bytes: Scratch::new(workspace), centroids: Vec::new() }
    }

    /// Adds `count` centroids, and gives their places. `sample` has at least as many vectors, and the
    /// result depends on nothing else.
    pub fn train(&mut self, sample: &[Coarse<&mut [i8]>], count: usize) -> Result<Range<usize>> {
        let places = self.centroids.len()..self.centroids.len() + count;
        self.centroids.resize(places.end, Centroid::new_zeroed());
        self.bytes.resize(places.end * self.width, 0)?;
        let mut members: Vec<Vec<Member<'_>>> = match count {
            1 => vec![sample.iter().collect()],
            _ => (0..count).map(|list| vec![&sample[list * sample.len() / count]]).collect(),
        };
        self.move_to(places.start, &members);
        let mut dots = vec![0.0; count];
        for _ in 0..if count == 1 { 0 } else { ITERATIONS } {
            members.iter_mut().for_each(Vec::clear);
            for vector in sample {
                members[self.nearest(vector, places.clone(), &mut dots)].push(vector);
            }
            share_out(&mut members);
            self.move_to(places.start, &members);
        }
        Ok(places)
    }

    #[inline]
    pub fn get(&self, places: Range<usize>) -> (&[Centroid], &[u8]) {
        (
            &self.centroids[places.clone()],
            &self.bytes[places.start * self.width..places.end * self.width],
        )
    }

    pub fn coordinates(&self, place: usize, out: &mut [f32]) {
        let (centroid, bytes) = self.get(place..place + 1);
        coordinates(&centroid[0], bytes, out);
    }

    /// Which among `places`. `dots` has room for one each.
    pub fn nearest(&self, vector: Member<'_>, places: Range<usize>, dots: &mut [f32]) -> usize {
        give_way();
        let candidates = self.get(places);
        vector.dots(candidates, dots);
        least(dots.iter().zip(candidates.0).map(|(dot, it)| it.squared_length() - 2.0 * dot))
    }

    fn move_to(&mut self, first: usize, members: &[Vec<Member<'_>>]) {
        let (mut mean, mut rounded) = (vec![0.0; self.width], vec![0; self.width]);
        for (place, members) in (first..).zip(members).filter(|it| !it.1.is_empty()) {
            give_way();
            mean.fill(0.0);
            for member in members {
                add_share(&mut mean, member.bytes, member.step / members.len() as f32);
            }
            self.centroids[place].scale = quantize(&mean, 63.0, &mut rounded).into();
            let bytes = self.bytes[place * self.width..].iter_mut();
            bytes.zip(&rounded).for_each(|(byte, &it)| *byte = (i32::from(it) + ZERO) as u8);
            self.coordinates(place, &mut mean);
            self.centroids[place].length = dot(&mean, &mean).sqrt().into();
        }
    }
}

/// The place of the least.
#[inline]
pub fn least(losses: impl Iterator<Item = f32>) -> usize {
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
fn share_out(members: &mut [Vec<Member<'_>>]) {
    const TOO_FEW: usize = 3;
    for starved in 0..members.len() {
        if members[starved].len() <= TOO_FEW {
            let fullest = members.iter_mut().max_by_key(|it| it.len()).expect("there is a list");
            members[starved] = fullest.split_off(fullest.len() / 2);
        }
    }
}
