//! A version as it is stored, which lets a merge copy a packed body without unpacking it.

use esker_model::{Timestamp, VersionId};

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub id: VersionId,
    pub expires_at: Timestamp,
    /// With the other parts of the payload.
    pub body: StoredBody<'a>,
    /// The flags that name those parts.
    pub parts: u8,
}

#[derive(Clone, Copy)]
pub enum StoredBody<'a> {
    Tombstone(&'a [u8]),
    Plain(&'a [u8]),
    /// LZ4, whose dictionary is the key's nearest newer plain body.
    Packed {
        bytes: &'a [u8],
        plain_bytes: u32,
    },
}

impl<'a> StoredBody<'a> {
    #[inline]
    pub fn is_tombstone(self) -> bool {
        matches!(self, Self::Tombstone(_))
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        let (Self::Tombstone(bytes) | Self::Plain(bytes) | Self::Packed { bytes, .. }) = self;
        bytes
    }
}
