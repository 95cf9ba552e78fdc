//! The integer kernels for AVX2.

use std::arch::x86_64::*;

use zerocopy::{IntoBytes, transmute};

use super::block::BLOCK_SLOTS;

#[inline]
fn registers(bytes: &[u8]) -> impl Iterator<Item = __m256i> {
    bytes.as_chunks::<32>().0.iter().map(|&chunk| transmute!(chunk))
}

/// Pairs of looked-up bytes are added as 16-bit numbers, and their high bytes once more alone.
/// Taking those out at the end leaves the sums of the low bytes, with no unpacking in the loop.
#[target_feature(enable = "avx2")]
pub fn table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
    let low_half = _mm256_set1_epi8(15);
    let (mut pairs, mut odds) = ([_mm256_setzero_si256(); 2], [_mm256_setzero_si256(); 2]);
    for (codes, table) in registers(codes).zip(registers(tables)) {
        for (half, codes) in [codes, _mm256_srli_epi16::<4>(codes)].into_iter().enumerate() {
            let found = _mm256_shuffle_epi8(table, _mm256_and_si256(codes, low_half));
            pairs[half] = _mm256_add_epi16(pairs[half], found);
            odds[half] = _mm256_add_epi16(odds[half], _mm256_srli_epi16::<8>(found));
        }
    }
    let fold =
        |sums| _mm_add_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
    let unpack = |half: usize| {
        let even = fold(_mm256_sub_epi16(pairs[half], _mm256_slli_epi16::<8>(odds[half])));
        let odd = fold(odds[half]);
        [_mm_unpacklo_epi16(even, odd), _mm_unpackhi_epi16(even, odd)]
    };
    transmute!([unpack(0), unpack(1)])
}

/// With 7-bit rows, the sum of two products cannot saturate.
#[target_feature(enable = "avx2")]
pub fn byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
    let (fours, rest) = dots.as_chunks_mut::<4>();
    let (four_rows, other_rows) = rows.split_at(4 * fours.len() * query.len());
    for (rows, dots) in four_rows.chunks_exact(4 * query.len()).zip(fours) {
        let [a, b, c, d] = row_sums(query, rows);
        let sums = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
        let [low, high]: [__m128i; 2] = transmute!(sums);
        *dots = transmute!(_mm_add_epi32(low, high));
    }
    for (row, dot) in other_rows.chunks_exact(query.len()).zip(rest) {
        *dot = total(row_sums::<1>(query, row)[0]);
    }
}

/// Rows that are taken together share each load of the query.
#[inline]
#[target_feature(enable = "avx2")]
fn row_sums<const N: usize>(query: &[i8], rows: &[u8]) -> [__m256i; N] {
    let (query, rows) = (query.as_chunks::<32>().0, rows.as_chunks::<32>().0);
    let mut each = [rows; N];
    for row in 0..N {
        each[row] = &rows[row * query.len()..][..query.len()];
    }
    let mut sums = [_mm256_setzero_si256(); N];
    for at in 0..query.len() {
        for row in 0..N {
            let pairs = _mm256_maddubs_epi16(transmute!(each[row][at]), transmute!(query[at]));
            sums[row] = add_pairs(sums[row], pairs);
        }
    }
    sums
}

#[target_feature(enable = "avx2")]
pub fn level_dot(query: &[i8], levels: &[u8]) -> i32 {
    let (first, second) = query.as_bytes().split_at(levels.len());
    let (low_half, mut sums) = (_mm256_set1_epi8(15), _mm256_setzero_si256());
    for ((levels, first), second) in registers(levels).zip(registers(first)).zip(registers(second))
    {
        let low = _mm256_maddubs_epi16(_mm256_and_si256(levels, low_half), first);
        let high = _mm256_and_si256(_mm256_srli_epi16::<4>(levels), low_half);
        sums = add_pairs(sums, _mm256_add_epi16(low, _mm256_maddubs_epi16(high, second)));
    }
    total(sums)
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_pairs(sums: __m256i, halves: __m256i) -> __m256i {
    _mm256_add_epi32(sums, _mm256_madd_epi16(halves, _mm256_set1_epi16(1)))
}

#[inline]
fn total(sums: __m256i) -> i32 {
    let lanes: [i32; 8] = transmute!(sums);
    lanes.iter().sum()
}
