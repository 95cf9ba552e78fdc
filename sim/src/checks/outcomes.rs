//! What became of each batch and load of one collection.
//!
//! A batch enters the model at admission, since later operations see it. It leaves again if it
//! fails or its process ends, and is then in doubt if it may have reached the disk. A load enters
//! the model when it is published.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    ops::Range,
    rc::Rc,
    time::Duration,
};

use esker_engine::{Attempt, Ticket};
use esker_model::{CollectionStatus, ErrorCode, Indexes, LostInterval, Provenance, Timestamp};

use super::{
    doubt::{Doubts, Entry, Inquiry},
    shipment::Shipment,
};
use crate::{
    Tally,
    model::{Admission, Advance, Blob, Change, Commit, Model, Place, Row, Streams, partition},
};

pub struct Outcomes {
    pub model: Model,
    /// Of all that is known to be durable.
    pub streams: Streams,
    /// The timestamp of everything that is known to be durable, in the order in which it came.
    pub commits: Vec<Timestamp>,
    /// The highest frontier that any client has heard of.
    pub promised: Timestamp,
    /// The highest snapshot that any client was shown, by the indexes that its read used.
    shown: BTreeMap<Indexes, Timestamp>,
    /// What was in doubt, and changed no snapshot. The log may have it all the same.
    pub unsure: BTreeSet<Timestamp>,
    unsure_commits: Vec<Commit>,
    /// Snapshots that were in doubt, and had fallen below the horizon before anyone could look.
    blurred: Vec<Range<Timestamp>>,
    pub shipment: Shipment,
    /// Whether the present process has opened the collection, and so told of what was lost.
    is_attached: bool,
    in_flight: VecDeque<(Ticket, Expected)>,
    publications: Vec<Publication>,
    /// The loads that have appeared, or may have.
    loaded: Vec<u64>,
    doubts: Doubts,
    /// How many batches have been admitted.
    pub arrivals: u64,
    /// The numbers of those that are known to be durable. A lost one's timestamp may be used again.
    pub stored: BTreeSet<u64>,
}

enum Expected {
    Commit(Entry),
    /// It has been matched with the ticket already.
    Duplicate,
    Refusal(Vec<ErrorCode>),
}

struct Publication {
    load: u64,
    attempt: Rc<Attempt>,
    changes: Vec<Change>,
    provenance: Provenance,
    barrier: Option<Timestamp>,
}

/// The readings that the server clock may have at an admission.
#[derive(Clone, Copy)]
pub struct Readings {
    pub now: Timestamp,
    pub ceiling: Timestamp,
}

impl Outcomes {
    pub fn new(partitions: u32) -> Self {
        Self {
            model: Model::default(),
            streams: Streams::new(partitions),
            commits: Vec::new(),
            promised: Timestamp::ZERO,
            shown: BTreeMap::new(),
            unsure: BTreeSet::new(),
            unsure_commits: Vec::new(),
            blurred: Vec::new(),
            shipment: Shipment::new(Streams::new(partitions)),
            is_attached: false,
            in_flight: VecDeque::new(),
            publications: Vec::new(),
            loaded: Vec::new(),
            doubts: Doubts::default(),
            arrivals: 0,
            stored: BTreeSet::new(),
        }
    }

    /// As they will be once all that is admitted is durable.
    pub fn admitted_streams(&self) -> Streams {
        let mut streams = self.streams.clone();
        self.committing().for_each(|entry| streams.apply(&entry.advance));
        streams
    }

    /// The last snapshot that no unfinished publication keeps from being read.
    pub fn open_through(&self) -> Timestamp {
        let barriers = self.publications.iter().filter_map(|it| it.barrier);
        barriers.min().map_or(Timestamp::MAX, Timestamp::previous)
    }

    pub fn is_publishing(&self) -> bool {
        !self.publications.is_empty()
    }

    /// The model is final up to here.
    pub fn settled_through(&mut self) -> Option<Timestamp> {
        self.collect_outcomes();
        (self.is_attached && self.doubts.is_empty()).then(|| self.promised.min(self.open_through()))
    }

    /// Whether no read has shown what became of the commit.
    pub fn may_have_committed(&self, at: Timestamp) -> bool {
        self.unsure.contains(&at) || self.doubts.batches.iter().any(|it| it.commit_ts() == at)
    }

