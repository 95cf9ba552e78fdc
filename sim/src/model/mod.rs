//! The reference model: a collection is its commits, and a snapshot is a walk over them.
//!
//! It shares no logic with the engine, and is written to be believed rather than to be fast.

mod authors;
mod bytes;
mod change;
mod crdt;
mod fields;
mod log;
mod members;
mod predicate;
mod resolve;
mod scores;
mod streams;
mod undo;
mod vectors;

use std::collections::BTreeMap;

use esker_model::{Author, KeyRange, Timestamp, Version};

pub use self::{
    bytes::{Blob, Body},
    change::{Change, Deed},
    crdt::{Crdt, CrdtStep},
    fields::{Scalar, TIMES, facet, sort_by_field},
    log::{Revision, bounds},
    members::{Loose, MEMBER},
    predicate::{Predicate, Test, Where},
    scores::{Scores, bm25, closeness, closeness_by, fuse},
    streams::{Admission, Advance, Streams, partition},
    undo::Undoing,
    vectors::{dot_products, packed},
};

/// A document as a read shows it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Row {
    pub key: Blob,
    pub commit_ts: Timestamp,
    pub body: Body,
    pub vector: Option<Blob>,
    pub expires_at: Timestamp,
}

impl From<Version<'_>> for Row {
    fn from(Version { id, key, body, vector, expires_at, .. }: Version<'_>) -> Self {
        let body = Body::new(&body.expect("no read shows a tombstone"));
        let vector = vector.map(|vector| Blob(vector.into()));
        Self { key: Blob(key.into()), commit_ts: id.commit_ts, body, vector, expires_at }
    }
}

#[derive(Clone, Debug)]
pub struct Document {
    pub row: Row,
    pub crdt: Option<Crdt>,
    /// The batch whose author it ranks by: the one that put it, or that began its counter or set.
    began: Place,
}

impl Document {
    pub fn is_patchable(&self) -> bool {
        self.crdt.is_none() && self.row.body.is_object()
    }
}

/// Where a batch stands among the others. The highest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub commit_ts: Timestamp,
    pub partition: u32,
    /// Rises with a partition's epoch and seq.
    pub arrival: u64,
}

impl Place {
    /// A load comes after every batch that shares its timestamp.
    pub fn of_load(commit_ts: Timestamp) -> Self {
        Self { commit_ts, partition: u32::MAX, arrival: 0 }
    }

    fn last_at(snapshot: Timestamp) -> Order {
        (Self::of_load(snapshot), usize::MAX)
    }
}

/// A batch, and an effect's place in it.
type Order = (Place, usize);
/// Of one key. `None` is a tombstone.
type Versions = BTreeMap<Order, Option<Document>>;

#[derive(Clone, Debug)]
enum Effect {
    /// `None` is a tombstone.
    Set(Blob, Option<Document>),
    DeleteRange(KeyRange),
}

/// All that a batch did, which no longer depends on what came before it.
#[derive(Clone, Debug)]
pub struct Commit {
    pub place: Place,
    effects: Vec<Effect>,
    /// If it is a copy.
    author: Option<Author>,
}

impl Commit {
    pub fn writes(&self, key: &Blob) -> bool {
        self.effects.iter().any(|effect| match effect {
            Effect::Set(written, _) => written == key,
            Effect::DeleteRange(range) => key.is_in(range),
        })
    }
}

#[derive(Clone, Default)]
pub struct Model {
    versions: BTreeMap<Blob, Versions>,
    range_tombstones: BTreeMap<Order, KeyRange>,
    /// Of the copies.
    authors: BTreeMap<Place, Author>,
}

impl Model {
    pub fn restore(&mut self, Commit { place, effects, author }: &Commit) {
        self.authors.extend(author.clone().map(|author| (*place, author)));
        effects.iter().enumerate().for_each(|(index, effect)| self.apply((*place, index), effect));
    }

    pub fn retract(&mut self, Commit { place, effects, .. }: &Commit) {
        self.authors.remove(place);
        for (index, effect) in effects.iter().enumerate() {
            let order = (*place, index);
            match effect {
                Effect::Set(key, _) => drop(self.versions.get_mut(key).map(|it| it.remove(&order))),
                Effect::DeleteRange(_) => drop(self.range_tombstones.remove(&order)),
            }
        }
    }

    pub fn get(&self, key: &Blob, snapshot: Timestamp) -> Option<&Document> {
        let last = Place::last_at(snapshot);
        let (&order, winner) = self.versions.get(key)?.range(..=last).next_back()?;
        let is_covered =
            self.range_tombstones.range(order..=last).any(|(_, range)| key.is_in(range));
        winner.as_ref().filter(|it| !is_covered && snapshot < it.row.expires_at)
    }

    /// Every row that the snapshot shows, in key order.
    pub fn visible(&self, snapshot: Timestamp) -> Vec<Row> {
        self.versions.keys().filter_map(|key| Some(self.get(key, snapshot)?.row.clone())).collect()
    }

    fn apply(&mut self, order: Order, effect: &Effect) {
        match effect.clone() {
            Effect::Set(key, it) => drop(self.versions.entry(key).or_default().insert(order, it)),
            Effect::DeleteRange(range) => drop(self.range_tombstones.insert(order, range)),
        }
    }
}
