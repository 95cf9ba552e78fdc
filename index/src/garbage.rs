//! What compaction may drop: whatever no snapshot at or above the horizon can see.
//!
//! | A version at or below the horizon that is | is                                              |
//! |-------------------------------------------|-------------------------------------------------|
//! | a put, superseded or deleted at horizon | dropped                                         |
//! | a put, expired at the horizon             | made a tombstone, and then treated as one       |
//! | a tombstone                               | dropped, after its grace period, when no set    |
//! |                                           | older than the merge holds its key              |
//! | a commit note                             | the same, for the keys in its ranges, and once  |
//! |                                           | no row is left of a load whose author it names  |
//!
//! But a put stays while its key's winner at the horizon is a partial version that rests on it.
//! A partial version has no body to lose, and is never made a tombstone.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use esker_model::{Annotation, COMMIT_NOTE_KEY, CommitNote, Note, Timestamp};
use fixedbitset::FixedBitSet;

use crate::{
    Access, Chain, Columns, Documents, ExtentSet, HashedKey, RangeTombstone, Read, Run, Source,
    visibility::has_happened,
};

/// About what a version takes beside its content, where there are no search indexes.
const RECORD_BYTES: u64 = 24;

#[derive(Clone, Copy)]
pub struct Sweep {
    pub horizon: Timestamp,
    /// Tombstones up to here have had their grace period.
    pub graced: Timestamp,
}

/// The garbage of one set, by ordinal.
#[derive(Default)]
pub struct Garbage {
    pub(crate) dropped: FixedBitSet,
    /// Expired puts that must stay, as tombstones.
    pub(crate) emptied: FixedBitSet,
    /// Commit notes that stay with other bytes.
    pub(crate) rewritten: BTreeMap<u32, Vec<u8>>,
    /// The numbers of the row files that must not be passed on. `Some` only for an erasure, which
    /// also encodes all vectors anew, since their codes are relative to means of them.
    pub(crate) tainted: Option<BTreeSet<u32>>,
    /// An estimate, which is zero only if there is no garbage.
    pub bytes: u64,
    /// The latest author's clock among the deletes that are forgotten.
    pub reaped: Timestamp,
    /// Where the window is cut short, if it is.
    pub(crate) end: Option<Timestamp>,
}

impl Garbage {
    /// All that `set` has above `end`. For helper threads.
    pub fn above(set: &ExtentSet, end: Timestamp) -> Read<Self> {
        let mut dropped = set.committed_by(end, Access::Helper)?;
        dropped.toggle_range(..);
        Ok(Self { dropped, end: (end < set.window().last).then_some(end), ..Self::default() })
    }

    /// Every version of the keys that `is_unwanted`. For helper threads.
    pub fn of_keys(set: &ExtentSet, is_unwanted: impl Fn(&[u8]) -> bool) -> Read<Self> {
        let mut dropped = FixedBitSet::with_capacity(set.version_count() as usize);
        for rank in 0..set.key_count() {
            if is_unwanted(&set.key(rank, Access::Helper)?.joined()) {
                set.ordinals(rank, &mut |ordinal| {
                    dropped.insert(ordinal as usize);
                    Ok(())
                })?;
            }
        }
        Ok(Self { dropped, ..Self::default() })
    }

    pub fn is_none(&self) -> bool {
        self.dropped.is_clear() && self.emptied.is_clear() && self.end.is_none()
    }
}

impl Sweep {
    /// The garbage of set `index`, in a merge that starts at set `first_input`. For helper threads.
    pub fn garbage(self, chain: Chain<'_>, index: usize, first_input: usize) -> Read<Garbage> {
        let (set, access) = (&*chain.0[index], Access::Helper);
        if set.window().first > self.horizon {
            return Ok(Garbage {
                bytes: set.dead_bytes() + u64::from(set.is_cut()),
                ..Garbage::default()
            });
        }
        let winners = chain.mask(index, self.horizon, access)?.winners;
        let mut dropped = set.committed_by(self.horizon, access)?;
        let mut emptied = FixedBitSet::with_capacity(dropped.len());
        dropped.difference_with(&winners);

        let older = Chain(&chain.0[..first_input]);
        let mut reaped = self.spare_supports(chain, set, &mut dropped)?;
        let mut may_reap = |ordinal, since| -> Read<bool> {
            let clock = self.reap(set, ordinal, since, older, chain)?;
            reaped = reaped.max(clock.unwrap_or_default());
            Ok(clock.is_some())
        };
        for ordinal in set.tombstones(access)? {
            if dropped.contains(ordinal as usize) {
                let since = set.head(ordinal)?.id.commit_ts;
                dropped.set(ordinal as usize, may_reap(ordinal, since)?);
            }
        }
        for ordinal in set.expired(self.horizon, access)? {
            if winners.contains(ordinal as usize) {
                // Never before its commit, or an older tombstone could outlast it.
                let head = set.head(ordinal)?;
                let since = head.expires_at.max(head.id.commit_ts);
                let is_reaped = may_reap(ordinal, since)?;
                if is_reaped {
                    dropped.insert(ordinal as usize);
                } else if !is_partial(set, ordinal)? {
                    emptied.insert(ordinal as usize);
                }
            }
        }

        // A row in a row file has its share of the set's own file too.
        let share = match set.row_files() {
            [] => RECORD_BYTES,
            _ => set.own_file().length() / u64::from(set.version_count().max(1)),
        };
        let mut bytes =
            set.dead_bytes() + u64::from(set.is_cut()) + share * dropped.count_ones(..) as u64;
        for ordinal in dropped.ones().chain(emptied.ones()) {
            bytes += set.head(ordinal as u32)?.content_bytes.max(1);
        }
        Ok(Garbage { dropped, emptied, bytes, reaped, ..Garbage::default() })
    }

