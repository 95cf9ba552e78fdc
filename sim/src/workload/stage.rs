//! What the actors of one process share.

use std::{cell::Cell, fmt::Debug, rc::Rc, sync::Arc, time::Duration};

use esker_engine::Snapshot;
use esker_io::{Env, Signal};
use esker_model::{Error, ErrorCode, Result, Timestamp};
use fastrand::Rng;

use super::{
    plan::Weather,
    subject::{Opened, Subject},
};
use crate::{
    Machine, Node, Process,
    documents::pick,
    questions::{Answer, Question},
};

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
        self.spawn_turns(turns, async move |stage, rng| {
            // The first is the busiest.
            let count = stage.subjects.len();
            let subject = &stage.subjects[rng.usize(..count).min(rng.usize(..count))];
            act(stage, subject, rng).await.inspect_err(|error| stage.log(subject, error))
        });
    }

    /// Starts a task that takes `turns`, each after a pause. It must have an excuse for each failure.
    pub fn spawn_turns(
        self: &Rc<Self>,
        turns: usize,
        act: impl AsyncFn(&Self, &mut Rng) -> Result<()> + 'static,
    ) {
        let (stage, mut rng) = (self.clone(), Rng::with_seed(self.node.env.random()));
        self.actors.update(|actors| actors + 1);
        self.clients.spawn(async move {
            let usual_micros = pick(&mut rng, &[100, 2000, 20_000]) * 20 / turns.max(1) as u64;
            for _ in 0..turns {
                let longest = if rng.u8(..40) == 0 { 1_500_000 } else { usual_micros };
                stage.node.env.sleep(Duration::from_micros(rng.u64(..=longest))).await;
                if let Err(error) = act(&stage, &mut rng).await {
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
                // A writer that has been replaced cannot flush. With the smallest sets, a batch
                // that deletes hundreds of keys writes one for each, which outlasts a deadline.
                ErrorCode::Backpressure => {
                    let has_tiny_sets = host.config().flush.bytes <= 1024;
                    self.has_rival.get() || has_tiny_sets && error.message().contains("large batch")
                }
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
}

pub async fn ask(
    collection: &Opened,
    question: Arc<dyn Question>,
    snapshot: Snapshot,
) -> Result<Answer> {
    collection.read(move |access| question.ask(&snapshot, access)).await
}
