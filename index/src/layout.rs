//! Structures and arrays that are read where they lie in a file.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Declares a structure that is read in place.
macro_rules! layout {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes)]
        #[derive(zerocopy::Immutable, zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }
    )*};
}
pub(crate) use layout;

/// A little-endian number of `N` bytes, at most 8.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Uint<const N: usize>([u8; N]);

impl<const N: usize> Uint<N> {
    #[inline]
    pub fn new(number: usize) -> Self {
        Self(*number.to_le_bytes().first_chunk().expect("it has at most 8 bytes"))
    }

    #[inline]
    pub fn get(self) -> usize {
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(&self.0);
        usize::from_le_bytes(bytes)
    }
}

/// An element of a stored array.
pub trait Entry: FromBytes + Immutable + Unaligned + Copy {}
impl<T: FromBytes + Immutable + Unaligned + Copy> Entry for T {}

#[inline]
pub fn array<T: Entry>(bytes: &[u8]) -> &[T] {
    <[T]>::ref_from_bytes(bytes).expect("the length is a whole number of entries")
}
