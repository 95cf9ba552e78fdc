//! What the integer kernels compute, said plainly.

use super::block::BLOCK_SLOTS;

pub fn table_sums(codes: &[u8], tables: &[u8]) -> [u16; BLOCK_SLOTS] {
    let mut sums = [0; BLOCK_SLOTS];
    for (codes, table) in codes.chunks_exact(16).zip(tables.chunks_exact(16)) {
        for (slot, code) in codes.iter().enumerate() {
            sums[slot] += u16::from(table[usize::from(code & 15)]);
            sums[slot + 16] += u16::from(table[usize::from(code >> 4)]);
        }
    }
    sums
}

pub fn byte_dots(query: &[i8], rows: &[u8], dots: &mut [i32]) {
    for (row, dot) in rows.chunks_exact(query.len()).zip(dots) {
        *dot = query.iter().zip(row).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
    }
}

pub fn level_dot(query: &[i8], levels: &[u8]) -> i32 {
    let (first, second) = query.split_at(levels.len());
    let both = |((&byte, &first), &second): ((&u8, &i8), &i8)| {
        i32::from(byte & 15) * i32::from(first) + i32::from(byte >> 4) * i32::from(second)
    };
    levels.iter().zip(first).zip(second).map(both).sum()
}
