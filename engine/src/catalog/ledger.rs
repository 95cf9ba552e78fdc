//! What a collection remembers of where its batches came from.
//!
//! Everything here only grows, so a receipt may be applied any number of times. That lets replay
//! start before the point at which the catalog's ledger was taken.

use std::{collections::BTreeMap, mem};

use esker_model::{
    Author, Clock, CollectionOptions, Error, ErrorCode, Follows, Provenance, Result, Source,
    SourcePosition, Timestamp, limits,
};
use serde::{Deserialize, Serialize};

use super::{
    answers::{Answer, Answers},
    gaps::{Gaps, Skips},
};

/// Starts a receipt in the WAL, with its [`Skips`] added. No row starts so.
const RECEIPT_MARK: u8 = 0x80;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// By stream, then by partition.
    positions: BTreeMap<String, BTreeMap<u32, Position>>,
    /// By partition. Empty on the server clock.
    closed: Vec<Timestamp>,
    /// The latest clock of each author whose clock is not the collection's own.
    authors: BTreeMap<String, Timestamp>,
    /// The latest of those.
    author_clock: Timestamp,
    /// The most by which an author's clock has been ahead of its commit here.
    #[serde(default)]
    author_lead: u64,
    #[serde(default, skip_serializing_if = "Answers::is_empty")]
    pub answers: Answers,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    epoch: u64,
    seq: u64,
    commit_ts: Timestamp,
    #[serde(default, skip_serializing_if = "Gaps::is_empty")]
    gaps: Gaps,
}

impl Position {
    fn rank(&self) -> (u64, u64, Timestamp) {
        (self.epoch, self.seq, self.commit_ts)
    }

    /// Either may lack a load that has filled a gap since.
    fn absorb(&mut self, mut other: Self) {
        if self.rank() < other.rank() {
            mem::swap(self, &mut other);
        }
        if self.epoch == other.epoch {
            self.gaps.intersect(&other.gaps, other.seq);
        }
    }
}

/// What a batch adds to the ledger. In the WAL it comes before the batch's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt<'a> {
    pub commit_ts: Timestamp,
    pub partition: u32,
    /// The stream, the epoch and the seq.
    #[serde(borrow)]
    pub source: Option<(&'a str, u64, u64)>,
    pub closes: Closes,
    pub author: Option<Author>,
    /// A bulk commit may follow at this timestamp. Only a catalog that has flushed it says whether.
    pub is_barrier: bool,
    #[serde(skip)]
    pub skips: Skips,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Closes {
    /// Its timestamp, for its partition.
    #[default]
    Commit,
    /// Only the timestamps before its own.
    Earlier,
    /// Its timestamp, for every partition.
    Everywhere,
}

impl<'a> Receipt<'a> {
    pub fn new(commit_ts: Timestamp, provenance: &'a Provenance) -> Self {
        let source = provenance.source.as_ref();
        Self {
            commit_ts,
            partition: source.map_or(0, |source| source.partition),
            source: source.map(|source| (&*source.stream, source.epoch, source.seq)),
            closes: if provenance.more { Closes::Earlier } else { Closes::Commit },
            ..Self::default()
        }
    }

    /// Of a batch that a client has sent, whose skipped seqs are remembered.
    pub fn of_batch(commit_ts: Timestamp, provenance: &'a Provenance) -> Self {
        let skips = match &provenance.source {
            None => Skips::Nothing,
            Some(source) if source.follows == Follows::Anything => Skips::Blindly,
            Some(_) => Skips::Knowingly,
        };
        Self { skips, ..Self::new(commit_ts, provenance) }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(RECEIPT_MARK + self.skips as u8);
        postcard::to_io(self, out).expect("a vector grows");
    }

    /// Takes a receipt off `bytes`, if they start with one.
    pub fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let (&mark, rest) = bytes.split_first()?;
        let skips = [Skips::Nothing, Skips::Knowingly, Skips::Blindly]
            .into_iter()
            .find(|&skips| mark == RECEIPT_MARK + skips as u8)?;
        let (receipt, rest) = postcard::take_from_bytes(rest).ok()?;
        *bytes = rest;
        Some(Self { skips, ..receipt })
    }
}

