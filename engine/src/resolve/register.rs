//! What one key holds, and who wrote it. This is the rule by which replicas converge.
//!
//! The key's *floor* is the latest author who has put it, deleted it, or deleted a range over it.
//! The key holds the [lives](Life) of a counter or set that began at or above the floor. If there
//! are none, it holds what the floor's author wrote. Each step here is a maximum or a join, so
//! neither the order of the operations nor their repeats matter.
//!
//! Compaction forgets deletes. An operation that a forgotten delete may have ended is not applied.

use esker_model::{
    Author, Birth, Crdt, CrdtNote, CrdtOp, ErrorCode, FieldReader, Life, Lives, Note, Result,
    Timestamp, limits,
};

use super::{draft::Change, prior::Prior};
use crate::read::ReadState;

/// A change that names no life begins one, unless the key has this many.
const MAX_UNNAMED_LIVES: usize = 32;

#[derive(Default)]
pub struct Register {
    floor: Option<Author>,
    /// The put or the delete of the floor's author. `None` if that is a range delete.
    document: Option<Change>,
    /// In the order of their births.
    lives: Vec<Life>,
    /// Deletes of the key with clocks up to here may have been forgotten.
    forgotten: Timestamp,
    /// Whether its one life was stored without a birth, and so may hold earlier ones.
    is_undated: bool,
    has_version: bool,
    /// The clock of the key's last erasure.
    erased: Option<Timestamp>,
}

/// What became of a copied operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Repeats,
    Loses,
    Wins,
    /// A delete that has been forgotten may have been later.
    Unknown,
}

/// A delta or a whole state, for one life.
pub struct Joining<'a> {
    pub given: &'a Crdt,
    pub life: Option<&'a Birth>,
    pub expires_at: Option<Timestamp>,
}

impl Register {
    /// Deletes with clocks up to `reaped` may have been forgotten.
    pub fn of(state: &ReadState, key: &[u8], prior: Option<Prior>, reaped: Timestamp) -> Self {
        let (stored, eraser) =
            (Self::as_stored(state, key, prior, reaped), state.erasures.floor(key));
        Self {
            erased: eraser.as_ref().map(|it| it.clock),
            floor: stored.floor.max(eraser),
            ..stored
        }
    }

    pub fn erased(&self) -> Option<Timestamp> {
        self.erased
    }

    fn as_stored(state: &ReadState, key: &[u8], prior: Option<Prior>, reaped: Timestamp) -> Self {
        let Some(prior) = prior else {
            let floor = state.last_range_deleter(key, Timestamp::ZERO);
            return Self { floor, forgotten: reaped, ..Self::default() };
        };
        let (rank, Prior { mut change, range_deleter, .. }) = (prior.rank(state), prior);
        let Note { crdt, lives, .. } = std::mem::take(&mut change.note);
        let Some(CrdtNote { state, since, .. }) = crdt else {
            let floor = range_deleter.max(Some(rank.clone()));
            let document = (floor == Some(rank)).then_some(change);
            return Self { floor, document, has_version: true, ..Self::default() };
        };
        if range_deleter.is_some() {
            return Self { floor: range_deleter.max(since), has_version: true, ..Self::default() };
        }
        let is_undated = lives.is_none();
        let (lives, forgotten) = match lives.map(|it| *it) {
            Some(Lives::Several { lives, forgotten, .. }) => (lives, forgotten),
            Some(Lives::One { birth, expiry, forgotten }) => {
                (vec![Life { birth, state, expiry }], forgotten)
            }
            None => {
                // Compaction takes the body and the expiry from a version that has expired.
                let at = if change.body.is_some() { change.expires_at } else { Timestamp::ZERO };
                let expiry = (at != Timestamp::MAX).then(|| (rank.clone(), at));
                (vec![Life { birth: Birth { by: rank, after: None }, state, expiry }], reaped)
            }
        };
        Self {
            floor: since,
            document: None,
            lives,
            forgotten,
            is_undated,
            has_version: true,
            erased: None,
        }
    }

    /// Whether it holds a document or a CRDT, be that expired.
    pub fn has_value(&self) -> bool {
        self.has_lives() || self.document.as_ref().is_some_and(|it| it.body.is_some())
    }

    /// Whether the key has any version, be that a tombstone.
    pub fn has_version(&self) -> bool {
        self.has_version
    }

    pub fn floor(&self) -> Option<&Author> {
        self.floor.as_ref()
    }

    pub fn has_lives(&self) -> bool {
        !self.lives.is_empty()
    }

    /// Whether the life in that place is `state` and no more.
    pub fn holds_only(&self, place: usize, state: &Crdt) -> bool {
        self.lives[place].state == *state
    }

    /// Ends all that began before `author`. False if the floor was that high already.
    pub fn raise_floor(&mut self, author: &Author) -> bool {
        if self.floor.as_ref() >= Some(author) {
            return false;
        }
        let ended = self.lives.partition_point(|life| life.birth.by < *author);
        if ended > 0 {
            // Every forgotten delete came before those lives.
            self.forgotten = Timestamp::ZERO;
        }
        self.lives.drain(..ended);
        (self.floor, self.document) = (Some(author.clone()), None);
        true
    }

    /// Takes in a copied put or delete, after the floor has been raised to its author.
    pub fn write(&mut self, change: &Change, author: &Author) -> Fate {
        if self.floor.as_ref() > Some(author) || self.has_lives() {
            Fate::Loses
        } else if self.document.is_some() {
            Fate::Repeats
        } else if self.may_have_ended(author) {
            Fate::Unknown
        } else {
            self.document = Some(change.clone());
            Fate::Wins
        }
    }

