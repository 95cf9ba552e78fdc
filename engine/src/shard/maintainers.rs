//! What the maintainers of one core's views tell, and are told.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use esker_io::Signal;
use esker_model::{CollectionId, CollectionName, Error, Timestamp};

use crate::catalog::Registration;

/// Those of one core, by the names of their views.
#[derive(Default)]
pub struct Maintainers {
    pub running: RefCell<BTreeMap<CollectionName, Rc<Progress>>>,
    pub retired: Signal,
}

/// What a maintainer tells, and is told.
#[derive(Default)]
pub struct Progress {
    /// The end of its last round.
    pub reached: Cell<Option<Reached>>,
    pub behind_since: Cell<Option<Duration>>,
    pub trouble: RefCell<Option<Error>>,
    /// Another round is wanted at once.
    pub is_urged: Cell<bool>,
    pub has_retired: Cell<bool>,
    pub changed: Signal,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Reached {
    pub generation: CollectionId,
    pub source: CollectionId,
    pub era: u32,
    pub through: Timestamp,
}

impl Reached {
    /// Whether it is of the newest generation, and of a history's present era.
    pub fn is_of(self, view: &Registration) -> bool {
        (self.generation, self.source, Some(self.era))
            == (view.generation.id, view.generation.source, view.present_era())
    }
}

impl Progress {
    pub fn urge(&self) {
        self.is_urged.set(true);
        self.changed.notify();
    }

    pub fn lag(&self, now: Duration) -> Duration {
        self.behind_since.get().map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}

impl Maintainers {
    pub fn find(&self, name: &CollectionName) -> Option<Rc<Progress>> {
        self.running.borrow().get(name).cloned()
    }

    /// For a shard that opens no more collections.
    pub async fn stop(&self) {
        self.running.borrow().values().for_each(|progress| progress.urge());
        self.retired.wait_until(|| self.running.borrow().is_empty()).await;
    }
}
