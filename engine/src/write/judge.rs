//! Judges a batch by its id and its provenance, against all that has been admitted. Nothing here
//! waits, and what it decides holds only until another batch is admitted.

use std::{cell::RefCell, rc::Rc};

use esker_io::Env;
use esker_model::{Author, Error, ErrorCode, Provenance, Result, Timestamp, WriteId};

use super::{committer::Committer, entry::Entry, room::Shortage, ticket::Verdict};
use crate::{
    catalog::{Answer, Closes, Recall, Receipt, Tries},
    resolve::{Arrival, Batch, Draft},
    storage::{Bulk, Storage},
};

static LOCAL: Provenance = Provenance {
    source: None,
    commit_ts: None,
    more: false,
    author: None,
    id: None,
    message: None,
};

/// How an attempt to admit a batch ends, if it does not commit.
pub enum Halt {
    Short(Shortage),
    NeedsLookups,
    /// It is too much work for one turn of the core.
    TooLong,
    /// Such a batch keeps the others out.
    Excluded,
    BehindBarrier,
    /// It follows from what has been admitted, which may not be durable yet.
    Settled(Verdict),
    /// It says nothing of what is stored.
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Settled(Verdict::Refused(error))
    }
}

/// A batch's place in the order.
#[derive(Clone, Copy)]
pub struct Place {
    pub commit_ts: Timestamp,
    now: Timestamp,
    /// Whether a later write of its client is stored.
    is_overtaken: bool,
}

/// A batch that may commit, unless its operations refuse it.
pub struct Candidate<'a> {
    pub place: Place,
    receipt: Receipt<'a>,
    /// In whose name its operations are resolved. `None` if they are versions as they are.
    pub author: Option<Author>,
    /// Whether its versions name their author.
    pub is_signed: bool,
}

/// What resolving a batch has come to.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub changes_nothing: bool,
    pub deleted: Option<u64>,
}

impl Effect {
    pub fn of(draft: &Draft) -> Self {
        Self { changes_nothing: draft.is_empty(), deleted: draft.matched }
    }
}

pub struct Judge<E: Env> {
    storage: Storage<E>,
    committer: Rc<Committer<E>>,
    tries: RefCell<Tries>,
    created_at: Timestamp,
}

impl<E: Env> Judge<E> {
    pub fn new(storage: &Storage<E>, committer: &Rc<Committer<E>>) -> Self {
        let (tries, created_at) = (RefCell::default(), storage.catalog.current().created_at);
        Self { storage: storage.clone(), committer: Rc::clone(committer), tries, created_at }
    }

    /// What has become of earlier tries of a write.
    #[inline]
    pub fn recall(&self, id: &WriteId, now: Timestamp) -> Result<Recall> {
        self.committer.ledger().answers.recall(id, self.storage.context.info.id, now)
    }

    /// What is known here of the commits of `author`.
    pub fn arrival(&self, author: &Author) -> Arrival {
        let ledger = self.committer.ledger();
        Arrival {
            author: author.clone(),
            was_heard: ledger.has_heard(author),
            earliest: ledger.earliest_commit_of(author),
            reaped: self.storage.catalog.current().reaped,
        }
    }

    /// The same for the author of a batch, if it is a copy.
    pub fn arrival_of(&self, batch: &Batch<'_>) -> Option<Arrival> {
        Some(self.arrival(batch.provenance?.author.as_ref()?))
    }

    #[inline]
    pub fn place(&self, batch: &Batch<'_>) -> Result<Place, Halt> {
        let (now, mut is_overtaken) = (self.storage.context.env.wall_clock(), false);
        if let Some(id) = batch.id {
            self.tries.borrow_mut().check_latest(id)?;
            match self.recall(id, now)? {
                Recall::Stored(ack) => return Err(Halt::Settled(Verdict::Retries(ack))),
                recall => is_overtaken = recall == Recall::Overtaken,
            }
        }
        let given_ts = batch.provenance.and_then(|provenance| provenance.commit_ts);
        let commit_ts =
            given_ts.unwrap_or_else(|| self.committer.clock().next(now.max(self.created_at)));
        Ok(Place { commit_ts, now, is_overtaken })
    }