    /// Takes in a copied change to a CRDT. If it wins, gives the place of its life too.
    pub fn join(&mut self, change: Joining<'_>, author: &Author) -> (Fate, usize) {
        let Joining { given, life, expires_at } = change;
        let birth = life.cloned().unwrap_or_else(|| self.unnamed_life(author));
        // No commit changes a life that begins after it. A feed shows one so that its other readers
        // know what a delete has spared.
        if birth.by > *author || self.is_undated && self.holds_later(given, author) {
            return (Fate::Repeats, 0);
        }
        let expiry = expires_at.map(|at| (author.clone(), at));
        if let Some(place) = self.lives.iter().position(|life| life.birth.by == birth.by) {
            let is_news = self.lives[place].join(given, expiry);
            return (if is_news { Fate::Wins } else { Fate::Repeats }, place);
        }
        if self.floor.as_ref() > Some(&birth.by) {
            return (Fate::Loses, 0);
        }
        if self.may_have_ended(&birth.by) {
            return (Fate::Unknown, 0);
        }
        birth.after.iter().for_each(|after| _ = self.raise_floor(after));
        let place = self.lives.partition_point(|life| life.birth.by < birth.by);
        self.lives.insert(place, Life { birth, state: given.clone(), expiry });
        self.document = None;
        (Fate::Wins, place)
    }

    /// Carries out an operation of this collection, whose `author` is later than all that it holds.
    pub fn change_crdt(
        mut self,
        asked: CrdtOp,
        expires_at: Option<Timestamp>,
        (author, now): (&Author, Timestamp),
        reader: &FieldReader,
    ) -> Result<Change> {
        if self.document.take().is_some_and(|it| it.body.is_some() && now < it.expires_at) {
            return Err(ErrorCode::WrongKind.with("it holds a document, and not a CRDT"));
        }
        let mut shown = Life::shown(&self.lives);
        if let Some(expired) = shown.take_if(|it| it.expires_at() <= now) {
            // A life that another collection begins for the same reason must not end with these.
            let known = self.authors().map(|it| it.clock).max().unwrap_or_default();
            let clock = known.next(expired.expires_at()).min(author.clock);
            self.floor = self.floor.max(Some(Author { clock, origin: author.origin.clone() }));
            self.lives.clear();
        }
        let (asked, _) = asked.without_life();
        let is_resync = matches!(asked, CrdtOp::Resync(_));
        let given = asked.into_delta(shown.as_ref().map(|it| &it.state), &author.origin)?;
        let kept = shown.and_then(|it| it.expiry).map(|(_, at)| at);
        let expiry = expires_at.or(kept).map(|at| (author.clone(), at));
        match self.lives.last_mut() {
            Some(life) => {
                life.state.join(&given);
                life.expiry = expiry;
            }
            None => {
                let birth = Birth { by: author.clone(), after: self.floor.clone() };
                self.lives.push(Life { birth, state: given.clone(), expiry });
            }
        }
        let changed = self.lives.len() - 1;
        self.into_version(author, Some((changed, (!is_resync).then_some(given))), reader)
    }

    /// As a version of a commit of `author`. `change` names the life that the commit has changed,
    /// with its delta unless that was a whole state.
    pub fn into_version(
        self,
        author: &Author,
        change: Option<(usize, Option<Crdt>)>,
        reader: &FieldReader,
    ) -> Result<Change> {
        let outranked_by = self.authors().max().filter(|rank| *rank > author).cloned();
        let Self { floor, document, mut lives, forgotten, .. } = self;
        let Some(shown) = Life::shown(&lives) else {
            let note = Note { outranked_by, ..Note::default() };
            return Ok(Change { note, ..document.unwrap_or_else(Change::delete) });
        };
        let (body, expires_at) = (shown.state.body(), shown.expires_at());
        limits::check("bytes in a body", body.len(), limits::MAX_BODY_BYTES)?;
        reader.check(&body, None)?;
        let (changed, delta) = change.unwrap_or((lives.len() - 1, None));
        let lives = match lives.len() {
            1 => {
                let Life { birth, expiry, .. } = lives.remove(0);
                Lives::One { birth, expiry, forgotten }
            }
            _ => Lives::Several { lives, changed, forgotten },
        };
        let crdt = Some(CrdtNote { state: shown.state, delta, restarts: false, since: floor });
        let note = Note { outranked_by, crdt, lives: Some(lives.into()), ..Note::default() };
        Ok(Change { body: Some(body), vector: None, expires_at, note })
    }

    fn authors(&self) -> impl Iterator<Item = &Author> {
        let expiries = self.lives.iter().filter_map(|life| Some(&life.expiry.as_ref()?.0));
        self.lives.iter().map(|life| &life.birth.by).chain(expiries).chain(&self.floor)
    }

    fn may_have_ended(&self, author: &Author) -> bool {
        Timestamp::ZERO < self.forgotten && author.clock <= self.forgotten
    }

    /// Whether a life that began after `author` has all of `given`.
    fn holds_later(&self, given: &Crdt, author: &Author) -> bool {
        let mut later = self.lives.iter().filter(|life| life.birth.by > *author);
        later.any(|life| !life.clone().join(given, None))
    }

    fn unnamed_life(&self, author: &Author) -> Birth {
        let latest = self.lives.iter().rfind(|life| life.birth.by <= *author);
        let is_crowded = self.lives.len() >= MAX_UNNAMED_LIVES;
        match latest.filter(|life| is_crowded && author.clock < life.expires_at()) {
            Some(life) => life.birth.clone(),
            None => Birth { by: author.clone(), after: None },
        }
    }
}
