//! One page of the change feed.

use esker_index::{Columns, FIRST_BULK_POSITION, HashedKey, Read, Work};
use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, Change, ChangePage, ChangeQuery, Commit, CommitNote,
    CrdtNote, CrdtOp, KeyRange, Life, Lives, Note, Timestamp, Version, VersionId, limits,
};

use super::{Log, scoped};
use crate::{
    read::{KeyForm, Token, range_hash, too_old},
    scope::Scope,
};

/// A page ends with the commit that takes it past this.
const PAGE_BYTES: usize = 1 << 20;
// A commit is split past these. A piece still fits in a batch.
const PIECE_BYTES: usize = 8 << 20;
const PIECE_VERSIONS: usize = limits::MAX_BATCH_OPS / 4;

pub fn query_hash(query: &ChangeQuery) -> u64 {
    range_hash("changes", &query.range)
}

/// Where a page begins.
#[derive(Clone, Copy)]
pub struct Next {
    pub version: VersionId,
    /// The erasures before this one have been given, if they lie ahead of that version.
    erasure: u32,
}

impl From<VersionId> for Next {
    fn from(version: VersionId) -> Self {
        Self { version, erasure: 0 }
    }
}

impl Next {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (version, rest) = bytes.split_first_chunk::<12>()?;
        let erasure = rest.try_into().map_or(0, u32::from_be_bytes);
        Some(Self { version: VersionId::from_bytes(version)?, erasure })
    }

    fn encode(self) -> Vec<u8> {
        let erasure = (self.erasure > 0).then(|| self.erasure.to_be_bytes());
        self.version.to_bytes().into_iter().chain(erasure.into_iter().flatten()).collect()
    }
}

/// An erasure ends its page, as a commit of its own. It has the timestamp of the commit before it,
/// since the next may be taken. A reader that resumes there gets it again, and so misses nothing.
pub fn page(log: Log<'_>, query: &ChangeQuery, start: Next) -> Read<ChangePage> {
    let (state, first) = (log.state, start.version);
    if first.whole_before() < state.horizon {
        return Err(too_old(first.whole_before(), state.horizon).into());
    }
    let scope = Scope::new(query.scope.as_deref(), &state.reader)?;
    let ahead = first.commit_ts.max(Timestamp(1))..log.through;
    let mut erasures = (1..).zip(state.erasures.all()).skip(start.erasure as usize);
    let erasure = erasures
        .find(|it| ahead.contains(&it.1.through) && state.erasures.form() == KeyForm::Plain)
        // Nothing is left that tells whose an erasure's keys were.
        .filter(|_| scope.is_none());
    let through = erasure.map_or(log.through, |it| it.1.through);

    let (mut commits, version) =
        read_commits(Log { through, ..log }, query, scope.as_ref(), first)?;
    let mut next = Next { version, ..start };
    if let Some((number, erasure)) = erasure.filter(|_| version == VersionId::after(through)) {
        log.access.allow(Work::LoggedVersions(erasure.ranges.len()))?;
        let ranges = erasure.ranges.iter().map(|it| it.clone().intersection(query.range.clone()));
        let changes = Vec::from_iter(ranges.filter(|it| !it.is_empty()).map(Change::Erase));
        let (author, attribution) = (erasure.author.clone(), erasure.attribution.clone());
        let commit = Commit { commit_ts: through, author, attribution, changes, more: false };
        commits.extend(Some(commit).filter(|it| !it.changes.is_empty()));
        next.erasure = number;
    }
    let through = version.whole_before();
    let token = Token { snapshot: through, query: query_hash(query), position: &next.encode() };
    Ok(ChangePage {
        snapshot: log.through,
        through,
        commits,
        continuation: token.encode(state.origin),
    })
}

