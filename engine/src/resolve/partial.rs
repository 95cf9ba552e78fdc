//! Changes a large set at a cost that is in proportion to the change.
//!
//! The batch is resolved as if the set had only the members that it touches, and the version that
//! comes of that is stored as a [partial](Partial) one. Once those outweigh their base, or if a batch
//! does more to the key than join a delta, the batch is resolved on the whole set instead.

use std::{collections::BTreeMap, mem};

use esker_index::{Access, Columns, HashedKey, Read, Work};
use esker_model::{
    Action, Birth, Crdt, CrdtNote, CrdtOp, IndexedSet, Lives, Note, ObservedSet, Op, PARTIAL_BODY,
    Partial, Result, Timestamp, Version, limits,
};

use super::{
    draft::{Change, Draft},
    prior::Prior,
    set_cache::SetCache,
};
use crate::read::ReadState;

/// What a partial version weighs beside its members, since each takes a lookup to read.
const VERSION_BYTES: u64 = 1024;

/// The large sets that a batch changes.
#[derive(Default)]
pub struct Parts(BTreeMap<Vec<u8>, Part>);

struct Part {
    /// The key's newest version, with only the members that the batch touches.
    prior: Prior,
    /// As if the batch added nothing to it.
    next: Partial,
}

pub struct PartFinder<'a> {
    pub state: &'a ReadState,
    pub cache: &'a SetCache,
    pub commit_ts: Timestamp,
    pub access: Access,
}

