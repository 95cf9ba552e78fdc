//! The bytes of a field's index.

use zerocopy::{big_endian, little_endian::U64};

use crate::layout::{Uint, layout};

/// Counted from the segment's origin.
pub type DocumentNumber = Uint<3>;
pub type Offset = Uint<5>;

layout! {
    /// A name and its list reach to the next entry's. One more entry marks the last ends.
    Entry {
        /// The name's first bytes, which settle most steps of a search without a look at it.
        lead: big_endian::U64,
        /// From the start of the names.
        name: Offset,
        list: Offset,
    }

    /// Where each part starts.
    Tail {
        names: Offset,
        entries: Offset,
        presence: Offset,
        /// Only a text field has any.
        lengths: Offset,
        total_length: U64,
    }
}

#[inline]
pub fn lead(name: &[u8]) -> u64 {
    let mut word = [0; 8];
    let length = name.len().min(8);
    word[..length].copy_from_slice(&name[..length]);
    u64::from_be_bytes(word)
}
