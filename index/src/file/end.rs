//! What follows the blocks of a file.

use std::ops::Range;

use esker_model::{Error, Result, Timestamp, envelope::check_format};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::{
    FromBytes, IntoBytes,
    little_endian::{U32, U64},
};

use crate::{Window, layout::layout};

pub const MAGIC: [u8; 8] = *b"ESKRXSET";
pub const FORMAT: u32 = 2;
/// Each has a checksum.
pub const BLOCK_BYTES: usize = 4096;
pub const CHECKSUM_BYTES: usize = size_of::<U64>();

layout! {
    /// Followed by the table of contents.
    Footer {
        /// Seeds the block checksums, and ties the file to its entry in the catalog.
        salt: U64,
        first_ts: U64,
        last_ts: U64,
        /// Where the blocks end and their checksums start.
        checked_bytes: U64,
    }

    /// The last bytes of a file, in every format.
    Trailer {
        footer_bytes: U32,
        format: U32,
        /// Of the footer, seeded with the format.
        checksum: U64,
        magic: [u8; 8],
    }
}

pub struct End {
    pub window: Window,
    pub checked_bytes: usize,
    /// The table of contents. A row file has none.
    pub contents: Vec<u8>,
}

impl End {
    pub fn encode(&self, salt: u64) -> Vec<u8> {
        let footer = Footer {
            salt: salt.into(),
            first_ts: self.window.first.0.into(),
            last_ts: self.window.last.0.into(),
            checked_bytes: (self.checked_bytes as u64).into(),
        };
        let footer = [footer.as_bytes(), &self.contents].concat();
        let trailer = Trailer {
            footer_bytes: (footer.len() as u32).into(),
            format: FORMAT.into(),
            checksum: xxh3_64_with_seed(&footer, FORMAT.into()).into(),
            magic: MAGIC,
        };
        [&footer, trailer.as_bytes()].concat()
    }

    /// Of the file `name`, which has `length` bytes and should have that salt and format.
    pub fn read(
        (name, length): (&str, usize),
        (salt, format): (u64, u32),
        read: impl Fn(Range<usize>) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let trailer_at = length.saturating_sub(size_of::<Trailer>());
        let damaged = |what| Error::corruption(name, trailer_at as u64, what);
        let trailer = Trailer::read_from_bytes(&read(trailer_at..length)?).ok();
        let trailer = trailer.filter(|it| it.magic == MAGIC);
        let trailer = trailer.ok_or_else(|| damaged("the file does not end as a set does"))?;
        let footer_at = trailer_at.checked_sub(trailer.footer_bytes.get() as usize);
        let footer_at = footer_at.ok_or_else(|| damaged("the file is too short for its footer"))?;
        let bytes = read(footer_at..trailer_at)?;
        if trailer.checksum != xxh3_64_with_seed(&bytes, trailer.format.into()) {
            return Err(damaged("the footer does not match its checksum"));
        }
        check_format(name, trailer.format.get(), format)?;

        let (footer, contents) =
            Footer::ref_from_prefix(&bytes).map_err(|_| damaged("the footer is cut short"))?;
        if footer.salt != salt {
            return Err(damaged("this is not the file that the catalog names"));
        }
        let checked_bytes = (footer.checked_bytes.get() as usize).min(length);
        if checked_bytes + checked_bytes.div_ceil(BLOCK_BYTES) * CHECKSUM_BYTES != footer_at {
            return Err(damaged("the file's length is not the one in its footer"));
        }
        let [first, last] = [footer.first_ts, footer.last_ts].map(|it| Timestamp(it.get()));
        Ok(Self { window: Window { first, last }, checked_bytes, contents: contents.to_vec() })
    }

    /// Where the blocks end in a file of `length` bytes that has no table of contents.
    pub fn implied_checked_bytes(length: usize) -> usize {
        let both = length.saturating_sub(size_of::<Footer>() + size_of::<Trailer>());
        both.saturating_sub(both.div_ceil(BLOCK_BYTES + CHECKSUM_BYTES) * CHECKSUM_BYTES)
    }
}

pub fn block_checksum(salt: u64, block: usize, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64(bytes) ^ xxh3_64_with_seed(&(block as u64).to_le_bytes(), salt)).to_le_bytes()
}
