//! Operations that commit together.

use std::time::Duration;

use esker_model::{
    Action, Author, Change, Commit, CrdtOp, Expiry, Filter, KeyRange, Op, Provenance, Result,
    Source, Timestamp, Vector, bundle, chunk_checksum, limits,
};
use esker_proto::Command;

/// Operations on one collection, which commit at one timestamp or not at all.
///
/// Conditions are judged against the state just before the batch, and one that fails refuses the
/// batch with `version-conflict`. Each operation sees those before it.
///
/// ```
/// # use std::time::Duration;
/// # use esker_client::{Batch, KeyRange, Timestamp};
/// # let version_read = Timestamp(70);
/// let mut batch = Batch::new();
/// batch.put("lease", "worker-1").if_absent().ttl(Duration::from_secs(30));
/// batch.delete("job").if_version(version_read);
/// batch.delete_range(KeyRange::prefix("job/step/"));
/// assert_eq!(batch.len(), 3);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch {
    entries: Vec<Entry>,
    provenance: Option<Box<Provenance>>,
    until_visible: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    kind: Kind,
    key: Vec<u8>,
    body: Vec<u8>,
    /// All its vectors, or why they cannot be sent.
    vector: Result<Option<Vec<u8>>>,
    expiry: Expiry,
    if_version: Option<Timestamp>,
}

#[derive(Clone, Debug)]
enum Kind {
    Put,
    Delete,
    Patch {
        must_exist: bool,
    },
    DeleteRange {
        end: Option<Vec<u8>>,
    },
    Erase {
        end: Option<Vec<u8>>,
    },
    /// The entry's body holds the parameters.
    DeleteWhere {
        filter: String,
    },
    Crdt,
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of a commit from another collection's change feed, which keeps its author.
    pub fn replicating(commit: Commit) -> Self {
        let mut batch = Self::new();
        for change in commit.changes {
            let (kind, key, body, vector, expires_at) = match change {
                Change::Put { key, body, vector, expires_at } => {
                    (Kind::Put, key, body, vector, expires_at)
                }
                Change::Delete { key } => (Kind::Delete, key, Vec::new(), None, None),
                Change::DeleteRange(KeyRange { start, end }) => {
                    (Kind::DeleteRange { end }, start, Vec::new(), None, None)
                }
                Change::Erase(KeyRange { start, end }) => {
                    (Kind::Erase { end }, start, Vec::new(), None, None)
                }
                Change::Crdt { key, op, expires_at } => (Kind::Crdt, key, op, None, expires_at),
            };
            let expiry = expires_at.map_or(Expiry::Never, Expiry::At);
            batch.entries.push(Entry {
                kind,
                key,
                body,
                vector: Ok(vector),
                expiry,
                if_version: None,
            });
        }
        let provenance = batch.provenance.get_or_insert_default();
        (provenance.author, provenance.message) = (Some(commit.author), commit.attribution.message);
        batch
    }

