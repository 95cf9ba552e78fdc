//! A batch that is within the limits, and the check of its documents.

use std::sync::Arc;

use esker_index::{Work, row};
use esker_io::{Env, Lane};
use esker_model::{
    Action, AttributionRef, Error, ErrorCode, Expiry, FieldReader, Op, Provenance, Result,
    Timestamp, Version, VersionId, Write, WriteId, interrupt, limits,
};
use esker_nrt::Delta;
use foldhash::HashMap;

use crate::turns::Turns;

/// About what a version takes in a set's indexes.
const INDEX_BYTES: usize = 64;
/// More would push each other out of the processor's cache.
const MAX_PREFETCHED_KEYS: usize = 4096;
/// The most that a receipt takes in the WAL.
pub const RECEIPT_BYTES: usize = 2 * limits::MAX_NAME_BYTES + 64;

pub struct Batch<'a> {
    pub ops: &'a [Op<'a>],
    /// `None` if it has nothing but an id.
    pub provenance: Option<&'a Provenance>,
    pub id: Option<&'a WriteId>,
    pub attribution: AttributionRef<'a>,
    /// Keys, bodies and vectors.
    pub user_bytes: usize,
    /// The most that its rows take, if it is plain.
    pub row_bytes: usize,
    pub has_puts: bool,
    /// Only puts and deletes, with no condition.
    pub is_plain: bool,
    /// Whether it holds the rows of a view.
    pub is_projected: bool,
}

impl<'a> Batch<'a> {
    /// Its documents have yet to be checked.
    #[inline]
    pub fn new(write @ Write { ops, provenance, .. }: Write<'a>) -> Result<Self> {
        limits::check("operations in a batch", ops.len(), limits::MAX_BATCH_OPS)?;
        let mut batch = Self::empty(write);
        for (index, op) in ops.iter().enumerate() {
            op.check_limits().map_err(|error| match ops.len() {
                1 => error,
                _ => error.context(format_args!("operation {}", index + 1)),
            })?;
            batch.count(op);
        }
        if !batch.is_plain {
            if ops.iter().any(Op::is_erasure) {
                return Err(ErrorCode::InvalidArgument
                    .with("an erasure must be a batch of its own, outside any load"));
            }
            let ranges = ops.iter().filter(|op| !op.has_key()).count();
            limits::check(
                "deletes by range or filter in a batch",
                ranges,
                limits::MAX_RANGE_DELETES,
            )?;
        }
        provenance.map_or(Ok(()), Provenance::check).map(|()| batch)
    }

    /// The rows of a view. Its source has checked the documents, and their keys may be longer.
    pub fn projected(write @ Write { ops, .. }: Write<'a>) -> Self {
        let mut batch = Self { is_projected: true, ..Self::empty(write) };
        ops.iter().for_each(|op| batch.count(op));
        batch
    }

    #[inline]
    fn empty(write @ Write { ops, provenance, .. }: Write<'a>) -> Self {
        let id = provenance.and_then(|it| it.id.as_ref());
        Self {
            ops,
            provenance: provenance.filter(|it| it.is_shared()),
            id,
            attribution: write.attribution(),
            user_bytes: 0,
            row_bytes: 0,
            has_puts: false,
            is_plain: true,
            is_projected: false,
        }
    }

    #[inline]
    fn count(&mut self, op: &Op<'_>) {
        self.user_bytes += op.key.len() + op.content_bytes();
        self.row_bytes += row::max_bytes(op.key, op.content_bytes());
        self.has_puts |= op.body().is_some();
        self.is_plain &= op.is_plain();
    }

    /// Checks its documents against the schema, unless that would take long. Those that are so
    /// short cannot have too many terms.
    #[inline]
    pub fn try_check(&self, reader: &FieldReader) -> Result<bool> {
        if !reader.is_empty() && !Work::CheckedBytes(self.user_bytes).fits_core() {
            return Ok(false);
        }
        for (key, body, vector) in self.documents() {
            reader.check(body, vector).map_err(|error| in_key(key, error))?;
        }
        Ok(true)
    }

