//! A delta's segments of one modality, and which of them to rebuild as one.

use std::{ops::Range, sync::Arc};

use esker_index::BuiltSegments;

use crate::Charge;

/// This many segments of a size are rebuilt as one.
const FAN_OUT: usize = 8;
/// The most bytes of rows that one job indexes.
pub const MAX_JOB_BYTES: usize = 16 << 20;

pub struct Indexed {
    pub(super) built: BuiltSegments,
    /// Of its rows. A segment that its builder had to end early counts as full.
    pub(super) row_bytes: usize,
    /// Of the reader that it was built with.
    pub(super) fingerprint: u64,
    pub(super) memory: Charge,
}

/// Oldest first.
pub type Segments = Arc<[Arc<Indexed>]>;

/// The ordinals and the row bytes of the newest segments, once [`FAN_OUT`] of them are of one size
/// or smaller.
pub fn fragmented(segments: &[Arc<Indexed>]) -> Option<(Range<u32>, usize)> {
    let size_of = |segment: &Indexed| segment.row_bytes.ilog(FAN_OUT);
    let (mut count, mut size, mut row_bytes) = (0, 0, 0);
    for segment in segments.iter().rev() {
        if row_bytes + segment.row_bytes > MAX_JOB_BYTES {
            break;
        }
        // A larger segment starts the count anew, so it is not rebuilt for a few small ones.
        count = if size_of(segment) > size { 1 } else { count + 1 };
        (size, row_bytes) = (size.max(size_of(segment)), row_bytes + segment.row_bytes);
        if count == FAN_OUT {
            let ordinals = segment.built.ordinals.start..segments.last()?.built.ordinals.end;
            return Some((ordinals, row_bytes));
        }
    }
    None
}
