//! One collection as its clients know it. This outlives every process.

mod import;
mod origins;
mod report;
mod view;

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use esker_engine::Collection;
use esker_model::{
    CollectionId, CollectionOptions, CollectionStatus, Durability, Provenance, ReadOptions,
    Timestamp,
};
use fastrand::Rng;

pub use self::{
    import::{Import, Progress},
    origins::{Origin, Origins},
    report::{Claim, Report},
    view::{View, plan as plan_views},
};
use crate::{
    Process, Tally,
    checks::{HorizonRules, Outcomes},
    documents::Documents,
    model::Change,
    questions::Question,
};

pub type Opened = Rc<Collection<Process>>;

/// A page that nobody has asked for yet.
pub struct NextPage {
    pub question: Arc<dyn Question>,
    pub at: Timestamp,
    /// Of the writer that gave the token. `None` if the store was known to have the snapshot.
    pub epoch: Option<u64>,
}

impl NextPage {
    /// The same snapshot comes by the token, or else by its timestamp.
    pub fn options(&self) -> ReadOptions {
        self.question.token().map_or(ReadOptions::as_of(self.at), |_| ReadOptions::default())
    }
}

/// How far the change feed has been read, and the token that a writer gave for it.
pub struct Bookmark {
    pub through: Timestamp,
    pub token: Vec<u8>,
    pub epoch: u64,
}

/// A write that was admitted, whatever became of it then.
pub struct Sent {
    pub batch: Vec<Change>,
    pub provenance: Provenance,
    pub commit_ts: Timestamp,
    pub arrival: u64,
}

pub struct Subject {
    pub name: &'static str,
    pub options: CollectionOptions,
    pub documents: Documents,
    /// What brings it into being, unless it is simply created.
    pub import: Option<Import>,
    pub views: Vec<View>,
    pub outcomes: RefCell<Outcomes>,
    pub horizon: RefCell<HorizonRules>,
    pub next_pages: RefCell<Vec<NextPage>>,
    /// The writes that may be sent again.
    pub sent: RefCell<Vec<Sent>>,
    pub feed: Cell<Option<Bookmark>>,
    pub origins: Origins,
    /// What others than the writer have been told, until the model can judge it.
    pub reports: RefCell<Vec<Report>>,
    /// Known once the writer has opened it.
    pub id: Cell<Option<CollectionId>>,
    /// Whether its last writer is known to have left everything in the store.
    pub is_closed: Cell<bool>,
    /// The instance that this process opened last.
    pub instance: RefCell<Option<Weak<Collection<Process>>>>,
    latest_wall_clock: Cell<Timestamp>,
}

impl Subject {
    pub fn new(name: &'static str, rng: &mut Rng, now: Timestamp, has_store: bool) -> Self {
        let documents = Documents::new(rng);
        let mut options = documents.options(rng);
        options.durability =
            Some(if has_store && rng.bool() { Durability::Remote } else { Durability::Local });
        let clock = options.clock.unwrap_or_default();
        Self {
            horizon: HorizonRules::new(options.retention.unwrap_or_default(), clock).into(),
            outcomes: Outcomes::new(documents.sources.partitions).into(),
            import: (rng.u8(..5) == 0).then(|| Import::new(rng, &documents, now)),
            views: plan_views(rng, name, &documents),
            sent: RefCell::default(),
            feed: Cell::default(),
            origins: Origins::new(rng, &documents),
            reports: RefCell::default(),
            id: Cell::default(),
            is_closed: Cell::default(),
            next_pages: RefCell::default(),
            instance: RefCell::default(),
            latest_wall_clock: Cell::default(),
            name,
            options,
            documents,
        }
    }

    pub fn has_source_clock(&self) -> bool {
        self.documents.sources.partitions > 0
    }

    pub fn is_remote(&self) -> bool {
        self.options.durability == Some(Durability::Remote)
    }

    pub fn open_instance(&self) -> Option<Opened> {
        self.instance.borrow().as_ref()?.upgrade().filter(|it| it.is_open())
    }

    pub fn is_lost(&self, snapshot: Timestamp) -> bool {
        self.outcomes.borrow().shipment.is_lost(snapshot, None)
    }

    /// The next writer does not have the last one's data directory.
    pub fn expect_takeover(&self) {
        self.outcomes.borrow_mut().shipment.may_lose |= !self.is_remote() && !self.is_closed.get();
    }

    /// For the first status of each instance.
    pub fn attach(&self, status: &CollectionStatus, tally: &Tally) {
        let lost = status.replication.as_ref().map_or(&[][..], |it| &it.lost);
        let mut outcomes = self.outcomes.borrow_mut();
        outcomes.attach(lost, tally);
        self.id.set(Some(status.id));
        if self.has_source_clock() {
            // The source will fill those timestamps anew.
            let stands = |it: &NextPage| !outcomes.shipment.is_lost(it.at, it.epoch);
            self.next_pages.borrow_mut().retain(|it| stands(it) || it.question.token().is_some());
        } else if let Some(last) = lost.last() {
            self.latest_wall_clock.update(|latest| latest.max(last.through));
        }
    }

    /// A snapshot that can be read soon, given the wall clock.
    pub fn present(&self, now: Timestamp) -> Timestamp {
        if self.has_source_clock() { self.outcomes.borrow().promised } else { now }
    }

    /// Call before and after the wall clock goes back.
    pub fn pass_time(&self, now: Timestamp) {
        self.latest_wall_clock.update(|latest| latest.max(now));
        self.horizon.borrow_mut().pass_time(now);
    }

    /// No commit so far is above this. Behind a wall clock that went back, each adds a nanosecond.
    pub fn clock_ceiling(&self, now: Timestamp) -> Timestamp {
        const MAX_COMMITS: u64 = 100_000;
        Timestamp(self.latest_wall_clock.get().max(now).0 + MAX_COMMITS)
    }

    pub fn end_process(&self) {
        self.outcomes.borrow_mut().end_process();
        self.instance.take();
        self.import.iter().for_each(Import::end_process);
    }
}