    /// Checks its documents in turns, and long ones on a helper. `on_excess` decides about one that
    /// has too many terms, since a copy must take whatever its source holds.
    pub async fn check(
        &self,
        env: &impl Env,
        reader: &Arc<FieldReader>,
        mut on_excess: impl FnMut(Error) -> Result<()>,
    ) -> Result<()> {
        if self.try_check(reader)? {
            return Ok(());
        }
        let mut turns = Turns::of_checking();
        for (key, body, vector) in self.documents() {
            let in_key = |error| in_key(key, error);
            turns.before_row(body.len() + vector.map_or(0, <[u8]>::len)).await;
            if reader.fields().is_empty() || Work::CheckedBytes(body.len()).fits_core() {
                reader.check(body, vector).map_err(in_key)?;
                continue;
            }
            let (reader, body, vector) = (Arc::clone(reader), body.to_vec(), vector.map(Vec::from));
            let check =
                move || reader.check(&body, vector.as_deref()).map(|()| reader.check_terms(&body));
            let terms =
                env.offload(Lane::Query, interrupt::inherit(check)).await.map_err(in_key)?;
            terms.map_err(in_key).or_else(&mut on_excess)?;
        }
        Ok(())
    }

    /// The key, the body and the vector of each put.
    #[inline]
    fn documents(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8], Option<&'a [u8]>)> + use<'a> {
        self.ops.iter().filter_map(|op| match op.action {
            Action::Put { body, vector, .. } => Some((op.key, body, vector)),
            _ => None,
        })
    }

    /// Whether it is a copy of a commit that was made elsewhere.
    #[inline]
    pub fn is_copy(&self) -> bool {
        self.provenance.is_some_and(|provenance| provenance.author.is_some())
    }

    /// On a source clock, whether it leaves its timestamp open.
    pub fn has_more(&self) -> bool {
        self.provenance.is_some_and(|provenance| provenance.more)
    }

    /// Whether its outcome depends on what is stored.
    #[inline]
    pub fn reads(&self) -> bool {
        self.is_copy() || (!self.is_plain && self.ops.iter().any(Op::reads))
    }

    pub fn refuse_ttl(&self) -> Result<()> {
        if self.ops.iter().any(|op| matches!(op.expiry(), Expiry::After(_))) {
            let why = "a source clock has its own units, so give expires_at in place of a TTL";
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        Ok(())
    }

    /// Rows are written twice: to the WAL and to a set.
    #[inline]
    pub fn disk_bytes(&self, row_bytes: usize) -> u64 {
        (2 * row_bytes + INDEX_BYTES * self.ops.len()) as u64
    }

    /// Makes appending it to `delta` cheaper, if that follows at once.
    #[inline]
    pub fn prefetch_in(&self, delta: &Delta) {
        if self.ops.len() > 1 {
            delta.prefetch(self.ops.iter().take(MAX_PREFETCHED_KEYS).map(|op| op.key));
        }
    }

    /// Of a plain batch: one version a key, from the last operation on it, in the batch's order.
    /// A TTL counts from `now`.
    #[inline]
    pub fn versions(
        &self,
        commit_ts: Timestamp,
        now: Timestamp,
    ) -> impl Iterator<Item = Version<'a>> + use<'a> {
        let last_ops: Option<HashMap<&[u8], usize>> = (self.ops.len() > 1)
            .then(|| self.ops.iter().enumerate().map(|(index, op)| (op.key, index)).collect());
        let repeats = last_ops.filter(|last_ops| last_ops.len() < self.ops.len());
        let is_last =
            move |index, op: &Op<'_>| repeats.as_ref().is_none_or(|last| last[op.key] == index);
        let survivors = self.ops.iter().enumerate().filter(move |&(index, op)| is_last(index, op));
        (0..).zip(survivors).map(move |(position, (_, op))| Version {
            id: VersionId { commit_ts, position },
            key: op.key.into(),
            body: op.body().map(Into::into),
            vector: op.vector().map(Into::into),
            note: None,
            expires_at: op.expires_at(now),
        })
    }
}

pub fn in_key(key: &[u8], error: Error) -> Error {
    error.context(format_args!("key {:?}", String::from_utf8_lossy(key)))
}