    /// The entry of a batch that needs neither resolving nor a receipt, as most do not.
    #[inline]
    pub fn simple_entry(&self, batch: &Batch<'_>, place: Place) -> Option<Entry<'static>> {
        let Place { commit_ts, now, is_overtaken } = place;
        let is_outrun = self.committer.ledger().author_clock() >= commit_ts;
        (batch.is_plain && batch.provenance.is_none() && !is_outrun && !is_overtaken).then(|| {
            let answer = batch.id.map(|id| Answer::new(id, commit_ts, None, now));
            Entry { commit_ts, receipt: None, answer, deleted: None }
        })
    }

    pub fn candidate<'a>(&self, batch: &Batch<'a>, place: Place) -> Result<Candidate<'a>, Halt> {
        let (provenance, commit_ts) = (batch.provenance.unwrap_or(&LOCAL), place.commit_ts);
        let receipt = if batch.is_projected { Receipt::new } else { Receipt::of_batch };
        let receipt = receipt(commit_ts, provenance);
        let own = self.check(provenance, &receipt)?;
        let is_signed = !batch.ops.is_empty() && (batch.is_copy() || own.clock > commit_ts);
        let author =
            (is_signed || !batch.is_plain).then(|| provenance.author.clone().unwrap_or(own));
        if author.as_ref().is_some_and(|it| batch.reads() && !(batch.is_copy() && self.is_own(it)))
            && self.storage.layers.barriers.open_through() < commit_ts
        {
            return Err(Halt::BehindBarrier);
        }
        Ok(Candidate { place, receipt, author, is_signed })
    }

    pub fn entry<'a>(
        &self,
        batch: &Batch<'_>,
        Candidate { place, mut receipt, author, is_signed }: Candidate<'a>,
        Effect { changes_nothing, deleted }: Effect,
    ) -> Result<Entry<'a>, Halt> {
        if let Some(author) = author {
            // An origin is heard even if its commit changes nothing, so that a repeat is known.
            let is_news = !changes_nothing
                || batch.is_copy()
                    && !self.is_own(&author)
                    && !self.committer.ledger().has_heard(&author);
            if batch.is_copy() && !is_news && receipt.source.is_none() {
                return Err(Halt::Settled(Verdict::Repeats(self.committer.clock())));
            }
            receipt.author = (is_signed && is_news).then_some(author);
        }
        // Judged last, since whatever refused its first try most likely still does.
        if place.is_overtaken {
            let why = "this write is not stored, and a later one of its client is";
            return Err(ErrorCode::OutOfOrder.with(why).into());
        }
        let Place { commit_ts, now, .. } = place;
        let receipt = (batch.provenance.is_some() || receipt.author.is_some()).then_some(receipt);
        let answer = batch.id.map(|id| Answer::new(id, commit_ts, deleted, now));
        Ok(Entry { commit_ts, receipt, answer, deleted })
    }

    /// The empty commit at which `bulk` is to appear. Its id and its position count only once it is
    /// in the catalog.
    pub fn barrier<'a>(
        &self,
        bulk: &'a Bulk,
        commit_ts: Timestamp,
    ) -> Result<(Entry<'a>, Draft), Halt> {
        if bulk.copy.is_some() && bulk.erasures != self.storage.layers.state().erasures.all().len()
        {
            let why = "keys were erased while the load was being compared; publish it again";
            return Err(Halt::Failed(ErrorCode::Unavailable.with(why)));
        }
        let closes = if bulk.ends_import { Closes::Everywhere } else { Closes::Commit };
        let receipt = Receipt::of_batch(commit_ts, &bulk.provenance);
        let mut receipt = Receipt { source: None, is_barrier: true, closes, ..receipt };
        let (own, mut draft) = (self.check(&bulk.provenance, &receipt)?, Draft::default());
        if bulk.provenance.author.is_some() {
            receipt.author.clone_from(&bulk.provenance.author);
        } else if own.clock > commit_ts {
            // The rows of a load were built before their author was known.
            (receipt.author, draft.commit_note.author) = (Some(own.clone()), Some(own));
        }
        Ok((
            Entry { commit_ts, receipt: Some(receipt), answer: None, deleted: bulk.deleted },
            draft,
        ))
    }

    /// Gives the author of the commit, should it be this collection's own.
    fn check(&self, provenance: &Provenance, receipt: &Receipt<'_>) -> Result<Author, Halt> {
        let (Storage { context, layers, .. }, ledger) = (&self.storage, self.committer.ledger());
        if layers.barriers.any(|load| ledger.hinges_on(provenance, load)) {
            let why = "a bulk load of its partition is being published";
            return Err(Halt::Short(Shortage::Busy(why)));
        }
        if let Some(original) = ledger.judge(provenance)? {
            return Err(Halt::Settled(Verdict::Repeats(original)));
        }
        ledger.check_open(receipt)?;
        let clock = ledger.author_clock().next(receipt.commit_ts);
        Ok(Author { clock, origin: context.info.id.to_string() })
    }

    fn is_own(&self, author: &Author) -> bool {
        author.origin == self.storage.context.info.id.to_string()
    }
}
