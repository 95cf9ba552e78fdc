//! The erasures of a collection: the one thing that changes a snapshot.
//!
//! An erasure is recorded once all that it removes is in published sets. It is *pending* until those
//! have been written anew, and every read passes over its versions meanwhile. The record stays for
//! good, so that neither a late copy nor a restore brings them back. It has nothing of the documents,
//! and has their keys in plain only for as long as the feed may give them.

use std::collections::BTreeMap;

use esker_index::{Erased, RangeTombstone, RangeTombstones};
use esker_model::{Attribution, Author, Clock, KeyRange, Timestamp, VersionId, ViewDefinition};
use serde::{Deserialize, Serialize};

use super::key_hashes::{HashIndex, KeyHashes};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Erasure {
    /// The same in every collection that it reaches, and in each part of a large one.
    pub id: u64,
    /// By the wall clock, but always after the one before it.
    pub when: Timestamp,
    pub attribution: Attribution,
    /// How many it has found. `None` in all parts but the first.
    pub keys: Option<u64>,
    /// It comes between this commit and the next.
    pub through: Timestamp,
    /// A copy whose clock is not later than this one's comes too late.
    pub author: Author,
    pub ranges: Vec<KeyRange>,
    /// In the place of the ranges that held one key each.
    pub hashed: KeyHashes,
    /// If it was copied: the keys that later authors have written, each with its first commit that stays.
    pub spared: BTreeMap<Vec<u8>, Timestamp>,
}

/// How the key of a row leads to the key that an erasure names.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyForm {
    #[default]
    Plain,
    /// A value, a tab, and the key.
    Rekeyed,
    /// The key's length, the key, and a place that ends with a version's id.
    History,
}

#[derive(Default)]
pub struct Erasures {
    all: Vec<Erasure>,
    /// Of the first so many, nothing is left in any set.
    purged: usize,
    form: KeyForm,
    /// Their ranges, each at the number of its erasure, counted from one.
    by_key: RangeTombstones,
    by_hash: HashIndex,
    /// The earliest place of one that has a single key in plain.
    oldest_in_plain: Option<Timestamp>,
    /// Where the rows of the pending ones are.
    pending_rows: Vec<KeyRange>,
}

impl Erasure {
    /// For a copy of the collection that ends at `end`.
    pub fn rewind(&mut self, end: Timestamp, clock: Clock) {
        self.through = self.through.min(end);
        if clock == Clock::Source {
            self.author.clock = self.author.clock.min(end);
        }
    }

    /// Whether it names just the keys that `copy` does, which has them in plain.
    pub fn has_keys_of(&self, copy: &Self) -> bool {
        let mut copy = copy.clone();
        if !self.hashed.is_empty() {
            copy.hash_keys(self.hashed.salt);
        }
        (&self.ranges, &self.hashed) == (&copy.ranges, &copy.hashed)
    }

    fn has_keys_in_plain(&self) -> bool {
        self.ranges.iter().any(|range| range.as_key().is_some())
    }

    fn hash_keys(&mut self, salt: u64) {
        self.hashed = KeyHashes::new(salt, self.ranges.iter().filter_map(KeyRange::as_key));
        self.ranges.retain(|range| range.as_key().is_none());
    }
}

impl KeyForm {
    pub fn of(view: &ViewDefinition) -> Self {
        match (view.history, &view.key) {
            (true, _) => Self::History,
            (_, Some(_)) => Self::Rekeyed,
            _ => Self::Plain,
        }
    }

    /// The key and the commit of the version that a row stands for.
    fn subject(self, row: &[u8], commit_ts: Timestamp) -> Option<(&[u8], Timestamp)> {
        match self {
            Self::Plain => Some((row, commit_ts)),
            Self::Rekeyed => Some((&row[row.iter().position(|&it| it == b'\t')? + 1..], commit_ts)),
            Self::History => {
                let (length, rest) = row.split_first_chunk()?;
                let (key, place) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
                Some((key, VersionId::from_bytes(place.last_chunk::<12>()?)?.commit_ts))
            }
        }
    }

