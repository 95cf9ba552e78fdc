//! The answers that clients may still ask for, so that a write which is sent again is stored once.
//!
//! Invariants:
//! - A client's writes are stored in the order of their numbers.
//! - A client's entry has every stored write from `since` on that the client may still await.
//! - A stored write that no entry covers has a `sent_at` of at most `forgotten`. Every try of a write
//!   carries the same `sent_at`, so this holds whatever the clocks do.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use esker_model::{Ack, CollectionId, ErrorCode, Result, Timestamp, WriteId, limits};
use serde::{Deserialize, Serialize};

/// Starts an answer in the WAL. No row or receipt starts so.
const ANSWER_MARK: u8 = 0x8F;
/// The most that an answer takes in the WAL.
pub const ANSWER_BYTES: usize = 64;
/// A `sent_at` from the far future would keep `forgotten` there for good. So one that is this far
/// ahead proves nothing, and none is recorded as more than twice as far.
const MAX_LEAD: Duration = Duration::from_hours(1);
/// Of the writes that have been sent again.
const MAX_NOTED_TRIES: usize = 4096;

/// What a stored write was told. In the WAL it comes before the write's rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Answer {
    #[serde(with = "postcard::fixint::le")]
    client: u64,
    #[serde(with = "postcard::fixint::le")]
    sent_at: u64,
    #[serde(with = "postcard::fixint::le")]
    commit_ts: u64,
    number: u64,
    awaited_from: u64,
    deleted: Option<u64>,
}

impl Answer {
    #[inline]
    pub fn new(id: &WriteId, commit_ts: Timestamp, deleted: Option<u64>, now: Timestamp) -> Self {
        let WriteId { client, number, awaited_from, .. } = *id;
        let sent_at = id.sent_at.min(now.saturating_add(2 * MAX_LEAD)).0;
        Self { client, sent_at, commit_ts: commit_ts.0, number, awaited_from, deleted }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut buffer = [ANSWER_MARK; ANSWER_BYTES];
        let length = postcard::to_slice(self, &mut buffer[1..]).expect("it fits").len();
        out.extend_from_slice(&buffer[..=length]);
    }

    /// Takes an answer off `bytes`, if they start with one.
    pub fn split_off(bytes: &mut &[u8]) -> Option<Self> {
        let (answer, rest) = postcard::take_from_bytes(bytes.strip_prefix(&[ANSWER_MARK])?).ok()?;
        *bytes = rest;
        Some(answer)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    clients: BTreeMap<u64, Client>,
    forgotten: Timestamp,
    /// How many answers the clients have together.
    count: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Client {
    /// The number of the write that made this entry.
    since: u64,
    /// Answers below this number have been dropped.
    #[serde(rename = "from")]
    kept_from: u64,
    /// The latest of its writes.
    #[serde(rename = "sent")]
    sent_at: Timestamp,
    /// Oldest first: the number, the commit, and how many documents its filters deleted.
    stored: VecDeque<(u64, Timestamp, Option<u64>)>,
}

impl Client {
    fn last_number(&self) -> Option<u64> {
        self.stored.back().map(|it| it.0)
    }
}

/// What is known of a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recall {
    New,
    Stored(Ack),
    /// It is not stored, and a later write of its client is.
    Overtaken,
}

impl Answers {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fails with `outcome-unknown` if an earlier try may have been stored without a trace here.
    #[inline]
    pub fn recall(&self, id: &WriteId, here: CollectionId, now: Timestamp) -> Result<Recall> {
        let unknown = |why: &str| {
            Err(ErrorCode::OutcomeUnknown
                .with(format!("an earlier try of this write may have been stored, and {why}")))
        };
        let client = self.clients.get(&id.client);
        if let Some(retry) = id.retry.filter(|_| client.is_none_or(|it| id.number < it.since)) {
            if retry.collection != Some(here) {
                return unknown("the name has come to another collection since");
            }
            if id.sent_at > now.saturating_add(MAX_LEAD) {
                return unknown("the daemon's clock has been set back since");
            }
            if id.sent_at <= self.forgotten {
                return unknown("too many other clients have written since to remember that");
            }
        }
        let Some(client) = client.filter(|it| it.last_number() >= Some(id.number)) else {
            return Ok(Recall::New);
        };
        match client.stored.binary_search_by_key(&id.number, |it| it.0) {
            Ok(found) => {
                let (_, commit_ts, deleted) = client.stored[found];
                Ok(Recall::Stored(Ack { deleted, ..Ack::new(commit_ts) }))
            }
            Err(_) if id.number < client.kept_from => unknown("its answer is no longer kept"),
            Err(_) => Ok(Recall::Overtaken),
        }
    }

