//! What may or may not have outlived a failure, until reads of the recovered collection tell.
//!
//! Of the batches, the first few survive, each whole. A load survives whole or not at all.

use std::mem;

use esker_model::{CollectionStatus, Provenance, Timestamp};

use crate::{
    Tally,
    model::{Advance, Commit, Model, Row, Streams},
};

/// A batch or a load that has its timestamp.
#[derive(Clone)]
pub struct Entry {
    pub commit: Commit,
    pub advance: Advance,
    pub is_load: bool,
}

impl Entry {
    pub fn batch(commit: Commit, advance: Advance) -> Self {
        Self { commit, advance, is_load: false }
    }

    pub fn load(commit: Commit, provenance: &Provenance) -> Self {
        let advance = Advance::new(commit.place.commit_ts, provenance).without_gap();
        Self { advance, commit, is_load: true }
    }

    pub fn commit_ts(&self) -> Timestamp {
        self.commit.place.commit_ts
    }
}

#[derive(Default)]
pub struct Doubts {
    /// In the order of admission.
    pub batches: Vec<Entry>,
    pub loads: Vec<Entry>,
    inquiries_closed: u64,
}

/// Two histories that agree on the status, and on every row at these snapshots, agree on all reads.
pub struct Inquiry {
    number: u64,
    pub status: CollectionStatus,
    pub snapshots: Vec<Timestamp>,
}

impl Doubts {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.loads.is_empty()
    }

    pub fn open_inquiry(&self, status: CollectionStatus) -> Option<Inquiry> {
        let readable = |entry: &Entry| entry.commit_ts().clamp(status.horizon, status.safe_ts);
        let mut snapshots: Vec<_> = self.batches.iter().chain(&self.loads).map(readable).collect();
        snapshots.dedup();
        (!self.is_empty()).then_some(Inquiry { number: self.inquiries_closed, status, snapshots })
    }

    /// Puts the survivors back into `model`, and gives them, and the others.
    pub fn settle(
        &mut self,
        inquiry: &Inquiry,
        found: &[Vec<Row>],
        model: &mut Model,
        streams: &Streams,
        tally: &Tally,
    ) -> (Vec<Entry>, Vec<Entry>) {
        if inquiry.number != self.inquiries_closed {
            return Default::default();
        }
        self.inquiries_closed += 1;
        let (batches, loads) = (mem::take(&mut self.batches), mem::take(&mut self.loads));
        for subset in 0..1u64 << loads.len() {
            let loaded = loads.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            for kept in 0..=batches.len() {
                let survivors = batches[..kept].iter().chain(loaded.clone().map(|it| it.1));
                let mut streams = streams.clone();
                for Entry { commit, advance, .. } in survivors.clone() {
                    model.restore(commit);
                    streams.apply(advance);
                }
                if inquiry.agrees_with(found, model, &streams) {
                    tally.add("batch in doubt survived", kept as u64);
                    tally.add("batch in doubt left no trace", (batches.len() - kept) as u64);
                    tally.add("load in doubt survived", subset.count_ones().into());
                    let lost = loads.len() as u32 - subset.count_ones();
                    tally.add("load in doubt left no trace", lost.into());
                    let unloaded =
                        loads.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 0);
                    let others = batches[kept..].iter().chain(unloaded.map(|it| it.1));
                    return (survivors.cloned().collect(), others.cloned().collect());
                }
                survivors.for_each(|entry| model.retract(&entry.commit));
            }
        }
        panic!("nothing that was in doubt gives {found:?} and {:?}", inquiry.status);
    }
}

impl Inquiry {
    fn agrees_with(&self, found: &[Vec<Row>], model: &Model, streams: &Streams) -> bool {
        self.status.sources == streams.positions()
            && self.status.closed_ts == streams.closed
            && self.snapshots.iter().zip(found).all(|(&at, rows)| model.visible(at) == *rows)
    }
}
