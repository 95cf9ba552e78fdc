//! How much of a collection is known to be in the store, and what takeovers have lost of the rest.

use std::mem;

use esker_model::{LostInterval, Timestamp};

use super::doubt::Entry;
use crate::model::Streams;

pub struct Shipment {
    /// No takeover may lose a snapshot up to here.
    pub through: Timestamp,
    /// Of all but the unshipped.
    pub streams: Streams,
    /// Durable on the writer's machine, in the order of admission.
    unshipped: Vec<Entry>,
    lost: Vec<LostInterval>,
    /// Whether a takeover since the last look is allowed to have lost anything.
    pub may_lose: bool,
}

impl Shipment {
    pub fn new(streams: Streams) -> Self {
        let (through, unshipped, lost, may_lose) = Default::default();
        Self { through, streams, unshipped, lost, may_lose }
    }

    pub fn add(&mut self, entry: &Entry) {
        if entry.is_load {
            self.streams.apply(&entry.advance);
            self.reach(entry.commit_ts());
        } else {
            self.unshipped.push(entry.clone());
        }
    }

    /// The store has the snapshot, and so every batch that was admitted before one of its own.
    pub fn reach(&mut self, snapshot: Timestamp) {
        self.through = self.through.max(snapshot);
        let last = self.unshipped.iter().rposition(|entry| entry.commit_ts() <= snapshot);
        self.ship(last.map_or(0, |last| last + 1));
    }

    /// The store has all that is durable.
    pub fn catch_up(&mut self, frontier: Timestamp) {
        self.through = self.through.max(frontier);
        self.ship(self.unshipped.len());
    }

    /// Takes in the intervals that a writer shows on opening. If there are new ones, it gives the
    /// last snapshot that was kept, and the batches that may not have been.
    pub fn compare(&mut self, lost: &[LostInterval]) -> Option<(Timestamp, Vec<Entry>)> {
        let (known, may_lose) = (mem::replace(&mut self.lost, lost.into()), self.may_lose);
        self.may_lose = false;
        let new = lost.strip_prefix(&known[..]).expect("a lost interval was forgotten");
        let first = new.first()?;
        assert!(may_lose, "nothing explains {new:?}");
        assert!(first.after >= self.through, "the store had {}, yet {first:?}", self.through);
        self.reach(first.after);
        Some((first.after, mem::take(&mut self.unshipped)))
    }

    /// `epoch` is that of the writer whose token names the snapshot, if one does.
    pub fn is_lost(&self, snapshot: Timestamp, epoch: Option<u64>) -> bool {
        let mut earlier = self.lost.iter().filter(|lost| lost.after < snapshot);
        earlier.any(|lost| snapshot <= lost.through || epoch.is_some_and(|it| it < lost.epoch))
    }

    fn ship(&mut self, count: usize) {
        self.unshipped.drain(..count).for_each(|entry| self.streams.apply(&entry.advance));
    }
}
