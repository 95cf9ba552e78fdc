//! The inner loops of search. AVX2 and AVX-512 are chosen at run time, and NEON is always there on AArch64.
//!
//! Every kernel gives the very same bits on every processor, so a score does not depend on where
//! it is computed. The float loops are plain Rust over a fixed number of lanes, compiled once more
//! for AVX2. Three integer loops need instructions that no compiler picks, and have scalar twins.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod block;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(test, not(target_arch = "aarch64")))]
mod scalar;

pub use self::block::BLOCK_SLOTS;

/// The level of a 4-bit code that stands for 0.
pub const MID_LEVEL: f32 = 7.5;
const LANES: usize = 32;

/// Defines a function that uses AVX2 where the processor has it.
macro_rules! widened {
    ($($(#[$doc:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $out:ty)?
        $body:block
    )*) => {$(
        $(#[$doc])*
        #[allow(unsafe_code)]
        $vis fn $name($($arg: $type),*) $(-> $out)? {
            #[cfg(target_arch = "x86_64")]
            if $crate::simd::has_avx2() {
                #[target_feature(enable = "avx2,popcnt")]
                fn wide($($arg: $type),*) $(-> $out)? $body
                // SAFETY: the processor has the features that `wide` is compiled for.
                return unsafe { wide($($arg),*) };
            }
            $body
        }
    )*};
}
pub(crate) use widened;

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")
}

macro_rules! dispatch {
    (widest $kernel:ident($($arg:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if avx512::is_present() {
            // SAFETY: the processor has AVX-512 with VNNI.
            return unsafe { avx512::$kernel($($arg),*) };
        }
        dispatch!($kernel($($arg),*))
    }};
    ($kernel:ident($($arg:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if has_avx2() {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::$kernel($($arg),*) };
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: every AArch64 processor has NEON.
        return unsafe { neon::$kernel($($arg),*) };
        #[cfg(not(target_arch = "aarch64"))]
        scalar::$kernel($($arg),*)
    }};
}

/// For each slot of a block, the sum of the table entries that its 4-bit codes select.
///
/// Each 16 bytes of `codes` go with 16 of `tables`. Byte `i` holds the code of slot `i` in its low
/// half and that of slot `i + 16` in its high half. Lengths are equal multiples of 64, and the sums
/// must fit.
#[inline]
pub fn table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
    dispatch!(widest table_sums(codes, tables))
}

/// The dot product of `query` with each row. Its length is a multiple of 64, and no byte of `rows`
/// is above 127.
pub fn byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
    dispatch!(widest byte_dots(query, rows, dots))
}

/// The dot product with 4-bit numbers. The low halves of `levels` go with the first half of
/// `query`, and the high halves with the second. Its length is a multiple of 64.
#[inline]
pub fn level_dot(query: &[i8], levels: &[u8]) -> i32 {
    dispatch!(level_dot(query, levels))
}

/// Asks for `items` to be brought into the cache. It touches no page, resident or not.
#[inline]
pub fn prefetch<T>(items: *const [T]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        const LINE_BYTES: usize = 64;
        let end = items.cast::<T>().wrapping_add(items.len());
        let mut line = items.cast::<i8>().map_addr(|it| it / LINE_BYTES * LINE_BYTES);
        while line < end.cast() {
            // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line) };
            line = line.wrapping_add(LINE_BYTES);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = items;
}

/// Rounds a small number and gives its low byte. Adding 1.5 x 2^23 leaves the rounded number in
/// the low bits of the float, which vectorises where a cast does not.
#[inline(always)]
pub fn low_byte(number: f32) -> u8 {
    (number + 12_582_912.0).to_bits() as u8
}

widened! {
    /// `stored` is little-endian floats, as many as `query` has.
    pub fn dot(query: &[f32], stored: &[u8]) -> f32 {
        sum_lanes(query, stored, |a, b| a * b)
    }

    pub fn squared_distance(query: &[f32], stored: &[u8]) -> f32 {
        sum_lanes(query, stored, |a, b| (a - b) * (a - b))
    }

    /// `query` gives only the length.
    pub fn squared_length(query: &[f32], stored: &[u8]) -> f32 {
        sum_lanes(query, stored, |_, b| b * b)
    }

    /// How many bits are set both in `words` and in the little-endian words of `stored`.
    pub fn common_ones(words: &[usize], stored: &[[u8; 8]]) -> usize {
        let both = words.iter().zip(stored).map(|(&a, &b)| a as u64 & u64::from_le_bytes(b));
        both.map(|word| word.count_ones() as usize).sum()
    }
}

#[inline(always)]
fn sum_lanes(query: &[f32], stored: &[u8], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (wholes, rest) = query.as_chunks::<LANES>();
    let (stored_wholes, stored_rest) = stored.as_chunks::<4>().0.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in wholes.iter().zip(stored_wholes) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], f32::from_le_bytes(b[lane]));
        }
    }
    let tail: f32 =
        rest.iter().zip(stored_rest).map(|(&a, &b)| term(a, f32::from_le_bytes(b))).sum();
    let eight: [f32; 8] =
        std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 16] + lanes[i + 24]));
    eight.iter().sum::<f32>() + tail
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A processor with AVX-512 would otherwise leave these untested.
    fn narrower_table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
        dispatch!(table_sums(codes, tables))
    }

    fn narrower_byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
        dispatch!(byte_dots(query, rows, dots))
    }

    #[test]
    fn integer_kernels_agree_with_their_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in [64, 128, 384, 4096] {
            for is_extreme in [false, true] {
                let mut bytes = |count, most: u8| -> Vec<u8> {
                    (0..count).map(|_| if is_extreme { most } else { rng.u8(..=most) }).collect()
                };
                let most = (usize::from(u16::MAX) / (length / 4)).min(255) as u8;
                let (codes, tables) = (bytes(4 * length, 255), bytes(4 * length, most));
                for kernel in [table_sums, narrower_table_sums] {
                    assert_eq!(kernel(&codes, &tables), scalar::table_sums(&codes, &tables));
                }

                let query: Vec<i8> =
                    bytes(length, 254).iter().map(|&it| (127 - i16::from(it)) as i8).collect();
                let rows = bytes(7 * length, 127);
                for kernel in [byte_dots, narrower_byte_dots] {
                    let (mut dots, mut twins) = ([0; 7], [1; 7]);
                    kernel(&query, &rows, &mut dots);
                    scalar::byte_dots(&query, &rows, &mut twins);
                    assert_eq!(dots, twins);
                }

                let levels = bytes(length / 2, 255);
                assert_eq!(level_dot(&query, &levels), scalar::level_dot(&query, &levels));
            }
        }
    }

    #[test]
    fn float_kernels_give_the_bits_of_the_narrow_loop_and_the_value_of_the_plain_one() {
        let mut rng = fastrand::Rng::with_seed(2);
        for length in [1, 31, 32, 33, 384, 1000] {
            let mut floats = || -> Vec<f32> { (0..length).map(|_| rng.f32() - 0.5).collect() };
            let (a, b) = (floats(), floats());
            let stored: Vec<u8> = b.iter().flat_map(|it| it.to_le_bytes()).collect();
            let check = |found: f32, term: fn(f32, f32) -> f32| {
                assert_eq!(found.to_bits(), sum_lanes(&a, &stored, term).to_bits());
                let plain: f64 = a.iter().zip(&b).map(|(&a, &b)| f64::from(term(a, b))).sum();
                assert!((f64::from(found) - plain).abs() < 1e-4);
            };
            check(dot(&a, &stored), |a, b| a * b);
            check(squared_distance(&a, &stored), |a, b| (a - b) * (a - b));
            check(squared_length(&a, &stored), |_, b| b * b);
        }
    }
}
