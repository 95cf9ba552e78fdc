//! Where in each document a term stands.
//!
//! For every 16th document but the first, how many positions come before its own. Then all the
//! positions, document by document, each in the same number of bytes.

use std::ops::Range;

use esker_model::{Result, pace::give_way};
use zerocopy::IntoBytes;

use super::format::{Offset, Posting};
use crate::{bisect::split_point, file::Sink, layout::array, scratch::Scratch, simd::prefetch};

pub const SAMPLED: usize = 16;

#[derive(Clone, Copy)]
pub struct Positions<'a> {
    samples: &'a [Offset],
    bytes: &'a [u8],
    width: usize,
}

pub fn width(positions: &[u32]) -> usize {
    match positions.iter().max() {
        None => 0,
        Some(0..=0xFF) => 1,
        Some(0..=0xFFFF) => 2,
        Some(_) => 4,
    }
}

/// `postings` are in order.
pub fn write(
    postings: &[Posting],
    positions: &[u32],
    width: usize,
    bytes: &mut Scratch<u8>,
    out: &mut impl Sink,
) -> Result<()> {
    if width == 0 {
        return Ok(());
    }
    let samples = sample_bytes(postings.len());
    bytes.resize(samples + positions.len() * width, 0)?;
    let ((samples, rest), mut count) = (bytes.split_at_mut(samples), 0);
    for (index, posting) in postings.iter().enumerate() {
        if index % SAMPLED == 0 && index > 0 {
            samples[sample_bytes(index)..][..size_of::<Offset>()]
                .copy_from_slice(Offset::new(count).as_bytes());
            if index % 4096 == 0 {
                give_way();
            }
        }
        for position in &positions[posting.first_position..][..posting.frequency as usize] {
            match (width, position.to_le_bytes()) {
                (1, [low, ..]) => rest[count] = low,
                (2, [low, high, ..]) => rest.as_chunks_mut().0[count] = [low, high],
                (_, all) => rest.as_chunks_mut().0[count] = all,
            }
            count += 1;
        }
    }
    out.put(bytes)
}

fn sample_bytes(documents: usize) -> usize {
    documents.saturating_sub(1) / SAMPLED * size_of::<Offset>()
}

impl<'a> Positions<'a> {
    pub fn new(bytes: &'a [u8], documents: usize, width: usize) -> Self {
        let (samples, bytes) = bytes.split_at(if width == 0 { 0 } else { sample_bytes(documents) });
        Self { samples: array(samples), bytes, width }
    }

    pub fn len(self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or_default()
    }

    /// How many come before those of the last sampled document up to `index`.
    #[inline]
    pub fn sample(self, index: usize) -> usize {
        (index / SAMPLED).checked_sub(1).map_or(0, |it| self.samples[it].get())
    }

    #[inline]
    pub fn prefetch(self, index: usize) {
        prefetch(&self.bytes[index * self.width..][..1]);
    }

    /// `own` are those of one document, which ascend.
    #[inline]
    pub fn contains(self, own: Range<usize>, position: u32) -> bool {
        let last = own.end - 1;
        self.get(split_point(own.start..last, |it| self.get(it) < position)) == position
    }

    #[inline]
    pub fn get(self, index: usize) -> u32 {
        match self.width {
            1 => self.bytes[index].into(),
            2 => u16::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            _ => u32::from_le_bytes(self.bytes.as_chunks().0[index]),
        }
    }
}