    pub fn is_blurred(&self, snapshot: Timestamp) -> bool {
        self.blurred.iter().any(|span| span.contains(&snapshot))
    }

    /// Whether the model is sure which commit wrote the key last.
    pub fn knows_author(&self, key: &Blob) -> bool {
        let last = self.model.last_write(key);
        !self.unsure_commits.iter().any(|commit| Some(commit.place) >= last && commit.writes(key))
    }

    /// Must follow admission in the same turn.
    pub fn admit(
        &mut self,
        batch: &[Change],
        provenance: &Provenance,
        ticket: &Ticket,
        clock: Readings,
    ) {
        self.collect_outcomes();
        let last = self.committing().map(Entry::commit_ts).fold(self.promised, Timestamp::max);
        let (earliest, latest) = match provenance.commit_ts {
            Some(given) => (given, given),
            None => (clock.now.max(Timestamp(last.0 + 1)), clock.ceiling),
        };
        self.arrivals += 1;
        let (partition, arrival) = (partition(provenance), self.arrivals);
        let place = |commit_ts| Place { commit_ts, partition, arrival };

        let admission = self.admitted_streams().judge(provenance);
        assert_eq!(ticket.is_duplicate(), admission == Admission::Duplicate, "of {provenance:?}");
        let mut expected = match (ticket.tentative_ts(), admission) {
            (Some(at), Admission::New) => {
                assert!((earliest..=latest).contains(&at), "{at} is not in {earliest}..={latest}");
                let commit = match &provenance.author {
                    Some(author) => Ok(self.model.copy(place(at), batch, author)),
                    None => self.model.commit(place(at), batch),
                };
                let commit =
                    commit.unwrap_or_else(|code| panic!("{batch:?} got in, and no {code:?}"));
                Expected::Commit(Entry::batch(commit, Advance::new(at, provenance)))
            }
            (Some(_), _) => panic!("{provenance:?} got in, and it is {admission:?}"),
            (None, Admission::Duplicate) => Expected::Duplicate,
            (None, Admission::Refused(code)) => Expected::Refusal(vec![code]),
            (None, Admission::New) if provenance.author.is_some() => {
                let may_be_forgotten = |it: &Change| self.model.get(&it.key, latest).is_none();
                let is_too_old = batch.iter().any(may_be_forgotten);
                Expected::Refusal(Vec::from_iter(
                    is_too_old.then_some(ErrorCode::ReplicationTooOld),
                ))
            }
            (None, Admission::New) => {
                // A refusal has no timestamp, and only an expiry makes one differ from the next.
                let expiries = self.model.visible(earliest).into_iter().map(|row| row.expires_at);
                let moments = expiries.filter(|&at| at <= latest).chain([earliest, latest]);
                let refusal = |at| {
                    let commit = self.model.commit(place(at), batch);
                    commit.inspect(|commit| self.model.retract(commit)).err()
                };
                Expected::Refusal(moments.filter_map(refusal).collect())
            }
        };
        if let Expected::Refusal(codes) = &mut expected
            && is_sent_ahead(provenance, clock.now)
        {
            codes.push(ErrorCode::OutcomeUnknown);
        }
        self.in_flight.push_back((ticket.clone(), expected));
    }

    pub fn publish(
        &mut self,
        load: u64,
        attempt: Rc<Attempt>,
        changes: Vec<Change>,
        provenance: Provenance,
    ) {
        self.collect_outcomes();
        if !self.publications.iter().any(|it| it.load == load) && !self.loaded.contains(&load) {
            self.publications.push(Publication {
                load,
                attempt,
                changes,
                provenance,
                barrier: None,
            });
        }
    }

    /// Takes in the seal of the import that made the collection, which closes every partition.
    pub fn import(&mut self, at: Timestamp, changes: &[Change], provenance: &Provenance) {
        assert!(provenance.commit_ts.is_none_or(|given| given == at), "it was sealed at {at}");
        let commit = self.model.commit(Place::of_load(at), changes).expect("it reads nothing");
        self.streams.closed.fill(at);
        self.shipment.streams.closed.fill(at);
        self.confirm(&Entry::load(commit, provenance));
    }

