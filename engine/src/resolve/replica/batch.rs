//! Turns a copied commit that fits a batch into versions.

use std::collections::BTreeSet;

use esker_index::{Access, Columns, HashedKey, Read, Run, Stop};
use esker_model::{Timestamp, limits};

use super::{
    Arrival,
    edit::Edits,
    ranges::{Cover, RangeDeletes},
    traces::Traces,
};
use crate::{
    read::ReadState,
    resolve::{batch::in_key, draft::Draft, prior::Prior, register::Register},
};

pub struct Copier<'a> {
    pub state: &'a ReadState,
    pub arrival: &'a Arrival,
    pub traces: Option<&'a Traces>,
}

impl Copier<'_> {
    /// The keys under `deletes` that need a version, as of the snapshot `at`. For helper threads.
    pub fn find_under(&self, deletes: &RangeDeletes, at: Timestamp) -> Read<Vec<Vec<u8>>> {
        let (Self { state, arrival, .. }, access) = (self, Access::Helper);
        let mut in_deltas = Vec::new();
        for delta in state.deltas_up_to(at) {
            in_deltas.extend(delta.sorted_runs(access)?);
        }
        let mut runs = deletes.sets_to_search(state);
        runs.extend(in_deltas.iter().map(|run| run as &dyn Run));
        let mut found = Vec::new();
        deletes.spans.walk((&runs, 0), &[], |key, _| {
            let Some(newest) = state.winner(HashedKey::new(key), at, Columns::All, access)? else {
                return Ok(true);
            };
            let prior = Prior::of(state, &newest, false, access)?;
            let register = Register::of(state, key, prior, arrival.reaped);
            if arrival.apply(register, None, deletes.cover(key), &state.reader)?.version.is_some() {
                found.push(key.to_vec());
                let what = "keys that the range deletes of a copied batch must write";
                limits::check(what, found.len(), limits::MAX_BATCH_OPS)?;
            }
            Ok(true)
        })?;
        Ok(found)
    }

    /// `deletes` comes with every key under it that may need a version. `prior` looks a key up,
    /// with or without its body.
    pub fn resolve(
        &self,
        mut edits: Edits,
        deletes: Option<(RangeDeletes, BTreeSet<Vec<u8>>)>,
        mut prior: impl FnMut(&[u8], bool) -> Read<Option<Prior>>,
    ) -> Read<Draft> {
        let (Self { state, arrival, .. }, mut draft, mut bytes) = (self, Draft::default(), 0);
        let (deletes, under) = deletes.unzip();
        let mut keys = under.unwrap_or_default();
        keys.extend(edits.keys.keys().cloned());
        draft.commit_note.deleted_ranges =
            deletes.iter().flat_map(RangeDeletes::tombstones).collect();
        for key in keys {
            let cover = deletes.as_ref().map_or(Cover::Outside, |it| it.cover(&key));
            let edit = edits.keys.remove(&key);
            if edit.is_none() && cover == Cover::Outside {
                continue;
            }
            let prior = prior(&key, cover == Cover::Covered)?;
            let register = Register::of(state, &key, prior, arrival.reaped);
            let outcome = arrival.apply(register, edit.as_ref(), cover, &state.reader);
            let outcome = outcome.map_err(|error| in_key(&key, error))?;
            if let Some(version) = outcome.version {
                bytes += version.content_bytes();
                limits::check("bytes in the documents of a batch", bytes, limits::MAX_FRAME_BYTES)?;
                draft.put(&key, version);
            }
            if let Some(edit) = edit.filter(|_| outcome.has_lost)
                && self.is_new(&key)?
            {
                draft.commit_note.losers.push(edit.into_loser(key));
            }
        }
        Ok(draft)
    }

    /// Whether the commit has certainly not brought this key before.
    fn is_new(&self, key: &[u8]) -> Read<bool> {
        Ok(!self.arrival.was_heard || self.traces.ok_or(Stop::NeedsHelper)?.lacks_key(key))
    }
}
