//! Where a collection's versions are, and the steps by which they move towards the store.
//!
//! ```text
//! oldest                                                                  newest
//!   published sets  |  spilled sets  |  frozen deltas  |  the active delta
//! ```
//!
//! Each step replaces the [`ReadState`] whole, so a running read is not disturbed.

use std::{
    cell::{Cell, Ref, RefCell, RefMut},
    collections::VecDeque,
    ops::Range,
    rc::{Rc, Weak},
    sync::Arc,
};

use esker_index::{ExtentSet, MergePolicy, Source, Work};
use esker_io::{Env, Lane, wal::Position};
use esker_model::{Clock, FieldReader, Modality, Timestamp};
use esker_nrt::{Delta, DeltaWriter, VisibleCache};

use super::{barriers::Barriers, holds::Holds};
use crate::{
    catalog::{Catalog, Ledger},
    instance::Context,
    read::{Erasures, Origin, ReadState},
    resolve::SetCache,
};

/// The end of a frozen window, all of it durable. The window has a layer unless it is empty.
#[derive(Clone)]
pub struct Checkpoint {
    pub through: Timestamp,
    pub anchor: Position,
    pub ledger: Rc<Ledger>,
}

/// What is often asked about the published sets.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub stored_bytes: u64,
    pub tail_length: usize,
    /// The longest tail that the merge policy leaves alone.
    pub max_tail_length: usize,
    /// Grows with each flush, merge and change of policy.
    pub generation: u64,
}

pub struct Layers<E> {
    context: Rc<Context<E>>,
    state: RefCell<Arc<ReadState>>,
    active: RefCell<DeltaWriter>,
    /// Oldest first.
    checkpoints: RefCell<VecDeque<Checkpoint>>,
    shape: Cell<Shape>,
    merge_policy: Cell<MergePolicy>,
    /// By modality, if the reader has it: a frontier from before it did.
    indexed_since: [Cell<Option<Timestamp>>; 2],
    /// Held by the long builds that began under this reader, and under earlier ones.
    builds: RefCell<(Rc<()>, Vec<Weak<()>>)>,
    clock: Clock,
    pub barriers: Barriers,
    pub holds: Holds,
    pub set_cache: Arc<SetCache>,
}

impl<E: Env> Layers<E> {
    pub fn new(
        context: Rc<Context<E>>,
        (sets, erasures): (Vec<Arc<ExtentSet>>, Arc<Erasures>),
        catalog: &Catalog,
    ) -> Self {
        let active = DeltaWriter::new(&context.memory);
        let state = ReadState {
            origin: Origin {
                id: context.info.id,
                epoch: if context.host.follows() { catalog.epoch } else { context.host.epoch() },
            },
            reader: catalog.reader(),
            erasures,
            horizon: catalog.horizon,
            visible: VisibleCache::default(),
            published: sets.len(),
            sets_delete_ranges: false,
            sets,
            deltas: vec![Arc::clone(active.delta())],
        };
        let layers = Self {
            set_cache: SetCache::new(&context.host.budgets.set_caches).into(),
            merge_policy: catalog.merge.policy(context.config()).into(),
            context,
            state: Arc::new(state).into(),
            active: active.into(),
            checkpoints: RefCell::default(),
            shape: Cell::default(),
            indexed_since: Default::default(),
            builds: RefCell::default(),
            clock: catalog.ledger.clock(),
            barriers: Barriers::default(),
            holds: Holds::default(),
        };
        layers.set_reader(layers.reader(), Timestamp::ZERO);
        layers.reshape();
        layers
    }

    #[inline]
    pub fn state(&self) -> Arc<ReadState> {
        Arc::clone(&self.state.borrow())
    }

    pub fn reader(&self) -> Arc<FieldReader> {
        Arc::clone(&self.state.borrow().reader)
    }