    pub fn check_aborted(&mut self, load: u64) {
        self.collect_outcomes();
        let is_raised = |it: &Publication| it.load == load && it.barrier.is_some();
        let may_appear = self.publications.iter().any(is_raised) || self.loaded.contains(&load);
        assert!(!may_appear, "load {load} was aborted, and may appear");
        self.publications.retain(|it| it.load != load);
    }

    /// Takes in every outcome that is known, whether or not its writer has looked yet.
    pub fn collect_outcomes(&mut self) {
        self.collect_barriers();
        let outcome = |ticket: &Ticket| ticket.outcome().filter(|_| !ticket.is_stalled());
        while let Some(outcome) = self.in_flight.front().and_then(|first| outcome(&first.0)) {
            let (_, expected) = self.in_flight.pop_front().expect("it is the first");
            match (expected, outcome.clone().map_err(|error| error.code())) {
                (Expected::Commit(entry), Ok(acknowledged)) => {
                    assert_eq!(acknowledged, entry.commit_ts());
                    self.confirm(&entry);
                }
                (Expected::Commit(entry), Err(code)) => {
                    self.model.retract(&entry.commit);
                    self.doubts
                        .batches
                        .extend((code == ErrorCode::OutcomeUnknown).then_some(entry));
                }
                (Expected::Duplicate, _)
                | (_, Err(ErrorCode::Unavailable | ErrorCode::WriterSuperseded)) => {}
                // A page that would have told was unreadable. Its writer looks for the fault.
                (Expected::Refusal(_), Err(ErrorCode::Io)) => {}
                (Expected::Refusal(codes), found) => {
                    assert!(
                        found.is_err_and(|it| codes.contains(&it)),
                        "{outcome:?}, not {codes:?}"
                    );
                }
            }
        }
        for publication in mem::take(&mut self.publications) {
            let Some(fate) = publication.attempt.fate() else {
                self.publications.push(publication);
                continue;
            };
            match (fate, publication.entry()) {
                (Ok(()), Some(entry)) => {
                    self.model.restore(&entry.commit);
                    self.confirm(&entry);
                }
                (Err(error), entry) if error.code() == ErrorCode::OutcomeUnknown => {
                    self.doubts.loads.extend(entry);
                }
                _ => continue,
            }
            self.loaded.push(publication.load);
        }
    }

    pub fn end_process(&mut self) {
        self.collect_outcomes();
        for (_, expected) in mem::take(&mut self.in_flight) {
            if let Expected::Commit(entry) = expected {
                self.model.retract(&entry.commit);
                self.doubts.batches.push(entry);
            }
        }
        self.doubts.loads.extend(self.publications.drain(..).filter_map(|it| it.entry()));
        self.is_attached = false;
    }

    /// Takes in the lost intervals of an instance that has just been opened. What the store may
    /// have lacked is in doubt again, or on the server clock gone.
    pub fn attach(&mut self, lost: &[LostInterval], tally: &Tally) {
        self.collect_outcomes();
        self.is_attached = true;
        let Some((kept, mut unshipped)) = self.shipment.compare(lost) else { return };
        tally.note("lost interval");
        unshipped.iter().for_each(|entry| self.model.retract(&entry.commit));
        self.streams = self.shipment.streams.clone();
        let is_lost = |entry: &Entry| self.shipment.is_lost(entry.commit_ts(), None);
        if self.streams.frontier().is_some() {
            tally.add("acknowledged batch in doubt again", unshipped.len() as u64);
            self.promised = kept;
            self.shown.values_mut().for_each(|shown| *shown = kept.min(*shown));
            unshipped.append(&mut self.doubts.batches);
            self.doubts.batches = unshipped;
        } else {
            assert!(unshipped.iter().all(is_lost), "an acknowledged write lies beyond {lost:?}");
            tally.add("acknowledged batch lost with its machine", unshipped.len() as u64);
            self.doubts.batches.retain(|entry| !is_lost(entry));
            self.doubts.loads.retain(|entry| !is_lost(entry));
        }
    }

    /// No read with `indexes` may go back behind one that used all of those, too.
    pub fn shown(&self, indexes: Indexes) -> Timestamp {
        let covers =
            |it: &Indexes| it.metadata >= indexes.metadata && it.semantic >= indexes.semantic;
        self.shown.iter().filter(|it| covers(it.0)).map(|it| *it.1).max().unwrap_or_default()
    }

