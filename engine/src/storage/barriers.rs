//! Bulk commits that have a timestamp, and are not yet in the catalog.
//!
//! Writes go on past a barrier, but no read, no operation that reads and no spill does: whether the
//! bulk commit happens is open until the flush that reaches its timestamp. That one swap publishes
//! both. After a crash the timestamp is just an empty commit.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    rc::{Rc, Weak},
    sync::Arc,
};

use esker_index::Source;
use esker_model::{ErrorCode, Provenance, Result, Timestamp, Write};

use crate::{catalog::SetEntry, read::ReadState, resolve::CopiedLoad};

pub struct Bulk {
    /// Durable, and without a timestamp.
    pub sets: Vec<SetEntry>,
    /// The sets record what they supersede among the commits up to here.
    pub compared_through: Timestamp,
    pub provenance: Provenance,
    pub who: String,
    /// How many erasures it has heeded.
    pub erasures: usize,
    /// If it is a copied commit, which those later commits may overrule.
    pub copy: Option<Arc<CopiedLoad>>,
    pub ends_import: bool,
    /// If it is a batch, how many documents its filters delete.
    pub deleted: Option<u64>,
    /// Set by the flush that has taken it on. From then on it cannot be withdrawn.
    pub is_claimed: Cell<bool>,
    /// Of that flush.
    pub outcome: OnceCell<Result<()>>,
}

impl Bulk {
    /// A commit of this collection that nothing has come between.
    pub fn local(sets: Vec<SetEntry>, stored: &ReadState, write: Write<'_>) -> Self {
        Self {
            sets,
            compared_through: stored
                .published_sets()
                .last()
                .map_or(Timestamp::ZERO, |it| it.window().last),
            provenance: write.provenance.cloned().unwrap_or_default(),
            who: write.who.to_owned(),
            erasures: stored.erasures.all().len(),
            copy: None,
            ends_import: false,
            deleted: None,
            is_claimed: false.into(),
            outcome: OnceCell::new(),
        }
    }

    /// The empty batch that raises its barrier.
    pub fn write(&self) -> Write<'_> {
        Write { ops: &[], provenance: Some(&self.provenance), who: &self.who }
    }
}

pub struct Barriers {
    raised: RefCell<BTreeMap<Timestamp, Rc<Bulk>>>,
    open_through: Cell<Timestamp>,
    holds: RefCell<Vec<Weak<Timestamp>>>,
}

impl Default for Barriers {
    fn default() -> Self {
        Self {
            raised: RefCell::default(),
            holds: RefCell::default(),
            open_through: Timestamp::MAX.into(),
        }
    }
}

impl Barriers {
    /// The last snapshot that no barrier keeps from being read.
    #[inline]
    pub fn open_through(&self) -> Timestamp {
        self.open_through.get()
    }

    pub fn first_above(&self, moment: Timestamp) -> Option<Timestamp> {
        self.raised.borrow().keys().copied().find(|&at| at > moment)
    }

    pub fn raise(&self, at: Timestamp, bulk: &Rc<Bulk>) -> Result<()> {
        if self.raised.borrow().contains_key(&at) {
            return Err(ErrorCode::AlreadyExists.with(format!("another bulk load waits at {at}")));
        }
        self.raised.borrow_mut().insert(at, Rc::clone(bulk));
        self.open_through.update(|through| through.min(at.previous()));
        Ok(())
    }

    pub fn claim(&self, at: Timestamp) -> Option<Rc<Bulk>> {
        self.raised.borrow().get(&at).cloned().filter(|bulk| !bulk.is_claimed.replace(true))
    }

    pub fn any(&self, mut holds: impl FnMut(&Provenance) -> bool) -> bool {
        self.raised.borrow().values().any(|bulk| holds(&bulk.provenance))
    }

    /// For as long as the answer is held, compaction forgets no delete above `after`.
    pub fn keep_deletes(&self, after: Timestamp) -> Rc<Timestamp> {
        let (hold, mut holds) = (Rc::new(after), self.holds.borrow_mut());
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Rc::downgrade(&hold));
        hold
    }

    pub fn deletes_kept_after(&self) -> Timestamp {
        let holds = self.holds.borrow();
        holds.iter().filter_map(Weak::upgrade).map(|it| *it).min().unwrap_or(Timestamp::MAX)
    }

    /// For a follower, which knows only where the first one is.
    pub fn follow(&self, first: Option<Timestamp>) {
        self.open_through.set(first.map_or(Timestamp::MAX, Timestamp::previous));
    }

    /// The caller must tell the readers that wait.
    pub(super) fn lower(&self, at: Timestamp) {
        let mut raised = self.raised.borrow_mut();
        raised.remove(&at);
        self.open_through.set(raised.keys().next().map_or(Timestamp::MAX, |at| at.previous()));
    }
}
