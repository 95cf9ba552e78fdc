//! A collection's log in the store: numbered objects, each created once.
//!
//! A chunk holds commit groups as the WAL has them. An object with no group is a fence, which is
//! never deleted: a writer that comes to its number can never pass it.

use bytes::Bytes;
use esker_io::{Bucket, Env, wal::CommitRecord};
use esker_model::{CollectionId, Error, Result, Timestamp, envelope::check_format};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U32, U64, U128},
};

use super::numbered::Numbered;

const MAGIC: [u8; 8] = *b"ESKRCHNK";
const FORMAT: u32 = 1;
pub const FENCE_BYTES: u64 = (size_of::<Header>() + size_of::<u64>()) as u64;

/// Followed by the groups, and then by a checksum of all before it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    format: U32,
    id: U128,
    number: U64,
    epoch: U64,
    frames: U64,
    frontier: U64,
    ceiling: U64,
}

/// Followed by the payload.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct GroupHeader {
    frontier: U64,
    server_time: U64,
    payload_bytes: U64,
}

/// How the log stands after an object.
#[derive(Clone, Copy, Default)]
pub struct Tip {
    /// The number of the next object.
    pub next: u64,
    /// How many frames of its writer's WAL it holds.
    pub frames: u64,
    pub frontier: Timestamp,
    /// The highest timestamp that may be acknowledged before the next chunk is in the store.
    pub ceiling: Timestamp,
}

pub struct Chunk {
    pub epoch: u64,
    pub tip: Tip,
    groups: Bytes,
}

/// A chunk that is being put together. With no group, it makes a fence.
pub struct Draft(Vec<u8>);

impl Default for Draft {
    fn default() -> Self {
        Self(vec![0; size_of::<Header>()])
    }
}

impl Draft {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, payload: &[u8], record: CommitRecord) {
        let header = GroupHeader {
            frontier: record.frontier.0.into(),
            server_time: record.server_time.0.into(),
            payload_bytes: (payload.len() as u64).into(),
        };
        self.0.extend_from_slice(header.as_bytes());
        self.0.extend_from_slice(payload);
    }
}

impl Chunk {
    pub fn number(&self) -> u64 {
        self.tip.next - 1
    }

    pub fn is_fence(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        FENCE_BYTES + self.groups.len() as u64
    }

    pub fn groups(&self) -> impl Iterator<Item = (&[u8], CommitRecord)> {
        let mut rest = &self.groups[..];
        std::iter::from_fn(move || {
            let (header, after) = GroupHeader::ref_from_prefix(rest).ok()?;
            let payload;
            (payload, rest) = after.split_at_checked(header.payload_bytes.get() as usize)?;
            let (frontier, server_time) = (header.frontier.get(), header.server_time.get());
            Some((
                payload,
                CommitRecord { frontier: Timestamp(frontier), server_time: Timestamp(server_time) },
            ))
        })
    }
}

#[derive(Clone)]
pub struct Log<E> {
    objects: Numbered<E>,
    id: CollectionId,
}

impl<E: Env> Log<E> {
    pub fn new(bucket: Bucket<E>, id: CollectionId) -> Self {
        Self { objects: Numbered(bucket), id }
    }

    pub fn locate(&self, number: u64) -> String {
        self.objects.locate(number)
    }

    pub fn missing(&self, number: u64) -> Error {
        self.objects.missing(number)
    }

    /// The number and the length of each object, in order.
    pub async fn list(&self) -> Result<Vec<(u64, u64)>> {
        self.objects.list().await
    }

    pub async fn read(&self, number: u64) -> Result<Option<Chunk>> {
        self.objects.read(number).await?.map(|bytes| self.parse(number, bytes)).transpose()
    }

    /// Makes the object after which the log is at `tip`.
    pub fn seal(&self, Draft(mut bytes): Draft, epoch: u64, tip: Tip) -> Bytes {
        let header = Header {
            magic: MAGIC,
            format: FORMAT.into(),
            id: self.id.0.into(),
            number: (tip.next - 1).into(),
            epoch: epoch.into(),
            frames: tip.frames.into(),
            frontier: tip.frontier.0.into(),
            ceiling: tip.ceiling.0.into(),
        };
        bytes[..size_of::<Header>()].copy_from_slice(header.as_bytes());
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes.into()
    }

    /// Gives the object that has the number, if it is another. After an error, only a fence, or
    /// a chunk that starts with the same groups, may be tried at that number.
    pub async fn create(&self, number: u64, bytes: &Bytes) -> Result<Option<Chunk>> {
        let other = self.objects.create(number, bytes).await?;
        other.map(|bytes| self.parse(number, bytes)).transpose()
    }

    pub async fn delete(&self, numbers: impl Iterator<Item = u64>) -> Result<()> {
        self.objects.delete(numbers).await
    }

    fn parse(&self, number: u64, bytes: Bytes) -> Result<Chunk> {
        let damaged = |what| Error::corruption(self.locate(number), 0, what);
        let checked = self.objects.checked(number, &bytes)?;
        let parsed =
            Header::ref_from_prefix(checked).ok().filter(|(header, _)| header.magic == MAGIC);
        let (header, groups) = parsed.ok_or_else(|| damaged("this is no object of a log"))?;
        check_format(self.locate(number), header.format.get(), FORMAT)?;
        if header.id != self.id.0 || header.number != number {
            return Err(damaged("the object belongs in another place"));
        }
        let tip = Tip {
            next: number + 1,
            frames: header.frames.get(),
            frontier: Timestamp(header.frontier.get()),
            ceiling: Timestamp(header.ceiling.get()),
        };
        Ok(Chunk { epoch: header.epoch.get(), tip, groups: bytes.slice_ref(groups) })
    }
}