/// Whether a version is partial, or looks like one of a set that is worth changing in parts.
pub fn is_large_set(version: &Version<'_>) -> Result<bool> {
    let is_base = version.note.as_ref().is_some_and(|note| 2 * note.len() as u64 > VERSION_BYTES)
        && version.body.as_deref().is_some_and(|body| body.starts_with(br#"{"set":"#));
    Ok(is_base || Note::if_partial(version)?.is_some())
}

impl PartFinder<'_> {
    /// `is_small` tells of keys that are known not to hold a large set.
    pub fn find(
        &self,
        ops: &[Op<'_>],
        is_copy: bool,
        is_small: impl Fn(&[u8]) -> bool,
    ) -> Read<Parts> {
        let mut by_key = BTreeMap::<&[u8], Vec<CrdtOp>>::new();
        // A delete by filter may test the body of any key that its batch names.
        let needs_bodies = self.state.reader.reads_member("set")
            || ops.iter().any(|op| matches!(op.action, Action::DeleteWhere { .. }));
        for op in ops.iter().filter(|_| !needs_bodies) {
            let Action::Crdt { op: json, .. } = op.action else { continue };
            // One that is not valid is refused later.
            match CrdtOp::parse(json).map(|asked| asked.without_life().0) {
                Ok(CrdtOp::Increment(_) | CrdtOp::Delta(Crdt::Counter(_))) | Err(_) => {}
                Ok(asked) => by_key.entry(op.key).or_default().push(asked),
            }
        }
        let is_small_change = |asked: &CrdtOp| match asked {
            CrdtOp::Add(_) | CrdtOp::Remove(_) => !is_copy,
            asked => matches!(asked, CrdtOp::Delta(_)),
        };
        by_key.retain(|key, asked| asked.iter().all(is_small_change) && !is_small(key));

        let (mut parts, mut spent) = (Parts::default(), (0, 0));
        let mut spend = |bytes| {
            spent = (spent.0 + 1, spent.1 + bytes);
            self.access.allow(Work::ResolvedRows { count: spent.0, bytes: spent.1 })
        };
        for (done, (key, asked)) in by_key.into_iter().enumerate() {
            self.access.allow(Work::LookedUpKeys(done + 1))?;
            parts.0.extend(self.part(key, &asked, &mut spend)?.map(|part| (key.to_vec(), part)));
        }
        Ok(parts)
    }

    fn part(
        &self,
        key: &[u8],
        asked: &[CrdtOp],
        spend: &mut impl FnMut(usize) -> Read<()>,
    ) -> Read<Option<Part>> {
        let Self { state, cache, commit_ts, access } = *self;
        let newest = state.winner(HashedKey::new(key), Timestamp::MAX, Columns::All, access)?;
        let newest = match newest {
            Some(it) if state.shows(&it, commit_ts) && is_large_set(&it)? => it,
            _ => return Ok(None),
        };
        spend(newest.content_bytes())?;
        let mut prior = Prior::as_stored(state, &newest, false, access)?;
        let note = &mut prior.change.note;
        let next = match note.partial.as_deref() {
            Some(it) => Partial { depth: it.depth + 1, ..it.clone() },
            None => first_after(&newest),
        };
        let Some(stored) = one_life(note).and(set_in(note)).map(mem::take) else { return Ok(None) };
        if next.credit_bytes <= VERSION_BYTES {
            return Ok(None);
        }

        let known = cache.version_of(key).filter(|&at| at >= next.base);
        if known.is_none() {
            cache.forget(key, access)?;
        }
        let set = match note.partial {
            _ if known == Some(prior.commit_ts) => cache.take(key).expect("it is there"),
            None => IndexedSet::new(stored),
            Some(_) => {
                let supports = state.supports(&newest, note.clone(), known, access)?;
                let set = supports.expect("it has not expired").state(cache.take(key))?;
                spend(if known.is_none() { set.memory_bytes() / 2 } else { 0 })?;
                set
            }
        };
        let part = set.part(asked, |member| spend(member.len()));
        cache.keep(key, prior.commit_ts, set, access)?;
        *set_in(note).expect("it was a set") = part?;
        (note.partial, prior.bytes) = (None, 0);
        Ok(Some(Part { prior, next }))
    }
}

impl Parts {
    pub fn prior(&self, key: &[u8]) -> Option<&Prior> {
        self.0.get(key).map(|part| &part.prior)
    }

    /// Makes partial versions of what `draft` has for these sets. False if any must be whole.
    pub fn finish(self, draft: &mut Draft) -> bool {
        self.0.into_iter().all(|(key, part)| {
            let is_covered = draft.range_hides(&key);
            match draft.change_mut(&key).filter(|change| change.note.crdt.is_some()) {
                Some(change) => !is_covered && part.finish(change).is_some(),
                None => true,
            }
        })
    }
}

impl Part {
    fn finish(mut self, change: &mut Change) -> Option<()> {
        let (before, note) = (&mut self.prior.change.note, &mut change.note);
        let only_joins =
            matches!(note.crdt, Some(CrdtNote { delta: Some(Crdt::Set(_)), restarts: false, .. }));
        if !only_joins || one_life(note) != one_life(before) {
            return None;
        }
        let (before, after) = (set_in(before)?, mem::take(set_in(note)?));
        let (added, removed) = (after.members_beyond(before), before.members_beyond(&after));
        // The part's body bounds how much the true one grows.
        let body_bytes = change.body.replace(PARTIAL_BODY.into())?.len();
        let weight =
            VERSION_BYTES + (body_bytes + removed.iter().map(String::len).sum::<usize>()) as u64;
        let credit_bytes = self.next.credit_bytes.checked_sub(weight)?;
        note.partial = Some(Partial { credit_bytes, added, removed, ..self.next }.into());
        Some(())
    }
}

/// No partial version may take the body past its limit, since none knows the body's length.
fn first_after(base: &Version<'_>) -> Partial {
    let room = limits::MAX_BODY_BYTES.saturating_sub(base.body.as_ref().map_or(0, |it| it.len()));
    let credit_bytes = base.content_bytes().min(room) as u64;
    Partial {
        base: base.id.commit_ts,
        depth: 1,
        credit_bytes,
        added: Vec::new(),
        removed: Vec::new(),
    }
}

/// Then each version must give the index all members.
fn one_life(note: &Note) -> Option<Birth> {
    if let Lives::One { birth, .. } = note.lives.as_deref()? { Some(birth.clone()) } else { None }
}

fn set_in(note: &mut Note) -> Option<&mut ObservedSet> {
    if let Crdt::Set(set) = &mut note.crdt.as_mut()?.state { Some(set) } else { None }
}
