//! The two integer kernels that gain most from AVX-512 with VNNI. They work as those for AVX2 do.

use std::arch::x86_64::*;

use zerocopy::{IntoBytes, transmute};

use super::block::BLOCK_SLOTS;

#[inline]
pub fn is_present() -> bool {
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni")
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(bytes: &[u8; 64]) -> __m512i {
    // SAFETY: it reads those 64 bytes, wherever they are aligned.
    unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
}

#[target_feature(enable = "avx512bw")]
pub fn table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
    let low_half = _mm512_set1_epi8(15);
    let (mut pairs, mut odds) = ([_mm512_setzero_si512(); 2], [_mm512_setzero_si512(); 2]);
    for (codes, table) in codes.as_chunks().0.iter().zip(tables.as_chunks().0) {
        let (codes, table) = (load(codes), load(table));
        for (half, codes) in [codes, _mm512_srli_epi16::<4>(codes)].into_iter().enumerate() {
            let found = _mm512_shuffle_epi8(table, _mm512_and_si512(codes, low_half));
            pairs[half] = _mm512_add_epi16(pairs[half], found);
            odds[half] = _mm512_add_epi16(odds[half], _mm512_srli_epi16::<8>(found));
        }
    }
    let fold = |sums| {
        let sums =
            _mm256_add_epi16(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64::<1>(sums));
        _mm_add_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums))
    };
    let unpack = |half: usize| {
        let even = fold(_mm512_sub_epi16(pairs[half], _mm512_slli_epi16::<8>(odds[half])));
        let odd = fold(odds[half]);
        [_mm_unpacklo_epi16(even, odd), _mm_unpackhi_epi16(even, odd)]
    };
    transmute!([unpack(0), unpack(1)])
}

#[target_feature(enable = "avx512bw,avx512vnni")]
pub fn byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
    let (query, rows) = (query.as_bytes().as_chunks().0, rows.as_chunks().0);
    let (fours, rest) = dots.as_chunks_mut::<4>();
    let (four_rows, other_rows) = rows.split_at(4 * fours.len() * query.len());
    for (rows, dots) in four_rows.chunks_exact(4 * query.len()).zip(fours) {
        let [a, b, c, d] = row_sums(query, rows);
        let pair =
            |a, b| _mm512_add_epi32(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
        let (ab, cd) = (pair(a, b), pair(c, d));
        let sums = _mm512_add_epi32(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd));
        let sums =
            _mm256_add_epi32(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64::<1>(sums));
        *dots = transmute!(_mm_add_epi32(
            _mm256_castsi256_si128(sums),
            _mm256_extracti128_si256::<1>(sums)
        ));
    }
    for (row, dot) in other_rows.chunks_exact(query.len()).zip(rest) {
        *dot = _mm512_reduce_add_epi32(row_sums::<1>(query, row)[0]);
    }
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn row_sums<const N: usize>(query: &[[u8; 64]], rows: &[[u8; 64]]) -> [__m512i; N] {
    let mut each = [rows; N];
    for row in 0..N {
        each[row] = &rows[row * query.len()..][..query.len()];
    }
    let mut sums = [_mm512_setzero_si512(); N];
    for at in 0..query.len() {
        for row in 0..N {
            sums[row] = _mm512_dpbusd_epi32(sums[row], load(&each[row][at]), load(&query[at]));
        }
    }
    sums
}