    /// `None` if they may be anywhere.
    fn rows_of(self, range: &KeyRange) -> Option<KeyRange> {
        match self {
            Self::Plain => Some(range.clone()),
            Self::Rekeyed => None,
            Self::History => range
                .as_key()
                .map(|key| KeyRange::prefix([&(key.len() as u16).to_be_bytes(), key].concat())),
        }
    }
}

impl Erasures {
    pub fn new(all: Vec<Erasure>, purged: usize, form: KeyForm) -> Self {
        let numbered = (1..).zip(&all).flat_map(|(number, erasure)| {
            let at = Timestamp(number);
            erasure.ranges.iter().map(move |range| RangeTombstone {
                at,
                range: range.clone(),
                author: None,
            })
        });
        let mut by_key = RangeTombstones::default();
        by_key.add(numbered.collect());
        let rows =
            all.iter().skip(purged).flat_map(|it| &it.ranges).map(|range| form.rows_of(range));
        // A restore makes old ones pending again, and a hash does not say where its key is.
        let are_known = all.iter().skip(purged).all(|it| it.hashed.is_empty());
        let rows = rows.collect::<Option<_>>().filter(|_| are_known);
        Self {
            by_hash: HashIndex::new(all.iter().map(|it| &it.hashed)),
            oldest_in_plain: all
                .iter()
                .filter(|it| it.has_keys_in_plain())
                .map(|it| it.through)
                .min(),
            pending_rows: rows.unwrap_or_else(|| vec![KeyRange::all()]),
            all,
            purged,
            form,
            by_key,
        }
    }

    #[inline]
    pub fn has_keys_to_hash(&self, horizon: Timestamp) -> bool {
        self.oldest_in_plain.is_some_and(|through| is_past_feed(through, horizon))
    }

    /// `salt` is for the first that are hashed. Later ones take theirs.
    pub fn with_keys_hashed(&self, horizon: Timestamp, salt: u64) -> Self {
        let salt =
            self.all.iter().rfind(|it| !it.hashed.is_empty()).map_or(salt, |it| it.hashed.salt);
        let mut all = self.all.clone();
        let due =
            all.iter_mut().filter(|it| is_past_feed(it.through, horizon) && it.has_keys_in_plain());
        due.for_each(|erasure| erasure.hash_keys(salt));
        Self::new(all, self.purged, self.form)
    }

    /// Oldest first.
    #[inline]
    pub fn all(&self) -> &[Erasure] {
        &self.all
    }

    pub fn form(&self) -> KeyForm {
        self.form
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.purged < self.all.len()
    }

    #[inline]
    pub fn pending(&self) -> Option<&dyn Erased> {
        self.is_pending().then_some(self)
    }

    /// Whether a pending one removes the version.
    #[inline]
    pub fn hides(&self, key: &[u8], commit_ts: Timestamp) -> bool {
        self.is_pending() && self.covers(key, commit_ts)
    }

    /// The latest author among all that have removed the key.
    #[inline]
    pub fn floor(&self, key: &[u8]) -> Option<Author> {
        if self.all.is_empty() {
            return None;
        }
        self.over(key, 0).map(|it| &it.author).max().cloned()
    }

    /// Those after the first so many that name the key.
    fn over(&self, key: &[u8], skipped: usize) -> impl Iterator<Item = &Erasure> {
        let found = self.by_key.over(key, Timestamp(skipped as u64));
        let hashed = self.by_hash.find(key).filter(move |&place| place >= skipped);
        found.into_iter().map(|it| it.at.0 as usize - 1).chain(hashed).map(|place| &self.all[place])
    }
}

/// One that a collection has only taken over, at zero, was never in its feed.
fn is_past_feed(through: Timestamp, horizon: Timestamp) -> bool {
    through < horizon || through == Timestamp::ZERO
}

impl Erased for Erasures {
    fn ranges(&self) -> &[KeyRange] {
        &self.pending_rows
    }

    fn covers(&self, row: &[u8], commit_ts: Timestamp) -> bool {
        self.form.subject(row, commit_ts).is_some_and(|(key, at)| {
            let is_spared = |it: &Erasure| it.spared.get(key).is_some_and(|&first| at >= first);
            self.over(key, self.purged).any(|it| commit_ts <= it.through && !is_spared(it))
        })
    }
}
