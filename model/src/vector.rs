//! Vectors, which travel as little-endian 32-bit floats, and the precisions that store them.
//!
//! A vector is rounded once, when it enters a collection. From then on encoding it loses nothing,
//! so the WAL, the delta and the sets all show the same numbers.

use std::borrow::Cow;

use half::{f16, slice::HalfFloatSliceExt};

use crate::{Metric, Precision, Result, VectorSpace, schema::invalid};

/// Between these lengths, no square or product of two vectors leaves the range of a float.
const MIN_COSINE_LENGTH: f64 = 1e-15;
const MAX_LENGTH: f64 = 1e15;
const INT8_STEPS: f32 = 127.0;
/// A scale lacks these bits. The 16 that it keeps, times the 7 of a step, fit the 24 of a float.
const SCALE_SLACK: u32 = 0xFF;

pub fn to_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().map(|number| number.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

#[inline]
pub fn numbers(bytes: &[u8]) -> impl ExactSizeIterator<Item = f32> + Clone {
    bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number))
}

impl Precision {
    /// The length of what [`encode`](Self::encode) makes of a vector.
    pub fn stored_bytes(self, dimensions: usize) -> usize {
        match self {
            Self::F32 => dimensions * size_of::<f32>(),
            Self::F16 => dimensions * size_of::<f16>(),
            Self::Int8 => size_of::<f32>() + dimensions,
        }
    }

    /// Appends the stored form of a vector that has passed [`VectorSpace::check_vector`].
    pub fn encode(self, floats: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::F32 => out.extend_from_slice(floats),
            Self::F16 => {
                let floats: Vec<f32> = numbers(floats).collect();
                let mut halves = vec![f16::ZERO; floats.len()];
                halves.convert_from_f32_slice(&floats);
                out.extend(halves.iter().flat_map(|half| half.to_le_bytes()));
            }
            Self::Int8 => {
                let least = (largest_magnitude(floats) / INT8_STEPS).max(f32::MIN_POSITIVE);
                let scale = f32::from_bits((least.to_bits() + SCALE_SLACK) & !SCALE_SLACK);
                out.extend(scale.to_le_bytes());
                out.extend(numbers(floats).map(|number| (number / scale).round() as i8 as u8));
            }
        }
    }

    /// The floats of a stored form. Bytes of a wrong length give a vector of a wrong length.
    pub fn decode(self, stored: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::F32 => stored.into(),
            Self::F16 => {
                let halves: Vec<_> =
                    stored.as_chunks().0.iter().map(|&half| f16::from_le_bytes(half)).collect();
                to_bytes(&halves.to_f32_vec()).into()
            }
            Self::Int8 => {
                let Some((&scale, steps)) = stored.split_first_chunk() else {
                    return Cow::default();
                };
                let scale = f32::from_le_bytes(scale);
                let floats =
                    steps.iter().map(|&step| (scale * f32::from(step as i8)).to_le_bytes());
                floats.collect::<Vec<_>>().into_flattened().into()
            }
        }
    }

    /// The nearest vector that this precision holds exactly.
    pub fn round(self, floats: &[u8]) -> Vec<u8> {
        let mut stored = Vec::new();
        self.encode(floats, &mut stored);
        self.decode(&stored).into_owned()
    }
}

/// Of finite numbers, whose magnitudes sort as their bits do.
fn largest_magnitude(floats: &[u8]) -> f32 {
    f32::from_bits(numbers(floats).map(|number| number.abs().to_bits()).max().unwrap_or(0))
}

impl VectorSpace {
    /// Refuses a document's vector if it cannot be scored, or does not fit the precision.
    #[doc(hidden)]
    pub fn check_vector(self, bytes: &[u8]) -> Result<()> {
        self.check_query(bytes)?;
        if self.precision != Precision::F16 {
            return Ok(());
        }
        let largest = largest_magnitude(bytes);
        let rounded = f16::from_f32(largest);
        if rounded.is_infinite() {
            let (index, number) =
                numbers(bytes).enumerate().find(|(_, it)| it.abs() == largest).expect("one is");
            return Err(invalid(format!(
                "the vector has {number} at position {index}, and f16 holds at most {}",
                f16::MAX
            )));
        }
        if self.metric == Metric::Cosine && rounded == f16::ZERO {
            return Err(invalid(
                "the vector rounds to zero in f16, so it has no cosine with any other",
            ));
        }
        Ok(())
    }

