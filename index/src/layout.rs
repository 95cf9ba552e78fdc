//! Structures and arrays that are read where they lie in a file.

use zerocopy::{FromBytes, Immutable, Unaligned};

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

/// An element of a stored array.
pub trait Entry: FromBytes + Immutable + Unaligned + Copy {}
impl<T: FromBytes + Immutable + Unaligned + Copy> Entry for T {}

#[inline]
pub fn array<T: Entry>(bytes: &[u8]) -> &[T] {
    <[T]>::ref_from_bytes(bytes).expect("the length is a whole number of entries")
}
