//! Brings the model of one collection up to date with a round.
//!
//! The collection's log says which requests took effect, and in which order. Its feed says which
//! keys an erasure chose. Both must agree with what the clients were told.

use std::collections::{BTreeMap, BTreeSet};

use esker_model::{
    Attribution, Change, CollectionStatus, Commit, Durability, Error, ErrorCode, KeyRange,
    LogEntry, Schema, Timestamp,
};

use super::family::{Deed, Family, Member, Receipt, Request, Sighting};
use crate::{
    Tally,
    model::{Blob, Place, Row},
};

/// What a collection says of itself, and of its commits since it was last settled.
pub struct Testimony {
    pub status: CollectionStatus,
    pub present: Timestamp,
    /// Oldest first.
    pub log: Vec<LogEntry>,
    pub feed: Vec<Commit>,
}

pub struct Replay<'a> {
    pub family: &'a Family,
    pub member: Member,
    pub testimony: &'a Testimony,
    pub tally: &'a Tally,
    /// By request.
    pub erasures: BTreeMap<usize, Vec<KeyRange>>,
}

pub fn number_of(attribution: &Attribution) -> usize {
    let number = attribution.message.as_ref().and_then(|it| it.parse().ok());
    number.unwrap_or_else(|| panic!("no request had {attribution:?}"))
}

