//! Makes a [partial](Partial) version of a set whole again, from the versions that it rests on.

use std::{borrow::Cow, collections::BTreeMap};

use esker_index::{Access, Columns, HashedKey, Read, Work, on_helper};
use esker_model::{
    Annotation, Crdt, CrdtNote, Error, ErrorCode, IndexedSet, Note, ObservedSet, Partial, Result,
    Timestamp, Version,
};
use serde::{Deserialize, Serialize};

use super::state::ReadState;

/// What a partial version rests on.
pub struct Supports<'a> {
    /// `None` if the search has stopped short of it.
    base: Option<Version<'a>>,
    /// Of the later versions and of the partial one itself, oldest first.
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct SetBody<'a> {
    #[serde(borrow)]
    set: Vec<Member<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Member<'a>(#[serde(borrow)] Cow<'a, str>);

impl ReadState {
    /// As a reader gets it: with its true body, if it is partial, and no dropped vector. A snapshot at or above the horizon must show it.
    #[inline]
    pub fn with_body<'a>(&self, version: Version<'a>, access: Access) -> Read<Version<'a>> {
        let Some(note) = Note::if_partial(&version)? else {
            return Ok(self.with_declared_vectors(version));
        };
        let body =
            self.supports(&version, note, None, access)?.ok_or_else(|| broken(&version))?.body()?;
        Ok(Version { body: Some(body.into()), ..version })
    }

    /// The state of a counter or a set that [`with_body`](Self::with_body) has given. That has read
    /// the same versions, and so has decided whether a core may do this.
    pub fn crdt_state(&self, version: &Version<'_>) -> Result<Option<Crdt>> {
        let note = Note::decode(version.note.as_deref())?;
        if note.partial.is_none() {
            return Ok(note.crdt.map(|crdt| crdt.state));
        }
        let supports = on_helper(|access| self.supports(version, note, None, access))?;
        Ok(Some(Crdt::Set(supports.ok_or_else(|| broken(version))?.state(None)?.into_whole())))
    }

    /// Of a partial `version` with this `note`: back to its base, or to the version of `known`.
    /// `None` if compaction has forgotten the set, some time after it expired.
    pub fn supports<'a>(
        &'a self,
        version: &'a Version<'_>,
        note: Note,
        known: Option<Timestamp>,
        access: Access,
    ) -> Read<Option<Supports<'a>>> {
        let (key, &Partial { base, depth, .. }) = (HashedKey::new(&version.key), partial(&note));
        let (mut notes, mut at, mut bytes) = (vec![note], version.id.commit_ts, 0);
        while let Some(older) = self.winner(key, at.previous(), Columns::Body, access)? {
            (at, bytes) = (older.id.commit_ts, bytes + older.content_bytes());
            access.allow(Work::ResolvedRows { count: 4 * notes.len(), bytes })?;
            let older_depth = depth as usize - notes.len();
            let base = match Note::if_partial(&older)? {
                _ if Some(at) == known => None,
                None if (at, older_depth) == (base, 0) => Some(older),
                Some(note)
                    if (partial(&note).base, partial(&note).depth as usize)
                        == (base, older_depth) =>
                {
                    notes.push(note);
                    continue;
                }
                _ => break,
            };
            notes.reverse();
            return Ok(Some(Supports { base, notes }));
        }
        let has_expired = version.expires_at <= self.horizon;
        if has_expired { Ok(None) } else { Err(broken(version).into()) }
    }
}

impl Supports<'_> {
    /// `known` is the state at which the search has stopped, if it has.
    pub fn state(self, known: Option<IndexedSet>) -> Result<IndexedSet> {
        let mut set = match self.base {
            Some(base) => {
                IndexedSet::new(set_of(Note::decode(base.note.as_deref())?, |it| Some(it.state))?)
            }
            None => known.expect("the search has stopped at it"),
        };
        for note in self.notes {
            set.join(&set_of(note, |it| it.delta)?);
        }
        Ok(set)
    }

    fn body(&self) -> Result<Vec<u8>> {
        let mut is_member = BTreeMap::new();
        for Partial { added, removed, .. } in self.notes.iter().map(partial) {
            is_member.extend(added.iter().map(|it| (&**it, true)));
            is_member.extend(removed.iter().map(|it| (&**it, false)));
        }
        let base = self.base.as_ref().and_then(|it| it.body.as_deref()).unwrap_or_default();
        let SetBody { mut set } = serde_json::from_slice(base).map_err(|_| not_a_set())?;
        set.retain(|member| !is_member.contains_key(&*member.0));
        set.extend(is_member.into_iter().filter(|it| it.1).map(|it| Member(it.0.into())));
        // It finds the two sorted runs, and merges them.
        set.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(serde_json::to_vec(&SetBody { set }).expect("they are strings"))
    }
}

fn partial(note: &Note) -> &Partial {
    note.partial.as_ref().expect("it is partial")
}

fn set_of(note: Note, pick: fn(CrdtNote) -> Option<Crdt>) -> Result<ObservedSet> {
    if let Some(Crdt::Set(set)) = note.crdt.and_then(pick) { Ok(set) } else { Err(not_a_set()) }
}

fn not_a_set() -> Error {
    ErrorCode::Corruption.with("a change to a set rests on a version that is not a set")
}

fn broken(version: &Version<'_>) -> Error {
    let (key, at) = (String::from_utf8_lossy(&version.key), version.id.commit_ts);
    ErrorCode::Corruption.with(format!("key {key:?} lacks a version that the one at {at} rests on"))
}