    /// Changes nothing if it has this answer or a later one of the client.
    #[inline]
    pub fn record(&mut self, answer: &Answer) {
        let Answer { number, awaited_from, deleted, .. } = *answer;
        let sent_at = Timestamp(answer.sent_at);
        let client = self.clients.entry(answer.client).or_insert_with(|| Client {
            since: number,
            kept_from: 0,
            sent_at,
            stored: VecDeque::with_capacity(1),
        });
        if client.last_number() >= Some(number) {
            return;
        }
        let oldest_kept = number.saturating_sub(limits::MAX_AWAITED_WRITES as u64 - 1);
        client.kept_from = client.kept_from.max(awaited_from).max(oldest_kept).min(number);
        while client.stored.pop_front_if(|it| it.0 < client.kept_from).is_some() {
            self.count = self.count.saturating_sub(1);
        }
        client.stored.push_back((number, Timestamp(answer.commit_ts), deleted));
        client.stored.shrink_to(4 * client.stored.len().max(16));
        client.sent_at = client.sent_at.max(sent_at);
        self.count = self.count.saturating_add(1);
        if self.is_over_limits() {
            self.forget_oldest();
        }
    }

    /// Either of the two may be the later.
    pub fn absorb(&mut self, other: &Self) {
        self.clients
            .retain(|id, it| other.clients.contains_key(id) || it.sent_at > other.forgotten);
        for (id, theirs) in &other.clients {
            let is_news = match self.clients.get(id) {
                Some(ours) => ours.last_number() < theirs.last_number(),
                None => theirs.sent_at > self.forgotten,
            };
            if is_news {
                self.clients.insert(*id, theirs.clone());
            }
        }
        self.forgotten = self.forgotten.max(other.forgotten);
        self.recount();
        self.forget_oldest();
    }

    #[inline]
    fn is_over_limits(&self) -> bool {
        self.clients.len() > limits::MAX_REMEMBERED_CLIENTS
            || self.count > limits::MAX_REMEMBERED_WRITES
    }

    /// Drops a quarter of the clients at a time, so that the cost for each stays constant.
    #[cold]
    fn forget_oldest(&mut self) {
        self.recount();
        while self.is_over_limits() {
            let mut times: Vec<_> = self.clients.values().map(|it| it.sent_at).collect();
            let cutoff = *times.select_nth_unstable(self.clients.len() / 4).1;
            self.clients.retain(|_, client| client.sent_at > cutoff);
            self.forgotten = self.forgotten.max(cutoff);
            self.recount();
        }
    }

    fn recount(&mut self) {
        self.count = self.clients.values().map(|it| it.stored.len()).sum();
    }
}

/// The latest try of each write that has been sent again. An earlier one may still arrive over the
/// connection that its client gave up, and must not be stored after the latest has been refused.
#[derive(Default)]
pub struct Tries(BTreeMap<(Timestamp, u64, u64), u64>);

impl Tries {
    #[inline]
    pub fn check_latest(&mut self, id: &WriteId) -> Result<()> {
        let (write, count) =
            ((id.sent_at, id.client, id.number), id.retry.map_or(0, |it| it.count));
        let may_be_noted = self.0.last_key_value().is_some_and(|(last, _)| write <= *last);
        if may_be_noted && self.0.get(&write).is_some_and(|&latest| count < latest) {
            return Err(ErrorCode::OutcomeUnknown.with("a later try of this write has come first"));
        }
        if count > 0 && self.0.insert(write, count).is_none() && self.0.len() > MAX_NOTED_TRIES {
            self.0.pop_first();
        }
        Ok(())
    }
}
