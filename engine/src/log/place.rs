//! The order of a key's revisions.

use std::ops::RangeInclusive;

use esker_model::{Timestamp, VersionId};

/// Where a revision stands in a history. Timestamps alone do not tell, since a name may go back to
/// an older collection, or on to one with another clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Each era of a history view has two: its opening, and its log. The first era needs no opening.
    pub chapter: u32,
    pub id: VersionId,
}

impl Place {
    pub const FIRST: Self =
        Self { chapter: 0, id: VersionId { commit_ts: Timestamp::ZERO, position: 0 } };

    pub fn in_log(era: u32, id: VersionId) -> Self {
        Self { chapter: era.saturating_mul(2), id }
    }

    /// `era` must not be the first.
    pub fn in_opening(era: u32, at: Timestamp) -> Self {
        Self { chapter: 2 * era - 1, id: VersionId::first_of(at) }
    }

    pub fn moved_by(self, eras: u32) -> Self {
        Self { chapter: self.chapter + 2 * eras, ..self }
    }

    /// Above every place of the eras before `era`, which must not be the first.
    pub fn start_of(era: u32) -> Self {
        Self::in_opening(era, Timestamp::ZERO)
    }
}

/// What is left of a listing.
#[derive(Clone)]
pub struct Cursor {
    pub next: Place,
    /// The last era to show. The listing's snapshot is of its collection.
    pub era: u32,
    pub times: RangeInclusive<Timestamp>,
}

impl Cursor {
    pub fn new(era: u32, times: RangeInclusive<Timestamp>) -> Self {
        Self { next: Place::in_log(0, VersionId::first_of(*times.start())), era, times }
    }

    /// Above what it shows at `snapshot`.
    pub fn end(&self, snapshot: Timestamp) -> Place {
        Place::in_log(self.era, VersionId::after(snapshot.min(*self.times.end())))
    }

    /// In the first era, the next id says all about the lower bound.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&self.next.id.to_bytes()[..], &self.times.end().0.to_be_bytes()].concat();
        if self.era > 0 {
            bytes.extend(self.times.start().0.to_be_bytes());
            bytes.extend([self.next.chapter, self.era].map(u32::to_be_bytes).as_flattened());
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (id, rest) = bytes.split_first_chunk::<12>()?;
        let (to, rest) = rest.split_first_chunk()?;
        let (from, rest) = if rest.is_empty() { &[0; 16] } else { rest }.split_first_chunk()?;
        let (chapter, era) = rest.split_first_chunk()?;
        let [from, to] = [*from, *to].map(|it| Timestamp(u64::from_be_bytes(it)));
        let [chapter, era] = [*chapter, era.try_into().ok()?].map(u32::from_be_bytes);
        Some(Self {
            next: Place { chapter, id: VersionId::from_bytes(id)? },
            era,
            times: from..=to,
        })
    }
}
