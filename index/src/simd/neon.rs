//! The integer kernels for NEON.

use std::arch::aarch64::*;

use zerocopy::{FromBytes, IntoBytes, transmute};

use super::block::BLOCK_SLOTS;

#[inline]
fn registers<T: FromBytes>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(16).map(|chunk| T::read_from_bytes(chunk).expect("a register has 16 bytes"))
}

#[target_feature(enable = "neon")]
pub fn table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
    let mut sums = [[vdupq_n_u16(0); 2]; 2];
    for (codes, table) in registers(codes).zip(registers(tables)) {
        let halves = [vandq_u8(codes, vdupq_n_u8(15)), vshrq_n_u8::<4>(codes)];
        for ([first, second], codes) in sums.iter_mut().zip(halves) {
            let found = vqtbl1q_u8(table, codes);
            *first = vaddw_u8(*first, vget_low_u8(found));
            *second = vaddw_high_u8(*second, found);
        }
    }
    transmute!(sums)
}

#[target_feature(enable = "neon")]
pub fn byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
    for (row, dot) in rows.chunks_exact(query.len()).zip(dots) {
        let mut sums = vdupq_n_s32(0);
        for (row, query) in registers(row).zip(registers(query.as_bytes())) {
            sums = add_products(sums, row, query);
        }
        *dot = vaddvq_s32(sums);
    }
}

#[target_feature(enable = "neon")]
pub fn level_dot(query: &[i8], levels: &[u8]) -> i32 {
    let (first, second) = query.as_bytes().split_at(levels.len());
    let mut sums = vdupq_n_s32(0);
    for ((levels, first), second) in registers(levels).zip(registers(first)).zip(registers(second))
    {
        sums = add_products(sums, vandq_u8(levels, vdupq_n_u8(15)), first);
        sums = add_products(sums, vshrq_n_u8::<4>(levels), second);
    }
    vaddvq_s32(sums)
}

/// With at most 7 bits, the bytes can be read as signed, and two products fit in 16 bits.
#[inline]
#[target_feature(enable = "neon")]
fn add_products(sums: int32x4_t, bytes: uint8x16_t, query: int8x16_t) -> int32x4_t {
    let bytes = vreinterpretq_s8_u8(bytes);
    let products = vmull_s8(vget_low_s8(bytes), vget_low_s8(query));
    vpadalq_s16(sums, vmlal_high_s8(products, bytes, query))
}
