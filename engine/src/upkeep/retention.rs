//! The horizon and the pins that hold it back.
//!
//! Both change by an edit of the latest catalog, so a pin and the horizon never cross, and the
//! horizon is on disk before anything below it is dropped.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use esker_index::{Chain, Sweep};
use esker_io::Env;
use esker_model::{
    Clock, CollectionId, CollectionName, ErrorCode, HorizonHolder, Pin, Result, Retention,
    Timestamp, limits,
};

use crate::{
    catalog::{Catalog, Checkpoint, Registration, ViewPin},
    instance::{CatalogKeeper, Context},
    read::{self, no_such_pin},
    storage::{Layers, Storage},
};

pub struct Retainer<E> {
    context: Rc<Context<E>>,
    catalog: Rc<CatalogKeeper<E>>,
    layers: Rc<Layers<E>>,
    /// By generation, where the pins of views may move at the next swap.
    marks: RefCell<BTreeMap<CollectionId, Timestamp>>,
}

impl<E: Env> Retainer<E> {
    pub fn new(storage: &Storage<E>) -> Rc<Self> {
        let Storage { context, catalog, layers, .. } = storage.clone();
        Rc::new(Self { context, catalog, layers, marks: RefCell::default() })
    }

    /// What compaction may drop now.
    pub async fn sweep(&self) -> Result<Sweep> {
        let graced = self.ago(self.context.config().retention.tombstone_grace).await?;
        Ok(Sweep { horizon: self.catalog.current().horizon, graced })
    }

    /// How often it is worth looking whether the horizon can move.
    pub fn period(&self) -> Duration {
        let (shortest, longest) = (Duration::from_secs(1), Duration::from_mins(2));
        match self.catalog.current().retention {
            Retention::For(span) => (span / 8).clamp(shortest, longest),
            Retention::Forever => longest,
        }
    }

    /// Moves the horizon towards `wanted`, or as far as the retention allows.
    pub async fn advance(&self, wanted: Option<Timestamp>) -> Result<()> {
        let retention = self.catalog.current().retention;
        let target = match (wanted, retention) {
            (Some(wanted), _) => wanted,
            (None, Retention::For(span)) => self.last_commit(self.ago(span).await?).await?,
            (None, Retention::Forever) => Timestamp::ZERO,
        };
        let edit = |catalog: &mut Catalog| {
            let is_outdated = wanted.is_none() && catalog.retention != retention;
            let allowed = if is_outdated { Timestamp::ZERO } else { catalog.flushed_ts };
            let held = self.move_view_pins(catalog);
            let limits = catalog.pins.values().copied().chain([allowed, held]);
            let limits = limits.chain(self.layers.holds.oldest());
            // A new view starts by reading the horizon.
            let reached = catalog.store.last_readable(limits.fold(target, Timestamp::min));
            catalog.horizon = reached.max(catalog.horizon);
            Ok(catalog.horizon)
        };
        self.layers.set_horizon(self.catalog.update(edit).await?);
        Ok(())
    }

    /// A pin of the present may be moved up to a horizon that has overtaken it: that is a moment
    /// of the request too.
    pub async fn add_pin(&self, name: &str, at: Timestamp, is_present: bool) -> Result<Pin> {
        let edit = |catalog: &mut Catalog| {
            if catalog.pins.contains_key(name) {
                return Err(ErrorCode::AlreadyExists.with(format!("pin {name:?} exists")));
            }
            limits::check("pins", catalog.pins.len() + 1, limits::MAX_PINS)?;
            if at < catalog.horizon && !is_present {
                return Err(read::too_old(at, catalog.horizon));
            }
            let at = at.max(catalog.horizon);
            catalog.pins.insert(name.to_owned(), at);
            Ok(Pin { name: name.to_owned(), at })
        };
        self.catalog.update(edit).await
    }

    pub async fn drop_pin(&self, name: &str) -> Result<()> {
        let edit =
            |catalog: &mut Catalog| catalog.pins.remove(name).ok_or_else(|| no_such_pin(name));
        self.catalog.update(edit).await.map(drop)
    }

    pub fn view_pin(&self, generation: CollectionId) -> Option<ViewPin> {
        self.catalog.current().view_pins.get(&generation).copied()
    }

