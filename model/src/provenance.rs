//! Where a batch comes from: its client, its place in a stream, its source's clock, its author.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AttributionRef, CollectionId, Op, Result, Timestamp, limits, name::check_name};

/// A batch. Any list of operations converts into one.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub ops: &'a [Op<'a>],
    pub provenance: Option<&'a Provenance>,
    /// Who sent it, as the daemon knows. It does not travel.
    pub who: &'a str,
}

impl<'a> Write<'a> {
    #[inline]
    pub fn new(ops: &'a [Op<'a>], provenance: Option<&'a Provenance>) -> Self {
        Self { ops, provenance, who: "" }
    }

    #[inline]
    pub fn attribution(self) -> AttributionRef<'a> {
        AttributionRef::new(self.who, self.provenance.and_then(|it| it.message.as_deref()))
    }
}

impl<'a, T: AsRef<[Op<'a>]> + ?Sized> From<&'a T> for Write<'a> {
    #[inline]
    fn from(ops: &'a T) -> Self {
        Self::new(ops.as_ref(), None)
    }
}

/// A batch is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    pub commit_ts: Timestamp,
    /// Whether the batch repeated one that was already stored.
    pub duplicate: bool,
    /// How many documents its deletes by filter removed, if it has any.
    pub deleted: Option<u64>,
}

impl Ack {
    pub const fn new(commit_ts: Timestamp) -> Self {
        Self { commit_ts, duplicate: false, deleted: None }
    }

    pub const fn duplicate(commit_ts: Timestamp) -> Self {
        Self { duplicate: true, ..Self::new(commit_ts) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    pub source: Option<Source>,
    /// Required on a source clock, and refused on the server's.
    pub commit_ts: Option<Timestamp>,
    /// On a source clock: the partition has more to come at this timestamp.
    pub more: bool,
    /// Makes the batch a copy of a commit that was made elsewhere.
    pub author: Option<Author>,
    pub id: Option<WriteId>,
    /// Why the commit is made. History and the feed show it.
    pub message: Option<String>,
}

/// What a client calls a write, so that a second try gets the answer of the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WriteId {
    /// Drawn at random.
    pub client: u64,
    /// Rises with each write of the client.
    pub number: u64,
    /// The client will not ask again for the answers below this number.
    pub awaited_from: u64,
    /// When it was first sent, by the client's estimate of the daemon's clock. The same in each try.
    pub sent_at: Timestamp,
    /// Present if an earlier try may have been stored.
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retry {
    /// How many tries came before.
    pub count: u64,
    /// What the name pointed to when the connection of the first try was made.
    pub collection: Option<CollectionId>,
}

/// A batch's place in a stream, by which a repeat is known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    pub stream: String,
    pub partition: u32,
    pub epoch: u64,
    pub seq: u64,
    pub follows: Follows,
}

/// Gaps in `seq` are allowed, so only this keeps a batch from overtaking one that was refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Follows {
    #[default]
    Anything,
    /// The partition must have no position yet.
    Nothing,
    /// The partition's position must have this `seq`.
    Seq(u64),
}

/// Who first made a revision, and when by their own clock. The greater of two authors wins.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Author {
    pub clock: Timestamp,
    /// The id of the collection that was written to.
    pub origin: String,
}

/// The last batch that a partition has stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourcePosition {
    pub stream: String,
    pub partition: u32,
    pub epoch: u64,
    pub seq: u64,
    pub commit_ts: Timestamp,
}

impl Source {
    pub const DEFAULT_STREAM: &str = "default";

    pub fn new(stream: impl Into<String>, partition: u32, epoch: u64, seq: u64) -> Self {
        Self { stream: stream.into(), partition, epoch, seq, follows: Follows::Anything }
    }

    pub fn follows(self, follows: Follows) -> Self {
        Self { follows, ..self }
    }
}

impl Provenance {
    /// Whether it has more than an id and a message, and so concerns all the keys of its collection.
    #[inline]
    pub fn is_shared(&self) -> bool {
        let Self { source, commit_ts, more, author, id: _, message: _ } = self;
        source.is_some() || commit_ts.is_some() || *more || author.is_some()
    }

    pub fn check(&self) -> Result<()> {
        self.source.iter().try_for_each(|source| check_name("stream name", &source.stream))?;
        self.author.iter().try_for_each(|author| check_name("origin", &author.origin))?;
        let message_bytes = self.message.as_ref().map_or(0, String::len);
        limits::check("bytes in a message", message_bytes, limits::MAX_MESSAGE_BYTES)?;
        // The clock must always have room for one more step.
        let clocks = self.commit_ts.into_iter().chain(self.author.iter().map(|it| it.clock));
        let highest = clocks.max().unwrap_or_default();
        limits::check("as a timestamp", highest.0 as usize, limits::MAX_TIMESTAMP as usize)
    }
}
