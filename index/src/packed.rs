//! A table of numbers, row after row, in which each column takes only the bits that its range needs.

use std::ops::Range;

use esker_model::pace::give_way_at;
use serde::{Deserialize, Serialize};

use crate::{Access, Read, SealedFile, bisect::partition_point, file::Sink, simd::prefetch};

/// A number is read by one load of this size, so as many zeroes follow the table.
const LOAD_BYTES: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Shape", try_from = "Shape")]
pub struct Table<const N: usize> {
    offset: usize,
    count: usize,
    row_bits: usize,
    columns: [Column; N],
}

#[derive(Clone, Copy, Default)]
struct Column {
    least: u64,
    mask: u64,
    first_bit: usize,
}

/// As a table of contents has it.
#[derive(Serialize, Deserialize)]
struct Shape {
    offset: u64,
    count: u32,
    /// The least number of each, and its width in bits.
    columns: Vec<(u64, u8)>,
}

#[derive(Clone, Copy)]
pub struct Row<'a, const N: usize> {
    bytes: &'a [u8],
    first_bit: usize,
    columns: &'a [Column; N],
}

impl<const N: usize> Row<'_, N> {
    #[inline(always)]
    pub fn get(self, column: usize) -> u64 {
        let Column { least, mask, first_bit } = self.columns[column];
        if mask == 0 {
            return least;
        }
        let bit = self.first_bit + first_bit;
        let bytes = self.bytes[bit / 8..].first_chunk::<LOAD_BYTES>().expect("they were read too");
        least.wrapping_add((u128::from_le_bytes(*bytes) >> (bit % 8)) as u64 & mask)
    }
}

/// The least and the greatest number in each column of some rows.
pub struct Bounds<const N: usize> {
    columns: [(u64, u64); N],
    count: u32,
}

impl<const N: usize> Bounds<N> {
    pub fn new() -> Self {
        Self { columns: [(u64::MAX, 0); N], count: 0 }
    }

    #[inline]
    pub fn add(&mut self, row: [u64; N]) {
        give_way_at(self.count as usize);
        for ((least, most), number) in self.columns.iter_mut().zip(row) {
            (*least, *most) = (number.min(*least), number.max(*most));
        }
        self.count += 1;
    }
}

impl<const N: usize> Table<N> {
    /// Goes through `rows` twice.
    pub fn write(
        out: &mut impl Sink,
        rows: impl Iterator<Item = Read<[u64; N]>> + Clone,
    ) -> Read<Self> {
        let mut bounds = Bounds::new();
        rows.clone().try_for_each(|row| row.map(|row| bounds.add(row)))?;
        Self::write_within(out, &bounds, rows)
    }

    /// `bounds` are those of `rows`.
    pub fn write_within(
        out: &mut impl Sink,
        bounds: &Bounds<N>,
        rows: impl Iterator<Item = Read<[u64; N]>>,
    ) -> Read<Self> {
        let columns = bounds.columns.map(|(least, most)| {
            (least.min(most), (u64::BITS - most.saturating_sub(least).leading_zeros()) as u8)
        });
        let shape =
            Shape { offset: out.offset() as u64, count: bounds.count, columns: columns.into() };
        let (mut pending, mut bits) = (0, 0);
        for row in rows {
            for ((least, width), number) in columns.into_iter().zip(row?).filter(|it| it.0.1 > 0) {
                let (number, used) = (number - least, bits);
                (pending, bits) = (pending | number << used, used + u32::from(width));
                if bits >= u64::BITS {
                    out.put(&u64::to_le_bytes(pending))?;
                    (pending, bits) = (number.unbounded_shr(u64::BITS - used), bits - u64::BITS);
                }
            }
        }
        if bounds.count > 0 {
            out.put(&pending.to_le_bytes()[..bits.div_ceil(8) as usize])?;
            out.put(&[0; LOAD_BYTES])?;
        }
        Ok(Self::try_from(shape).expect("it has its columns"))
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn row<'a>(
        &'a self,
        file: &'a SealedFile,
        index: usize,
        access: Access,
    ) -> Read<Row<'a, N>> {
        let bytes = self.bytes(file, index..index + 1, access)?;
        Ok(Row { bytes, first_bit: index * self.row_bits % 8, columns: &self.columns })
    }

    #[inline]
    pub fn rows<'a>(
        &'a self,
        file: &'a SealedFile,
        indexes: Range<usize>,
        access: Access,
    ) -> Read<impl ExactSizeIterator<Item = Row<'a, N>> + Clone + use<'a, N>> {
        let bytes =
            if indexes.is_empty() { &[] } else { self.bytes(file, indexes.clone(), access)? };
        let (start, columns) = (indexes.start * self.row_bits % 8, &self.columns);
        let row = move |step| Row { bytes, first_bit: start + step * self.row_bits, columns };
        Ok((0..indexes.len()).map(row))
    }

    pub fn all<'a>(
        &'a self,
        file: &'a SealedFile,
        access: Access,
    ) -> Read<impl ExactSizeIterator<Item = Row<'a, N>> + Clone + use<'a, N>> {
        self.rows(file, 0..self.count, access)
    }

    /// The length of the prefix of a sorted table for which `holds`.
    pub fn count_while(
        &self,
        file: &SealedFile,
        access: Access,
        holds: impl Fn(Row<'_, N>) -> bool,
    ) -> Read<usize> {
        partition_point(0..self.count, |index| Ok(holds(self.row(file, index, access)?)))
    }

    #[inline]
    pub fn prefetch(&self, file: &SealedFile, index: usize) {
        prefetch(file.address(self.offset + index * self.row_bits / 8, self.row_bits / 8 + 1));
    }

    #[inline(always)]
    fn bytes<'a>(
        &self,
        file: &'a SealedFile,
        indexes: Range<usize>,
        access: Access,
    ) -> Read<&'a [u8]> {
        if indexes.end > self.count {
            return Err(file.damage(self.offset, "a reference leads past the end of a table"));
        }
        let (start, end) = (indexes.start * self.row_bits / 8, indexes.end * self.row_bits / 8);
        file.read(self.offset + start, end - start + LOAD_BYTES, access)
    }
}

impl<const N: usize> TryFrom<Shape> for Table<N> {
    type Error = &'static str;

    fn try_from(Shape { offset, count, columns: widths }: Shape) -> Result<Self, Self::Error> {
        if widths.len() != N || widths.iter().any(|it| it.1 > 64) || offset > u64::MAX / 2 {
            return Err("a table has the wrong shape");
        }
        let (mut columns, mut row_bits) = ([Column::default(); N], 0);
        for (column, (least, bits)) in columns.iter_mut().zip(widths) {
            *column = Column { least, mask: ((1u128 << bits) - 1) as u64, first_bit: row_bits };
            row_bits += usize::from(bits);
        }
        Ok(Self { offset: offset as usize, count: count as usize, row_bits, columns })
    }
}

impl<const N: usize> From<Table<N>> for Shape {
    fn from(table: Table<N>) -> Self {
        let columns = table.columns.map(|it| (it.least, it.mask.count_ones() as u8)).into();
        Self { offset: table.offset as u64, count: table.count as u32, columns }
    }
}
