//! The operations of a copied commit, added up to one for each key, and what that does to the key.

use std::{collections::BTreeMap, ops::Bound};

use esker_model::{
    Action, Annotation, Birth, Crdt, CrdtNote, CrdtOp, Error, ErrorCode, FieldReader, KeyRange,
    Loser, Op, Result, Timestamp, Version, VersionId,
};
use serde::{Deserialize, Serialize};

use super::{Arrival, ranges::Cover};
use crate::resolve::{
    batch::in_key,
    draft::Change,
    register::{Fate, Joining, Register},
};

#[derive(Default)]
pub struct Edits {
    /// They come before all of `keys`.
    pub ranges: Vec<KeyRange>,
    pub(super) keys: BTreeMap<Vec<u8>, Edit>,
}

pub(super) enum Edit {
    /// A put or a delete.
    Plain(Change),
    Join(Join),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Join {
    given: Crdt,
    is_resync: bool,
    life: Option<Birth>,
    expires_at: Option<Timestamp>,
    /// Whether the commit deletes the key first.
    restarts: bool,
}

/// The note of a staged row.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct StagedNote(Option<Join>);

impl Annotation for StagedNote {}

/// What a copied commit does to one key.
pub(super) struct Outcome {
    pub version: Option<Change>,
    /// Whether its edit came too late, and so is for the history alone.
    pub has_lost: bool,
}

impl Edits {
    /// A TTL counts from `now`. Without an `origin`, a CRDT operation must be a delta or a state.
    pub fn of(ops: &[Op<'_>], origin: Option<&str>, now: Timestamp) -> Result<Self> {
        let mut edits = Self::default();
        for op in ops {
            if let Action::DeleteRange { end } = op.action {
                let range = KeyRange { start: op.key.to_vec(), end: end.map(Into::into) };
                let end = range.end.clone().map_or(Bound::Unbounded, Bound::Excluded);
                let span = (Bound::Included(range.start.clone()), end);
                edits.keys.extract_if(span, |_, _| true).for_each(drop);
                edits.ranges.push(range);
                continue;
            }
            let earlier = edits.keys.remove(op.key);
            let edit = Edit::of(op, origin, now).and_then(|edit| edit.after(earlier));
            edits.keys.insert(op.key.to_vec(), edit.map_err(|error| in_key(op.key, error))?);
        }
        Ok(edits)
    }

    /// The rows that stand for the edits in a load. `earlier` gives a key's row of an earlier chunk.
    pub fn into_staged<'a>(
        self,
        earlier: impl Fn(&[u8]) -> Option<Version<'a>>,
    ) -> Result<Vec<(Vec<u8>, StagedRow)>> {
        let stage = |(key, edit): (Vec<u8>, Edit)| {
            let earlier = earlier(&key).filter(|_| !edit.stands_alone());
            let edit = edit.after(earlier.as_ref().map(Edit::from_staged).transpose()?);
            let row = match edit.map_err(|error| in_key(&key, error))? {
                Edit::Plain(change) => StagedRow(change, None),
                Edit::Join(join) => StagedRow(Change::delete(), StagedNote(Some(join)).encode()),
            };
            Ok((key, row))
        };
        self.keys.into_iter().map(stage).collect()
    }
}

/// An edit, as a load keeps it until it is published.
pub struct StagedRow(Change, Option<Vec<u8>>);

impl StagedRow {
    pub fn version<'a>(&'a self, id: VersionId, key: &'a [u8]) -> Version<'a> {
        Version { note: self.1.as_deref().map(Into::into), ..self.0.version(id, key) }
    }
}

impl Edit {
    fn of(op: &Op<'_>, origin: Option<&str>, now: Timestamp) -> Result<Self> {
        let json = match op.action {
            _ if op.is_plain() => return Ok(Self::Plain(Change::plain(op, now))),
            Action::Crdt { op: json, .. } if op.if_version.is_none() => json,
            _ => return Err(not_copyable()),
        };
        let (asked, life) = CrdtOp::parse(json)?.without_life();
        let is_resync = matches!(asked, CrdtOp::Resync(_));
        let origin = match asked {
            CrdtOp::Delta(_) | CrdtOp::Resync(_) => "",
            _ => origin.ok_or_else(not_copyable)?,
        };
        let (given, expires_at) = (asked.into_delta(None, origin)?, op.expiry().resolve(now));
        Ok(Self::Join(Join { given, is_resync, life, expires_at, restarts: false }))
    }

    pub fn from_staged(row: &Version<'_>) -> Result<Self> {
        Ok(match StagedNote::decode(row.note.as_deref())? {
            StagedNote(Some(join)) => Self::Join(join),
            StagedNote(None) => Self::Plain(Change::of(row, true)?),
        })
    }

