//! The names in a segment's dictionary, and what each leads to.

/// The first byte of a name in the dictionary. The field's place is the second.
#[derive(Clone, Copy)]
pub enum Topic {
    /// A bitmap of the documents in which the field has a value.
    Presence = 0,
    /// For a text field, the sum of its lengths in terms, then its length in each document.
    Lengths = 1,
    /// The name goes on with a value, and leads to the documents that have it, ascending.
    Value = 2,
    /// The name goes on with a term, and leads to its [`Postings`](super::Postings).
    Term = 3,
}

pub type Name = smallvec::SmallVec<[u8; 32]>;

pub const PREFIX_BYTES: usize = 2;

pub fn name(topic: Topic, field: usize, rest: &[u8]) -> Name {
    let mut name = Name::from_slice(&[topic as u8, field as u8]);
    name.extend_from_slice(rest);
    name
}
