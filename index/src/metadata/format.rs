//! The bytes of a field's index.

use zerocopy::{FromBytes, Immutable, IntoBytes, big_endian, little_endian::U64};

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

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Posting {
    pub document: u32,
    pub frequency: u32,
    /// Where its positions start among those of the term.
    pub first_position: usize,
}

impl Posting {
    #[inline]
    pub fn new(document: u32, frequency: u32) -> Self {
        Self { document, frequency, first_position: 0 }
    }
}

/// In a stemmed field, a word that is not its own stem also has an entry, whose name is this and the
/// word. Prefixes and typos are looked up there, since a stem may have lost what they are about.
pub const SURFACE_MARK: u8 = 1;

#[inline]
pub fn lead(name: &[u8]) -> u64 {
    let mut word = [0; 8];
    let length = name.len().min(8);
    word[..length].copy_from_slice(&name[..length]);
    u64::from_be_bytes(word)
}
