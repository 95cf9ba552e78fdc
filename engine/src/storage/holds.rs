//! Snapshots that clients keep readable for as long as a long read takes.
//!
//! A writer keeps its horizon at or below them. A follower has no say in the horizon, and neither
//! has a hold that comes while the horizon is on its way. So when the horizon passes a hold, the hold
//! keeps the last state that had its snapshot.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
    sync::Arc,
};

use esker_model::Timestamp;

use crate::read::ReadState;

pub struct Held {
    pub at: Timestamp,
    passed: RefCell<Option<Passed>>,
}

#[derive(Clone)]
pub struct Passed {
    pub state: Arc<ReadState>,
    /// The state has every commit up to here.
    pub through: Timestamp,
}

#[derive(Default)]
pub struct Holds(RefCell<Vec<Weak<Held>>>);

impl Holds {
    /// It lasts until the result is dropped. `at` must be readable.
    pub fn add(&self, at: Timestamp) -> Rc<Held> {
        let held = Rc::new(Held { at, passed: self.passed_at(at).into() });
        let mut all = self.0.borrow_mut();
        all.retain(|it| it.strong_count() > 0);
        all.push(Rc::downgrade(&held));
        held
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.live().iter().map(|held| held.at).min()
    }

    /// The horizon is about to move from that of `state` to `horizon`. The published sets of `state`
    /// have the commits up to `flushed`, and all its layers those up to `through`.
    pub fn pass(&self, state: &ReadState, horizon: Timestamp, [flushed, through]: [Timestamp; 2]) {
        for held in self.live().iter().filter(|held| held.at < horizon) {
            held.passed.borrow_mut().get_or_insert_with(|| match held.at <= flushed {
                // Deltas count against the memory budget, so they are kept only where they must be.
                true => Passed { state: Arc::new(state.published_only()), through: flushed },
                false => Passed { state: Arc::new(state.clone()), through },
            });
        }
    }

    /// For a read at exactly a held snapshot that the horizon has passed.
    #[cold]
    pub fn passed_at(&self, at: Timestamp) -> Option<Passed> {
        self.live().iter().filter(|held| held.at == at).find_map(|it| it.passed.borrow().clone())
    }

    /// The state that has the most of the log after `at`.
    pub fn passed_log(&self, at: Timestamp) -> Option<Passed> {
        let passed = self.live().into_iter().filter_map(|held| held.passed.borrow().clone());
        passed
            .filter(|it| (it.state.horizon..=it.through).contains(&at))
            .max_by_key(|it| it.through)
    }

    pub fn clear(&self) {
        self.live().iter().for_each(|held| drop(held.passed.take()));
    }

    fn live(&self) -> Vec<Rc<Held>> {
        self.0.borrow().iter().filter_map(Weak::upgrade).collect()
    }
}