    /// Notes that a client was shown `snapshot`, by a read that used `indexes`.
    pub fn reveal(&mut self, snapshot: Timestamp, indexes: Indexes) {
        self.collect_outcomes();
        if let Some(at) = self.committing().map(Entry::commit_ts).min() {
            assert!(snapshot < at, "{at} was readable before it was durable");
        }
        if let Some(frontier) = self.streams.frontier().filter(|_| self.doubts.is_empty()) {
            assert!(snapshot <= frontier, "{snapshot} was readable before it was closed");
        }
        self.promised = self.promised.max(snapshot);
        let shown = self.shown.entry(indexes).or_default();
        *shown = snapshot.max(*shown);
    }

    pub fn check_streams(&self, status: &CollectionStatus) {
        if self.doubts.is_empty() {
            assert_eq!(status.sources, self.streams.positions(), "wrong source positions");
            assert_eq!(status.closed_ts, self.streams.closed, "wrong closed timestamps");
            assert_eq!(status.waiting_for, self.streams.laggards());
        }
    }

    /// `None` if nothing is in doubt.
    pub fn open_inquiry(&self, status: CollectionStatus) -> Option<Inquiry> {
        self.doubts.open_inquiry(status)
    }

    /// `found` has the rows at each snapshot of the inquiry.
    pub fn close_inquiry(&mut self, inquiry: &Inquiry, found: &[Vec<Row>], tally: &Tally) {
        let doubts = &mut self.doubts;
        let (survivors, others) =
            doubts.settle(inquiry, found, &mut self.model, &self.streams, tally);
        survivors.iter().for_each(|entry| self.confirm(entry));
        for entry in others {
            let at = entry.commit_ts();
            self.unsure.insert(at);
            self.unsure_commits.push(entry.commit);
            self.blurred.push(at..inquiry.status.horizon);
        }
    }

    fn committing(&self) -> impl Iterator<Item = &Entry> {
        self.in_flight.iter().filter_map(|(_, expected)| match expected {
            Expected::Commit(entry) => Some(entry),
            _ => None,
        })
    }

    /// A barrier is an empty batch. Those raised since the last look follow every known batch.
    fn collect_barriers(&mut self) {
        let mut raised = Vec::new();
        for publication in self.publications.iter_mut().filter(|it| it.barrier.is_none()) {
            let Some(ticket) = publication.attempt.barrier() else { continue };
            publication.barrier = ticket.tentative_ts();
            raised
                .extend(publication.barrier.map(|at| (at, ticket, publication.provenance.clone())));
        }
        raised.sort_by_key(|(_, ticket, _)| ticket.number());
        for (at, ticket, provenance) in raised {
            assert_eq!(
                self.admitted_streams().judge(&provenance),
                Admission::New,
                "{provenance:?}"
            );
            assert!(at > self.promised, "a load was given {at}, after {}", self.promised);
            let commit = self.model.commit(Place::of_load(at), &[]).expect("it is empty");
            let advance = Advance::new(at, &provenance).without_position();
            self.in_flight.push_back((ticket, Expected::Commit(Entry::batch(commit, advance))));
        }
    }

    fn confirm(&mut self, entry: &Entry) {
        self.streams.apply(&entry.advance);
        self.shipment.add(entry);
        self.commits.push(entry.commit_ts());
        self.stored.insert(entry.commit.place.arrival);
        self.promised = self.promised.max(self.streams.frontier().unwrap_or(entry.commit_ts()));
    }
}

/// Whether the clock has been set back so far since a first try that its time proves nothing.
pub fn is_sent_ahead(provenance: &Provenance, now: Timestamp) -> bool {
    let latest = now.saturating_add(Duration::from_hours(1));
    provenance.id.is_some_and(|id| id.retry.is_some() && id.sent_at > latest)
}

impl Publication {
    /// `None` until it has a timestamp.
    fn entry(&self) -> Option<Entry> {
        let at = self.barrier?;
        let commit = Model::default().commit(Place::of_load(at), &self.changes);
        Some(Entry::load(commit.expect("a load reads nothing"), &self.provenance))
    }
}