    /// Refuses a vector that cannot be scored.
    #[doc(hidden)]
    pub fn check_query(self, bytes: &[u8]) -> Result<()> {
        if bytes.len() != self.dimensions * size_of::<f32>() {
            let (found, wanted) = (bytes.len() as f64 / 4.0, self.dimensions);
            let why = format!("the vector has {found} dimensions, and the collection has {wanted}");
            return Err(invalid(why));
        }
        // In lanes, since each addition would otherwise wait for the one before.
        let mut lanes = [0.0; 8];
        for eight in bytes.chunks(lanes.len() * size_of::<f32>()) {
            lanes
                .iter_mut()
                .zip(numbers(eight))
                .for_each(|(sum, it)| *sum += f64::from(it).powi(2));
        }
        let length = lanes.iter().sum::<f64>().sqrt();
        if !length.is_finite() {
            let (index, number) =
                numbers(bytes).enumerate().find(|(_, it)| !it.is_finite()).expect("one is not");
            return Err(invalid(format!(
                "the vector has {number} at position {index}, as a 32-bit float"
            )));
        }
        if length > MAX_LENGTH {
            return Err(invalid(format!("the vector's length is over {MAX_LENGTH:e}")));
        }
        if self.metric == Metric::Cosine && length < MIN_COSINE_LENGTH {
            return Err(invalid(match length {
                0.0 => "the vector is zero as 32-bit floats, so it has no cosine with any other"
                    .to_owned(),
                _ => format!(
                    "the vector's length is {length:.1e}, and a cosine needs at least \
                     {MIN_COSINE_LENGTH:e}"
                ),
            }));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, num::f32 as floats, prelude::*};

    use super::*;

    /// Of any magnitudes that a vector may have, and of like ones.
    fn vectors() -> impl Strategy<Value = Vec<f32>> {
        let any = floats::POSITIVE | floats::NEGATIVE | floats::NORMAL | floats::SUBNORMAL;
        let scaled = (vec(-1f32..1.0, 1..40), -149..45).prop_map(|(it, power)| {
            it.iter().map(|&x| (f64::from(x) * 2f64.powi(power)) as f32).collect()
        });
        prop_oneof![vec((any | floats::ZERO).prop_map(|it| it % 6e4), 1..40), scaled]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4096))]

        #[test]
        fn a_rounded_vector_is_near_and_is_stored_exactly(
            vector in vectors(),
            precision in prop_oneof![Just(Precision::F32), Just(Precision::F16), Just(Precision::Int8)],
        ) {
            let space = VectorSpace::new(vector.len(), Metric::Dot).with_precision(precision);
            let given = to_bytes(&vector);
            if space.check_vector(&given).is_err() {
                prop_assert!(precision == Precision::F16 && largest_magnitude(&given) >= 65520.0);
                return Ok(());
            }
            let (rounded, mut stored) = (precision.round(&given), Vec::new());
            prop_assert_eq!(space.check_vector(&rounded), Ok(()));
            precision.encode(&rounded, &mut stored);
            prop_assert_eq!(stored.len(), precision.stored_bytes(vector.len()));
            prop_assert_eq!(&*precision.decode(&stored), &rounded);
            for (before, after) in vector.iter().zip(numbers(&rounded)) {
                let half_a_step = match precision {
                    Precision::F32 => 0.0,
                    Precision::F16 => (before.abs() / 2048.0).max(2f32.powi(-25)),
                    Precision::Int8 => (largest_magnitude(&given) / 253.9).max(f32::MIN_POSITIVE),
                };
                prop_assert!((before - after).abs() <= half_a_step, "{before} became {after}");
            }
        }
    }

    #[test]
    fn f16_refuses_a_document_that_it_cannot_hold_and_no_such_query() {
        let space: VectorSpace = "2:cosine:f16".parse().unwrap();
        for (vector, cause) in [
            ([1.0, -65520.0], "-65520 at position 1, and f16 holds at most 65504"),
            ([2e-8, 0.0], "rounds to zero"),
        ] {
            let bytes = to_bytes(&vector);
            assert!(space.check_vector(&bytes).unwrap_err().message().contains(cause));
            assert_eq!(space.check_query(&bytes), Ok(()));
        }
        assert_eq!(space.check_vector(&to_bytes(&[65519.0, 4e-8])), Ok(()));
    }

    #[test]
    fn a_vector_that_cannot_be_scored_is_refused() {
        let check =
            |metric, vector: &[f32]| VectorSpace::new(2, metric).check_vector(&to_bytes(vector));
        for (vector, cause) in [
            (&[1.0][..], "has 1 dimensions, and the collection has 2"),
            (&[1.0, f32::NAN], "NaN at position 1"),
            (&[f32::NEG_INFINITY, 0.0], "-inf at position 0"),
            (&[3e38, 3e38], "length is over"),
            (&[0.0, -0.0], "is zero"),
            (&[1e-30, 1e-31], "length is 1.0e-30, and a cosine needs at least 1e-15"),
        ] {
            assert!(check(Metric::Cosine, vector).unwrap_err().message().contains(cause));
        }
        assert_eq!(check(Metric::L2, &[0.0, 0.0]), Ok(()));
    }
}
