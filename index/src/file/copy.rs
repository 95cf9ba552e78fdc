//! Reads a whole file that is not mapped, such as an object in a store, a piece at a time.

use std::{io::Write, ops::Range};

use bytes::Bytes;
use esker_model::{Error, Result};

use super::end::{BLOCK_BYTES, CHECKSUM_BYTES, End, block_checksum};
use crate::Window;

const PIECE_BYTES: usize = 8 << 20;

/// Checks every block of the file `name`, which should have that length, salt and format, and writes
/// it to `out`. `read` gives as much of a range as the file has. For helper threads.
pub fn copy_verified(
    (name, length): (&str, u64),
    (salt, format): (u64, u32),
    read: impl Fn(Range<u64>) -> Result<Bytes>,
    out: &mut dyn Write,
) -> Result<Window> {
    let length = length as usize;
    let read = |range: Range<usize>| {
        let bytes = read(range.start as u64..range.end as u64)?;
        if range.start + bytes.len() != range.end.min(length) {
            let what = format!("the catalog gives its length as {length}");
            return Err(Error::corruption(name, (range.start + bytes.len()) as u64, what));
        }
        Ok(bytes)
    };
    // Most files are no longer than this. One byte more shows a file that is too long.
    let tail_at = length.saturating_sub(PIECE_BYTES);
    let tail = read(tail_at..length.saturating_add(1))?;
    let read = |range: Range<usize>| match range.start.checked_sub(tail_at) {
        Some(start) => Ok(tail.slice(start..start + range.len())),
        None => read(range),
    };

    let End { window, checked_bytes, .. } =
        End::read((name, length), (salt, format), |range| read(range).map(Into::into))?;
    for piece in pieces(0..checked_bytes) {
        let blocks = piece.start / BLOCK_BYTES..piece.end.div_ceil(BLOCK_BYTES);
        let [start, end] = [blocks.start, blocks.end].map(|it| checked_bytes + it * CHECKSUM_BYTES);
        let (bytes, checksums) = (read(piece)?, read(start..end)?);
        for ((number, block), checksum) in
            blocks.zip(bytes.chunks(BLOCK_BYTES)).zip(checksums.as_chunks().0)
        {
            if block_checksum(salt, number, block) != *checksum {
                let what = "the block does not match its checksum";
                return Err(Error::corruption(name, (number * BLOCK_BYTES) as u64, what));
            }
        }
        out.write_all(&bytes)?;
    }
    for piece in pieces(checked_bytes..length) {
        out.write_all(&read(piece)?)?;
    }
    Ok(window)
}

fn pieces(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(PIECE_BYTES).map(move |start| start..range.end.min(start + PIECE_BYTES))
}