    /// Takes out of `dropped` the puts that partial versions rest on. Those of a set that has expired
    /// go when its grace is over, which forgets the set: gives the latest author's clock among such.
    fn spare_supports(
        self,
        chain: Chain<'_>,
        set: &ExtentSet,
        dropped: &mut FixedBitSet,
    ) -> Read<Timestamp> {
        let (access, mut reaped) = (Access::Helper, Timestamp::ZERO);
        let (mut last_key, mut kept_from) = (Cow::from(COMMIT_NOTE_KEY), Timestamp::MAX);
        for ordinal in dropped.clone().ones() {
            let head = set.head(ordinal as u32)?;
            if !head.has_note || head.is_tombstone {
                continue;
            }
            let key = set.key_at(ordinal as u32, access)?.joined();
            if key != last_key {
                (last_key, kept_from) = (key, Timestamp::MAX);
                let key = HashedKey::new(&last_key);
                if let Some(winner) = chain.winner(key, self.horizon, Columns::Body, access)?
                    && let Some(note) = Note::if_partial(&winner)?
                    && !chain.range_hides(key.bytes, winner.id.commit_ts, self.horizon)
                {
                    let commit_ts = winner.id.commit_ts;
                    let is_over = has_happened(winner.expires_at, self.horizon)
                        && winner.expires_at.max(commit_ts) <= self.graced;
                    match is_over {
                        true => reaped = reaped.max(note.rank().map_or(commit_ts, |it| it.clock)),
                        false => kept_from = note.partial.expect("it is partial").base,
                    }
                }
            }
            dropped.set(ordinal, head.id.commit_ts < kept_from);
        }
        Ok(reaped)
    }

    /// If a version that has hidden its key from `since` may go, gives its author's clock.
    fn reap(
        self,
        set: &ExtentSet,
        ordinal: u32,
        since: Timestamp,
        older: Chain<'_>,
        all: Chain<'_>,
    ) -> Read<Option<Timestamp>> {
        if since > self.graced {
            return Ok(None);
        }
        let version = set.version_at(ordinal, Columns::Body, Access::Helper)?;
        let (note, commit_ts) = (version.note.as_deref(), version.id.commit_ts);
        if version.key != COMMIT_NOTE_KEY {
            if older.locate(HashedKey::new(&version.key), Access::Helper)?.is_some() {
                return Ok(None);
            }
            // Another collection may have changed a CRDT until it expired, so its grace starts then.
            let note = Note::decode(note)?;
            if note.expiry() > Some(self.graced) {
                return Ok(None);
            }
            let author = match note.rank() {
                Some(author) => Some(author.clone()),
                None => all.author_of_load(version.id, Access::Helper)?,
            };
            return Ok(Some(author.map_or(commit_ts, |author| author.clock)));
        }
        let commit_note = CommitNote::decode(note)?;
        // Server time must still lead to the horizon, and to the end of the grace period.
        if commit_note.server_time.is_some() && since >= self.graced.min(self.horizon) {
            return Ok(None);
        }
        if commit_note.author.is_some()
            && commit_note.deleted_ranges.is_empty()
            && all.has_load(commit_ts)?
        {
            return Ok(None);
        }
        for RangeTombstone { range, .. } in RangeTombstone::of(&version)? {
            for set in older.0 {
                if !set.ranks(&range, Access::Helper)?.is_empty() {
                    return Ok(None);
                }
            }
        }
        let clock = commit_note.author.map_or(commit_ts, |author| author.clock);
        Ok(Some(if commit_note.deleted_ranges.is_empty() { Timestamp::ZERO } else { clock }))
    }
}

fn is_partial(set: &ExtentSet, ordinal: u32) -> Read<bool> {
    Ok(set.head(ordinal)?.has_note
        && Note::if_partial(&set.version_at(ordinal, Columns::Body, Access::Helper)?)?.is_some())
}
