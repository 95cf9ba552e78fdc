//! How far each source has come, and what that means for its next batch.

use std::{collections::BTreeMap, ops::Range};

use esker_model::{ErrorCode, Follows, Provenance, Source, SourcePosition, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Streams {
    positions: BTreeMap<(String, u32), SourcePosition>,
    /// The seqs that each partition has skipped in its present epoch.
    gaps: BTreeMap<(String, u32), Vec<Range<u64>>>,
    /// By partition. Empty on the server clock.
    pub closed: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    New,
    Duplicate,
    Refused(ErrorCode),
}

/// What a batch does to the streams.
#[derive(Clone, Debug)]
pub struct Advance {
    position: Option<SourcePosition>,
    closes: Option<(u32, Timestamp)>,
    leaves_gap: bool,
}

impl Advance {
    pub fn new(commit_ts: Timestamp, provenance: &Provenance) -> Self {
        let position =
            provenance.source.clone().map(|Source { stream, partition, epoch, seq, .. }| {
                SourcePosition { stream, partition, epoch, seq, commit_ts }
            });
        let closed = Timestamp(commit_ts.0 - u64::from(provenance.more));
        let closes = provenance.commit_ts.map(|_| (partition(provenance), closed));
        Self { position, closes, leaves_gap: true }
    }

    /// A load stands for the seqs before its own.
    pub fn without_gap(self) -> Self {
        Self { leaves_gap: false, ..self }
    }

    /// A load closes its timestamp first, and takes its position only if it is published.
    pub fn without_position(self) -> Self {
        Self { position: None, ..self }
    }
}

impl Streams {
    pub fn new(partitions: u32) -> Self {
        let closed = vec![Timestamp::ZERO; partitions as usize];
        Self { positions: BTreeMap::new(), gaps: BTreeMap::new(), closed }
    }

    /// `None` on the server clock.
    pub fn frontier(&self) -> Option<Timestamp> {
        self.closed.iter().copied().min()
    }

    /// The highest timestamp that any partition has closed.
    pub fn lead(&self) -> Timestamp {
        self.closed.iter().copied().max().unwrap_or_default()
    }

    pub fn laggards(&self) -> Option<Vec<u32>> {
        let frontier = self.frontier()?;
        Some((0..).zip(&self.closed).filter(|it| *it.1 == frontier).map(|it| it.0).collect())
    }

    pub fn position(&self, stream: &str, partition: u32) -> Option<&SourcePosition> {
        self.positions.get(&(stream.to_owned(), partition))
    }

    pub fn positions(&self) -> Vec<SourcePosition> {
        self.positions.values().cloned().collect()
    }

    pub fn judge(&self, provenance: &Provenance) -> Admission {
        if let Some(Source { stream, partition, epoch, seq, follows, .. }) = &provenance.source {
            let stored = self.position(stream, *partition);
            if stored.is_some_and(|it| *epoch < it.epoch) {
                return Admission::Refused(ErrorCode::StaleSourceEpoch);
            }
            if stored.is_some_and(|it| (*epoch, *seq) <= (it.epoch, it.seq)) {
                let gaps = &self.gaps[&(stream.clone(), *partition)];
                return match gaps.iter().any(|gap| gap.contains(seq)) {
                    true => Admission::Refused(ErrorCode::OutOfOrder),
                    false => Admission::Duplicate,
                };
            }
            let actual = stored.map_or(Follows::Nothing, |it| Follows::Seq(it.seq));
            if ![Follows::Anything, actual].contains(follows) {
                return Admission::Refused(ErrorCode::PredecessorFailed);
            }
        }
        match provenance.commit_ts {
            Some(at) if at <= self.closed[partition(provenance) as usize] => {
                Admission::Refused(ErrorCode::CommitTsTooOld)
            }
            _ => Admission::New,
        }
    }

    pub fn apply(&mut self, Advance { position, closes, leaves_gap }: &Advance) {
        if let Some(new) = position {
            let stored = self.position(&new.stream, new.partition);
            if stored.is_none_or(|it| (it.epoch, it.seq) < (new.epoch, new.seq)) {
                let last = stored.filter(|it| it.epoch == new.epoch).map(|it| it.seq);
                let gaps = self.gaps.entry((new.stream.clone(), new.partition)).or_default();
                if last.is_none() {
                    gaps.clear();
                }
                gaps.extend(leaves_gap.then(|| last.map_or(0, |seq| seq + 1)..new.seq));
                self.positions.insert((new.stream.clone(), new.partition), new.clone());
            } else if stored.is_some_and(|it| it.epoch == new.epoch) {
                // A load that a later batch has overtaken.
                let gaps = self.gaps.entry((new.stream.clone(), new.partition)).or_default();
                for gap in gaps.iter_mut().filter(|gap| gap.contains(&new.seq)) {
                    gap.start = new.seq + 1;
                }
            }
        }
        if let &Some((partition, through)) = closes {
            let closed = &mut self.closed[partition as usize];
            *closed = through.max(*closed);
        }
    }
}

pub fn partition(provenance: &Provenance) -> u32 {
    provenance.source.as_ref().map_or(0, |source| source.partition)
}
