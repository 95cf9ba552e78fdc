//! How a writer learns what became of its batch.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
    task::Context,
};

use esker_io::Signal;
use esker_model::{Ack, Error, ErrorCode, Result, Timestamp};

/// How far one instance of a collection has made its batches durable. Batches are numbered as they
/// are admitted, from one: on a source clock their timestamps are in no order.
#[derive(Default)]
pub struct Progress {
    frontier: Cell<Timestamp>,
    /// What the frontier will be after the groups in flight.
    issued: Cell<Timestamp>,
    /// The bytes of all groups up to the last that moved `issued`, and of all groups.
    issued_bytes: Cell<u64>,
    written_bytes: Cell<u64>,
    durable: Cell<u64>,
    /// The last batch of the write that failed, and why it did.
    failure: OnceCell<(u64, Error)>,
    /// Why the store has not taken a group yet. It still may, and all that was admitted after it.
    stall: RefCell<Option<Error>>,
    pub moved: Signal,
    pub issue_moved: Signal,
}

impl Progress {
    #[inline]
    pub fn frontier(&self) -> Timestamp {
        self.frontier.get()
    }

    #[inline]
    pub fn durable(&self) -> u64 {
        self.durable.get()
    }

    pub fn issued(&self) -> Timestamp {
        self.issued.get()
    }

    #[inline]
    pub fn issued_bytes(&self) -> u64 {
        self.issued_bytes.get()
    }

    pub fn issue(&self, frontier: Timestamp, group_bytes: usize) {
        self.written_bytes.update(|written| written + group_bytes as u64);
        if self.issued.replace(frontier) != frontier {
            self.issued_bytes.set(self.written_bytes.get());
            self.issue_moved.notify();
        }
    }

    pub fn advance(&self, durable: u64, frontier: Timestamp) {
        self.issue(frontier.max(self.issued()), 0);
        self.durable.set(durable);
        self.frontier.set(frontier);
        self.moved.notify();
    }

    pub fn stall(&self, cause: Option<&Error>) {
        self.stall.replace(cause.cloned());
        self.moved.notify();
    }

    /// Batches up to `attempted` may have reached the disk, and later ones cannot have.
    pub fn fail(&self, attempted: u64, cause: Error) {
        self.failure.get_or_init(|| (attempted, cause));
        self.moved.notify();
    }
}

#[derive(Clone)]
pub(super) enum Verdict {
    Commits(Timestamp),
    /// It changes nothing, since its original had come by this commit.
    Repeats(Timestamp),
    /// It changes nothing, since an earlier try of it was stored, with this answer.
    Retries(Ack),
    Refused(Error),
}

/// Stands for an admitted batch, which commits whether or not anyone waits for it.
#[derive(Clone)]
pub struct Ticket {
    progress: Rc<Progress>,
    /// The verdict may tell of any batch up to this one, so it is told only once that is durable.
    awaits: u64,
    verdict: Verdict,
    deleted: Option<u64>,
}

impl Ticket {
    #[inline]
    pub(super) fn new(progress: &Rc<Progress>, awaits: u64, verdict: Verdict) -> Self {
        let deleted = if let Verdict::Retries(ack) = &verdict { ack.deleted } else { None };
        Self { progress: Rc::clone(progress), awaits, verdict, deleted }
    }

    /// For a request that is done, and has made no commit.
    pub(crate) fn settled(at: Timestamp) -> Self {
        Self::new(&Rc::new(Progress::default()), 0, Verdict::Commits(at))
    }

    /// With how many documents the batch's filters have deleted.
    #[inline]
    pub(super) fn having_deleted(self, deleted: Option<u64>) -> Self {
        Self { deleted, ..self }
    }

    /// What to tell the writer, given the ticket's outcome.
    #[inline]
    pub fn ack(&self, commit_ts: Timestamp) -> Ack {
        Ack { commit_ts, duplicate: self.is_duplicate(), deleted: self.deleted }
    }

    /// Whether it stands for an earlier try of the same write.
    pub fn is_retry(&self) -> bool {
        matches!(self.verdict, Verdict::Retries(_))
    }

    /// Whether the batch is known not to commit, or may not have.
    #[inline]
    pub fn is_doomed(&self) -> bool {
        matches!(self.verdict, Verdict::Refused(_)) || matches!(self.outcome(), Some(Err(_)))
    }

    #[inline]
    pub fn is_duplicate(&self) -> bool {
        matches!(self.verdict, Verdict::Repeats(_))
    }

    /// Tickets of batches that commit are numbered in the order of admission.
    pub fn number(&self) -> u64 {
        self.awaits
    }

    /// The timestamp that the batch has if it commits. No client may hear of it before then.
    pub fn tentative_ts(&self) -> Option<Timestamp> {
        if let Verdict::Commits(commit_ts) = self.verdict { Some(commit_ts) } else { None }
    }

    /// Whether its outcome is an error only until the store is back.
    pub fn is_stalled(&self) -> bool {
        let Progress { durable, failure, stall, .. } = &*self.progress;
        self.awaits > durable.get() && failure.get().is_none() && stall.borrow().is_some()
    }

    /// The batch's timestamp, once it is durable.
    #[inline]
    pub fn outcome(&self) -> Option<Result<Timestamp>> {
        if self.awaits <= self.progress.durable() {
            return Some(match &self.verdict {
                Verdict::Commits(at) | Verdict::Repeats(at) => Ok(*at),
                Verdict::Retries(ack) => Ok(ack.commit_ts),
                Verdict::Refused(error) => Err(error.clone()),
            });
        }
        let stall = self.progress.stall.borrow();
        let (attempted, cause) = match (self.progress.failure.get(), &*stall) {
            (Some((attempted, cause)), _) => (*attempted, cause),
            (None, stall) => (u64::MAX, stall.as_ref()?),
        };
        Some(Err(match self.verdict {
            _ if cause.code() == ErrorCode::WriterSuperseded => cause.clone(),
            Verdict::Commits(_) if self.awaits <= attempted => {
                ErrorCode::OutcomeUnknown.with(cause.message())
            }
            _ => ErrorCode::Unavailable.with(format!("not written: {}", cause.message())),
        }))
    }

    /// Wakes the task when the outcome may have come.
    #[inline]
    pub fn register(&self, cx: &Context<'_>) {
        self.progress.moved.register(cx);
    }

    pub async fn wait(&self) -> Result<Timestamp> {
        self.progress.moved.wait_for(|| self.outcome()).await
    }
}
