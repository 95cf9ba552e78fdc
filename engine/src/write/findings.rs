//! What a helper looks up in the sets for a batch that reads. The deltas are in memory, so
//! admission reads those itself, at the last moment.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use esker_index::{Access, HashedKey, Read};
use esker_model::{Action, Author, Filter, KeyRange, Note, Op, Result, Timestamp, limits};

use super::{draft::Change, traces::Traces};
use crate::read::{ReadState, Snapshot, with_matches};

/// A key's newest version.
#[derive(Clone)]
pub struct Prior {
    pub commit_ts: Timestamp,
    pub change: Change,
    /// The latest author of a range tombstone over it, which compaction may drop at any time.
    pub eraser: Option<Author>,
}

/// What a batch needs to know, in a form that can leave the core.
pub struct Inquiry {
    /// Each with whether its body is needed.
    keys: BTreeMap<Vec<u8>, bool>,
    selections: Vec<(KeyRange, Option<Filter>)>,
    traces: Option<Traces>,
}

/// Keys, each with its expiry.
type Matched = Vec<(Vec<u8>, Timestamp)>;

pub struct Findings {
    settled: Timestamp,
    pub in_sets: HashMap<Vec<u8>, Option<Prior>>,
    /// The snapshot at which the filters ran.
    pub matched_at: Timestamp,
    /// In order, for each delete by filter or, with `traces`, by range.
    pub matched: Vec<Matched>,
    pub traces: Option<Traces>,
}

impl Inquiry {
    /// Every operation of a copied batch reads, to learn whether it wins. `traces` are to be looked for
    /// if its origin has been heard up to it.
    pub fn new(ops: &[Op<'_>], is_copy: bool, traces: Option<Traces>) -> Result<Self> {
        let mut inquiry = Self { keys: BTreeMap::new(), selections: Vec::new(), traces };
        for op in ops.iter().filter(|op| is_copy || op.reads()) {
            match op.action {
                Action::DeleteWhere { filter, parameters } => {
                    let filter = Filter::new(filter).bind_all(parameters)?;
                    inquiry.selections.push((KeyRange::all(), Some(filter)));
                }
                Action::DeleteRange { end } if inquiry.traces.is_some() => {
                    let range = KeyRange { start: op.key.to_vec(), end: end.map(Into::into) };
                    inquiry.selections.push((range, None));
                }
                Action::DeleteRange { .. } => {}
                _ => {
                    let needs_body = inquiry.keys.entry(op.key.to_vec()).or_default();
                    *needs_body |= matches!(op.action, Action::Patch { .. });
                }
            }
        }
        Ok(inquiry)
    }

    /// The deltas of `state` must be indexed up to `indexed`.
    pub fn answer(self, state: &Arc<ReadState>, indexed: Timestamp) -> Read<Findings> {
        let Self { keys, selections, mut traces } = self;
        if let Some(traces) = &mut traces {
            traces.search(state, keys.keys().map(Vec::as_slice))?;
        }
        let (mut in_sets, mut bytes) = (HashMap::new(), 0);
        for (key, needs_body) in keys {
            let prior = Prior::in_sets(state, &key, needs_body, Access::Helper)?;
            bytes += prior.as_ref().map_or(0, |prior| prior.change.content_bytes());
            limits::check("bytes in the documents of a batch", bytes, limits::MAX_FRAME_BYTES)?;
            in_sets.insert(key, prior);
        }
        let (matched_at, mut total) = (indexed.max(state.sets_end()), 0);
        let mut matched = Vec::new();
        for (range, filter) in &selections {
            let rows = match &traces {
                Some(traces) if traces.has_range(range) => Vec::new(),
                Some(traces) => written_before(&traces.author, state, matched_at, range)?,
                None => matching(filter.as_ref(), state, matched_at, total)?,
            };
            total += rows.len();
            limits::check("keys match", total, limits::MAX_MATCHED_KEYS)?;
            matched.push(rows);
        }
        Ok(Findings { settled: settled(state), in_sets, matched_at, matched, traces })
    }
}

/// `earlier` keys have matched other filters of the batch.
fn matching(
    filter: Option<&Filter>,
    state: &ReadState,
    at: Timestamp,
    earlier: usize,
) -> Read<Matched> {
    with_matches(state, at, (&KeyRange::all(), filter, false), Access::Helper, |matches| {
        let count = matches.count() as usize;
        limits::check("keys match", earlier + count, limits::MAX_MATCHED_KEYS)?;
        let rows = matches.first_by_key(false, count.max(1))?;
        let expiry = |document| matches.version(document).map(|it| it.expires_at);
        rows.iter().map(|row| Ok((row.key.to_vec(), expiry(row.document)?))).collect()
    })
}

/// Stops once it is past the limit.
fn written_before(
    author: &Author,
    state: &Arc<ReadState>,
    at: Timestamp,
    range: &KeyRange,
) -> Read<Matched> {
    let mut rows = Vec::new();
    Snapshot::new(Arc::clone(state), at)?.walk(range, false, Access::Helper, |version| {
        let prior = Prior::new(version.id.commit_ts, Change::of(&version, false)?);
        if prior.rank(state) < *author {
            rows.push((version.key.to_vec(), version.expires_at));
        }
        Ok(rows.len() <= limits::MAX_MATCHED_KEYS)
    })?;
    Ok(rows)
}

impl Findings {
    /// False if versions that they have not seen may have left the deltas.
    pub fn hold_for(&self, state: &ReadState) -> bool {
        settled(state) <= self.settled
    }
}

/// No version above this has left the deltas. One that has may be gone from the sets too.
fn settled(state: &ReadState) -> Timestamp {
    state.sets_end().max(state.horizon)
}

impl Prior {
    pub fn new(commit_ts: Timestamp, change: Change) -> Self {
        Self { commit_ts, change, eraser: None }
    }

    /// As a delete if a range tombstone lies over it.
    pub fn under_erasures(mut self, state: &ReadState, key: &[u8]) -> Self {
        self.eraser = self.eraser.max(state.last_eraser(key, self.commit_ts));
        self.change.body.take_if(|_| self.eraser.is_some());
        self
    }

    /// The latest of those who have had a hand in it.
    pub fn rank(&self, state: &ReadState) -> Author {
        let Note { outranked_by, author, .. } = &self.change.note;
        let local = || state.own_author(self.commit_ts);
        outranked_by.as_ref().or(author.as_ref()).cloned().unwrap_or_else(local)
    }

    pub fn in_sets(
        state: &ReadState,
        key: &[u8],
        with_body: bool,
        access: Access,
    ) -> Read<Option<Self>> {
        let newest = state.chain().winner(HashedKey::new(key), Timestamp::MAX, access)?;
        let Some(version) = newest else { return Ok(None) };
        let prior = Self::new(version.id.commit_ts, Change::of(&version, with_body)?);
        Ok(Some(prior.under_erasures(state, key)))
    }
}
