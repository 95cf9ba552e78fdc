//! What the owner of a collection shows the other cores, so that they read with no message to it.
//!
//! Invariants:
//! - The frontier is stored before a commit is acknowledged, and after all else that the commit
//!   changes. There is one for all cores, so no read goes back behind another.
//! - A visitor loads the frontier first and takes the state second, so the state has all up to it.
//! - A visitor never waits. Whatever it cannot tell from here, it asks the owner.
//!
//! To take a snapshot writes only to the visitor's own slot, and to its own copy of the state.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use crossbeam::utils::CachePadded;
use esker_model::{Modality, Moment, SnapshotRequest, Timestamp};

use crate::{
    lock::lock,
    read::{ReadState, Token},
    snapshot::Snapshot,
};

pub struct Publication {
    progress: CachePadded<Progress>,
    /// It is locked before a slot, and while the slots are emptied, so all cores change at once.
    state: Mutex<Option<Arc<ReadState>>>,
    /// By core.
    slots: Box<[CachePadded<Mutex<Slot>>]>,
}

#[derive(Default)]
struct Progress {
    frontier: AtomicU64,
    /// Among standbys, another daemon may show this much before the frontier has reached it.
    issued: AtomicU64,
    /// By modality.
    indexed: [AtomicU64; 2],
    /// No expiry above the frontier is sooner.
    expiry: AtomicU64,
    /// Only the owner can judge an earlier snapshot: it may be lost, or before the collection was made.
    floor: AtomicU64,
    /// While a bulk load waits at its barrier.
    is_barred: AtomicBool,
    is_withdrawn: AtomicBool,
}

#[derive(Default)]
struct Slot {
    copy: Option<Arc<ReadState>>,
    was_used: bool,
}

/// The owner's side.
impl Publication {
    pub fn new(cores: usize) -> Arc<Self> {
        let slots = (0..cores).map(|_| Default::default()).collect();
        Arc::new(Self { progress: Default::default(), state: Mutex::default(), slots })
    }

    pub fn set_state(&self, next: &Arc<ReadState>) {
        self.replace(Some(next));
    }

    /// For good.
    pub fn withdraw(&self) {
        self.progress.is_withdrawn.store(true, SeqCst);
        self.replace(None);
    }

    fn replace(&self, next: Option<&Arc<ReadState>>) {
        let mut state = lock(&self.state);
        *state = next.filter(|_| !self.is_withdrawn()).cloned();
        self.slots.iter().for_each(|slot| lock(slot).copy = None);
    }

    #[inline]
    pub fn set_frontier(&self, frontier: Timestamp) {
        self.progress.frontier.store(frontier.0, SeqCst);
    }

    #[inline]
    pub fn set_barred(&self, is_barred: bool) {
        self.progress.is_barred.store(is_barred, SeqCst);
    }

    pub fn set_issued(&self, issued: Timestamp) {
        self.progress.issued.store(issued.0, SeqCst);
    }

    pub fn set_indexed(&self, modality: Modality, through: Timestamp) {
        self.progress.indexed[modality as usize].store(through.0, SeqCst);
    }

    pub fn set_expiry(&self, soonest: Timestamp) {
        self.progress.expiry.store(soonest.0, SeqCst);
    }

    #[inline]
    pub fn add_expiry(&self, at: Timestamp) {
        self.progress.expiry.fetch_min(at.0, SeqCst);
    }

    pub fn set_floor(&self, floor: Timestamp) {
        self.progress.floor.store(floor.0, SeqCst);
    }

    /// Whether another core has read since the last call.
    pub fn take_use(&self) -> bool {
        self.slots.iter().filter(|slot| std::mem::take(&mut lock(slot).was_used)).count() > 0
    }
}

/// The visitors' side.
impl Publication {
    #[inline]
    pub fn is_withdrawn(&self) -> bool {
        self.progress.is_withdrawn.load(SeqCst)
    }

    /// A read of the present gets a strict one's snapshot, whatever it would settle for. It is given
    /// only if `is_current` says that the soonest expiry has not come, and no other writer has.
    #[inline]
    pub fn snapshot(
        &self,
        core: usize,
        (SnapshotRequest { options, indexes }, token): (SnapshotRequest<'_>, Option<&[u8]>),
        is_current: impl FnOnce(Timestamp) -> bool,
    ) -> Option<Snapshot> {
        let (progress, load) = (&*self.progress, |it: &AtomicU64| Timestamp(it.load(SeqCst)));
        // A later frontier may put the expiry off, and this one may have brought it forward.
        let (expiry, frontier) = (load(&progress.expiry), load(&progress.frontier));
        if progress.is_barred.load(SeqCst) || frontier < load(&progress.issued) {
            return None;
        }
        let expiry = expiry.min(load(&progress.expiry));
        let indexed = progress.indexed.each_ref().map(load);
        let state = self.state_for(core)?;
        let reached =
            |at: Timestamp| (load(&progress.floor)..=frontier).contains(&at).then_some(at);
        let at = match (token, &options.as_of, &options.at_least) {
            (Some(token), ..) => {
                let (token, epoch) = Token::decode(token, state.origin.id).ok()?;
                reached(token.snapshot).filter(|_| epoch == state.origin.epoch)?
            }
            (None, &Some(Moment::Timestamp(at)), None) => reached(at)?,
            (None, None, &Some(Moment::Timestamp(least))) => {
                reached(least).filter(|_| is_current(expiry)).and(Some(frontier))?
            }
            (None, None, None) => is_current(expiry).then_some(frontier)?,
            _ => return None,
        };
        let lags = |it: Modality| {
            indexes.contains(it) && state.reader.has(it) && indexed[it as usize] < at
        };
        let is_indexed = !lags(Modality::Metadata) && !lags(Modality::Semantic);
        is_indexed.then(|| Snapshot::new(state, at).ok())?
    }

    #[inline]
    fn state_for(&self, core: usize) -> Option<Arc<ReadState>> {
        if let Slot { copy: Some(copy), was_used } = &mut *lock(&self.slots[core]) {
            *was_used = true;
            return Some(Arc::clone(copy));
        }
        let state = lock(&self.state);
        let copy = Arc::new(state.as_ref()?.twin());
        *lock(&self.slots[core]) = Slot { copy: Some(Arc::clone(&copy)), was_used: true };
        Some(copy)
    }
}