    /// Whether it makes no difference what its commit did to the key before it.
    pub fn stands_alone(&self) -> bool {
        !matches!(self, Self::Join(Join { restarts: false, .. }))
    }

    /// With what its commit did to the key before it.
    pub fn after(self, earlier: Option<Self>) -> Result<Self> {
        Ok(match (earlier, self) {
            (Some(Self::Plain(_)), Self::Join(join)) => Self::Join(Join { restarts: true, ..join }),
            (Some(Self::Join(mut whole)), Self::Join(later)) if !later.restarts => {
                if whole.life != later.life {
                    let why = "a commit cannot change two lives of one counter or set";
                    return Err(ErrorCode::InvalidArgument.with(why));
                }
                whole.given.join(&later.given);
                whole.is_resync |= later.is_resync;
                whole.expires_at = later.expires_at.or(whole.expires_at);
                Self::Join(whole)
            }
            (_, edit) => edit,
        })
    }

    pub fn into_loser(self, key: Vec<u8>) -> Loser {
        match self {
            Self::Plain(Change { body, vector, expires_at, .. }) => {
                Loser { key, body, vector, expires_at, crdt: None }
            }
            Self::Join(Join { given, is_resync, expires_at, restarts, .. }) => {
                let (body, delta) = (Some(given.body()), (!is_resync).then(|| given.clone()));
                let crdt = Some(CrdtNote { state: given, delta, restarts, since: None });
                let expires_at = expires_at.unwrap_or(Timestamp::MAX);
                Loser { key, body, vector: None, expires_at, crdt }
            }
        }
    }
}

impl Arrival {
    /// `register` must have its body if the commit range-deletes the key.
    pub(super) fn apply(
        &self,
        mut register: Register,
        edit: Option<&Edit>,
        cover: Cover,
        reader: &FieldReader,
    ) -> Result<Outcome> {
        let (author, had_version) = (&self.author, register.has_version());
        // Nothing of an erased document may come back, not even for the history. A later change to a
        // counter or a set may hold all of it.
        let edit = edit.filter(|_| register.erased() < Some(author.clock));
        let may_lose = register.erased().is_none() || matches!(edit, Some(Edit::Plain(_)));
        let ends_earlier = cover != Cover::Outside || edit.is_some_and(Edit::stands_alone);
        let has_risen = ends_earlier && register.raise_floor(author);
        let (fate, change) = match edit {
            None => (Fate::Repeats, None),
            Some(Edit::Plain(change)) => (register.write(change, author), None),
            Some(Edit::Join(Join { given, is_resync, life, expires_at, restarts })) => {
                let deleted = restarts.then(|| register.write(&Change::delete(), author));
                let joining = Joining { given, life: life.as_ref(), expires_at: *expires_at };
                match register.join(joining, author) {
                    (Fate::Wins, life) => {
                        // The feed must not give the changes of others under this author, who would
                        // take them for an echo.
                        let is_whole = *is_resync && register.holds_only(life, given);
                        (Fate::Wins, Some((life, (!is_whole).then(|| given.clone()))))
                    }
                    (fate, _) => (deleted.filter(|&it| it >= Fate::Wins).unwrap_or(fate), None),
                }
            }
        };
        if fate == Fate::Unknown && !self.was_heard {
            return Err(self.too_old());
        }
        // A range tombstone records the new floor of a key that it leaves empty.
        let has_changed = fate == Fate::Wins
            || has_risen && (register.has_lives() || had_version && cover == Cover::Deleted);
        let is_spared = cover == Cover::Covered && register.has_value();
        let version = (has_changed || is_spared).then(|| -> Result<_> {
            let mut version = register.into_version(author, change, reader)?;
            version.note.is_restated = fate != Fate::Wins && cover == Cover::Covered;
            if let Some(crdt) = &mut version.note.crdt {
                crdt.restarts = has_risen && cover != Cover::Covered;
            }
            Ok(version)
        });
        Ok(Outcome { version: version.transpose()?, has_lost: fate == Fate::Loses && may_lose })
    }

    fn too_old(&self) -> Error {
        let (origin, clock, reaped) = (&self.author.origin, self.author.clock, self.reaped);
        ErrorCode::ReplicationTooOld.with(format!(
            "a delete may have ended what {origin} changed at {clock}, and compaction has \
             forgotten the deletes up to {reaped}"
        ))
    }
}

fn not_copyable() -> Error {
    let why = "a load takes only puts and deletes, without conditions, and a copied commit also \
               range deletes, deltas and whole states";
    ErrorCode::InvalidArgument.with(why)
}