    /// Replaces the whole document, its vectors and expiry included.
    pub fn put(&mut self, key: impl Into<Vec<u8>>, body: impl Into<Vec<u8>>) -> Put<'_> {
        self.push(Kind::Put, key.into(), body.into())
    }

    /// Applies a JSON merge patch to the document, or to an empty one if there is none. Each vector
    /// and the expiry stay unless they are given.
    pub fn patch(&mut self, key: impl Into<Vec<u8>>, patch: impl Into<Vec<u8>>) -> Put<'_> {
        self.push(Kind::Patch { must_exist: false }, key.into(), patch.into())
    }

    /// As [`patch`](Self::patch), but refuses the batch with `not-found` if there is no document.
    pub fn patch_existing(
        &mut self,
        key: impl Into<Vec<u8>>,
        patch: impl Into<Vec<u8>>,
    ) -> Put<'_> {
        self.push(Kind::Patch { must_exist: true }, key.into(), patch.into())
    }

    /// Changes a counter or a set, which has no vector. The expiry stays unless it is given.
    pub fn crdt(&mut self, key: impl Into<Vec<u8>>, op: &CrdtOp) -> Put<'_> {
        self.push(Kind::Crdt, key.into(), op.to_json())
    }

    /// Deletes the document, if there is one.
    pub fn delete(&mut self, key: impl Into<Vec<u8>>) -> Delete<'_> {
        Delete(self.push(Kind::Delete, key.into(), Vec::new()).0)
    }

    /// Costs as much as one put, however many keys it covers.
    pub fn delete_range(&mut self, KeyRange { start, end }: KeyRange) {
        self.push(Kind::DeleteRange { end }, start, Vec::new());
    }

    /// Removes every version of the keys, as the feed of another collection has it. The batch may have
    /// no other kind of operation. A collection's `erase` also counts, and takes filters.
    pub fn erase_range(&mut self, KeyRange { start, end }: KeyRange) {
        self.push(Kind::Erase { end }, start, Vec::new());
    }

    /// Deletes the documents that match when the batch commits.
    pub fn delete_where(&mut self, filter: impl Into<Filter>) {
        let filter = filter.into();
        let parameters = filter.parameters_json();
        self.push(Kind::DeleteWhere { filter: filter.text }, Vec::new(), parameters);
    }

    /// Names the batch's place in a stream, so that a repeat changes nothing. A collection's
    /// `stream` does this for its batches, and retries them too.
    pub fn source(&mut self, source: Source) -> &mut Self {
        self.provenance.get_or_insert_default().source = Some(source);
        self
    }

    /// Says why the commit is made. History, the log and the feed show it.
    pub fn message(&mut self, message: impl Into<String>) -> &mut Self {
        self.provenance.get_or_insert_default().message = Some(message.into());
        self
    }

    /// Required on a source clock. An empty batch with a timestamp is a heartbeat.
    pub fn commit_ts(&mut self, commit_ts: Timestamp) -> &mut Self {
        self.provenance.get_or_insert_default().commit_ts = Some(commit_ts);
        self
    }

    /// On a source clock, leaves the timestamp open for later batches of the partition.
    pub fn more(&mut self, more: bool) -> &mut Self {
        self.provenance.get_or_insert_default().more = more;
        self
    }

    /// Makes the batch a copy of a commit that was made elsewhere. It changes only the keys whose
    /// latest author is earlier.
    pub fn author(&mut self, author: Author) -> &mut Self {
        self.provenance.get_or_insert_default().author = Some(author);
        self
    }

    /// Asks for the acknowledgement only once every read can see the batch, best-effort ones too.
    /// If that takes too long, the error is `not-yet-visible`, and the batch is durable.
    pub fn until_visible(&mut self, until_visible: bool) -> &mut Self {
        self.until_visible = until_visible;
        self
    }

    /// The version that the last operation requires, if there is any operation.
    #[doc(hidden)]
    pub fn last_condition(&mut self) -> Option<&mut Option<Timestamp>> {
        self.entries.last_mut().map(|entry| &mut entry.if_version)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn push(&mut self, kind: Kind, key: Vec<u8>, body: Vec<u8>) -> Put<'_> {
        Put(self.entries.push_mut(Entry {
            kind,
            key,
            body,
            vector: Ok(None),
            expiry: Expiry::Never,
            if_version: None,
        }))
    }

    pub(crate) fn bytes(&self) -> usize {
        let of = |it: &Entry| {
            it.key.len() + it.body.len() + it.vector.iter().flatten().map(Vec::len).sum::<usize>()
        };
        self.entries.iter().map(of).sum()
    }

    pub(crate) fn command(&self, after: Option<u32>) -> Result<Command<'_>> {
        let (provenance, until_visible) = (self.provenance.clone(), self.until_visible);
        Ok(Command::Write { ops: self.ops()?, provenance, after, until_visible })
    }

    pub(crate) fn chunk(&self, load: u64, number: u64) -> Result<Command<'_>> {
        let ops: Vec<_> = self.ops()?;
        Ok(Command::AddChunk {
            load,
            number,
            checksum: Some(chunk_checksum(&ops)),
            ops: ops.into(),
        })
    }

    fn ops<'a, C: FromIterator<Op<'a>>>(&'a self) -> Result<C> {
        limits::check("operations in a batch", self.len(), limits::MAX_BATCH_OPS)?;
        self.entries.iter().map(Entry::op).collect()
    }
}

