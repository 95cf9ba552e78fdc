//! Vectors, which travel and are stored as little-endian 32-bit floats.

use crate::{Metric, Result, VectorSpace, schema::invalid};

/// Between these lengths, no square or product of two vectors leaves the range of a float.
const MIN_COSINE_LENGTH: f64 = 1e-15;
const MAX_LENGTH: f64 = 1e15;

pub fn to_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().map(|number| number.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

#[inline]
pub fn numbers(bytes: &[u8]) -> impl ExactSizeIterator<Item = f32> + Clone {
    bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number))
}

impl VectorSpace {
    #[doc(hidden)]
    pub fn check_vector(self, bytes: &[u8]) -> Result<()> {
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
    use super::*;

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
