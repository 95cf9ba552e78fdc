//! How far an import with `--stream` has got, as the `seq` of that stream.
//!
//! A seq is the number of records read, followed by six digits of a hash of them. So another input
//! under the same name is refused, where a count alone would silently pass over its first records.

use esker_client::{Error, Result, SourcePosition};
use esker_json::{invalid, plural};
use xxhash_rust::xxh3::Xxh3Default;

const HASHES: u64 = 1_000_000;

pub struct Checkpoint {
    stream: String,
    stored: u64,
    records: u64,
    hasher: Xxh3Default,
}

impl Checkpoint {
    pub fn new(stream: String, stored: Option<u64>) -> Self {
        Self { stream, stored: stored.unwrap_or(0), records: 0, hasher: Xxh3Default::new() }
    }

    /// Whether an import can have stored this.
    pub fn is_own(at: &SourcePosition) -> bool {
        (at.partition, at.epoch) == (0, 0) && at.seq >= HASHES
    }

    pub fn records_in(seq: u64) -> u64 {
        seq / HASHES
    }

    /// The seq that storing this record reaches, or `None` if an earlier run has dealt with it.
    pub fn advance(&mut self, record: Option<&str>, vector: Option<&[f32]>) -> Result<Option<u64>> {
        self.records += 1;
        self.hasher.update(record.unwrap_or_default().as_bytes());
        self.hasher.update(&esker_model::vector::to_bytes(vector.unwrap_or_default()));
        let seq = self.records * HASHES + self.hasher.digest() % HASHES;
        match self.records.cmp(&Self::records_in(self.stored)) {
            std::cmp::Ordering::Greater => Ok(Some(seq)),
            std::cmp::Ordering::Equal if seq != self.stored => Err(self.mismatch("others")),
            _ => Ok(None),
        }
    }

    pub fn finish(&self) -> Result<()> {
        match self.records < Self::records_in(self.stored) {
            true => Err(self.mismatch("fewer")),
            false => Ok(()),
        }
    }

    fn mismatch(&self, how: &str) -> Error {
        let (stream, records) = (&self.stream, plural(Self::records_in(self.stored), "record"));
        invalid(format!(
            "stream {stream:?} has stored {records}, and this input has {how} at its start (another \
             --stream name, or none, imports all of it)"
        ))
    }
}