impl Replay<'_> {
    pub fn run(&mut self) {
        let (Testimony { status, present, .. }, requests) =
            (self.testimony, self.family.requests.borrow());
        for lost in status.replication.iter().flat_map(|it| &it.lost) {
            let is_empty = lost.after >= lost.through;
            assert!(
                is_empty || status.durability == Durability::Local,
                "nothing explains {lost:?}"
            );
            self.member.model.forget(lost.after.next(Timestamp::ZERO)..=lost.through);
        }
        let order = self.order(&requests);
        for &(at, number) in &order {
            let (request, place) =
                (&requests[number], Place { commit_ts: at, partition: 0, arrival: 0 });
            match &request.deed {
                Deed::Batch(changes) | Deed::Load(changes) => {
                    let mut commit = self.member.model.commit(place, changes);
                    if commit.is_err() {
                        self.presume_erased(place, number, &order, &requests);
                        commit = self.member.model.commit(Place { arrival: 1, ..place }, changes);
                    }
                    commit
                        .unwrap_or_else(|code| panic!("request {number} got in, and no {code:?}"));
                }
                Deed::Revert(_) => self.revert(place, number, request),
                Deed::Erase(..) => self.erase(at, number, &order, &requests),
            }
        }
        let dropped = self.settle_schema();
        for sighting in &self.family.round.borrow().sightings {
            if sighting.of == self.member.name && !self.is_lost(sighting.at) {
                self.judge(sighting, &dropped, &requests);
            }
        }
        let commits = self.member.model.commits(Timestamp::ZERO..=*present).into_keys().collect();
        (self.member.settled, self.member.commits) = (*present, std::cell::RefCell::new(commits));
    }

    fn is_lost(&self, at: Timestamp) -> bool {
        let mut lost = self.testimony.status.replication.iter().flat_map(|it| &it.lost);
        lost.any(|it| it.after < at && at <= it.through)
    }

    /// The requests of the round that have taken effect. An erasure comes before the commit of its timestamp.
    fn order(&self, requests: &[Request]) -> Vec<(Timestamp, usize)> {
        let (member, first) = (&self.member, self.family.round.borrow().first_request);
        let mut order = Vec::new();
        for entry in &self.testimony.log {
            let number = number_of(&entry.attribution);
            let request = &requests[number];
            assert_eq!(
                entry.attribution.who.as_deref().unwrap_or_default(),
                request.who,
                "{entry:?}"
            );
            assert!(member.descends_from(&request.target), "{} has {entry:?}", member.name);
            assert_eq!(
                entry.erased.is_some(),
                matches!(request.deed, Deed::Erase(..)),
                "{entry:?}"
            );
            assert!(number >= first || entry.erased.is_some(), "{entry:?} has come late");
            if number >= first {
                assert!(
                    order.iter().all(|&(_, it)| it != number),
                    "request {number} took effect twice"
                );
                let is_as_told = !request.has_succeeded()
                    || entry.erased.is_some()
                    || request.commit_ts() == Some(entry.commit_ts);
                assert!(is_as_told, "request {number} was not answered with {entry:?}");
                self.tally.add("request in doubt took effect", (!request.has_succeeded()).into());
                order.push((entry.commit_ts, number));
            }
        }
        // The log has no commit that wrote nothing, or whose keys have all been erased.
        for (number, request) in requests.iter().enumerate().skip(first) {
            let is_listed = order.iter().any(|it| it.1 == number);
            let is_ours = |&at: &Timestamp| {
                request.target == member.name
                    || member.ancestors.last() == Some(&request.target)
                        && member.settled < at
                        && at <= member.branched_at
            };
            match (request.commit_ts().filter(is_ours), &request.deed) {
                (Some(at), _) if self.is_lost(at) => {
                    assert!(!is_listed, "request {number} is lost, and in the log");
                    self.tally.note("acknowledged request lost with its machine");
                }
                (Some(at), _) if !is_listed => order.push((at, number)),
                (_, Deed::Erase(ranges, filter))
                    if request.has_succeeded()
                        && member.descends_from(&request.target)
                        && !is_listed =>
                {
                    assert!(filter.is_some(), "{} has no erasure of {ranges:?}", member.name);
                    if request.target == member.name {
                        self.check_choice(&[], request, requests);
                    }
                }
                _ => {}
            }
        }
        order.sort_by_key(|&(at, number)| (at, !matches!(requests[number].deed, Deed::Erase(..))));
        order
    }

    /// Takes in the last batch in doubt before request `number` whose keys have all been erased
    /// since, for the log cannot tell of that.
    fn presume_erased(
        &mut self,
        place: Place,
        number: usize,
        order: &[(Timestamp, usize)],
        requests: &[Request],
    ) {
        let later = self.testimony.feed.iter().filter(|it| it.commit_ts >= place.commit_ts);
        let is_erased = |key: &Blob| {
            let covers = |it: &Change| matches!(it, Change::Erase(range) if key.is_in(range));
            later.clone().flat_map(|it| &it.changes).any(covers)
        };
        let is_in_doubt = |&other: &usize| {
            let Request { target, outcome, .. } = &requests[other];
            let is_unknown = |it: &Error| it.code() == ErrorCode::OutcomeUnknown;
            self.member.descends_from(target)
                && outcome.as_ref().is_none_or(|it| it.as_ref().is_err_and(is_unknown))
                && order.iter().all(|it| it.1 != other)
        };
        let erased = |other: usize| match &requests[other].deed {
            Deed::Batch(changes) if changes.iter().all(|it| is_erased(&it.key)) => Some(changes),
            _ => None,
        };
        let earlier = (self.family.round.borrow().first_request..number).rev();
        if let Some(changes) = earlier.filter(is_in_doubt).find_map(erased) {
            let _ = self.member.model.commit(place, changes);
        }
    }

    fn revert(&mut self, place: Place, number: usize, request: &Request) {
        let Deed::Revert(undoing) = &request.deed else { unreachable!("it is one") };
        let writes = self.member.model.undo(undoing, place.commit_ts);
        let writes =
            writes.unwrap_or_else(|keys| panic!("revert {number} has passed over {keys:?}"));
        // The model lacks a commit in doubt whose keys have all been erased since.
        let has_erasure = self
            .testimony
            .log
            .iter()
            .any(|it| it.erased.is_some() && it.commit_ts > place.commit_ts);
        if let (Some(Ok(Receipt::Revert(report))), false) = (&request.outcome, has_erasure)
            && request.target == self.member.name
        {
            let puts = writes.iter().filter(|it| it.1.is_some()).count() as u64;
            let counts = (puts, writes.len() as u64 - puts);
            assert_eq!((report.puts, report.deletes), counts, "revert {number} wrote {writes:?}");
        }
        self.tally.note(if undoing.only.is_some() {
            "revert of a commit"
        } else {
            "revert to a snapshot"
        });
        self.member.model.write_back(place, writes);
    }

    /// It removes what lies below `at`.
    fn erase(
        &mut self,
        at: Timestamp,
        number: usize,
        order: &[(Timestamp, usize)],
        requests: &[Request],
    ) {
        let request = &requests[number];
        for &(commit_ts, other) in order.iter().filter(|it| requests[it.1].commit_ts().is_some()) {
            let was_before = requests[other].has_ended_before(request.began);
            let was_after =
                request.has_succeeded() && request.has_ended_before(requests[other].began);
            let is_right = if commit_ts < at { !was_after } else { !was_before };
            assert!(is_right, "erasure {number} and request {other} have changed places");
        }
        let fed = self.testimony.feed.iter().filter(|it| number_of(&it.attribution) == number);
        let range = |change: &Change| match change {
            Change::Erase(range) => range.clone(),
            other => panic!("erasure {number} has {other:?}"),
        };
        let ranges = Vec::from_iter(fed.flat_map(|it| &it.changes).map(range));
        let Deed::Erase(asked, filter) = &request.deed else { unreachable!("it is one") };
        // A feed has nothing to take back before its first commit.
        if at.previous() == Timestamp::ZERO && request.target != self.member.name {
            return assert_eq!(ranges, []);
        }
        assert!(!ranges.is_empty(), "the feed of {} lacks erasure {number}", self.member.name);
        match filter {
            None => assert!(
                ranges.iter().all(|it| asked.contains(it))
                    && asked.iter().all(|it| ranges.contains(it))
            ),
            Some(_) if request.target == self.member.name => {
                self.check_choice(&ranges, request, requests)
            }
            Some(_) => {}
        }
        self.tally.note(match filter {
            _ if request.target != self.member.name => "erasure in a branch",
            None => "erasure",
            Some(_) => "erasure by filter",
        });
        self.member.model.erase(&ranges);
        self.erasures.insert(number, ranges);
    }

    /// A filter chooses each key that passed it in a snapshot which was retained throughout. With the
    /// model up to date, it also chooses no key that has never passed it.
    fn check_choice(&self, chosen: &[KeyRange], request: &Request, requests: &[Request]) {
        let Deed::Erase(within, Some(filter)) = &request.deed else {
            unreachable!("it has a filter")
        };
        let (model, first) = (&self.member.model, self.family.round.borrow().first_request);
        let passes = |row: &Row| row.key.is_in(&within[0]) && filter.matches(row);
        let others = requests[first..].iter().filter(|it| it.began != request.began);
        if others.clone().any(|it| matches!(it.deed, Deed::Erase(..))) {
            return;
        }
        let is_chosen = |key: &Blob| chosen.iter().any(|range| key.is_in(range));
        let earlier = others
            .clone()
            .filter(|it| it.target == request.target && it.has_ended_before(request.began));
        let known =
            earlier.filter_map(Request::commit_ts).fold(self.member.settled, Timestamp::max);
        let owed = model.keys_ever([self.testimony.status.horizon, known], passes);
        assert!(owed.iter().all(is_chosen), "{filter:?} chose {chosen:?}, and not all of {owed:?}");
        if others
            .clone()
            .all(|it| it.has_succeeded() && !it.commit_ts().is_some_and(|at| self.is_lost(at)))
        {
            let ever =
                BTreeSet::from_iter(model.rows().filter(|row| passes(row)).map(|row| &*row.key.0));
            let has_passed =
                |range: &KeyRange| range.as_key().is_some_and(|key| ever.contains(key));
            assert!(
                chosen.iter().all(has_passed),
                "{filter:?} chose {chosen:?}, and only {ever:?} passed"
            );
        }
    }

    /// Gives the vectors that have been dropped.
    fn settle_schema(&mut self) -> Vec<String> {
        let (Testimony { status, present, .. }, member) = (self.testimony, &mut self.member);
        let (found, mut dropped) = (Schema::from(status), Vec::new());
        match member.alteration.take() {
            Some((alteration, _)) if found == alteration.target => {
                let options = alteration.options;
                self.tally.add("field added", options.add_fields.len() as u64);
                self.tally.add("field retyped", options.fields.len() as u64);
                self.tally.add("field dropped", options.drop_fields.len() as u64);
                self.tally.add("vector added", options.add_vectors.len() as u64);
                self.tally.add("vector dropped", options.drop_vectors.len() as u64);
                self.tally.add("dynamic turned on or off", options.dynamic.is_some().into());
                dropped = options.drop_vectors;
            }
            Some((alteration, true)) => {
                let why = status.schema_error.as_deref().expect("a change was lost without a word");
                let is_misfit = |row: &Row| alteration.target.fields.iter().any(|it| !row.fits(it));
                // Or else the misfit was in a commit that has been erased or lost since.
                let is_certain = self.erasures.is_empty()
                    && status.replication.iter().all(|it| it.lost.is_empty());
                let has_cause = member.model.rows().any(is_misfit) || why.contains("a large set");
                assert!(has_cause || !is_certain, "nothing explains that {why}");
                assert_eq!(found, member.schema, "a refused change has left its mark");
                self.tally.note("change of the schema refused");
            }
            _ => assert_eq!(found, member.schema, "nobody gave {} that schema", member.name),
        }
        dropped.iter().for_each(|name| member.model.drop_vector(name));
        // A branch may begin where documents were live that have since been replaced.
        for row in
            member.model.visible(*present).iter().filter(|it| it.commit_ts > member.branched_at)
        {
            assert!(
                found.fields.iter().all(|it| row.fits(it)),
                "{row:?} is live, and does not fit {found:?}"
            );
        }
        member.schema = found;
        dropped
    }

    /// It may or may not have what was being erased or dropped.
    fn judge(&self, sighting: &Sighting, dropped: &[String], requests: &[Request]) {
        let Sighting { at, began, .. } = *sighting;
        let is_obeyed = |it: &Request| {
            it.has_succeeded() && began.is_some_and(|began| it.has_ended_before(began))
        };
        let open =
            self.erasures.iter().filter(|it| !is_obeyed(&requests[*it.0])).flat_map(|it| it.1);
        let [found, expected] =
            [sighting.rows.clone(), self.member.model.visible(at)].map(|mut rows| {
                rows.retain(|row| !open.clone().any(|range| row.key.is_in(range)));
                rows.iter_mut()
                    .for_each(|row| dropped.iter().for_each(|name| row.drop_vector(name)));
                rows
            });
        assert_eq!(found, expected, "wrong rows in {} at {at}", sighting.of);
    }
}
