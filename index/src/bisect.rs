//! Binary search in which each step is a read that may stop.

use std::ops::Range;

use crate::Read;

/// The first index for which `holds` is false, given that it is true for all before.
#[inline]
pub(crate) fn partition_point(
    mut range: Range<usize>,
    mut holds: impl FnMut(usize) -> Read<bool>,
) -> Read<usize> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if holds(middle)? {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    Ok(range.start)
}

/// The same, in few steps where the answer is near the start.
#[inline]
pub(crate) fn gallop(
    range: Range<usize>,
    mut holds: impl FnMut(usize) -> Read<bool>,
) -> Read<usize> {
    let (mut start, mut step) = (range.start, 1);
    while start + step <= range.end && holds(start + step - 1)? {
        (start, step) = (start + step, 2 * step);
    }
    partition_point(start..range.end.min(start + step - 1), holds)
}
