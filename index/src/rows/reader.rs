//! Reads the content at a location.

use std::borrow::Cow;

use esker_model::bundle;
use lzzzz::lz4;
use zerocopy::{FromBytes, little_endian::U32};

use super::{
    cache,
    location::{Base, Coding, DICTIONARY_AT, IS_BUNDLE, Location},
};
use crate::{Access, Read, SealedFile, Work, simd::prefetch};

/// Further into a body, the processor reads ahead by itself.
const PREFETCHED_BYTES: usize = 512;
/// LZ4 makes nothing shorter than one part in this many.
const MAX_RATIO: usize = 256;

impl Location {
    #[inline]
    pub fn body<'a>(&self, file: &'a SealedFile, access: Access) -> Read<Option<Cow<'a, [u8]>>> {
        let (at, coding) = (self.body_at as usize, self.coding());
        let stored = || file.read(at, self.body_bytes as usize, access);
        let unpack = || match coding {
            Coding::Revision => revision(file, at, stored()?, access),
            _ => decompress(file, at, stored()?, dictionary(file, access)?, access),
        };
        Ok(Some(match coding {
            Coding::Absent => return Ok(None),
            Coding::Plain => stored()?.into(),
            _ if access == Access::Core => cache::get_or_unpack(file, at, unpack)?.into(),
            _ => unpack()?.into(),
        }))
    }

    #[inline]
    pub fn note<'a>(&self, file: &'a SealedFile, access: Access) -> Read<Option<&'a [u8]>> {
        let at = self.body_at.saturating_add(self.body_bytes.into()) as usize;
        self.has_note().then(|| file.read(at, self.note_bytes as usize, access)).transpose()
    }

    #[inline]
    pub fn vector<'a>(&self, file: &'a SealedFile, access: Access) -> Read<Option<Cow<'a, [u8]>>> {
        let Some(precision) = self.precision() else { return Ok(None) };
        let stored = file.read(self.vector_at as usize, self.vector_bytes as usize, access)?;
        Ok(Some(precision.decode(stored)))
    }

    /// The same, with all of them as floats.
    #[inline]
    pub fn floats<'a>(&self, file: &'a SealedFile, access: Access) -> Read<Option<Cow<'a, [u8]>>> {
        Ok(match self.vector(file, access)? {
            Some(Cow::Borrowed(stored)) if self.form & IS_BUNDLE != 0 => {
                Some(bundle::widen(stored))
            }
            plain => plain,
        })
    }

    #[inline]
    pub fn prefetch_body(&self, file: &SealedFile) {
        prefetch(
            file.address(self.body_at as usize, PREFETCHED_BYTES.min(self.body_bytes as usize)),
        );
    }

    #[inline]
    pub fn prefetch_vector(&self, file: &SealedFile) {
        prefetch(file.address(self.vector_at as usize, self.vector_bytes as usize));
    }
}

fn dictionary(file: &SealedFile, access: Access) -> Read<&[u8]> {
    let length = file.array::<U32>(DICTIONARY_AT, 0..1, access)?[0].get() as usize;
    file.read(DICTIONARY_AT + size_of::<U32>(), length, access)
}

fn revision(file: &SealedFile, at: usize, stored: &[u8], access: Access) -> Read<Vec<u8>> {
    let (base, rest) = Base::ref_from_prefix(stored).map_err(|_| file.damage(at, UNSOUND))?;
    let base_at = base.at.get() as usize;
    let mut newer = Cow::from(file.read(base_at, base.bytes.get() as usize, access)?);
    if base.is_compressed != 0 {
        newer = decompress(file, base_at, &newer, dictionary(file, access)?, access)?.into();
    }
    decompress(file, at, rest, &newer, access)
}

const UNSOUND: &str = "a compressed body does not unpack";

fn decompress(
    file: &SealedFile,
    at: usize,
    stored: &[u8],
    dictionary: &[u8],
    access: Access,
) -> Read<Vec<u8>> {
    let (length, packed) = U32::read_from_prefix(stored).map_err(|_| file.damage(at, UNSOUND))?;
    unpack(packed, length.get() as usize, dictionary, access)?
        .ok_or_else(|| file.damage(at, UNSOUND))
}

/// `None` unless `packed` is LZ4 of so many bytes.
pub fn unpack(
    packed: &[u8],
    bytes: usize,
    dictionary: &[u8],
    access: Access,
) -> Read<Option<Vec<u8>>> {
    access.allow(Work::Bytes(bytes))?;
    let mut plain = vec![0; bytes.min(MAX_RATIO * packed.len())];
    let length = lz4::decompress_with_dict(packed, &mut plain, dictionary);
    Ok((length.ok() == Some(bytes)).then_some(plain))
}
