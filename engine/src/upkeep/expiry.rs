//! Knows when a document is next due to expire.
//!
//! Expiry is judged at a snapshot, and time moves only by commits. So a document that is due stays
//! visible until something commits: a write, a read that finds it due, or this task.

use std::{cell::Cell, rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{Clock, Result, Timestamp};

use crate::{
    catalog::{Catalog, Revisit},
    instance::{CatalogKeeper, Context},
    read,
    storage::{Layers, Storage},
    write::{Admission, Committer, WritePath},
};

/// Reads share an empty commit that is this recent, however many documents expire.
const COALESCE: Duration = Duration::from_millis(5);
/// With no read to ask for it, an expiry is committed this late.
const UNASKED_LAG: Duration = Duration::from_secs(1);

pub struct Expirer<E: Env> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    committer: Rc<Committer<E>>,
    admission: Rc<Admission<E>>,
    /// The first expiry above the frontier when the layers were last searched.
    found: Cell<Timestamp>,
}

impl<E: Env> Expirer<E> {
    pub fn start(storage: &Storage<E>, writes: &WritePath<E>, first: Timestamp) -> Rc<Self> {
        let Storage { context, catalog, layers, .. } = storage.clone();
        let WritePath { committer, admission, .. } = writes.clone();
        let expirer =
            Rc::new(Self { context, catalog, layers, committer, admission, found: first.into() });
        // A source moves its own clock.
        storage.context.publication.set_expiry(Timestamp::MAX);
        if storage.layers.clock() == Clock::Server {
            expirer.set_found(first);
            storage.context.spawn(Rc::clone(&expirer).run());
        }
        expirer
    }

    /// If the layers cannot be searched, any later moment may be an expiry.
    pub async fn first_after(
        context: &Context<E>,
        layers: &Layers<E>,
        after: Timestamp,
    ) -> Timestamp {
        let state = layers.state();
        let found = read::run(&context.env, move |access| state.next_expiry(after, access)).await;
        found.unwrap_or(after.next(Timestamp::ZERO))
    }

    /// Whether a read that may trail the wall clock by `lag` could see a document that has expired.
    #[inline]
    pub fn is_due(&self, lag: Duration) -> bool {
        // Any row of a load that waits at its barrier may have.
        self.has_passed(self.soonest().min(self.layers.barriers.open_through()), lag)
    }

    #[inline]
    fn has_passed(&self, soonest: Timestamp, lag: Duration) -> bool {
        if soonest == Timestamp::MAX || self.layers.clock() == Clock::Source {
            return false;
        }
        let now = self.context.env.wall_clock();
        soonest <= now.saturating_sub(lag)
            && self.committer.frontier() < now.saturating_sub(COALESCE)
    }

    pub fn tick(&self) {
        if self.layers.clock() == Clock::Server && self.has_work() {
            self.context.changed.notify();
        }
    }

    /// Records when the collection, which has just been compacted, will next have something to drop.
    pub async fn plan_revisit(&self, rest: Duration) -> Result<()> {
        let _running = self.context.enter()?;
        let flushed_ts = self.catalog.current().flushed_ts;
        let next = Self::first_after(&self.context, &self.layers, self.committer.frontier()).await;
        let edit = |catalog: &mut Catalog| {
            // A later flush may have brought a sooner expiry.
            if catalog.flushed_ts == flushed_ts {
                let now = self.context.env.wall_clock();
                catalog.revisit = Some(Revisit::plan(catalog, next, now, rest));
            }
            Ok(())
        };
        self.catalog.update(edit).await
    }

    /// No expiry above the frontier is sooner than this.
    #[inline]
    pub fn soonest(&self) -> Timestamp {
        self.found.get().min(self.committer.soonest_expiry().get())
    }

    fn set_found(&self, found: Timestamp) {
        self.found.set(found);
        self.context.publication.set_expiry(self.soonest());
    }

    fn has_work(&self) -> bool {
        self.soonest() <= self.committer.frontier() || self.has_passed(self.soonest(), UNASKED_LAG)
    }

    async fn run(self: Rc<Self>) {
        while self.context.wait_until(|| self.has_work()).await {
            let is_behind = self.soonest() > self.committer.frontier();
            if is_behind && !self.admission.tick(self.context.env.uptime() + UNASKED_LAG).await {
                self.context.pause(UNASKED_LAG, || false).await;
                continue;
            }
            // The old bound holds during the search, and the committer notes what is new.
            self.set_found(self.soonest());
            self.committer.soonest_expiry().set(Timestamp::MAX);
            let frontier = self.committer.frontier();
            self.set_found(Self::first_after(&self.context, &self.layers, frontier).await);
            self.context.pause(COALESCE, || false).await;
        }
    }
}
