//! Continuation tokens. One says where a query got to, and pins nothing.

use esker_model::{
    CollectionId, Error, ErrorCode, KeyRange, Result, Timestamp, envelope::check_format,
};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U64, U128},
};

use super::state::Origin;

const FORMAT: u8 = 1;

/// Followed by the position, and then by a checksum of all before it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    format: u8,
    id: U128,
    epoch: U64,
    snapshot: U64,
    query: U64,
}

pub struct Token<'a> {
    pub snapshot: Timestamp,
    /// A hash of the query without its limit.
    pub query: u64,
    pub position: &'a [u8],
}

impl<'a> Token<'a> {
    pub fn encode(&self, origin: Origin) -> Vec<u8> {
        let header = Header {
            format: FORMAT,
            id: origin.id.0.into(),
            epoch: origin.epoch.into(),
            snapshot: self.snapshot.0.into(),
            query: self.query.into(),
        };
        let mut bytes = [header.as_bytes(), self.position].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Gives the epoch that it was made in, too.
    pub fn decode(bytes: &'a [u8], id: CollectionId) -> Result<(Self, u64)> {
        let checked =
            bytes.split_last_chunk().filter(|(rest, sum)| xxh3_64(rest).to_le_bytes() == **sum);
        let Some((checked @ [format, ..], _)) = checked else { return Err(invalid("is damaged")) };
        check_format("the continuation token", (*format).into(), FORMAT.into())?;
        let (header, position) =
            Header::ref_from_prefix(checked).map_err(|_| invalid("is damaged"))?;
        if header.id != id.0 {
            return Err(invalid("belongs to another collection"));
        }
        let (snapshot, query) = (Timestamp(header.snapshot.get()), header.query.get());
        Ok((Self { snapshot, query, position }, header.epoch.get()))
    }

    /// The position, if the token is for this query at this snapshot.
    pub fn position_in(self, query: u64, snapshot: Timestamp) -> Result<&'a [u8]> {
        let is_same = (self.query, self.snapshot) == (query, snapshot);
        is_same.then_some(self.position).ok_or_else(|| invalid("belongs to another query"))
    }

    /// The position as `parse` reads it, if the token is for this query.
    pub fn position_as<T>(
        self,
        query: u64,
        parse: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T> {
        let snapshot = self.snapshot;
        parse(self.position_in(query, snapshot)?).ok_or_else(|| invalid("is damaged"))
    }
}

/// The hash of a query that has only a kind and a range.
pub fn range_hash(kind: &str, range: &KeyRange) -> u64 {
    xxh3_64(&postcard::to_stdvec(&(kind, range)).expect("a vector grows"))
}

fn invalid(why: &str) -> Error {
    ErrorCode::InvalidToken.with(format!("the continuation token {why}"))
}
