//! The journal's objects: numbered ones that are created once, and its head.

use bytes::Bytes;
use esker_io::{Bucket, Env, Remote, Store, wal::CommitRecord};
use esker_model::{
    CollectionId, Error, Result, Timestamp,
    envelope::{Enveloped, check_counters, check_format},
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout,
    little_endian::{U32, U64, U128},
};

use super::DEPTH;
use crate::{
    cas::{CasHandle, Epochal},
    store::numbered::Numbered,
};

const MAGIC: [u8; 8] = *b"ESKRJRNL";
const FORMAT: u32 = 1;
const FENCE_BYTES: u64 = (size_of::<Header>() + size_of::<u64>()) as u64;

/// Followed by the entries, and then by a checksum of all before it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    format: U32,
    number: U64,
    epoch: U64,
}

/// Followed by the payload.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct EntryHeader {
    id: U128,
    chunk: U64,
    index: U64,
    frames: U64,
    ceiling: U64,
    frontier: U64,
    server_time: U64,
    payload_bytes: U64,
}

/// One commit group.
#[derive(Clone)]
pub struct Entry {
    pub id: CollectionId,
    /// The chunk that it belongs in, and how many groups come before it there.
    pub chunk: u64,
    pub index: u64,
    /// For the header of a chunk that ends with it.
    pub frames: u64,
    pub ceiling: Timestamp,
    pub record: CommitRecord,
    pub payload: Bytes,
}

impl Entry {
    pub fn bytes(&self) -> usize {
        size_of::<EntryHeader>() + self.payload.len()
    }
}

/// One with no entries is a fence, which is never deleted.
pub struct Object {
    pub number: u64,
    pub epoch: u64,
    pub entries: Vec<Entry>,
}

impl Object {
    /// The number of the object that follows it.
    pub fn next(&self) -> u64 {
        self.number + if self.entries.is_empty() { DEPTH } else { 1 }
    }

    pub fn seal(&self) -> Bytes {
        let (number, epoch) = (self.number.into(), self.epoch.into());
        let mut bytes =
            Header { magic: MAGIC, format: FORMAT.into(), number, epoch }.as_bytes().to_vec();
        for entry in &self.entries {
            let header = EntryHeader {
                id: entry.id.0.into(),
                chunk: entry.chunk.into(),
                index: entry.index.into(),
                frames: entry.frames.into(),
                ceiling: entry.ceiling.0.into(),
                frontier: entry.record.frontier.0.into(),
                server_time: entry.record.server_time.0.into(),
                payload_bytes: (entry.payload.len() as u64).into(),
            };
            bytes.extend_from_slice(header.as_bytes());
            bytes.extend_from_slice(&entry.payload);
        }
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes.into()
    }
}

/// The default stands for a store that has none yet.
#[derive(Default, Serialize, Deserialize)]
pub struct JournalHead {
    pub epoch: u64,
    /// Raised at each swap, so that no two versions have the same bytes.
    pub version: u64,
    /// No object before this one is needed, and any may have been deleted.
    pub first: u64,
}

impl Enveloped for JournalHead {
    const MAGIC: [u8; 8] = *b"ESKRJHED";
    const FORMAT: u32 = 1;

    fn check(&self) -> Result<()> {
        check_counters([self.epoch, self.version, self.first])
    }
}

impl Epochal for JournalHead {
    const NAME: &str = "head";

    fn epoch(&self) -> u64 {
        self.epoch
    }
}

#[derive(Clone)]
pub struct Objects<E> {
    bucket: Bucket<E>,
    numbered: Numbered<E>,
}

impl<E: Env> Objects<E> {
    pub fn new(env: &E, store: &Remote) -> Self {
        let bucket = store.child("journal").on(env);
        Self { numbered: Numbered(bucket.clone()), bucket }
    }

    /// Holds the head.
    pub fn store(&self) -> Store<E> {
        Store::Shared(self.bucket.clone())
    }

    pub fn locate(&self, number: u64) -> String {
        self.numbered.locate(number)
    }

    pub async fn read_head(&self) -> Result<(CasHandle, JournalHead)> {
        let store = self.store();
        match CasHandle::read(&store).await? {
            Some(found) => Ok(found),
            None if self.last().await?.is_none() => Ok(Default::default()),
            // It is made before any other object, which may have happened just now.
            None => CasHandle::read(&store).await?.ok_or_else(|| {
                Error::corruption(store.locate(JournalHead::NAME), 0, "the object is missing")
            }),
        }
    }

    /// The number and the length of each object, in order.
    pub async fn list(&self) -> Result<Vec<(u64, u64)>> {
        self.numbered.list().await
    }

    /// The number of the last object, if there is any.
    pub async fn last(&self) -> Result<Option<u64>> {
        Ok(self.numbered.list().await?.last().map(|it| it.0))
    }

    /// An absent object is the end, unless one was listed that could only be sent after it was stored.
    pub fn check_end(&self, absent: u64, last_listed: Option<u64>) -> Result<()> {
        if last_listed >= Some(absent + DEPTH) {
            Err(self.numbered.missing(absent))
        } else {
            Ok(())
        }
    }

    pub async fn read(&self, number: u64) -> Result<Option<Object>> {
        self.numbered.read(number).await?.map(|bytes| self.parse(number, &bytes)).transpose()
    }

    /// Gives the object that has the number, if it is another.
    pub async fn create(&self, number: u64, bytes: &Bytes) -> Result<Option<Object>> {
        let other = self.numbered.create(number, bytes).await?;
        other.map(|bytes| self.parse(number, &bytes)).transpose()
    }

    /// `first` must be, or have been, in the head.
    pub async fn delete_before(&self, first: u64) -> Result<()> {
        let listed = self.numbered.list().await?.into_iter();
        let passed = listed.filter(|&(number, bytes)| number < first && bytes > FENCE_BYTES);
        self.numbered.delete(passed.map(|it| it.0)).await
    }

    fn parse(&self, number: u64, bytes: &Bytes) -> Result<Object> {
        let damaged = |what| Error::corruption(self.locate(number), 0, what);
        let parsed = Header::ref_from_prefix(self.numbered.checked(number, bytes)?).ok();
        let (header, mut rest) = parsed
            .filter(|(header, _)| header.magic == MAGIC)
            .ok_or_else(|| damaged("this is no object of the journal"))?;
        check_format(self.locate(number), header.format.get(), FORMAT)?;
        if header.number != number {
            return Err(damaged("the object belongs in another place"));
        }
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let split = EntryHeader::ref_from_prefix(rest).ok().and_then(|(header, after)| {
                Some((header, after.split_at_checked(header.payload_bytes.get() as usize)?))
            });
            let (header, (payload, after)) =
                split.ok_or_else(|| damaged("an entry is cut short"))?;
            check_counters([header.chunk.get(), header.index.get()])
                .map_err(|_| damaged("an entry has an impossible place"))?;
            let (frontier, server_time) = (header.frontier.get(), header.server_time.get());
            entries.push(Entry {
                id: CollectionId(header.id.get()),
                chunk: header.chunk.get(),
                index: header.index.get(),
                frames: header.frames.get(),
                ceiling: Timestamp(header.ceiling.get()),
                record: CommitRecord {
                    frontier: Timestamp(frontier),
                    server_time: Timestamp(server_time),
                },
                payload: bytes.slice_ref(payload),
            });
            rest = after;
        }
        Ok(Object { number, epoch: header.epoch.get(), entries })
    }
}
