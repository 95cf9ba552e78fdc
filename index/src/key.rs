//! The forms in which a key is looked up and read.

use std::{borrow::Cow, cmp::Ordering};

use xxhash_rust::xxh3::xxh3_64;

/// A key with the hash that every layer looks it up by.
#[derive(Clone, Copy)]
pub struct HashedKey<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

impl<'a> HashedKey<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: xxh3_64(bytes) }
    }
}

/// A key where it lies. A set stores once the prefix that neighbouring keys share.
#[derive(Clone, Copy)]
pub struct SplitKey<'a> {
    pub prefix: &'a [u8],
    pub suffix: &'a [u8],
}

impl<'a> SplitKey<'a> {
    #[inline]
    pub fn joined(self) -> Cow<'a, [u8]> {
        match self.prefix {
            [] => self.suffix.into(),
            prefix => [prefix, self.suffix].concat().into(),
        }
    }

    #[inline]
    pub fn append_to(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.prefix);
        out.extend_from_slice(self.suffix);
    }

    #[inline]
    pub fn is(self, key: &[u8]) -> bool {
        key.strip_prefix(self.prefix) == Some(self.suffix)
    }

    #[inline]
    pub fn compare(self, key: &[u8]) -> Ordering {
        let (front, back) = key.split_at(self.prefix.len().min(key.len()));
        self.prefix.cmp(front).then_with(|| self.suffix.cmp(back))
    }
}

impl<'a> From<&'a [u8]> for SplitKey<'a> {
    #[inline]
    fn from(whole: &'a [u8]) -> Self {
        Self { prefix: &[], suffix: whole }
    }
}
