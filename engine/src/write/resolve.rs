//! Turns operations that read into plain versions. They see every earlier admitted batch, durable
//! yet or not, and the operations before them in their own.
//!
//! A revision that is copied from elsewhere is judged by its author:
//!
//! | The key's latest author is    | If it has or may have come before | Otherwise             |
//! |-------------------------------|-----------------------------------|-----------------------|
//! | earlier                       | it wins                           | it wins               |
//! | the same, or later            | nothing changes                   | it is kept as a loser |
//! | none, but may have been later | nothing changes                   | `replication-too-old` |
//!
//! A range delete that is later than the revision counts as the key's author, whether or not the key
//! had a version. A copied range delete that comes after later commits of its origin must spare those. So it deletes,
//! one by one, the keys whose authors are earlier.

use std::collections::BTreeSet;

use esker_index::{Access, HashedKey, Read, Stop};
use esker_model::{
    Action, Author, Condition, CrdtNote, CrdtOp, Error, ErrorCode, Filter, KeyRange, Loser,
    MARGIN_KEY, Note, Op, Result, Timestamp, VersionId, limits, merge_patch,
};

use super::{
    batch::in_key,
    draft::{Change, Draft},
    findings::{Findings, Prior},
    traces::Traces,
};
use crate::read::ReadState;

const MAX_CORE_LOOKUPS: usize = 64;

#[derive(Clone, Copy)]
pub struct Copied {
    /// Whether this or a later commit of its origin has come before.
    pub was_heard: bool,
    /// Deletes with clocks up to here may have been forgotten.
    pub reaped: Timestamp,
}

pub struct Resolver<'a> {
    pub state: &'a ReadState,
    /// On a source clock, the commit that is still open.
    pub waiting: Option<(Timestamp, &'a Draft)>,
    pub findings: Option<&'a Findings>,
    pub traces: Option<Traces>,
    pub commit_ts: Timestamp,
    pub author: &'a Author,
    pub copied: Option<Copied>,
    pub draft: Draft,
    pub lookups: usize,
}

enum Standing {
    Wins,
    Loses,
    Repeats,
}