/// Gives the version that follows them, too.
fn read_commits(
    log: Log<'_>,
    query: &ChangeQuery,
    scope: Option<&Scope<'_>>,
    first: VersionId,
) -> Read<(Vec<Commit>, VersionId)> {
    // It looks each key up twice, and parses both bodies.
    scope.iter().try_for_each(|_| log.access.allow(Work::Unbounded))?;
    let mut commits: Vec<Commit> = Vec::new();
    let (mut versions, mut bytes, mut last_ts) = (0, 0, first.commit_ts);
    let mut next = VersionId::after(log.through).max(first);
    log.walk(first, |version| {
        let commit_ts = version.id.commit_ts;
        if commit_ts > last_ts && (versions >= query.limit || bytes >= PAGE_BYTES) {
            next = VersionId::after(last_ts);
            return Ok(false);
        }
        if versions >= PIECE_VERSIONS || bytes >= PIECE_BYTES {
            next = version.id;
            commits.last_mut().into_iter().for_each(|it| it.more = it.commit_ts == commit_ts);
            return Ok(false);
        }
        (versions, last_ts) = (versions + 1, commit_ts);
        bytes += version.key.len() + version.content_bytes();
        log.access.allow(Work::LoggedVersions(versions))?;
        log.access.allow(Work::Bytes(bytes))?;

        let (author, mut changes) = changes_of(log, &version, &query.range)?;
        if let Some(scope) = scope {
            changes = scoped::changes(log, scope, &version, changes)?;
        }
        match commits.last_mut() {
            Some(commit) if commit.commit_ts == commit_ts => commit.changes.extend(changes),
            // The rest of a split commit is given even if it is empty, so that it is seen to end.
            None if version.id == first && first.position > 0 => {
                commits.push(commit(log, &version, author, changes)?)
            }
            _ if changes.is_empty() => {}
            _ => commits.push(commit(log, &version, author, changes)?),
        }
        Ok(true)
    })?;
    // One that is only seen to end may be all of other people's keys.
    commits
        .iter_mut()
        .filter(|it| it.changes.is_empty())
        .for_each(|it| it.attribution = Default::default());
    Ok((commits, next))
}

fn commit(
    log: Log<'_>,
    first: &Version<'_>,
    author: Option<Author>,
    changes: Vec<Change>,
) -> Read<Commit> {
    let (state, commit_ts) = (log.state, first.id.commit_ts);
    let author = match author {
        None => state.chain().author_of_load(first.id, log.access)?,
        named => named,
    };
    let author = author.unwrap_or_else(|| state.own_author(commit_ts));
    let attribution = state.attribution(commit_ts, log.access)?;
    Ok(Commit { commit_ts, author, attribution, changes, more: false })
}

/// Losers have changed nothing, and so are left out.
fn changes_of(
    log: Log<'_>,
    version: &Version<'_>,
    range: &KeyRange,
) -> Read<(Option<Author>, Vec<Change>)> {
    let (state, key, VersionId { commit_ts, position }) = (log.state, &*version.key, version.id);
    if key == COMMIT_NOTE_KEY {
        let CommitNote { deleted_ranges, author, .. } =
            CommitNote::decode(version.note.as_deref())?;
        let ranges = deleted_ranges
            .into_iter()
            .map(|deleted_ranges| deleted_ranges.intersection(range.clone()));
        return Ok((author, ranges.filter(|it| !it.is_empty()).map(Change::DeleteRange).collect()));
    }
    let Note { author, crdt, is_restated, lives, .. } = Note::decode(version.note.as_deref())?;
    let is_covered = || state.range_hides(key, commit_ts.previous(), commit_ts);
    // Only a copied load has rows with authors, and only that is amended.
    let is_amended = || -> Read<bool> {
        Ok(position >= FIRST_BULK_POSITION
            && author.is_some()
            && (state.winner(HashedKey::new(key), commit_ts, Columns::Body, log.access)?)
                .is_some_and(|last| last.id > version.id))
    };
    if !range.contains(key) || is_restated && !is_covered() || is_amended()? {
        return Ok((author, Vec::new()));
    }
    let Some(CrdtNote { state: whole, delta, restarts, .. }) = crdt else {
        return Ok((author, vec![Change::of(key.to_vec(), version)]));
    };
    let life = lives.and_then(|lives| match *lives {
        Lives::One { birth, expiry, .. } => Some(Life { birth, state: whole.clone(), expiry }),
        Lives::Several { lives, changed, .. } => lives.into_iter().nth(changed),
    });
    let (whole, birth, expires_at) = match life {
        None => (whole, None, version.expiry()),
        Some(Life { birth, state: whole, expiry }) => {
            let own = author.clone().unwrap_or_else(|| state.own_author(commit_ts));
            // A change that names no life begins one, after any delete of its own commit.
            let is_implied = birth.by == own
                && birth.after.as_ref().is_none_or(|it| *it == own && (restarts || is_covered()));
            let expires_at = expiry.filter(|(by, _)| *by == own || birth.by > own).map(|it| it.1);
            (whole, (!is_implied).then_some(birth), expires_at)
        }
    };
    let op = delta.map_or(CrdtOp::Resync(whole), CrdtOp::Delta).with_life(birth).to_json();
    let restart = restarts.then(|| Change::Delete { key: key.to_vec() });
    let change = Change::Crdt { key: key.to_vec(), op, expires_at };
    Ok((author, restart.into_iter().chain([change]).collect()))
}
