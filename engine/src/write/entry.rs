//! What the log records of a batch, beside its versions.

use esker_model::{AttributionRef, Timestamp};

use crate::catalog::{Answer, Receipt};

pub struct Entry<'a> {
    pub commit_ts: Timestamp,
    pub receipt: Option<Receipt<'a>>,
    pub answer: Option<Answer>,
    /// How many documents its filters have deleted, if it has any.
    pub deleted: Option<u64>,
}

/// Comes before the batches of a group whose attribution is not that of the one before. The length
/// of the attribution follows in two bytes, and then the attribution.
const ATTRIBUTION_MARK: u8 = 0x8E;
pub const ATTRIBUTION_BYTES: usize = 3;

#[inline]
pub fn log_attribution(attribution: &[u8], group: &mut Vec<u8>) {
    let [low, high] = (attribution.len() as u16).to_le_bytes();
    group.extend([ATTRIBUTION_MARK, low, high]);
    group.extend_from_slice(attribution);
}

#[inline]
pub fn split_off_attribution<'a>(group: &mut &'a [u8]) -> Option<AttributionRef<'a>> {
    let (&[ATTRIBUTION_MARK, low, high], rest) = group.split_first_chunk()? else { return None };
    let attribution;
    (attribution, *group) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
    Some(AttributionRef::decode(attribution))
}
