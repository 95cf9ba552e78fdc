//! What a helper looks up in the sets for a batch that reads. The deltas are in memory, so
//! admission reads those itself, at the last moment.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use esker_index::{Access, Columns, HashedKey, Read};
use esker_model::{Action, FieldReader, Filter, KeyRange, Op, Result, Timestamp, limits};

use super::{
    partial::is_large_set,
    prior::Prior,
    replica::{Arrival, Copier, RangeDeletes, Traces},
};
use crate::read::{ReadState, with_matches};

/// What a batch needs to know, in a form that can leave the core.
pub struct LookupPlan {
    /// Each with whether its body is needed.
    keys: BTreeMap<Vec<u8>, bool>,
    filters: Vec<Filter>,
    /// Of a copy.
    arrival: Option<Arrival>,
    ranges: Vec<KeyRange>,
}

/// Keys, each with its expiry.
type Matched = Vec<(Vec<u8>, Timestamp)>;

pub struct Lookups {
    settled: Timestamp,
    reader: Arc<FieldReader>,
    erasures: usize,
    /// It leaves out large sets, of which a batch mostly needs only a part.
    pub in_sets: HashMap<Vec<u8>, Option<Prior>>,
    /// The snapshot at which the filters ran.
    pub matched_at: Timestamp,
    /// In order, for each delete by filter. `None` if they match more than may be listed.
    pub matched: Option<Vec<Matched>>,
    /// Of a copy that deletes ranges, with the keys under them that needed a version at that snapshot.
    pub under_ranges: Option<(RangeDeletes, Vec<Vec<u8>>)>,
    /// Of a copy whose origin has been heard up to it.
    pub traces: Option<Traces>,
}

impl LookupPlan {
    /// Every operation of a copied batch reads, to learn whether it wins.
    pub fn new(ops: &[Op<'_>], arrival: Option<Arrival>) -> Result<Self> {
        let (mut keys, mut filters, mut ranges) = (BTreeMap::new(), Vec::new(), Vec::new());
        for op in ops.iter().filter(|op| arrival.is_some() || op.reads()) {
            match op.action {
                Action::DeleteWhere { filter, parameters } => {
                    filters.push(Filter::new(filter).bind_all(parameters)?);
                }
                Action::DeleteRange { end } => {
                    ranges.push(KeyRange { start: op.key.to_vec(), end: end.map(Into::into) });
                }
                _ => {
                    let needs_body: &mut bool = keys.entry(op.key.to_vec()).or_default();
                    *needs_body |= matches!(op.action, Action::Patch { .. } | Action::Crdt { .. });
                }
            }
        }
        Ok(Self { keys, filters, arrival, ranges })
    }

    /// The deltas of `state` must be indexed up to `indexed`, and hold every commit up to `admitted`.
    pub fn answer(
        self,
        state: &Arc<ReadState>,
        indexed: Timestamp,
        admitted: Timestamp,
        max_matches: usize,
    ) -> Read<Lookups> {
        let Self { mut keys, filters, arrival, ranges } = self;
        let (matched_at, mut traces, mut under_ranges) =
            (indexed.max(state.sets_end()), None, None);
        if let Some(Arrival { author, earliest, was_heard: true, .. }) = &arrival {
            let traces = traces.insert(Traces::new(author.clone(), *earliest, admitted));
            traces.search(state, keys.keys().map(Vec::as_slice))?;
        }
        if let Some(arrival) = arrival.as_ref().filter(|_| !ranges.is_empty()) {
            let deletes = RangeDeletes::new(ranges, arrival, state);
            let under = Copier { state, arrival, traces: None }.find_under(&deletes, matched_at)?;
            keys.extend(under.iter().map(|key| (key.clone(), deletes.restates())));
            under_ranges = Some((deletes, under));
        }
        let (mut in_sets, mut bytes) = (HashMap::new(), 0);
        for (key, needs_body) in keys {
            let columns = if needs_body { Columns::All } else { Columns::Body };
            let prior = match state.chain().winner(
                HashedKey::new(&key),
                Timestamp::MAX,
                columns,
                Access::Helper,
            )? {
                Some(newest) if is_large_set(&newest)? => continue,
                Some(newest) => Prior::of(state, &newest, needs_body, Access::Helper)?,
                None => None,
            };
            bytes += prior.as_ref().map_or(0, |prior| prior.change.content_bytes());
            limits::check("bytes in the documents of a batch", bytes, limits::MAX_FRAME_BYTES)?;
            in_sets.insert(key, prior);
        }
        let mut room = max_matches;
        let matched = filters.iter().map(|filter| matching(filter, state, matched_at, &mut room));
        let matched = matched.collect::<Read<_>>()?;
        let (reader, erasures) = (Arc::clone(&state.reader), state.erasures.all().len());
        Ok(Lookups {
            settled: settled(state),
            reader,
            erasures,
            in_sets,
            matched_at,
            matched,
            under_ranges,
            traces,
        })
    }
}

/// `None` if there is no `room` for so many keys.
fn matching(
    filter: &Filter,
    state: &ReadState,
    at: Timestamp,
    room: &mut usize,
) -> Read<Option<Matched>> {
    with_matches(state, at, (&KeyRange::all(), Some(filter), false), Access::Helper, |matches| {
        let count = matches.count() as usize;
        let Some(rest) = room.checked_sub(count) else { return Ok(None) };
        *room = rest;
        let rows = matches.first_by_key(false, count.max(1))?;
        let expiry = |document| matches.version(document, Columns::Body).map(|it| it.expires_at);
        let listed = rows.iter().map(|row| Ok((row.key.to_vec(), expiry(row.document)?)));
        listed.collect::<Read<_>>().map(Some)
    })
}

impl Lookups {
    /// False if versions that they have not seen may have left the deltas, or what they have seen
    /// may have been erased or dropped.
    pub fn hold_for(&self, state: &ReadState) -> bool {
        settled(state) <= self.settled
            && Arc::ptr_eq(&state.reader, &self.reader)
            && state.erasures.all().len() == self.erasures
    }
}

/// No version above this has left the deltas. One that has may be gone from the sets too.
fn settled(state: &ReadState) -> Timestamp {
    state.sets_end().max(state.horizon)
}
