//! The stream writers of the search modalities, and the timestamps that they have reached.
//!
//! Each follows the frontier at its own pace, indexing what the deltas have gained. No read runs
//! above the lowest of those that it uses, so none can see a batch in one and not in another.
//!
//! A group is indexed while the disk writes it, and counts as applied only once it is durable.

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use esker_index::Work;
use esker_io::{Env, Lane};
use esker_model::{ErrorCode, Indexes, Modality, Result, Timestamp};
use esker_nrt::{Delta, IndexJob};
use futures_lite::future::{or, yield_now};

use super::{backlog::Backlog, committer::Committer, ticket::Ticket};
use crate::{instance::Context, storage::Layers};

pub struct Modalities<E: Env> {
    context: Rc<Context<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    /// One whose modality the schema lacks waits until that changes.
    indexers: [Indexer; 2],
}

struct Indexer {
    modality: Modality,
    applied: Cell<Timestamp>,
    /// While it is catching up, a time at which it had not yet fallen behind.
    behind_since: Cell<Option<Duration>>,
    backlog: Backlog,
}

impl<E: Env> Modalities<E> {
    /// Returns once what was recovered is indexed, so no read ever goes back in time.
    pub async fn start(
        context: &Rc<Context<E>>,
        layers: &Rc<Layers<E>>,
        committer: &Rc<Committer<E>>,
    ) -> Rc<Self> {
        let indexer = |modality| Indexer {
            modality,
            applied: Cell::default(),
            behind_since: Cell::default(),
            backlog: Backlog::default(),
        };
        let modalities = Rc::new(Self {
            context: Rc::clone(context),
            layers: Rc::clone(layers),
            committer: Rc::clone(committer),
            indexers: [Modality::Metadata, Modality::Semantic].map(indexer),
        });
        for (index, indexer) in modalities.indexers.iter().enumerate() {
            if modalities.is_enabled(indexer) {
                modalities.catch_up(indexer).await;
            }
            context.spawn(Rc::clone(&modalities).follow(index));
            context.spawn(Rc::clone(&modalities).consolidate(indexer.modality));
        }
        modalities
    }

    /// The horizon is never above what has been flushed, and a set has its own indexes.
    pub fn applied(&self) -> impl Iterator<Item = (Modality, Timestamp)> {
        let open = self.committer.frontier().min(self.layers.barriers.open_through());
        let reached = move |at: Timestamp| at.max(self.layers.horizon()).min(open);
        self.indexers.iter().filter_map(move |it| {
            Some((
                it.modality,
                reached(it.applied.get().max(self.layers.indexed_since(it.modality)?)),
            ))
        })
    }

    #[inline]
    fn is_enabled(&self, indexer: &Indexer) -> bool {
        self.layers.indexed_since(indexer.modality).is_some()
    }

    /// The newest snapshot that any read can have.
    pub fn safe_ts(&self) -> Timestamp {
        self.readable(Indexes::ALL)
    }

    /// The newest snapshot for a read that uses `indexes`.
    #[inline]
    pub fn readable(&self, indexes: Indexes) -> Timestamp {
        let open = self.committer.frontier().min(self.layers.barriers.open_through());
        let used = self.applied().filter(|&(modality, _)| indexes.contains(modality));
        used.fold(open, |readable, (_, applied)| readable.min(applied))
    }

    /// Whether each of `indexes` has applied all that was durable `lag` ago.
    pub fn is_fresh_within(&self, lag: Duration, indexes: Indexes) -> bool {
        let now = self.context.env.uptime();
        let mut used =
            self.indexers.iter().filter(|it| self.is_enabled(it) && indexes.contains(it.modality));
        self.layers.barriers.open_through() == Timestamp::MAX
            && used.all(|it| it.behind_since.get().is_none_or(|since| now - since <= lag))
    }

    /// Whether more documents would make a search wait too long.
    #[inline]
    pub fn is_overloaded(&self) -> bool {
        self.indexers
            .iter()
            .any(|it| self.is_enabled(it) && it.backlog.is_full(self.committer.issued_bytes()))
    }

    /// Waits until `moment` is readable with `indexes`.
    pub async fn reach(
        &self,
        moment: Timestamp,
        indexes: Indexes,
        deadline: Duration,
    ) -> Result<()> {
        let has_come = || self.readable(indexes) >= moment || self.context.has_ended();
        let reached = async {
            or(self.committer.reached(moment), async {
                _ = self.context.wait_until(|| false).await
            })
            .await;
            self.context.applied.wait_until(has_come).await;
        };
        self.context.env.until(deadline, reached).await;
        if self.readable(indexes) >= moment {
            return Ok(());
        }
        self.context.check_open()?;
        let lagging =
            self.applied().find(|&(it, applied)| indexes.contains(it) && applied < moment);
        Err(ErrorCode::NotReady.with(match lagging {
            Some((modality, applied)) if moment <= self.layers.barriers.open_through() => {
                format!("{modality} has reached {applied}, and not yet {moment}")
            }
            _ => {
                let reached = self.readable(indexes);
                format!("the collection has reached {reached}, and not yet {moment}")
            }
        }))
    }

    /// The batch's timestamp, once every read can see it.
    pub async fn visible(self: Rc<Self>, ticket: Ticket, deadline: Duration) -> Result<Timestamp> {
        let commit_ts = ticket.wait().await?;
        let reached = self.reach(commit_ts, Indexes::ALL, deadline).await;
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
        let indexer = &self.indexers[index];
        while self.context.wait_until(|| self.is_enabled(indexer)).await {
            let issued = self.committer.issued_past(indexer.applied.get());
            or(issued, async { _ = self.context.wait_until(|| false).await }).await;
            // The write reaches the disk when the core next turns.
            yield_now().await;
            self.catch_up(indexer).await;
        }
    }

    /// A delta that is flushed or spilled meanwhile needs no more: its set is indexed.
    async fn catch_up(&self, Indexer { modality, applied, behind_since, backlog }: &Indexer) {
        let (through, issued_bytes) = (self.committer.issued(), self.committer.issued_bytes());
        let began = self.context.env.uptime();
        behind_since.update(|since| since.or(Some(began)));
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
        self.context.publication.set_indexed(*modality, through);
        backlog.finish_round(issued_bytes, self.context.env.uptime() - began);
        behind_since.set((through < self.committer.frontier()).then_some(began));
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