impl Entry {
    fn op(&self) -> Result<Op<'_>> {
        let (body, vector, expiry) =
            (&self.body[..], self.vector.as_ref().map_err(Clone::clone)?.as_deref(), self.expiry);
        let action = match &self.kind {
            Kind::Put => Action::Put { body, vector, expiry },
            Kind::Delete => Action::Delete,
            &Kind::Patch { must_exist } => {
                Action::Patch { patch: body, vector, expiry, must_exist }
            }
            Kind::DeleteRange { end } => Action::DeleteRange { end: end.as_deref() },
            Kind::Erase { end } => Action::Erase { end: end.as_deref() },
            Kind::DeleteWhere { filter } => Action::DeleteWhere { filter, parameters: body },
            Kind::Crdt if vector.is_none() => Action::Crdt { op: body, expiry },
            Kind::Crdt => {
                return Err(esker_model::ErrorCode::InvalidArgument.with("a CRDT has no vector"));
            }
        };
        let op = Op { key: &self.key, action, if_version: self.if_version };
        op.check_limits().map(|()| op)
    }
}

/// A put, a patch or a change to a CRDT that has just been added to a [`Batch`].
#[derive(Debug)]
pub struct Put<'a>(&'a mut Entry);

impl Put<'_> {
    pub fn vector(&mut self, vector: &[f32]) -> &mut Self {
        self.overlay(Ok(Some(esker_model::vector::to_bytes(vector))))
    }

    pub fn named_vector(&mut self, name: &str, vector: &Vector) -> &mut Self {
        self.overlay(bundle::encode([(name, Some(vector))]))
    }

    /// Only in a patch. `vector` names the unnamed one.
    pub fn remove_vector(&mut self, name: &str) -> &mut Self {
        self.overlay(bundle::encode([(name, None)]))
    }

    #[doc(hidden)]
    pub fn bundle(&mut self, vectors: Vec<u8>) -> &mut Self {
        self.overlay(Ok(Some(vectors)))
    }

    fn overlay(&mut self, part: Result<Option<Vec<u8>>>) -> &mut Self {
        let earlier = std::mem::replace(&mut self.0.vector, Ok(None));
        self.0.vector = earlier.and_then(|earlier| Ok(bundle::overlay(earlier, part?)));
        self
    }

    /// Hides the document from this long after its commit.
    pub fn ttl(&mut self, ttl: Duration) -> &mut Self {
        self.0.expiry = Expiry::After(ttl);
        self
    }

    /// Hides the document from this snapshot on.
    pub fn expires_at(&mut self, at: Timestamp) -> &mut Self {
        self.0.expiry = Expiry::At(at);
        self
    }

    /// Requires that the document's `commit_ts` is this one. Zero means that there is no document.
    pub fn if_version(&mut self, commit_ts: Timestamp) -> &mut Self {
        self.0.if_version = Some(commit_ts);
        self
    }

    pub fn if_absent(&mut self) -> &mut Self {
        self.if_version(Timestamp::ZERO)
    }
}

/// A delete that has just been added to a [`Batch`].
#[derive(Debug)]
pub struct Delete<'a>(&'a mut Entry);

impl Delete<'_> {
    /// See [`Put::if_version`].
    pub fn if_version(&mut self, commit_ts: Timestamp) -> &mut Self {
        self.0.if_version = Some(commit_ts);
        self
    }
}
