//! Turns operations that read into plain versions. They see every earlier admitted batch, durable
//! yet or not, and the operations before them in their own.
//!
//! On a core it stops at a cold page or after much work, as a read does.

use std::{borrow::Cow, collections::BTreeSet, ops::Deref};

use esker_index::{Access, HashedKey, Read, Stop, Work};
use esker_model::{
    Action, Author, COMMIT_NOTE_KEY, Condition, CrdtOp, ErrorCode, Filter, KeyRange, Note, Op,
    Timestamp, VersionId, bundle, limits, merge_patch,
};
use esker_nrt::Delta;

use super::{
    batch::in_key,
    draft::{Change, Draft},
    lookups::Lookups,
    partial::{PartFinder, Parts},
    prior::Prior,
    register::Register,
    replica::{Arrival, Copier, Edits},
    set_cache::SetCache,
};
use crate::read::ReadState;

#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub state: &'a ReadState,
    /// On a source clock, the commit that is still open.
    pub waiting: Option<(Timestamp, &'a Draft)>,
    pub looked_up: Option<&'a Lookups>,
    pub commit_ts: Timestamp,
    pub author: &'a Author,
    /// Deletes with clocks up to here may have been forgotten.
    pub reaped: Timestamp,
    pub access: Access,
    pub set_cache: &'a SetCache,
    /// On a source clock, whether later batches may add to the commit.
    pub has_more: bool,
}

/// One run through the operations.
struct Pass<'a> {
    resolver: Resolver<'a>,
    parts: &'a Parts,
    draft: Draft,
    spent: Spent,
}

#[derive(Default)]
struct Spent {
    lookups: usize,
    rows: usize,
    bytes: usize,
}

impl<'a> Deref for Pass<'a> {
    type Target = Resolver<'a>;

    fn deref(&self) -> &Self::Target {
        &self.resolver
    }
}

