//! The operations of a batch.

use std::time::Duration;

use xxhash_rust::xxh3::Xxh3Default;

use crate::{ErrorCode, KeyRange, Result, Timestamp, limits, schema::invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op<'a> {
    /// In a range delete, the start of the range. A delete by filter has none.
    pub key: &'a [u8],
    pub action: Action<'a>,
    /// Refuses the batch unless, just before it, the key's visible version has this `commit_ts`.
    /// [`Timestamp::ZERO`] means that the key must be absent.
    pub if_version: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Replaces the whole document. `vector` is all its vectors, as [`bundle`](crate::bundle) has them.
    Put {
        body: &'a [u8],
        vector: Option<&'a [u8]>,
        expiry: Expiry,
    },
    Delete,
    /// A JSON merge patch. Each vector and the expiry stay unless they are given.
    Patch {
        patch: &'a [u8],
        vector: Option<&'a [u8]>,
        expiry: Expiry,
        must_exist: bool,
    },
    /// Up to, but not including, `end`.
    DeleteRange {
        end: Option<&'a [u8]>,
    },
    /// Removes every version of the keys up to `end`, from every snapshot. A batch that has one has
    /// no other kind of operation.
    Erase {
        end: Option<&'a [u8]>,
    },
    /// `parameters` is a JSON object, or empty.
    DeleteWhere {
        filter: &'a str,
        parameters: &'a [u8],
    },
    /// A [`CrdtOp`](crate::CrdtOp) as JSON. The expiry stays unless it is given.
    Crdt {
        op: &'a [u8],
        expiry: Expiry,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    #[default]
    Never,
    /// This long after the commit.
    After(Duration),
    At(Timestamp),
}

impl Expiry {
    /// `None` if there is none.
    #[inline]
    pub fn resolve(self, commit_ts: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Never => None,
            Self::After(ttl) => Some(commit_ts.saturating_add(ttl)),
            Self::At(at) => Some(at),
        }
    }
}

impl<'a> Op<'a> {
    pub fn new(key: &'a [u8], action: Action<'a>) -> Self {
        Self { key, action, if_version: None }
    }

    pub fn put(key: &'a [u8], body: &'a [u8]) -> Self {
        Self::new(key, Action::Put { body, vector: None, expiry: Expiry::Never })
    }

    pub fn delete(key: &'a [u8]) -> Self {
        Self::new(key, Action::Delete)
    }

    pub fn patch(key: &'a [u8], patch: &'a [u8]) -> Self {
        Self::new(
            key,
            Action::Patch { patch, vector: None, expiry: Expiry::Never, must_exist: false },
        )
    }

    pub fn delete_range(range: &'a KeyRange) -> Self {
        Self::new(&range.start, Action::DeleteRange { end: range.end.as_deref() })
    }

    pub fn erase(range: &'a KeyRange) -> Self {
        Self::new(&range.start, Action::Erase { end: range.end.as_deref() })
    }

    #[inline]
    pub fn is_erasure(&self) -> bool {
        matches!(self.action, Action::Erase { .. })
    }

    pub fn delete_where(filter: &'a str) -> Self {
        Self::new(&[], Action::DeleteWhere { filter, parameters: &[] })
    }

    pub fn crdt(key: &'a [u8], op: &'a [u8]) -> Self {
        Self::new(key, Action::Crdt { op, expiry: Expiry::Never })
    }

    /// Whether it is a put or a delete with no condition, which needs nothing to be read.
    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(self.action, Action::Put { .. } | Action::Delete) && self.if_version.is_none()
    }

    /// Whether its outcome depends on what is stored.
    #[inline]
    pub fn reads(&self) -> bool {
        !self.is_plain() && !matches!(self.action, Action::DeleteRange { .. })
    }

    /// Whether it concerns one key.
    #[inline]
    pub fn has_key(&self) -> bool {
        !matches!(
            self.action,
            Action::DeleteRange { .. } | Action::Erase { .. } | Action::DeleteWhere { .. }
        )
    }

    /// The body of a put, or what a patch or a CRDT operation carries in its place.
    #[inline]
    pub fn body(&self) -> Option<&'a [u8]> {
        match self.action {
            Action::Put { body, .. }
            | Action::Patch { patch: body, .. }
            | Action::Crdt { op: body, .. } => Some(body),
            _ => None,
        }
    }

    #[inline]
    pub fn vector(&self) -> Option<&'a [u8]> {
        match self.action {
            Action::Put { vector, .. } | Action::Patch { vector, .. } => vector,
            _ => None,
        }
    }

    #[inline]
    pub fn expiry(&self) -> Expiry {
        match self.action {
            Action::Put { expiry, .. }
            | Action::Patch { expiry, .. }
            | Action::Crdt { expiry, .. } => expiry,
            _ => Expiry::Never,
        }
    }

    /// Of its body and vector.
    #[inline]
    pub fn content_bytes(&self) -> usize {
        self.body().into_iter().chain(self.vector()).map(<[u8]>::len).sum()
    }

    #[inline]
    pub fn expires_at(&self, commit_ts: Timestamp) -> Timestamp {
        self.expiry().resolve(commit_ts).unwrap_or(Timestamp::MAX)
    }

    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        if !self.has_key() {
            return self.check_wide();
        }
        limits::check_key(self.key)?;
        limits::check("bytes in a body", self.body().map_or(0, <[u8]>::len), limits::MAX_BODY_BYTES)
    }

    fn check_wide(&self) -> Result<()> {
        match self.action {
            _ if self.if_version.is_some() => {
                Err(invalid("if_version needs one key, and not a range or a filter"))
            }
            Action::DeleteRange { end: Some(end) } | Action::Erase { end: Some(end) }
                if end < self.key =>
            {
                Err(ErrorCode::InvalidArgument.with("the range ends before it starts"))
            }
            Action::DeleteRange { end } | Action::Erase { end } => {
                KeyRange::check_bound(self.key.len().max(end.map_or(0, <[u8]>::len)))
            }
            _ => Ok(()),
        }
    }
}

/// What identifies a chunk of a bulk load: XXH3-64 over the key, body and vector of each operation.
/// Each part follows its length as four little-endian bytes, which are all ones if it is absent.
pub fn chunk_checksum(ops: &[Op<'_>]) -> u64 {
    let mut hasher = Xxh3Default::new();
    let parts = ops.iter().flat_map(|op| match op.action {
        Action::Crdt { op: json, .. } => [Some(op.key), Some(json), None],
        _ => [Some(op.key), op.body(), op.vector()],
    });
    for part in parts {
        hasher.update(&part.map_or(u32::MAX, |bytes| bytes.len() as u32).to_le_bytes());
        hasher.update(part.unwrap_or_default());
    }
    hasher.digest()
}
