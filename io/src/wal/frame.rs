//! The bytes of one frame: a header, the payload, then zeroes to the end of the block.

use esker_model::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U16, U32, U64},
};

use super::{CommitRecord, Position};
use crate::{AlignedBuf, BLOCK_BYTES};

pub const FORMAT: u16 = 1;
pub const HEADER_BYTES: usize = size_of::<Header>();
/// Bounds the writer's buffer and the length of one write.
pub const MAX_FRAME_BYTES: u64 = 1 << 20;

const MAGIC: [u8; 4] = *b"EWAL";

/// The frame starts a group. Any group left open before it was never committed.
pub const FIRST: u16 = 1;
/// The frame ends a group, and its commit record counts.
pub const LAST: u16 = 2;
/// The frame holds nothing. It is there to prove that the frame before it was durable.
pub const SEAL: u16 = 4;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    checksum: U64,
    magic: [u8; 4],
    pub format: U16,
    pub flags: U16,
    pub sequence: U64,
    frontier: U64,
    server_time: U64,
    payload_checksum: U64,
    payload_bytes: U32,
}

/// Ties a frame to one place in one log.
#[derive(Clone, Copy)]
pub struct Seed(u64);

impl Seed {
    pub fn new(salt: u64, segment: u64, offset: u64) -> Self {
        Self(xxh3_64_with_seed([U64::new(segment), U64::new(offset)].as_bytes(), salt))
    }

    fn checksum(self, bytes: &[u8]) -> U64 {
        xxh3_64_with_seed(bytes, self.0).into()
    }
}

pub fn frame_bytes(payload_bytes: usize) -> usize {
    (HEADER_BYTES + payload_bytes).next_multiple_of(BLOCK_BYTES)
}

/// The frame is put at `start`, and ends `buf`.
pub fn encode(
    (buf, start): (&mut AlignedBuf, usize),
    salt: u64,
    at: Position,
    flags: u16,
    payload: &[u8],
    record: CommitRecord,
) {
    let seed = Seed::new(salt, at.segment, at.offset);
    let mut header = Header {
        checksum: U64::ZERO,
        magic: MAGIC,
        format: FORMAT.into(),
        flags: flags.into(),
        sequence: at.sequence.into(),
        frontier: record.frontier.0.into(),
        server_time: record.server_time.0.into(),
        payload_checksum: seed.checksum(payload),
        payload_bytes: (payload.len() as u32).into(),
    };
    header.checksum = seed.checksum(header.checked_bytes());

    let end = HEADER_BYTES + payload.len();
    buf.resize(start + end);
    let buf = &mut buf[start..];
    buf[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    buf[HEADER_BYTES..end].copy_from_slice(payload);
    buf[end..].fill(0);
}

impl Header {
    /// The header that `bytes` start with, if it was written for this place.
    pub fn parse(bytes: &[u8], seed: Seed) -> Option<&Self> {
        let (header, _) = Self::ref_from_prefix(bytes).ok()?;
        (header.magic == MAGIC && header.checksum == seed.checksum(header.checked_bytes()))
            .then_some(header)
    }

    /// The payload of the frame that `bytes` start with, if all of it is intact.
    pub fn payload<'a>(&self, bytes: &'a [u8], seed: Seed) -> Option<&'a [u8]> {
        let payload = bytes[HEADER_BYTES..].get(..self.payload_bytes.get() as usize)?;
        (seed.checksum(payload) == self.payload_checksum).then_some(payload)
    }

    pub fn record(&self) -> CommitRecord {
        CommitRecord {
            frontier: Timestamp(self.frontier.get()),
            server_time: Timestamp(self.server_time.get()),
        }
    }

    fn checked_bytes(&self) -> &[u8] {
        &self.as_bytes()[size_of::<U64>()..]
    }
}
