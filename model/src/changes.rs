//! What has changed in a collection: commit by commit, or between two snapshots.

use std::sync::Arc;

use crate::{
    Action, Attribution, Author, Expiry, Filter, KeyRange, Moment, Op, Timestamp, Version,
};

/// One page of the change feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangeQuery {
    /// By default the horizon.
    pub after: Option<Moment>,
    pub range: KeyRange,
    /// The page ends with the commit that takes it to this many changes.
    pub limit: usize,
    /// Whether to wait a moment for a commit, if there is none yet.
    pub waits: bool,
    /// The token of the previous page, which overrides `after`.
    pub continuation: Option<Vec<u8>>,
    /// The filter of the caller's token, which the daemon sets. It does not travel.
    #[doc(hidden)]
    pub scope: Option<Arc<Filter>>,
}

impl Default for ChangeQuery {
    fn default() -> Self {
        Self {
            after: None,
            range: KeyRange::all(),
            limit: 1000,
            waits: false,
            continuation: None,
            scope: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangePage {
    /// How far the collection has got.
    pub snapshot: Timestamp,
    /// Every commit up to here has been given whole. It is `snapshot` once the feed has caught up.
    pub through: Timestamp,
    /// Those that changed nothing are left out.
    pub commits: Vec<Commit>,
    /// Every page has one, since more may always come.
    pub continuation: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub commit_ts: Timestamp,
    /// This collection and this timestamp, unless the commit was replicated from elsewhere.
    pub author: Author,
    pub attribution: Attribution,
    /// Applied in order, they have the commit's effect.
    pub changes: Vec<Change>,
    /// The commit is too large for one page, and the next goes on with it.
    pub more: bool,
}

/// An operation whose effect does not depend on what is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// `vector` is all its vectors, as [`bundle`](crate::bundle) has them.
    Put {
        key: Vec<u8>,
        body: Vec<u8>,
        vector: Option<Vec<u8>>,
        expires_at: Option<Timestamp>,
    },
    Delete {
        key: Vec<u8>,
    },
    DeleteRange(KeyRange),
    /// Every earlier version of these keys is gone. Its commit has no other kind of change.
    Erase(KeyRange),
    /// A delta or a resync, as the JSON of a [`CrdtOp`](crate::CrdtOp).
    Crdt {
        key: Vec<u8>,
        op: Vec<u8>,
        expires_at: Option<Timestamp>,
    },
}

impl Change {
    /// Gives `key` the document of `version`, or deletes it if that is a tombstone.
    pub fn of(key: Vec<u8>, version: &Version<'_>) -> Self {
        let Some(body) = version.body.as_deref() else { return Self::Delete { key } };
        let vector = version.vector.as_deref().map(Into::into);
        Self::Put { key, body: body.into(), vector, expires_at: version.expiry() }
    }

    pub fn as_op(&self) -> Op<'_> {
        let expiry = |at: &Option<Timestamp>| at.map_or(Expiry::Never, Expiry::At);
        match self {
            Self::Put { key, body, vector, expires_at } => Op::new(
                key,
                Action::Put { body, vector: vector.as_deref(), expiry: expiry(expires_at) },
            ),
            Self::Delete { key } => Op::delete(key),
            Self::DeleteRange(range) => Op::delete_range(range),
            Self::Erase(range) => Op::erase(range),
            Self::Crdt { key, op, expires_at } => {
                Op::new(key, Action::Crdt { op, expiry: expiry(expires_at) })
            }
        }
    }

    /// `None` for an operation that no commit holds.
    pub fn from_op(op: &Op<'_>) -> Option<Self> {
        let (key, expires_at) = (op.key.to_vec(), op.expiry().resolve(Timestamp::ZERO));
        Some(match op.action {
            Action::Put { body, vector, .. } => {
                Self::Put { key, body: body.into(), vector: vector.map(Into::into), expires_at }
            }
            Action::Delete => Self::Delete { key },
            Action::DeleteRange { end } => {
                Self::DeleteRange(KeyRange { start: key, end: end.map(Into::into) })
            }
            Action::Erase { end } => Self::Erase(KeyRange { start: key, end: end.map(Into::into) }),
            Action::Crdt { op, .. } => Self::Crdt { key, op: op.into(), expires_at },
            Action::Patch { .. } | Action::DeleteWhere { .. } => return None,
        })
    }

    /// Of its key, body and vector.
    pub fn bytes(&self) -> usize {
        let op = self.as_op();
        op.key.len() + op.content_bytes()
    }
}

/// One page of the keys whose bodies or vectors differ between two snapshots, in key order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffQuery {
    pub from: Moment,
    pub to: Moment,
    pub range: KeyRange,
    /// Only the keys whose document passes it in either snapshot.
    pub filter: Option<Filter>,
    pub limit: usize,
    /// The token of the previous page, which overrides both moments.
    pub continuation: Option<Vec<u8>>,
    /// The filter of the caller's token, which the daemon sets. It does not travel.
    #[doc(hidden)]
    pub scope: Option<Arc<Filter>>,
}

impl DiffQuery {
    pub fn new(from: impl Into<Moment>, to: impl Into<Moment>) -> Self {
        let (from, to) = (from.into(), to.into());
        Self {
            from,
            to,
            range: KeyRange::all(),
            filter: None,
            limit: 1000,
            continuation: None,
            scope: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DiffPage {
    pub from: Timestamp,
    pub to: Timestamp,
    pub differences: Vec<Difference>,
    pub continuation: Option<Vec<u8>>,
}

/// A key, with its version in each snapshot that shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub key: Vec<u8>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}