    /// For a check that neither waits nor changes anything.
    #[inline]
    pub fn reader_ref(&self) -> Ref<'_, FieldReader> {
        Ref::map(self.state.borrow(), |state| &*state.reader)
    }

    #[inline]
    pub fn indexed_since(&self, modality: Modality) -> Option<Timestamp> {
        self.indexed_since[modality as usize].get()
    }

    /// The catalog has another schema, or is coming to one. No commit up to `frontier` has a vector
    /// that is new in it, and a new field is not read before those commits are flushed.
    pub fn set_reader(&self, reader: Arc<FieldReader>, frontier: Timestamp) {
        for modality in [Modality::Metadata, Modality::Semantic] {
            self.indexed_since[modality as usize]
                .update(|since| since.or(Some(frontier)).filter(|_| reader.has(modality)));
        }
        self.outdate_builds();
        self.change(|state| state.reader = reader);
    }

    fn outdate_builds(&self) {
        let (present, earlier) = &mut *self.builds.borrow_mut();
        earlier.retain(|builds| builds.strong_count() > 0);
        earlier.push(Rc::downgrade(&std::mem::take(present)));
    }

    /// For work that checks documents or builds sets, and may outlast the reader or the erasures
    /// that it began with.
    pub fn begin_build(&self) -> Rc<()> {
        Rc::clone(&self.builds.borrow().0)
    }

    pub fn has_outdated_builds(&self) -> bool {
        self.builds.borrow().1.iter().any(|builds| builds.strong_count() > 0)
    }

    /// The catalog has recorded more of them, or that they are done. A snapshot that only a hold has
    /// kept is lost, since its files are not written anew.
    pub fn set_erasures(&self, erasures: Arc<Erasures>) {
        let progress = |it: &Erasures| (it.all().len(), it.is_pending());
        if progress(&erasures) != progress(&self.state().erasures) {
            self.holds.clear();
            self.outdate_builds();
        }
        self.change(|state| state.erasures = erasures);
    }

    #[inline]
    pub fn clock(&self) -> Clock {
        self.clock
    }

    #[inline]
    pub fn horizon(&self) -> Timestamp {
        self.state.borrow().horizon
    }

    #[inline]
    pub fn active(&self) -> RefMut<'_, DeltaWriter> {
        self.active.borrow_mut()
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape.get()
    }

    pub fn merge_policy(&self) -> MergePolicy {
        self.merge_policy.get()
    }

    /// The catalog has been altered.
    pub fn altered(&self, catalog: &Catalog) {
        self.merge_policy.set(catalog.merge.policy(self.context.config()));
        self.reshape();
        self.context.changed.notify();
    }

    pub fn frozen_deltas(&self) -> usize {
        self.state.borrow().deltas.len() - 1
    }

    #[inline]
    pub fn checkpoint_count(&self) -> usize {
        self.checkpoints.borrow().len()
    }

    pub fn oldest_checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoints.borrow().front().cloned()
    }

    /// The oldest frozen delta, once all of it is durable and all that comes before it is known.
    pub fn oldest_frozen(&self) -> Option<Arc<Delta>> {
        let through = self.checkpoints.borrow().back()?.through.min(self.barriers.open_through());
        let oldest = Arc::clone(&self.state.borrow().deltas[0]);
        ends_by(&oldest, through).then_some(oldest)
    }

    /// Starts a new active delta. A [`checkpoint`](Self::checkpoint) must follow for the old one.
    pub fn freeze(&self) {
        if self.active().delta().window().is_some() {
            let fresh = DeltaWriter::new(&self.context.memory);
            self.change(|state| state.deltas.push(Arc::clone(fresh.delta())));
            self.active.replace(fresh);
        }
    }

    pub fn checkpoint(&self, checkpoint: Checkpoint) {
        self.checkpoints.borrow_mut().push_back(checkpoint);
        self.context.changed.notify();
    }

    /// Puts `set` in the place of `delta`. False if a flush has taken that meanwhile.
    pub fn spilled(&self, delta: &Arc<Delta>, set: ExtentSet) -> bool {
        let is_still_here = Arc::ptr_eq(delta, &self.state.borrow().deltas[0]);
        if is_still_here {
            self.change(|state| {
                state.deltas.remove(0);
                state.sets.push(Arc::new(set));
            });
        }
        is_still_here
    }

    /// The catalog has taken the oldest checkpoint, and `set` if its window had a layer.
    pub fn flushed(&self, set: Option<Arc<ExtentSet>>) -> Option<Arc<Delta>> {
        self.checkpoints.borrow_mut().pop_front();
        let retired = self.change(|state| {
            let (set, index) = (set?, state.published);
            state.published += 1;
            if let Some(spilled) = state.sets.get_mut(index) {
                assert_eq!(spilled.window(), set.window(), "layers are flushed in order");
                *spilled = set;
                return None;
            }
            state.sets.push(set);
            Some(state.deltas.remove(0))
        });
        self.reshape();
        retired
    }

    /// The catalog has taken the sets of a bulk commit, with its checkpoint.
    pub fn bulk_published(&self, sets: Vec<Arc<ExtentSet>>) {
        self.change(|state| {
            assert_eq!(state.published, state.sets.len(), "nothing is spilled past a barrier");
            state.published += sets.len();
            state.sets.extend(sets);
        });
        self.reshape();
    }

    /// Other cores do not read while one is raised.
    #[inline]
    pub fn publish_barriers(&self) {
        self.context.publication.set_barred(self.barriers.open_through() < Timestamp::MAX);
    }

    pub fn lower_barrier(&self, at: Timestamp) {
        self.barriers.lower(at);
        self.publish_barriers();
        self.context.changed.notify();
        self.context.applied.notify();
    }

    /// The catalog has replaced `inputs` by `output`. Gives the replaced sets.
    pub fn merged(
        &self,
        inputs: Range<usize>,
        output: Option<Arc<ExtentSet>>,
    ) -> Vec<Arc<ExtentSet>> {
        let replaced = self.change(|state| {
            state.published = state.published - inputs.len() + usize::from(output.is_some());
            state.sets.splice(inputs, output).collect()
        });
        self.reshape();
        replaced
    }

    /// A follower has moved to `catalog`, which has `sets`. `rest` has what they leave of its one
    /// delta, which is given back.
    pub fn followed(
        &self,
        sets: Vec<Arc<ExtentSet>>,
        rest: Option<DeltaWriter>,
        catalog: &Catalog,
    ) -> Option<Arc<Delta>> {
        let retired = self.change(|state| {
            (state.published, state.sets) = (sets.len(), sets);
            (state.horizon, state.origin.epoch) = (catalog.horizon, catalog.epoch);
            self.active.replace(rest?);
            Some(std::mem::replace(&mut state.deltas[0], Arc::clone(self.active().delta())))
        });
        self.reshape();
        retired
    }

    /// Puts another mapping of a set in its place, if it is still there.
    pub fn remapped(&self, old: &Arc<ExtentSet>, new: Arc<ExtentSet>) {
        self.change(|state| {
            if let Some(set) = state.sets.iter_mut().find(|set| Arc::ptr_eq(set, old)) {
                *set = new;
            }
        });
    }

    /// The catalog has recorded `horizon`.
    pub fn set_horizon(&self, horizon: Timestamp) {
        if horizon != self.horizon() {
            self.holds.pass(&self.state(), horizon, [horizon; 2]);
            self.change(|state| state.horizon = horizon);
        }
    }

    /// Lets go of every layer, for a collection that answers no more reads.
    pub async fn clear(&self) {
        self.holds.clear();
        self.active.replace(DeltaWriter::new(&self.context.memory));
        let deltas = self.change(|state| {
            (state.sets, state.published) = (Vec::new(), 0);
            std::mem::replace(&mut state.deltas, vec![Arc::clone(self.active().delta())])
        });
        for delta in deltas {
            self.free(delta, Lane::Spill).await;
        }
        if !self.set_cache.is_empty() {
            let cache = Arc::clone(&self.set_cache);
            self.context.env.offload(Lane::Spill, move || cache.clear()).await;
        }
    }

    pub async fn free(&self, delta: Arc<Delta>, lane: Lane) {
        if !Work::Bytes(delta.memory_bytes() as usize).fits_core() {
            self.context.env.offload(lane, move || drop(delta)).await;
        }
    }

    /// The same for a caller that must not wait.
    pub fn free_later(self: &Rc<Self>, delta: Arc<Delta>) {
        let layers = Rc::clone(self);
        self.context.spawn(async move { layers.free(delta, Lane::Spill).await });
    }

    fn change<T>(&self, edit: impl FnOnce(&mut ReadState) -> T) -> T {
        let mut state = ReadState::clone(&self.state.borrow());
        let made = edit(&mut state);
        state.sets_delete_ranges = state.sets.iter().any(|set| !set.range_tombstones().is_empty());
        self.state.replace(Arc::new(state));
        self.context.publication.set_state(&self.state.borrow());
        self.context.changed.notify();
        made
    }

    fn reshape(&self) {
        let state = self.state();
        let sizes = state.published_sizes();
        let room = |set: &Arc<ExtentSet>| {
            set.least_rewrite_bytes() + self.context.scratch_bytes(set.merged_bytes())
        };
        let largest = state.published_sets().iter().map(room).max();
        self.context.host.obligations.set_largest(self.context.info.id, largest.unwrap_or(0));
        self.shape.set(Shape {
            stored_bytes: state.published_sets().iter().map(|set| set.stored_bytes()).sum(),
            tail_length: self.merge_policy().tail_length(&sizes),
            max_tail_length: self.merge_policy().max_tail_length(sizes.iter().sum()),
            generation: self.shape().generation + 1,
        });
    }
}

/// Whether the delta holds something, and nothing above `limit`.
pub fn ends_by(delta: &Delta, limit: Timestamp) -> bool {
    delta.window().is_some_and(|window| window.last <= limit)
}
