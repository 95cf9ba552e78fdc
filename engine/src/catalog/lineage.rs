//! The collections that a history view has yet to record, in the order in which its source's name
//! pointed to them.
//!
//! A history is never filled anew. It goes on in a new *era*, which opens with the revisions that
//! take each key from its last recorded state to a snapshot of the era's collection, and then
//! follows that collection's log.
//!
//! The swap that repoints a name also adds the era. An era leaves the root only once all its rows are
//! durable, and the next one opens only after that. So a crash at any step is cured by a round, and a
//! root with one era knows of every gap in the rows up to that era.

use esker_model::{Clock, CollectionId, Result, Timestamp, limits};
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;

const MAX_ERAS: usize = 256;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// Of the first of `eras`.
    pub number: u32,
    /// Never empty. The last is that of the collection that the name points to.
    pub eras: Vec<Era>,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Era {
    pub source: CollectionId,
    pub start: Start,
    /// Before it ends, its rows are compared with the source's log, and put right.
    pub is_mended: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// A view's first era starts from the base of its pin.
    Pin,
    Cutover(Cutover),
    /// The source is another history of the name, as a restore brings one. Its rows are copied, and
    /// take the numbers of so many eras.
    Inheritance {
        eras: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cutover {
    /// The snapshot of the collection that the name has come to.
    pub base: Timestamp,
    /// When that was, on the collection's clock.
    pub at: Timestamp,
}

impl Cutover {
    /// To a snapshot that later commits have followed since.
    pub fn as_of(base: Timestamp) -> Self {
        Self { base, at: base }
    }

    pub fn new(base: Timestamp, clock: Clock, now: Timestamp) -> Self {
        Self { base, at: if clock == Clock::Server { now.max(base) } else { base } }
    }
}

impl Era {
    pub fn new(source: CollectionId, start: Start) -> Self {
        Self { source, start, is_mended: false }
    }

    pub fn is_inheritance(self) -> bool {
        matches!(self.start, Start::Inheritance { .. })
    }

    pub fn cutover(self) -> Option<Cutover> {
        if let Start::Cutover(cutover) = self.start { Some(cutover) } else { None }
    }
}

impl Lineage {
    pub fn new(source: CollectionId) -> Self {
        Self { number: 0, eras: vec![Era::new(source, Start::Pin)], coverage: Coverage::default() }
    }

    /// The one that is being recorded.
    pub fn first(&self) -> Era {
        self.eras[0]
    }

    /// The number of the present era, once all those before it have been recorded.
    pub fn present(&self) -> Option<u32> {
        (self.eras.len() == 1).then_some(self.number)
    }

    pub fn needs(&self, collection: CollectionId) -> bool {
        self.eras.iter().any(|era| era.source == collection)
    }

    /// The other histories that it has yet to take over. They belong to the view until then.
    pub fn inherited(&self) -> impl Iterator<Item = CollectionId> {
        self.eras.iter().filter(|era| era.is_inheritance()).map(|era| era.source)
    }

    pub fn push(&mut self, source: CollectionId, start: Start) -> Result<()> {
        let what = "repoints and rebuilds that a history view has yet to record";
        limits::check(what, self.eras.len(), MAX_ERAS)?;
        self.eras.push(Era::new(source, start));
        Ok(())
    }

    /// Where the first era stops at the latest, because a later one returns to its collection there.
    pub fn return_point(&self) -> Option<Timestamp> {
        let later = self.eras[1..].iter().find(|era| era.source == self.first().source);
        Some(later?.cutover()?.base)
    }

    /// Ends the first era, which has its source's log up to `through`.
    pub fn retire(&mut self, through: Timestamp) {
        let retired = self.eras.remove(0);
        self.number += if let Start::Inheritance { eras } = retired.start { eras } else { 1 };
        for era in self.eras.iter_mut().filter(|era| era.source == retired.source) {
            if let Start::Cutover(cutover) = &mut era.start {
                (cutover.base, cutover.at) = (cutover.base.max(through), cutover.at.max(through));
            }
        }
    }

    /// Gives up on the log of the first era's collection before `cutover`, and goes on from there.
    pub fn skip_to(&mut self, cutover: Cutover) {
        self.eras[0].start = Start::Cutover(cutover);
        self.number += 1;
        self.coverage.note_gap(cutover.base);
    }
}
