//! Copies the groups of a WAL to the store's log, in order, one chunk at a time.
//!
//! With `remote` durability a small group goes to the journal first, and its chunk is in no hurry.
//!
//! With `local` durability each chunk also names a ceiling, `store.max_lag` above its last commit,
//! and no timestamp beyond that is acknowledged before another chunk is in the store.
//! So a successor knows all that this writer can have issued, whatever their wall clocks say.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use esker_io::Env;
use esker_model::{Clock, Durability, Timestamp};
use tokio::sync::Mutex;

use crate::{
    catalog::Catalog,
    store::{Draft, Handoff, Journal, Place, Sharing, Tip},
};

/// A chunk that is not known to be in the store.
#[derive(Default)]
pub struct Parcel {
    pub draft: Draft,
    /// Once it has been sent, it can only be sent again as it is.
    pub sealed: Option<(Bytes, Tip)>,
    pub bytes: u64,
    pub frames: u64,
    pub frontier: Timestamp,
    pub since: Duration,
    pub groups: u64,
    /// How many of them went to the journal, which are the first, and in which of its objects.
    pub journaled_groups: u64,
    pub journal_objects: Option<(u64, u64)>,
}

impl Parcel {
    pub fn is_journaled(&self) -> bool {
        self.journaled_groups == self.groups
    }
}

pub struct Shipper<E> {
    pub(super) place: Place<E>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) handoff: Arc<Handoff>,
    durability: Cell<Durability>,
    pub(crate) clock: Clock,
    /// Oldest first.
    pub(super) parcels: RefCell<VecDeque<Parcel>>,
    /// Held while one is sent.
    pub(super) turn: Mutex<()>,
    pub(crate) tip: Cell<Tip>,
    /// For each chunk that the catalog has not passed: the frames up to its end, and the next number.
    pub(super) marks: RefCell<VecDeque<(u64, u64)>>,
    pub(super) is_stalled: Cell<bool>,
    /// The first group that a successor is known to have left out: its chunk, and its index there.
    pub(super) first_refused: Cell<Option<(u64, u64)>>,
}

impl<E: Env> Shipper<E> {
    pub fn new(sharing: &Sharing, place: &Place<E>, catalog: &Catalog, tip: Tip) -> Self {
        Self {
            place: place.clone(),
            journal: Arc::clone(sharing.journal()),
            handoff: sharing.handoff(place.id),
            durability: catalog.store.durability.into(),
            clock: catalog.ledger.clock(),
            parcels: RefCell::default(),
            turn: Mutex::new(()),
            tip: tip.into(),
            marks: VecDeque::from([(tip.frames, tip.next)]).into(),
            is_stalled: false.into(),
            first_refused: None.into(),
        }
    }

    pub fn tip(&self) -> Tip {
        self.tip.get()
    }

    /// It must be `remote` whenever the catalog in the store may say so.
    pub fn set_durability(&self, durability: Durability) {
        self.durability.set(durability);
    }

    /// Whether a commit is waiting for a store that has failed it.
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.get()
    }

    pub fn unshipped_bytes(&self) -> u64 {
        self.parcels
            .borrow()
            .iter()
            .filter(|it| !it.is_journaled())
            .map(|parcel| parcel.bytes)
            .sum()
    }

    /// The age of the oldest commit that the store lacks.
    pub fn lag(&self, now: Duration) -> Duration {
        let parcels = self.parcels.borrow();
        parcels
            .iter()
            .find(|it| !it.is_journaled())
            .map_or(Duration::ZERO, |parcel| now.saturating_sub(parcel.since))
    }

    /// Moves the catalog's start of the log up to its anchor. The ceilings of the chunks that it
    /// passes must not go with them.
    pub fn record_in(&self, catalog: &mut Catalog) {
        let mut marks = self.marks.borrow_mut();
        let passed = marks.partition_point(|&(frames, _)| frames <= catalog.anchor.sequence);
        if let Some(last) = passed.checked_sub(1) {
            catalog.store.first_chunk = marks[last].1;
            marks.drain(..last);
        }
        catalog.store.ceiling = catalog.store.ceiling.max(self.tip().ceiling);
    }

    pub(super) fn is_local(&self) -> bool {
        self.durability.get() == Durability::Local
    }
}
