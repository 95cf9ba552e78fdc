//! The writes of a transaction that is too large for memory, in a temporary file.
//!
//! Later events of a transaction take values from its earlier writes, so the file is also a hash
//! table. Memory holds the latest entry of each bucket, and each entry names the one before it.

use std::{
    fs::File,
    io::{self, BufWriter, Write as _},
    os::unix::fs::FileExt,
};

use esker_client::Timestamp;
use esker_json::Document;
use xxhash_rust::xxh3::xxh3_64;

use super::write::Write;

const BUCKETS: usize = 1 << 21;
/// An entry starts with these numbers: the bucket's head before it, the expiry, and the lengths of
/// the key, the body and the vector, which follow.
const HEADER_BYTES: u64 = 5 * 8;
/// For the length of a delete's body, and for no expiry.
const NONE: u64 = u64::MAX;

pub struct Spill {
    file: BufWriter<File>,
    length: u64,
    /// One more than the offset of each bucket's latest entry, so that zero means none.
    heads: Vec<u64>,
}

impl Spill {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), length: 0, heads: vec![0; BUCKETS] })
    }

    pub fn push(&mut self, write: &Write) -> io::Result<()> {
        let (key, document) = (write.key(), write.document());
        let body = document.map(|it| &*it.body);
        let vector = document.and_then(|it| it.vector.as_deref()).unwrap_or(&[]);
        let header = [
            std::mem::replace(&mut self.heads[bucket(key)], self.length + 1),
            document.and_then(|it| it.expires_at).map_or(NONE, |at| at.0),
            key.len() as u64,
            body.map_or(NONE, |it| it.len() as u64),
            vector.len() as u64,
        ];
        for part in [header.map(u64::to_le_bytes).as_flattened(), key, body.unwrap_or(&[]), vector]
        {
            self.file.write_all(part)?;
            self.length += part.len() as u64;
        }
        Ok(())
    }

    /// The latest write of `key`.
    pub fn get(&mut self, key: &[u8]) -> io::Result<Option<Write>> {
        let mut head = self.heads[bucket(key)];
        while let Some(offset) = head.checked_sub(1) {
            let entry = self.read(offset)?;
            if entry.write.key() == key {
                return Ok(Some(entry.write));
            }
            head = entry.earlier_head;
        }
        Ok(None)
    }

    /// Every write, in order.
    pub fn writes(&mut self) -> impl Iterator<Item = io::Result<Write>> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let entry = (offset < self.length).then(|| self.read(offset))?;
            offset = entry.as_ref().map_or(self.length, |it| it.end);
            Some(entry.map(|it| it.write))
        })
    }

    fn read(&mut self, offset: u64) -> io::Result<Entry> {
        self.file.flush()?;
        let (file, mut header) = (self.file.get_ref(), [[0; 8]; 5]);
        file.read_exact_at(header.as_flattened_mut(), offset)?;
        let [earlier_head, expiry, key_bytes, body_bytes, vector_bytes] =
            header.map(u64::from_le_bytes);
        let length = key_bytes + if body_bytes == NONE { 0 } else { body_bytes } + vector_bytes;
        let mut key = vec![0; length as usize];
        file.read_exact_at(&mut key, offset + HEADER_BYTES)?;
        let write = if body_bytes == NONE {
            Write::Delete(key)
        } else {
            let mut body = key.split_off(key_bytes as usize);
            let vector = body.split_off(body_bytes as usize);
            let vector = (vector_bytes > 0).then_some(vector);
            let expires_at = (expiry != NONE).then_some(Timestamp(expiry));
            key.shrink_to_fit();
            Write::Put(Document { key, body, vector, expires_at, state: None })
        };
        Ok(Entry { write, earlier_head, end: offset + HEADER_BYTES + length })
    }
}

struct Entry {
    write: Write,
    earlier_head: u64,
    end: u64,
}

fn bucket(key: &[u8]) -> usize {
    xxh3_64(key) as usize % BUCKETS
}
