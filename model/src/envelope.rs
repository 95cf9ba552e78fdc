//! The wrapping of small metadata files: a magic, a format version, a checksum, then JSON.

use std::fmt::Display;

use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Error, ErrorCode, Result, Timestamp, limits::MAX_TIMESTAMP};

const HEADER_BYTES: usize = 20;

pub trait Enveloped: Serialize + DeserializeOwned {
    const MAGIC: [u8; 8];
    /// The one that is written. Every earlier one is read too.
    const FORMAT: u32;

    /// Gives what was read from an earlier format the meaning that it has in this one.
    fn upgrade(&mut self) {}

    /// What the types alone do not ensure.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn seal(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("metadata has only string keys");
        let checksum = xxh3_64_with_seed(&json, Self::FORMAT.into());
        [&Self::MAGIC[..], &Self::FORMAT.to_le_bytes(), &checksum.to_le_bytes(), &json].concat()
    }

    /// The checksum covers the format version, so damage is never taken for a newer format.
    fn unseal(bytes: &[u8], file: impl Display) -> Result<Self> {
        let header = bytes.strip_prefix(&Self::MAGIC).and_then(|rest| {
            let (format, rest) = rest.split_first_chunk()?;
            let (checksum, json) = rest.split_first_chunk()?;
            Some((u32::from_le_bytes(*format), u64::from_le_bytes(*checksum), json))
        });
        let Some((format, checksum, json)) = header else {
            return Err(Error::corruption(file, 0, "the header is damaged"));
        };
        if xxh3_64_with_seed(json, format.into()) != checksum {
            return Err(Error::corruption(file, HEADER_BYTES as u64, "checksum mismatch"));
        }
        if !(1..Self::FORMAT).contains(&format) {
            check_format(&file, format, Self::FORMAT)?;
        }
        let damaged = |cause: &dyn Display| Error::corruption(&file, HEADER_BYTES as u64, cause);
        let mut value: Self = serde_json::from_slice(json).map_err(|cause| damaged(&cause))?;
        if format < Self::FORMAT {
            value.upgrade();
        }
        value.check().map_err(|error| damaged(&error.message()))?;
        Ok(value)
    }
}

/// Each must have room to go on rising.
pub fn check_counters(counters: impl IntoIterator<Item = u64>) -> Result<()> {
    match counters.into_iter().find(|&counter| counter > u64::MAX / 2) {
        Some(counter) => Err(ErrorCode::Corruption.with(format!("no counter reaches {counter}"))),
        None => Ok(()),
    }
}

/// The same for clocks, which may have counted on from the highest timestamp that can be given.
pub fn check_clocks(clocks: impl IntoIterator<Item = Timestamp>) -> Result<()> {
    match clocks.into_iter().find(|clock| clock.0 > MAX_TIMESTAMP.midpoint(u64::MAX)) {
        Some(clock) => Err(ErrorCode::Corruption.with(format!("no clock reaches {clock}"))),
        None => Ok(()),
    }
}

pub fn check_format(what: impl Display, found: u32, known: u32) -> Result<()> {
    if found != known {
        return Err(ErrorCode::UnsupportedFormat
            .with(format!("{what} has format {found}, and this build reads format {known}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note<const FORMAT: u32>(String);

    impl<const FORMAT: u32> Enveloped for Note<FORMAT> {
        const MAGIC: [u8; 8] = *b"ESKRNOTE";
        const FORMAT: u32 = FORMAT;
    }

    #[test]
    fn any_flipped_or_missing_byte_is_corruption() {
        let sealed = Note::<1>("text".into()).seal();
        assert_eq!(Note::<1>::unseal(&sealed, "note").unwrap().0, "text");
        for at in 0..sealed.len() {
            let mut flipped = sealed.clone();
            flipped[at] ^= 2;
            for damaged in [&flipped[..], &sealed[..at]] {
                let error = Note::<1>::unseal(damaged, "note").unwrap_err();
                assert_eq!(error.code(), ErrorCode::Corruption);
            }
        }
    }

    #[test]
    fn a_clock_may_pass_the_highest_given_timestamp_but_not_run_out() {
        check_clocks([Timestamp::ZERO, Timestamp(MAX_TIMESTAMP + (1 << 58))]).unwrap();
        let error = check_clocks([Timestamp::ZERO, Timestamp::MAX.previous()]).unwrap_err();
        assert_eq!(error.code(), ErrorCode::Corruption);
    }

    #[test]
    fn a_newer_format_is_refused_as_such() {
        let error = Note::<1>::unseal(&Note::<2>("text".into()).seal(), "note").unwrap_err();
        assert_eq!(error.code(), ErrorCode::UnsupportedFormat);
    }
}
