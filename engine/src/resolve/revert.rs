//! The versions that take keys back to an earlier snapshot.

use esker_index::{Access, Read, visibility};
use esker_model::{
    Annotation, Author, Condition, CrdtNote, ErrorCode, KeyRange, Note, Result, Revert,
    RevertReport, Timestamp, Version, pace::give_way,
};

use super::{batch::in_key, sets::Rows};
use crate::{
    log::{
        Log,
        diff::{Comparison, have_same_content},
    },
    read::{ReadState, too_old},
};

/// A refusal names so many keys.
const NAMED_KEYS: usize = 10;

pub struct Reversal {
    /// No read may share it, since it may be read above the frontier.
    state: ReadState,
    /// The keys that differ between these two go back to the first.
    span: [Timestamp; 2],
    range: KeyRange,
    condition: Option<Condition>,
    /// The commit to be.
    now: Timestamp,
    author: Author,
}

impl Reversal {
    /// `span` is of the commits to undo, and ends at `now` if that is all of them.
    pub fn new(
        state: ReadState,
        request: &Revert,
        span: [Timestamp; 2],
        now: Timestamp,
        author: Author,
    ) -> Result<Self> {
        if span[0] < state.horizon {
            return Err(too_old(span[0], state.horizon));
        }
        request.range.check_limits()?;
        let condition =
            request.filter.as_ref().map(|it| Condition::new(it, &state.reader)).transpose()?;
        Ok(Self { state, span, range: request.range.clone(), condition, now, author })
    }

    pub fn state(&self) -> &ReadState {
        &self.state
    }

    /// What it would do, or why it may not. For helper threads.
    pub fn count(&self) -> Read<RevertReport> {
        let (mut report, mut conflicts, mut named) = (RevertReport::default(), 0, Vec::new());
        self.walk(&[], |key, step| {
            match step {
                Step::Conflict => {
                    conflicts += 1;
                    named.extend(
                        (conflicts <= NAMED_KEYS)
                            .then(|| format!("{:?}", String::from_utf8_lossy(key))),
                    );
                }
                Step::Put(version) => {
                    let fits =
                        self.state.reader.check(version.body.as_deref().unwrap_or_default(), None);
                    fits.map_err(|error| {
                        in_key(key, error).context("a document no longer fits the schema")
                    })?;
                    report.puts += 1;
                }
                Step::Delete { has_expired, is_needed } => {
                    report.expired += u64::from(has_expired);
                    report.deletes += u64::from(is_needed);
                }
            }
            Ok(true)
        })?;
        if conflicts == 0 {
            return Ok(report);
        }
        let more = if conflicts > NAMED_KEYS { ", ..." } else { "" };
        let why = format!(
            "later commits have changed {conflicts} of its keys: {}{more}",
            named.join(", ")
        );
        Err(ErrorCode::VersionConflict.with(why).into())
    }

    /// For a [`SetWriter`](super::SetWriter), once it has been counted.
    pub fn fill(&self, start: &[u8], rows: &mut Rows) -> Read<Option<Vec<u8>>> {
        let mut next = None;
        self.walk(start, |key, step| {
            match step {
                _ if rows.is_full() => next = Some(key.to_vec()),
                Step::Put(version) => rows.push_version(Version {
                    note: self.note_of(&version)?.map(Into::into),
                    ..version
                }),
                Step::Delete { is_needed: true, .. } => {
                    rows.push_version(Version::tombstone(rows.next_id(), key))
                }
                Step::Delete { .. } | Step::Conflict => {}
            }
            Ok(next.is_none())
        })?;
        Ok(next)
    }

    fn walk(&self, start: &[u8], mut visit: impl FnMut(&[u8], Step<'_>) -> Read<bool>) -> Read<()> {
        let log = Log { state: &self.state, through: self.now, access: Access::Helper };
        let comparison = Comparison {
            log,
            snapshots: self.span,
            condition: self.condition.as_ref(),
            scope: None,
        };
        let range = self.range.clone().intersection(KeyRange { start: start.to_vec(), end: None });
        let is_unexpired = |it: &Version<'_>| visibility::is_unexpired_put(it, self.now);
        comparison.walk(&range, |key, [before, after]| {
            give_way();
            if are_same(&before, &after) {
                return Ok(true);
            }
            let after = after.filter(is_unexpired);
            if self.span[1] < self.now && !are_same(&after, &comparison.document(key, self.now)?) {
                return visit(key, Step::Conflict);
            }
            match before {
                Some(version) if is_unexpired(&version) => visit(key, Step::Put(version)),
                gone => visit(
                    key,
                    Step::Delete { has_expired: gone.is_some(), is_needed: after.is_some() },
                ),
            }
        })
    }

    /// A counter or a set starts a new life, so that a replica does not add it to what it has.
    fn note_of(&self, version: &Version<'_>) -> Result<Option<Vec<u8>>> {
        let since = Some(self.author.clone());
        let crdt = self.state.crdt_state(version)?.map(|state| CrdtNote {
            state,
            delta: None,
            restarts: true,
            since,
        });
        Ok(Note { crdt, ..Note::default() }.encode())
    }
}

enum Step<'a> {
    Put(Version<'a>),
    Delete {
        has_expired: bool,
        is_needed: bool,
    },
    /// A later commit has changed the key.
    Conflict,
}

fn are_same(a: &Option<Version<'_>>, b: &Option<Version<'_>>) -> bool {
    have_same_content(a, b)
        && a.as_ref().map(|it| it.expires_at) == b.as_ref().map(|it| it.expires_at)
}