impl Resolver<'_> {
    pub fn resolve(mut self, ops: &[Op<'_>]) -> Read<Draft> {
        for (op, expected) in ops.iter().filter_map(|op| Some((op, op.if_version?))) {
            self.check_version(op.key, expected)?;
        }
        let (mut selections, mut bytes) = (0, 0);
        for op in ops {
            match op.action {
                Action::DeleteRange { end } => {
                    let range = KeyRange { start: op.key.to_vec(), end: end.map(Into::into) };
                    if self.copied.is_some_and(|it| it.was_heard) {
                        self.delete_earlier(&range, selections)?;
                        selections += 1;
                    } else {
                        self.draft.erase(range);
                    }
                }
                Action::DeleteWhere { filter, parameters } => {
                    self.delete_where(&Filter::new(filter).bind_all(parameters)?, selections)?;
                    selections += 1;
                }
                _ => {
                    bytes += self.change_key(op).map_err(|stop| match stop {
                        Stop::Failed(error) => Stop::Failed(in_key(op.key, error)),
                        Stop::NeedsHelper => Stop::NeedsHelper,
                    })?;
                    limits::check(
                        "bytes in the documents of a batch",
                        bytes,
                        limits::MAX_FRAME_BYTES,
                    )?;
                }
            }
        }
        Ok(self.draft)
    }

    /// Judged against the state just before the batch.
    fn check_version(&mut self, key: &[u8], expected: Timestamp) -> Read<()> {
        let visible = self.prior(key, false)?.filter(|prior| self.shows(&prior.change));
        let actual = visible.map_or(Timestamp::ZERO, |prior| prior.commit_ts);
        if actual == expected {
            return Ok(());
        }
        let spell = |version| match version {
            Timestamp::ZERO => "absent".to_owned(),
            _ => format!("at version {version}"),
        };
        let (key, actual, expected) =
            (String::from_utf8_lossy(key), spell(actual), spell(expected));
        let message = format!("key {key:?} is {actual}, and was expected to be {expected}");
        Err(ErrorCode::VersionConflict.with(message).into())
    }

    /// Gives the bytes that it has added.
    fn change_key(&mut self, op: &Op<'_>) -> Read<usize> {
        let (change, standing) = match op.action {
            Action::Patch { patch, must_exist, .. } => {
                (self.patch(op, patch, must_exist)?, Standing::Wins)
            }
            Action::Crdt { op: json, .. } => self.change_crdt(op, CrdtOp::parse(json)?)?,
            _ if self.copied.is_none() || self.draft.get(op.key).is_some() => {
                (Change::plain(op, self.commit_ts), Standing::Wins)
            }
            _ => {
                let prior = self.prior(op.key, false)?;
                let rival = self.rival(op.key, prior.as_ref());
                (Change::plain(op, self.commit_ts), self.standing(op.key, rival)?)
            }
        };
        let bytes = change.content_bytes();
        match standing {
            Standing::Wins => self.draft.put(op.key, change),
            Standing::Loses => {
                let Change { body, vector, expires_at, note: Note { crdt, .. } } = change;
                self.draft.margin.losers.push(Loser {
                    key: op.key.into(),
                    body,
                    vector,
                    expires_at,
                    crdt,
                });
            }
            Standing::Repeats => {}
        }
        Ok(bytes)
    }

    fn patch(&mut self, op: &Op<'_>, patch: &[u8], must_exist: bool) -> Read<Change> {
        let old = self.prior(op.key, true)?.map(|it| it.change).filter(|it| self.shows(it));
        let old = match old {
            Some(Change { note: Note { crdt: Some(crdt), .. }, .. }) => {
                let why = format!("it holds a {}, which cannot be patched", crdt.state.kind());
                return Err(ErrorCode::WrongKind.with(why).into());
            }
            None if must_exist => {
                return Err(ErrorCode::NotFound.with("there is no document to patch").into());
            }
            old => old.unwrap_or_else(Change::delete),
        };
        Ok(Change {
            body: Some(self.checked(merge_patch(old.body.as_deref(), patch)?, op.vector())?),
            vector: op.vector().map(Into::into).or(old.vector),
            expires_at: op.expiry().resolve(self.commit_ts).unwrap_or(old.expires_at),
            note: Note::default(),
        })
    }

    fn change_crdt(&mut self, op: &Op<'_>, asked: CrdtOp) -> Read<(Change, Standing)> {
        let prior = self.prior(op.key, false)?;
        let (rank, eraser) =
            (self.rival(op.key, prior.as_ref()), self.eraser(op.key, prior.as_ref()));
        let old = prior.map(|prior| prior.change).filter(|change| self.shows(change));
        let (is_resync, is_copy) = (matches!(asked, CrdtOp::Resync(_)), self.copied.is_some());
        let old_state = old.as_ref().and_then(|old| old.note.crdt.as_ref()).map(|it| &it.state);
        if old.is_some() && old_state.is_none() && !is_copy {
            return Err(ErrorCode::WrongKind.with("it holds a document, and not a CRDT").into());
        }
        // A copy that meets another kind of value contends with it, as a put would.
        let given = asked.into_delta(old_state.filter(|_| !is_copy), &self.author.origin)?;
        let continued = old.and_then(|old| Some((old.note.crdt?, old.expires_at)));
        let continued = continued.filter(|(crdt, _)| crdt.state.kind() == given.kind());

        let (mut state, mut expires_at, mut since) =
            (given.clone(), Timestamp::MAX, eraser.max(rank.clone()));
        let standing = match continued {
            Some((old, _)) if is_copy && old.since.as_ref().is_some_and(|it| it > self.author) => {
                self.standing(op.key, rank.clone())?
            }
            Some((old, old_expiry)) => {
                state.join(&old.state);
                (expires_at, since) = (old_expiry, old.since);
                let is_forgotten = |it: Copied| it.was_heard && self.author.clock <= it.reaped;
                let repeats = self.copied.is_some_and(|it| state == old.state || is_forgotten(it));
                if repeats { Standing::Repeats } else { Standing::Wins }
            }
            None if !is_copy || self.draft.get(op.key).is_some() => Standing::Wins,
            None => self.standing(op.key, rank.clone())?,
        };
        let change = Change {
            body: Some(self.checked(state.body(), None)?),
            vector: None,
            expires_at: op.expiry().resolve(self.commit_ts).unwrap_or(expires_at),
            note: Note {
                author: None,
                outranked_by: rank.filter(|rank| is_copy && rank > self.author),
                crdt: Some(CrdtNote {
                    state,
                    delta: (!is_resync).then_some(given),
                    restarts: false,
                    since,
                }),
            },
        };
        Ok((change, standing))
    }

    fn delete_where(&mut self, filter: &Filter, index: usize) -> Read<()> {
        Access::Core.defer_if(self.findings.is_none())?;
        let reader = &self.state.reader;
        let condition = Condition::new(filter, reader.schema())?;
        self.delete_matched(index, &KeyRange::all(), |Prior { change, .. }| {
            let body = change.body.as_deref().unwrap_or_default();
            condition.holds_for(reader, body, change.vector.is_some())
        })
    }

    fn delete_earlier(&mut self, range: &KeyRange, index: usize) -> Read<()> {
        if self.traces()?.has_range(range) {
            return Ok(());
        }
        let (state, author) = (self.state, self.author);
        self.delete_matched(index, range, |prior| Ok(prior.rank(state) < *author))
    }

    /// The helper looked at an earlier snapshot. What has changed since is judged row by row.
    fn delete_matched(
        &mut self,
        index: usize,
        range: &KeyRange,
        matches: impl Fn(&Prior) -> Result<bool>,
    ) -> Read<()> {
        let Findings { matched, matched_at, .. } = self.findings.ok_or(Stop::NeedsHelper)?;
        let state = self.state;
        let logged = state.deltas.iter().flat_map(|it| it.log_from(VersionId::after(*matched_at)));
        let drafts = || self.waiting.map(|it| it.1).into_iter().chain([&self.draft]);
        let changed = logged.map(|version| version.key).chain(drafts().flat_map(Draft::keys));
        let changed: BTreeSet<Vec<u8>> = changed
            .filter(|&key| key != MARGIN_KEY && range.contains(key))
            .map(Into::into)
            .collect();
        let stands = |key: &&Vec<u8>| {
            !changed.contains(*key)
                && !state.erases(key, *matched_at, Timestamp::MAX)
                && !drafts().any(|draft| draft.erases(key))
        };
        let unexpired = matched[index].iter().filter(|it| self.commit_ts < it.1).map(|it| &it.0);
        let mut doomed: Vec<_> = unexpired.filter(stands).collect();
        for key in &changed {
            if let Some(prior) = self.prior(key, true)?
                && self.shows(&prior.change)
                && matches(&prior)?
            {
                doomed.push(key);
            }
        }
        if self.copied.is_none() {
            *self.draft.matched.get_or_insert(0) += doomed.len() as u64;
        }
        doomed.into_iter().for_each(|key| self.draft.put(key, Change::delete()));
        Ok(())
    }

    /// The key's newest version, as a delete if a range tombstone lies over it.
    fn prior(&mut self, key: &[u8], with_body: bool) -> Read<Option<Prior>> {
        for (commit_ts, draft) in [(self.commit_ts, &self.draft)].into_iter().chain(self.waiting) {
            if let Some(change) = draft.get(key) {
                return Ok(Some(Prior::new(commit_ts, change.into_owned())));
            }
        }
        let mut deltas = self.state.deltas.iter().rev();
        let prior = match deltas.find_map(|it| it.winner(HashedKey::new(key), Timestamp::MAX)) {
            Some(found) => Some(Prior::new(found.id.commit_ts, Change::of(&found, with_body)?)),
            None => match self.findings.and_then(|findings| findings.in_sets.get(key)) {
                Some(found) => found.clone(),
                None => {
                    self.lookups += 1;
                    Access::Core.defer_if(self.lookups > MAX_CORE_LOOKUPS)?;
                    Prior::in_sets(self.state, key, with_body, Access::Core)?
                }
            },
        };
        Ok(prior.map(|prior| prior.under_erasures(self.state, key)))
    }

    fn shows(&self, change: &Change) -> bool {
        change.body.is_some() && self.commit_ts < change.expires_at
    }

    /// Whom a copy must be later than. A range delete spares the other writes of its own commit.
    fn rival(&self, key: &[u8], prior: Option<&Prior>) -> Option<Author> {
        let eraser = self.eraser(key, prior).filter(|eraser| eraser > self.author);
        eraser.max(prior.map(|prior| self.rank(prior)))
    }

    /// The latest author of a range delete that lies over `prior`.
    fn eraser(&self, key: &[u8], prior: Option<&Prior>) -> Option<Author> {
        match prior {
            Some(prior) => prior.eraser.clone(),
            None => self.state.last_eraser(key, Timestamp::ZERO),
        }
    }

    /// What this batch has written is its author's.
    fn rank(&self, prior: &Prior) -> Author {
        let is_ours = prior.commit_ts == self.commit_ts && prior.change.note.outranked_by.is_none();
        if is_ours { self.author.clone() } else { prior.rank(self.state) }
    }

    fn standing(&self, key: &[u8], rival: Option<Author>) -> Read<Standing> {
        let Some(Copied { was_heard, reaped }) = self.copied else { return Ok(Standing::Wins) };
        match rival {
            Some(rival) if *self.author > rival => Ok(Standing::Wins),
            Some(rival) if *self.author == rival && was_heard => Ok(Standing::Repeats),
            Some(_) if was_heard && !self.traces()?.lacks_key(key) => Ok(Standing::Repeats),
            Some(_) => Ok(Standing::Loses),
            None if self.author.clock > reaped => Ok(Standing::Wins),
            None if was_heard => Ok(Standing::Repeats),
            None => Err(too_old(self.author, reaped).into()),
        }
    }

    fn traces(&self) -> Read<&Traces> {
        self.traces.as_ref().ok_or(Stop::NeedsHelper)
    }

    fn checked(&self, body: Vec<u8>, vector: Option<&[u8]>) -> Result<Vec<u8>> {
        limits::check("bytes in a body", body.len(), limits::MAX_BODY_BYTES)?;
        self.state.reader.check(&body, vector).map(|()| body)
    }
}

fn too_old(Author { clock, origin }: &Author, reaped: Timestamp) -> Error {
    ErrorCode::ReplicationTooOld.with(format!(
        "the revision that {origin} made at {clock} may be older than a delete, and compaction has \
         forgotten the deletes up to {reaped}"
    ))
}
