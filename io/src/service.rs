//! What Esker asks of a shared store.

use std::ops::Range;

use bytes::Bytes;
use esker_model::Result;
use xxhash_rust::xxh3::xxh3_128;

/// Identifies one version of an object. Some stores derive it from the bytes, so no two versions of
/// an object may have the same ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub(crate) etag: Option<String>,
    /// Google's store goes by this.
    pub(crate) generation: Option<String>,
}

impl Tag {
    pub fn of(bytes: &[u8]) -> Self {
        Self { etag: Some(format!("{:x}", xxh3_128(bytes))), generation: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// What follows the prefix.
    pub name: String,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Get,
    Put,
    List,
    Delete,
}

/// A piece of an object that is uploaded in parts.
#[derive(Clone)]
pub struct Part {
    /// From zero.
    pub index: usize,
    pub offset: u64,
    pub bytes: Bytes,
}

/// Every call waits, and so is for helper threads. Names are paths with `/` between their parts.
///
/// An object appears whole and durable, and every later call sees it. A call that fails may have
/// taken effect, or may do so at any later time.
pub trait Service: Send + Sync {
    fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>>;

    /// The part of `range` that is within the object.
    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>>;

    /// Writes the object if it is at `expected`, where `None` means absent. Gives `None` if the
    /// store says that it is not, which may be the work of this call's own first attempt.
    fn put(&self, name: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>>;

    /// The objects at any depth under `prefix`, which ends with `/`, sorted. Those that come or go
    /// meanwhile may be missed.
    fn list(&self, prefix: &str) -> Result<Vec<Listed>>;

    /// Succeeds for those that are gone already.
    fn delete(&self, names: &[String]) -> Result<()>;

    /// Begins to write an object in parts, and gives the id of that upload. Nothing shows until it
    /// is finished.
    fn begin_parts(&self, name: &str) -> Result<String>;

    /// Gives the part's receipt. Parts may come in any order, several at once, and more than once.
    fn put_part(&self, name: &str, upload: &str, part: Part) -> Result<String>;

    /// `receipts` are in the order of the parts. It has no condition: it may replace an object.
    fn finish_parts(&self, name: &str, upload: &str, receipts: Vec<String>) -> Result<()>;

    /// Discards the parts of an upload, unless it has been finished.
    fn abort_parts(&self, name: &str, upload: &str) -> Result<()>;

    /// The length of each part but the last. A longer object is uploaded in parts.
    fn part_bytes(&self) -> usize {
        16 << 20
    }
}
