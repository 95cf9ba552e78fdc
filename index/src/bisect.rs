//! Binary search over indexes. Each step may be a read that can stop.

use std::{hint::select_unpredictable, ops::Range};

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

/// As [`partition_point`], over what has been read already. It has no branch to mispredict.
#[inline(always)]
pub(crate) fn split_point(range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let (mut start, mut count) = (range.start, range.len());
    while count > 1 {
        let middle = start + count / 2;
        start = select_unpredictable(holds(middle), middle, start);
        count -= count / 2;
    }
    start + usize::from(count == 1 && holds(start))
}