impl Resolver<'_> {
    /// `arrival` is that of a copy.
    ///
    /// If the filters match more than was listed, the draft has only the keys that `ops` name.
    pub fn resolve(self, ops: &[Op<'_>], arrival: Option<&Arrival>) -> Read<Draft> {
        if arrival.is_some_and(|it| it.author.origin == self.state.origin.id.to_string()) {
            return Ok(Draft::default());
        }
        let run = |parts: &Parts| {
            let pass =
                Pass { resolver: self, parts, draft: Draft::default(), spent: Spent::default() };
            match arrival {
                Some(arrival) => pass.copy(ops, arrival),
                None => pass.write(ops),
            }
        };
        let parts = self.parts(ops, arrival.is_some())?;
        let mut draft = run(&parts)?;
        if parts.finish(&mut draft) { Ok(draft) } else { run(&Parts::default()) }
    }

    /// A partial version rests on the one before it, so its batch must be a commit by itself.
    fn parts(self, ops: &[Op<'_>], is_copy: bool) -> Read<Parts> {
        let Self { state, set_cache: cache, commit_ts, access, .. } = self;
        if self.has_more || self.waiting.is_some() {
            return Ok(Parts::default());
        }
        let is_small = |key: &[u8]| {
            let is_in = |delta: &Delta| delta.winner(HashedKey::new(key), Timestamp::MAX).is_some();
            self.looked_up.is_some_and(|it| it.in_sets.contains_key(key))
                && !state.deltas.iter().any(|delta| is_in(delta))
        };
        PartFinder { state, cache, commit_ts, access }.find(ops, is_copy, is_small)
    }
}

impl<'a> Pass<'a> {
    /// Of a batch that is first written here.
    fn write(mut self, ops: &[Op<'_>]) -> Read<Draft> {
        for (op, expected) in ops.iter().filter_map(|op| Some((op, op.if_version?))) {
            self.check_version(op.key, expected)?;
        }
        let (mut filters, mut bytes) = (0, 0);
        for op in ops {
            match op.action {
                Action::DeleteRange { end } => {
                    self.draft.delete_range(KeyRange {
                        start: op.key.to_vec(),
                        end: end.map(Into::into),
                    });
                }
                Action::DeleteWhere { filter, parameters } => {
                    self.spend(1, filter.len() + parameters.len())?;
                    self.delete_where(&Filter::new(filter).bind_all(parameters)?, filters, ops)?;
                    filters += 1;
                }
                _ => {
                    let change = self.change_key(op).map_err(|stop| match stop {
                        Stop::Failed(error) => Stop::Failed(in_key(op.key, error)),
                        Stop::NeedsHelper => Stop::NeedsHelper,
                    })?;
                    bytes += change.content_bytes();
                    limits::check(
                        "bytes in the documents of a batch",
                        bytes,
                        limits::MAX_FRAME_BYTES,
                    )?;
                    self.draft.put(op.key, change);
                }
            }
        }
        Ok(self.draft)
    }

    /// Of a batch that is a copy.
    fn copy(mut self, ops: &[Op<'_>], arrival: &Arrival) -> Read<Draft> {
        let (state, looked_up) = (self.state, self.looked_up);
        let edits = Edits::of(ops, Some(&arrival.author.origin), self.commit_ts)?;
        let mut deletes = None;
        if !edits.ranges.is_empty() {
            let Lookups { under_ranges, matched_at, .. } = looked_up.ok_or(Stop::NeedsHelper)?;
            let (ranges, under) = under_ranges.clone().expect("the helper was asked");
            let changed = self.logged_after(*matched_at)?.into_iter().map(Into::into);
            deletes = Some((ranges, under.into_iter().chain(changed).collect()));
        }
        let traces = looked_up.and_then(|it| it.traces.as_ref());
        let traces = traces.map(|it| it.brought_up_to(state)).transpose()?;
        let copier = Copier { state, arrival, traces: traces.as_ref() };
        copier.resolve(edits, deletes, |key, with_body| self.prior(key, with_body))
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

    fn change_key(&mut self, op: &Op<'_>) -> Read<Change> {
        let change = match op.action {
            Action::Patch { patch, must_exist, .. } => self.patch(op, patch, must_exist)?,
            Action::Crdt { op: json, .. } => self.change_crdt(op, CrdtOp::parse(json)?)?,
            _ => return Ok(Change::plain(op, self.commit_ts)),
        };
        // A document that is past the limit already can still be changed.
        let reader = &self.resolver.state.reader;
        let excess = |it: &Change| reader.check_terms(it.body.as_deref()?).err();
        if let Some(refusal) = excess(&change)
            && self
                .prior(op.key, true)?
                .is_none_or(|it| !self.shows(&it.change) || excess(&it.change).is_none())
        {
            return Err(refusal.into());
        }
        Ok(change)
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
        let body = match old.body {
            // Vectors alone can be set on any bytes.
            Some(body) if patch == b"{}" && op.vector().is_some() => body,
            body => merge_patch(body.as_deref(), patch)?,
        };
        limits::check("bytes in a body", body.len(), limits::MAX_BODY_BYTES)?;
        op.vector().map_or(Ok(()), |vectors| self.state.reader.check_vectors(vectors, true))?;
        self.state.reader.check(&body, None)?;
        Ok(Change {
            body: Some(body),
            vector: bundle::patch(old.vector, op.vector()),
            expires_at: op.expiry().resolve(self.commit_ts).unwrap_or(old.expires_at),
            note: Note::default(),
        })
    }

    fn change_crdt(&mut self, op: &Op<'_>, asked: CrdtOp) -> Read<Change> {
        let (mut prior, now) = (self.prior(op.key, false)?, self.commit_ts);
        // What this commit has written and does not show, it has in effect deleted.
        let mut restarts = false;
        if let Some(ours) = prior.as_mut().filter(|it| it.commit_ts == now) {
            if !self.shows(&ours.change) {
                restarts = ours.change.note.crdt.is_some();
                ours.change = Change::delete();
            }
            ours.change.note.author = Some(self.author.clone());
        }
        let register = Register::of(self.state, op.key, prior, self.reaped);
        let (expires_at, reader) = (op.expiry().resolve(now), &self.state.reader);
        let mut change = register.change_crdt(asked, expires_at, (self.author, now), reader)?;
        change.note.crdt.iter_mut().for_each(|crdt| crdt.restarts = restarts);
        Ok(change)
    }

    /// The helper looked at an earlier snapshot. What has changed since is judged row by row.
    fn delete_where(&mut self, filter: &Filter, index: usize, ops: &[Op<'_>]) -> Read<()> {
        let Lookups { matched, matched_at, .. } = self.looked_up.ok_or(Stop::NeedsHelper)?;
        let (state, reader) = (self.state, &self.resolver.state.reader);
        let condition = Condition::new(filter, reader)?;
        let (matched, mut changed) = match matched {
            Some(matched) => (&matched[index][..], self.logged_after(*matched_at)?),
            None if self.access == Access::Core => return Err(Stop::NeedsHelper),
            None => {
                (&[][..], ops.iter().filter(|op| op.has_key()).map(|op| op.key.into()).collect())
            }
        };
        self.spend(matched.len() + self.waiting.map_or(0, |it| it.1.keys().len()), 0)?;
        let drafts = || self.waiting.map(|it| it.1).into_iter().chain([&self.draft]);
        changed.extend(drafts().flat_map(Draft::keys).map(Cow::from));
        let changed: BTreeSet<Vec<u8>> = changed.into_iter().map(Into::into).collect();
        let stands = |key: &&Vec<u8>| {
            !changed.contains(*key)
                && !state.range_hides(key, *matched_at, Timestamp::MAX)
                && !drafts().any(|draft| draft.range_hides(key))
        };
        let unexpired = matched.iter().filter(|it| self.commit_ts < it.1).map(|it| &it.0);
        let mut doomed: Vec<_> = unexpired.filter(stands).collect();
        for key in &changed {
            if let Some(Prior { change, .. }) = self.prior(key, true)?
                && let Some(body) = change.body.as_deref().filter(|_| self.shows(&change))
                && condition.holds_for(reader, key, body, change.vector.as_deref())
            {
                doomed.push(key);
            }
        }
        *self.draft.matched.get_or_insert(0) += doomed.len() as u64;
        doomed.into_iter().for_each(|key| self.draft.put(key, Change::delete()));
        Ok(())
    }

    /// The keys of the later versions, which must all be in the deltas.
    fn logged_after(&mut self, at: Timestamp) -> Read<Vec<Cow<'a, [u8]>>> {
        let logged = self.state.deltas.iter().flat_map(move |it| it.log_from(VersionId::after(at)));
        let keys = logged.map(|version| version.key).filter(|key| *key != COMMIT_NOTE_KEY);
        keys.map(|key| self.spend(1, 0).map(|()| key)).collect()
    }

    /// The key's newest version, as a delete if a range tombstone lies over it.
    fn prior(&mut self, key: &[u8], with_body: bool) -> Read<Option<Prior>> {
        let prior = self.find_prior(key, with_body)?;
        self.spend(1, prior.as_ref().map_or(0, |prior| prior.bytes))?;
        Ok(prior)
    }

    fn find_prior(&mut self, key: &[u8], with_body: bool) -> Read<Option<Prior>> {
        let access = self.access;
        let allow = |bytes| access.allow(Work::ResolvedRows { count: 1, bytes });
        for (commit_ts, draft) in [(self.commit_ts, &self.draft)].into_iter().chain(self.waiting) {
            if let Some(change) = draft.get(key) {
                allow(change.content_bytes())?;
                return Ok(Some(Prior::new(commit_ts, change.into_owned())));
            }
        }
        if let Some(prior) = self.parts.prior(key) {
            return Ok(Some(prior.clone()));
        }
        let mut deltas = self.state.deltas.iter().rev();
        let prior = match deltas.find_map(|it| it.winner(HashedKey::new(key), Timestamp::MAX)) {
            Some(found) => Prior::of(self.state, &found, with_body, access)?,
            None => match self.looked_up.and_then(|looked_up| looked_up.in_sets.get(key)) {
                Some(found) => {
                    found.as_ref().map(|it| allow(it.bytes).map(|()| it.clone())).transpose()?
                }
                None => {
                    self.spent.lookups += 1;
                    access.allow(Work::KeysBeforeWrite(self.spent.lookups))?;
                    Prior::in_sets(self.state, key, with_body, access)?
                }
            },
        };
        Ok(prior.map(|prior| prior.under_range_tombstones(self.state, key)))
    }

    fn spend(&mut self, rows: usize, bytes: usize) -> Read<()> {
        self.spent.rows += rows;
        self.spent.bytes += bytes;
        self.access.allow(Work::ResolvedRows { count: self.spent.rows, bytes: self.spent.bytes })
    }

    fn shows(&self, change: &Change) -> bool {
        change.body.is_some() && self.commit_ts < change.expires_at
    }
}