impl Ledger {
    pub fn new(options: &CollectionOptions) -> Self {
        let partitions = match options.clock.unwrap_or_default() {
            Clock::Server => 0,
            Clock::Source => options.partitions.unwrap_or(1),
        };
        Self { closed: vec![Timestamp::ZERO; partitions as usize], ..Self::default() }
    }

    #[inline]
    pub fn clock(&self) -> Clock {
        if self.closed.is_empty() { Clock::Server } else { Clock::Source }
    }

    pub fn closed(&self) -> &[Timestamp] {
        &self.closed
    }

    /// On a source clock, what every partition has closed.
    pub fn frontier(&self) -> Timestamp {
        self.closed.iter().copied().min().unwrap_or_default()
    }

    /// On a source clock, the partitions that have closed nothing above the frontier.
    pub fn laggards(&self) -> Option<Vec<u32>> {
        let frontier = self.frontier();
        let partitions = (0..).zip(&self.closed).filter(|&(_, &closed)| closed == frontier);
        (self.clock() == Clock::Source).then(|| partitions.map(|it| it.0).collect())
    }

    pub fn positions(&self) -> impl Iterator<Item = SourcePosition> {
        self.positions.iter().flat_map(|(stream, partitions)| {
            partitions.iter().map(|(&partition, &Position { epoch, seq, commit_ts, .. })| {
                SourcePosition { stream: stream.clone(), partition, epoch, seq, commit_ts }
            })
        })
    }

    /// No version has an author's clock above this, unless that is its own timestamp.
    #[inline]
    pub fn author_clock(&self) -> Timestamp {
        self.author_clock
    }

    pub fn has_heard(&self, author: &Author) -> bool {
        self.authors.get(&author.origin).is_some_and(|&latest| author.clock <= latest)
    }

    /// No commit of `author` can have been stored before this.
    pub fn earliest_commit_of(&self, author: &Author) -> Timestamp {
        Timestamp(author.clock.0.saturating_sub(self.author_lead))
    }

    pub fn apply(&mut self, receipt: &Receipt<'_>) {
        let Receipt { commit_ts, partition, .. } = *receipt;
        if let Some((stream, epoch, seq)) = receipt.source {
            let position = Position { epoch, seq, commit_ts, gaps: Gaps::default() };
            self.advance(stream, partition, position, receipt.skips);
        }
        let (partitions, through) = match receipt.closes {
            Closes::Commit => (partition as usize..=partition as usize, commit_ts),
            Closes::Earlier => (partition as usize..=partition as usize, commit_ts.previous()),
            Closes::Everywhere => (0..=self.closed.len().saturating_sub(1), commit_ts),
        };
        for closed in self.closed.get_mut(partitions).into_iter().flatten() {
            *closed = through.max(*closed);
        }
        if let Some(author) = &receipt.author {
            self.hear(&author.origin, author.clock);
            self.author_lead = self.author_lead.max(author.clock.0.saturating_sub(commit_ts.0));
        }
    }

