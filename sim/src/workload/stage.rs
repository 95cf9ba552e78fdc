//! What the actors of one process share, and the checks that come before any request.

use std::{cell::Cell, fmt::Debug, rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Collection, Snapshot};
use esker_io::{Env, Signal};
use esker_model::{CollectionStatus, Error, ErrorCode, ReadOptions, Result, Timestamp};
use fastrand::Rng;

use super::{plan::Weather, reports, subject::Subject};
use crate::{
    Machine, Node, Process,
    documents::pick,
    questions::{Answer, Page, Question},
};

/// Each collection and view may pass the budget by a batch, and those here are large beside it.
const MAX_BUDGETS: u64 = 3;

pub type Opened = Rc<Collection<Process>>;

pub struct Stage {
    pub node: Node,
    /// Runs the actors, so that they can be ended without the daemon.
    pub clients: Process,
    pub subjects: Rc<[Subject]>,
    pub weather: Weather,
    pub is_stopping: Cell<bool>,
    /// Another writer has begun to take over.
    pub has_rival: Cell<bool>,
    actors: Cell<usize>,
    actor_left: Signal,
}

impl Stage {
    pub fn new(node: Node, subjects: &Rc<[Subject]>, weather: Weather) -> Rc<Self> {
        Rc::new(Self {
            clients: node.env.machine().start_process(),
            subjects: subjects.clone(),
            is_stopping: false.into(),
            has_rival: false.into(),
            actors: 0.into(),
            actor_left: Signal::default(),
            node,
            weather,
        })
    }

    pub fn machine(&self) -> &Machine {
        self.node.env.machine()
    }

    pub fn now(&self) -> Timestamp {
        self.machine().now()
    }

    pub fn note(&self, event: &'static str) {
        self.machine().tally().note(event);
    }

    pub fn log(&self, subject: &Subject, event: impl Debug) {
        let reader = self.node.host.config().store.reader_id.as_deref().unwrap_or_default();
        tracing::debug!("{} {reader} {}: {event:?}", self.now(), subject.name);
    }

    /// Starts a task that takes `turns`, each on a collection of its choice and after a pause.
    pub fn spawn_actor(
        self: &Rc<Self>,
        turns: usize,
        act: impl AsyncFn(&Self, &Subject, &mut Rng) -> Result<()> + 'static,
    ) {
        let (stage, mut rng) = (self.clone(), Rng::with_seed(self.node.env.random()));
        self.actors.update(|actors| actors + 1);
        self.clients.spawn(async move {
            let usual_micros = pick(&mut rng, &[100, 2000, 20_000]) * 20 / turns as u64;
            for _ in 0..turns {
                let longest = if rng.u8(..40) == 0 { 1_500_000 } else { usual_micros };
                stage.node.env.sleep(Duration::from_micros(rng.u64(..=longest))).await;
                // The first is the busiest.
                let count = stage.subjects.len();
                let subject = &stage.subjects[rng.usize(..count).min(rng.usize(..count))];
                if let Err(error) = act(&stage, subject, &mut rng).await {
                    stage.log(subject, &error);
                    stage.excuse(&error);
                }
            }
            stage.actors.update(|actors| actors - 1);
            stage.actor_left.notify();
        });
    }

    pub async fn wait_until_actors_are_at_most(&self, count: usize) {
        self.actor_left.wait_until(|| self.actors.get() <= count).await;
    }

    /// Panics unless something that was done to the engine accounts for `error`.
    pub fn excuse(&self, error: &Error) {
        let host = &self.node.host;
        let is_excused = self.weather.excuses(error.code())
            || match error.code() {
                ErrorCode::Unavailable => self.is_stopping.get() || self.has_rival.get(),
                ErrorCode::WriterSuperseded
                | ErrorCode::OutcomeUnknown
                | ErrorCode::StoreUnavailable => self.has_rival.get(),
                // A follower may have to wait for the writer's next flush.
                ErrorCode::NotReady => {
                    let is_crowded = host.config().collections.max_open.is_some();
                    is_crowded || host.follows() || self.has_rival.get()
                }
                _ => false,
            };
        assert!(is_excused, "nothing explains {error}");
        self.note(error.code().name());
    }

    /// Gives the collection once nothing about its past is in doubt.
    pub async fn open(&self, subject: &Subject) -> Result<Opened> {
        if let Some(import) = &subject.import {
            import.finish(self, subject).await?;
        }
        loop {
            let collection = self.node.open(subject.name).await?;
            if !collection.is_open() {
                continue;
            }
            let previous = subject.instance.replace(Some(Rc::downgrade(&collection)));
            let is_new = previous.as_ref().is_none_or(|it| it.as_ptr() != Rc::as_ptr(&collection));
            if is_new && previous.is_some() {
                self.note(if self.weather.brings_errors() { "reopening" } else { "eviction" });
            }
            if is_new {
                subject.attach(&collection.status(), self.machine().tally());
            }
            let status = self.check_status(subject, &collection);
            if is_new {
                assert_reaches(&status, subject.ledger.borrow().promised);
            }
            let inquiry = subject.ledger.borrow().open_inquiry(status);
            let Some(inquiry) = inquiry else {
                reports::judge(subject, self.machine().tally());
                return Ok(collection);
            };

            let take = |&at| collection.try_snapshot(&ReadOptions::as_of(at), None);
            let snapshots: Vec<_> = inquiry.snapshots.iter().map(take).collect::<Result<_>>()?;
            let mut found = Vec::new();
            for snapshot in snapshots {
                let snapshot = snapshot.expect("it is not above the frontier");
                found.push(ask(&collection, Arc::new(Page::whole()), snapshot).await?.rows);
            }
            subject.ledger.borrow_mut().close_inquiry(&inquiry, &found, self.machine().tally());
        }
    }

    /// `collection` must be open.
    pub fn check_status(&self, subject: &Subject, collection: &Opened) -> CollectionStatus {
        let (status, mut ledger) = (collection.status(), subject.ledger.borrow_mut());
        ledger.reveal(status.safe_ts);
        assert!(status.safe_ts <= ledger.open_through(), "reads pass a load that may yet appear");
        let slowest = status.applied_ts.values().min();
        assert_eq!(status.applied_ts.len(), subject.documents.schema.modalities().count());
        assert!(slowest.is_none_or(|&at| at == status.safe_ts), "wrong safe_ts in {status:?}");
        let unbarred = ledger.promised.min(ledger.open_through());
        assert_reaches(&status, if slowest.is_some() { ledger.shown } else { unbarred });
        ledger.check_streams(&status);
        ledger.shipment.reach(status.flushed_ts);
        if subject.is_remote() || status.replication.iter().all(|it| it.unshipped_bytes == 0) {
            let frontier = ledger.promised;
            ledger.shipment.catch_up(frontier);
        }
        let (used, budget) = (self.node.host.delta_bytes(), self.node.host.config().memory.budget);
        assert!(used <= MAX_BUDGETS * budget, "unflushed versions take {used} bytes");
        let pins = collection.pins();
        subject.horizon.borrow_mut().check(status.horizon, status.retention, &pins, self.now());
        status
    }
}

fn assert_reaches(CollectionStatus { safe_ts, .. }: &CollectionStatus, promised: Timestamp) {
    assert!(*safe_ts >= promised, "commits were lost, from {promised} back to {safe_ts}");
}

pub async fn ask(
    collection: &Opened,
    question: Arc<dyn Question>,
    snapshot: Snapshot,
) -> Result<Answer> {
    collection.read(move |access| question.ask(&snapshot, access)).await
}