    pub fn view_pins(&self) -> BTreeMap<CollectionName, Timestamp> {
        let pinned = |(name, id)| Some((name, self.view_pin(id)?.at));
        self.generations().into_iter().filter_map(pinned).collect()
    }

    /// What stands at the horizon, and so keeps it from moving.
    pub fn holders(&self) -> Vec<HorizonHolder> {
        let catalog = self.catalog.current();
        let pins = catalog.pins.iter().map(|(name, &at)| (HorizonHolder::Pin(name.clone()), at));
        let views = self.view_pins().into_iter().map(|(name, at)| (HorizonHolder::View(name), at));
        let reads = self.layers.holds.oldest().map(|at| (HorizonHolder::Read(at), at));
        let is_in_the_way =
            |at| at < catalog.flushed_ts && catalog.store.last_readable(at) <= catalog.horizon;
        pins.chain(views).chain(reads).filter(|it| is_in_the_way(it.1)).map(|it| it.0).collect()
    }

    /// Keeps a pin that is there. With `may_rise`, a new one moves up to the horizon if need be.
    pub async fn pin_view(
        &self,
        generation: CollectionId,
        at: Timestamp,
        may_rise: bool,
    ) -> Result<ViewPin> {
        let _running = self.context.enter()?;
        let edit = |catalog: &mut Catalog| {
            if at < catalog.horizon && !may_rise {
                return Err(read::too_old(at, catalog.horizon));
            }
            let at = at.max(catalog.horizon);
            Ok(*catalog.view_pins.entry(generation).or_insert(ViewPin { base: at, at }))
        };
        self.catalog.update(edit).await
    }

    /// For an ordinary view, before it is filled.
    pub async fn set_base(&self, base: Timestamp) -> Result<()> {
        let _running = self.context.enter()?;
        let edit = |catalog: &mut Catalog| {
            catalog.base = base;
            Ok(())
        };
        self.catalog.update(edit).await
    }

    /// The generation has every commit up to `through`, durably.
    pub fn mark_view(&self, generation: CollectionId, through: Timestamp) {
        self.marks.borrow_mut().insert(generation, through);
    }

    /// Gives how far views let the horizon go. One that is registered and has no pin yet holds it
    /// where it is. A view itself keeps the last snapshot that it can show.
    fn move_view_pins(&self, catalog: &mut Catalog) -> Timestamp {
        if catalog.is_view {
            return Checkpoint::of(&catalog.ledger).readable;
        }
        let registered: Vec<_> = self.generations().into_iter().map(|(_, id)| id).collect();
        let mut marks = self.marks.borrow_mut();
        marks.retain(|id, _| registered.contains(id));
        catalog.view_pins.retain(|id, pin| {
            pin.at = marks.get(id).map_or(pin.at, |&mark| mark.max(pin.at));
            registered.contains(id)
        });
        let held = |id| catalog.view_pins.get(id).map_or(Timestamp::ZERO, |pin| pin.at);
        registered.iter().map(held).min().unwrap_or(Timestamp::MAX)
    }

    /// The views that follow this collection, each with the generation that does.
    fn generations(&self) -> Vec<(CollectionName, CollectionId)> {
        let Context { host, info, .. } = &*self.context;
        let ours = |(name, view): (_, Registration)| Some((name, view.follower_of(info.id)?));
        host.names.views_of(&info.name).into_iter().filter_map(ours).collect()
    }

    /// Where the collection's clock stood this long ago.
    async fn ago(&self, span: Duration) -> Result<Timestamp> {
        let then = self.context.env.wall_clock().saturating_sub(span);
        if self.layers.clock() == Clock::Server {
            return Ok(then);
        }
        let (state, flushed_ts) = (self.layers.state(), self.catalog.current().flushed_ts);
        read::run(&self.context.env, move |access| {
            read::frontier_at(&state, then, flushed_ts, access)
        })
        .await
    }

    /// The horizon rests on a commit, so it moves, and costs a swap, only when that frees something.
    async fn last_commit(&self, limit: Timestamp) -> Result<Timestamp> {
        let catalog = self.catalog.current();
        if limit >= catalog.flushed_ts {
            return Ok(catalog.flushed_ts);
        }
        let sets = self.layers.state().published_sets().to_vec();
        let found =
            read::run(&self.context.env, move |access| Chain(&sets).last_commit(limit, access));
        Ok(found.await?.unwrap_or_default())
    }
}