    /// A bulk load has been published, or a batch whose filters have `deleted` so many documents.
    pub fn apply_load(
        &mut self,
        commit_ts: Timestamp,
        provenance: &Provenance,
        deleted: Option<u64>,
    ) {
        let receipt = if deleted.is_some() { Receipt::of_batch } else { Receipt::new };
        self.apply(&receipt(commit_ts, provenance));
        // On a source clock, the timestamp says nothing of the time.
        let now = if self.clock() == Clock::Server { commit_ts } else { Timestamp::MAX };
        if let Some(id) = &provenance.id {
            self.answers.record(&Answer::new(id, commit_ts, deleted, now));
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        for (stream, partitions) in &other.positions {
            let ours = self.positions.entry(stream.clone()).or_default();
            for (&partition, theirs) in partitions {
                ours.entry(partition)
                    .and_modify(|ours| ours.absorb(theirs.clone()))
                    .or_insert_with(|| theirs.clone());
            }
        }
        self.answers.absorb(&other.answers);
        self.closed
            .iter_mut()
            .zip(&other.closed)
            .for_each(|(ours, theirs)| *ours = *theirs.max(ours));
        other.authors.iter().for_each(|(origin, &clock)| self.hear(origin, clock));
        self.author_lead = self.author_lead.max(other.author_lead);
    }

    /// Forgets the batches above `end`, so that their sources can send them again.
    pub fn rewind(&mut self, end: Timestamp) {
        self.closed.fill(end);
        self.answers = Answers::default();
        self.positions.retain(|_, partitions| {
            partitions.retain(|_, position| position.commit_ts <= end);
            !partitions.is_empty()
        });
        self.authors.retain(|_, clock| *clock <= end);
    }

    /// Refuses a provenance that does not suit the collection's clock.
    pub fn check_form(&self, provenance: &Provenance) -> Result<()> {
        let Provenance { source, commit_ts, more, author, .. } = provenance;
        let partitions = self.closed.len();
        let stream = self.positions.keys().next();
        let problem = match (self.clock(), source) {
            (Clock::Server, _) if commit_ts.is_some() || *more => {
                "commit_ts and more need a source clock, and this collection has the server's"
                    .into()
            }
            (Clock::Server, _) => return Ok(()),
            _ if commit_ts.is_none() => "on a source clock, a batch needs a commit_ts".into(),
            _ if author.is_some() => "replicated revisions need the server clock".into(),
            (_, None) if partitions > 1 => "a batch must name its source's partition".into(),
            (_, Some(Source { partition, .. })) if *partition as usize >= partitions => {
                format!("there is no partition {partition}: they are 0 to {}", partitions - 1)
            }
            (_, Some(source)) if stream.is_some_and(|stream| *stream != source.stream) => {
                format!("a source clock has one stream, and this one's is {:?}", stream.unwrap())
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::InvalidArgument.with(problem))
    }

    /// The seal of an import closes every partition, and so need not name one.
    pub fn check_seal(&self, provenance: &Provenance) -> Result<()> {
        match (self.clock(), provenance) {
            (Clock::Source, Provenance { source: None, commit_ts: Some(_), author: None, .. }) => {
                Ok(())
            }
            _ => self.check_form(provenance),
        }
    }

    /// For a repeat, gives a timestamp by which its original had committed.
    pub fn judge(&self, provenance: &Provenance) -> Result<Option<Timestamp>> {
        let Some(source) = &provenance.source else {
            return self.check_room(provenance).map(|()| None);
        };
        let position = self.positions.get(&source.stream).and_then(|it| it.get(&source.partition));
        let refuse = |code: ErrorCode, why: String| -> Error {
            code.with(format!("partition {} of stream {:?} {why}", source.partition, source.stream))
        };
        match (position, source.follows) {
            (Some(at), _) if source.epoch < at.epoch => Err(refuse(
                ErrorCode::StaleSourceEpoch,
                format!("is at epoch {}, and the batch has {}", at.epoch, source.epoch),
            )),
            (Some(at), _) if source.epoch == at.epoch && source.seq <= at.seq => {
                let (seq, last) = (source.seq, at.seq);
                match at.gaps.contains(seq) {
                    Some(false) => Ok(Some(at.commit_ts)),
                    Some(true) => Err(refuse(
                        ErrorCode::OutOfOrder,
                        format!("has gone on to seq {last} without seq {seq}, which is not stored"),
                    )),
                    None => Err(refuse(
                        ErrorCode::OutcomeUnknown,
                        format!(
                            "is at seq {last}, and has too many gaps to know if it has seq {seq}"
                        ),
                    )),
                }
            }
            (Some(at), Follows::Seq(seq)) if at.seq == seq => Ok(None),
            (Some(_), Follows::Anything) => self.check_room(provenance).map(|()| None),
            (None, Follows::Anything | Follows::Nothing) => {
                self.check_room(provenance).map(|()| None)
            }
            (at, follows) => {
                let spell =
                    |seq: Option<u64>| seq.map_or("nothing".into(), |it| format!("seq {it}"));
                let wanted = if let Follows::Seq(seq) = follows { Some(seq) } else { None };
                let (stored, wanted) = (spell(at.map(|at| at.seq)), spell(wanted));
                let why = format!("has stored {stored} last, and the batch follows {wanted}");
                Err(refuse(ErrorCode::PredecessorFailed, why))
            }
        }
    }

    /// Whether a batch would be judged otherwise if `load` took its position first.
    pub fn hinges_on(&self, batch: &Provenance, load: &Provenance) -> bool {
        let Some((batch, load)) = batch.source.as_ref().zip(load.source.as_ref()) else {
            return false;
        };
        let stored = self.positions.get(&load.stream).and_then(|it| it.get(&load.partition));
        let is_past = |epoch, seq| (epoch, seq) > (load.epoch, load.seq);
        (&batch.stream, batch.partition) == (&load.stream, load.partition)
            && !stored.is_some_and(|at| is_past(at.epoch, at.seq))
            && !(batch.follows == Follows::Anything && is_past(batch.epoch, batch.seq))
    }

    pub fn check_open(&self, receipt: &Receipt<'_>) -> Result<()> {
        let Receipt { commit_ts, partition, .. } = *receipt;
        match self.closed.get(partition as usize) {
            // The seal of an import may have been cut short after it closed its timestamp.
            Some(&closed) if commit_ts == closed && receipt.closes == Closes::Everywhere => Ok(()),
            Some(&closed) if commit_ts <= closed => Err(ErrorCode::CommitTsTooOld.with(format!(
                "partition {partition} has closed {closed}, and the batch has {commit_ts}"
            ))),
            _ => Ok(()),
        }
    }

    fn check_room(&self, Provenance { source, author, .. }: &Provenance) -> Result<()> {
        let is_known = |source: &Source| {
            self.positions.get(&source.stream).is_some_and(|it| it.contains_key(&source.partition))
        };
        if source.iter().all(is_known)
            && author.iter().all(|it| self.authors.contains_key(&it.origin))
        {
            return Ok(());
        }
        let known = self.partitions() + self.authors.len();
        limits::check("sources of a collection", known + 1, limits::MAX_SOURCES)
    }

    fn partitions(&self) -> usize {
        self.positions.values().map(BTreeMap::len).sum()
    }

    fn advance(&mut self, stream: &str, partition: u32, mut next: Position, skips: Skips) {
        let last = self.positions.get_mut(stream).and_then(|it| it.get_mut(&partition));
        let mut skipped = 0..next.seq;
        match last {
            Some(last) if last.epoch > next.epoch => return,
            Some(last) if last.rank() >= next.rank() => return last.gaps.fill(next.seq, skips),
            Some(last) if last.epoch == next.epoch => {
                (skipped.start, next.gaps) =
                    (last.seq.saturating_add(1), mem::take(&mut last.gaps));
            }
            _ => {}
        }
        if skips != Skips::Nothing && !skipped.is_empty() {
            next.gaps.add(skipped, skips, self.partitions().max(1));
        }
        match self.positions.get_mut(stream) {
            Some(partitions) => partitions.insert(partition, next),
            None => self.positions.entry(stream.to_owned()).or_default().insert(partition, next),
        };
    }

    fn hear(&mut self, origin: &str, clock: Timestamp) {
        let latest = self.authors.entry(origin.to_owned()).or_default();
        (*latest, self.author_clock) = (clock.max(*latest), clock.max(self.author_clock));
    }
}
