//! The stream writers of the search modalities, and the timestamps that they have reached.
//!
//! Each follows the frontier at its own pace, indexing what the deltas have gained. No read runs
//! above the lowest of them, so none can see a batch in one modality and not in the other.
//!
//! A group is indexed while the disk writes it, and counts as applied only once it is durable.

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use esker_index::Work;
use esker_io::{Env, Lane};
use esker_model::{ErrorCode, Modality, Result, Timestamp};
use esker_nrt::{Delta, IndexJob};
use futures_lite::future::{or, yield_now};

use super::{committer::Committer, ticket::Ticket};
use crate::{instance::Context, storage::Layers};

pub struct Modalities<E: Env> {
    context: Rc<Context<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    /// Of those that are enabled.
    applied: Vec<(Modality, Cell<Timestamp>)>,
    /// For each of them that is catching up, a time at which it had not yet fallen behind.
    behind_since: Vec<Cell<Option<Duration>>>,
}

impl<E: Env> Modalities<E> {
    /// Returns once what was recovered is indexed, so no read ever goes back in time.
    pub async fn start(
        context: &Rc<Context<E>>,
        layers: &Rc<Layers<E>>,
        committer: &Rc<Committer<E>>,
    ) -> Rc<Self> {
        let enabled = layers.reader().schema().modalities();
        let modalities = Rc::new(Self {
            context: Rc::clone(context),
            layers: Rc::clone(layers),
            committer: Rc::clone(committer),
            behind_since: layers.reader().schema().modalities().map(|_| Cell::default()).collect(),
            applied: enabled.map(|modality| (modality, Cell::default())).collect(),
        });
        for index in 0..modalities.applied.len() {
            modalities.catch_up(index).await;
            context.spawn(Rc::clone(&modalities).follow(index));
            context.spawn(Rc::clone(&modalities).consolidate(modalities.applied[index].0));
        }
        modalities
    }

    /// The horizon is never above what has been flushed, and a set has its own indexes.
    pub fn applied(&self) -> impl Iterator<Item = (Modality, Timestamp)> {
        let open = self.committer.frontier().min(self.layers.barriers.open_through());
        let reached = move |at: Timestamp| at.max(self.layers.horizon()).min(open);
        self.applied.iter().map(move |(modality, at)| (*modality, reached(at.get())))
    }

    #[inline]
    pub fn safe_ts(&self) -> Timestamp {
        let open = self.committer.frontier().min(self.layers.barriers.open_through());
        self.applied().fold(open, |safe, (_, applied)| safe.min(applied))
    }

    /// Whether every modality has applied all that was durable `lag` ago.
    pub fn is_fresh_within(&self, lag: Duration) -> bool {
        let now = self.context.env.uptime();
        self.layers.barriers.open_through() == Timestamp::MAX
            && self.behind_since.iter().all(|since| since.get().is_none_or(|it| now - it <= lag))
    }

    /// Waits until `safe_ts` reaches `moment`.
    pub async fn reach(&self, moment: Timestamp, deadline: Duration) -> Result<()> {
        let has_come = || self.safe_ts() >= moment || self.context.has_ended();
        let reached = async {
            or(self.committer.reached(moment), async {
                _ = self.context.wait_until(|| false).await
            })
            .await;
            self.context.applied.wait_until(has_come).await;
        };
        self.context.env.until(deadline, reached).await;
        if self.safe_ts() >= moment {
            return Ok(());
        }
        self.context.check_open()?;
        let lagging = self.applied().find(|&(_, applied)| applied < moment);
        Err(ErrorCode::NotReady.with(match lagging {
            Some((modality, applied)) if moment <= self.layers.barriers.open_through() => {
                format!("{modality} has reached {applied}, and not yet {moment}")
            }
            _ => format!("the collection has reached {}, and not yet {moment}", self.safe_ts()),
        }))
    }

    /// The batch's timestamp, once every read can see it.
    pub async fn visible(self: Rc<Self>, ticket: Ticket, deadline: Duration) -> Result<Timestamp> {
        let commit_ts = ticket.wait().await?;
        let reached = self.reach(commit_ts, deadline).await;
        // The next instance indexes all that is durable before it serves a read.
        if self.context.has_ended() && commit_ts <= self.committer.frontier() {
            return Ok(commit_ts);
        }
        reached.map(|()| commit_ts).map_err(|cause| {
            let cause = cause.message();
            ErrorCode::NotYetVisible
                .with(format!("the batch is durable all the same, at {commit_ts}, but {cause}"))
        })
    }

    async fn follow(self: Rc<Self>, index: usize) {
        while !self.context.has_ended() {
            let issued = self.committer.issued_past(self.applied[index].1.get());
            or(issued, async { _ = self.context.wait_until(|| false).await }).await;
            // The write reaches the disk when the core next turns.
            yield_now().await;
            self.catch_up(index).await;
        }
    }

    /// A delta that is flushed or spilled meanwhile needs no more: its set is indexed.
    async fn catch_up(&self, index: usize) {
        let ((modality, applied), through) = (&self.applied[index], self.committer.issued());
        let began = self.context.env.uptime();
        self.behind_since[index].update(|since| since.or(Some(began)));
        let next = || {
            let state = self.layers.state();
            state
                .deltas
                .iter()
                .find_map(|it| Some((it.unindexed(*modality, through)?, Arc::clone(it))))
        };
        while let Some((job, delta)) = next() {
            if !self.run(job, delta, lane(*modality)).await {
                return;
            }
        }
        applied.set(through);
        self.behind_since[index].set((through < self.committer.frontier()).then_some(began));
        self.context.applied.notify();
    }

    /// Apart from `follow`, so that rebuilding never keeps a write from being seen.
    async fn consolidate(self: Rc<Self>, modality: Modality) {
        let next = || {
            let active = Arc::clone(self.layers.active().delta());
            Some((active.fragmented(modality)?, active))
        };
        let next_or_end = || if self.context.has_ended() { Some(None) } else { next().map(Some) };
        while let Some((job, delta)) = self.context.applied.wait_for(next_or_end).await {
            self.run(job, delta, Lane::Consolidation).await;
        }
    }

    /// False if the collection has ended.
    async fn run(&self, job: IndexJob, delta: Arc<Delta>, lane: Lane) -> bool {
        let (is_short, reader) =
            (Work::IndexedBytes(job.row_bytes).fits_core(), self.layers.reader());
        let work = move || delta.run_job(&job, &reader);
        let outcome = match is_short {
            _ if self.context.has_ended() => return false,
            true => work(),
            false => self.context.env.offload(lane, work).await,
        };
        outcome.inspect_err(|error| self.context.fail(error)).is_ok()
    }
}

fn lane(modality: Modality) -> Lane {
    if modality == Modality::Semantic { Lane::Semantic } else { Lane::Metadata }
}
