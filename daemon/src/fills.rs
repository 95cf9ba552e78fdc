//! How far the fills of one core have got. A *fill* embeds the stored documents that lack a vector.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use esker_model::{CollectionId, CollectionStatus};

/// It has each collection with an embedder that has been used since the daemon started.
#[derive(Default)]
pub struct Fills(RefCell<BTreeMap<CollectionId, Rc<Fill>>>);

#[derive(Default)]
pub struct Fill {
    pub is_running: Cell<bool>,
    /// Documents may lack a vector that the present pass has gone by.
    pub is_due: Cell<bool>,
    pub done: Cell<u64>,
    pub total: Cell<u64>,
    /// Why the last pass has stopped.
    pub error: RefCell<Option<String>>,
}

impl Fills {
    pub fn knows(&self, id: CollectionId) -> bool {
        self.0.borrow().contains_key(&id)
    }

    pub fn of(&self, id: CollectionId) -> Rc<Fill> {
        Rc::clone(self.0.borrow_mut().entry(id).or_default())
    }

    pub fn forget(&self, id: CollectionId) {
        self.0.borrow_mut().remove(&id);
    }

    /// Adds what the engine does not know.
    pub fn describe(&self, mut status: CollectionStatus) -> CollectionStatus {
        if let (Some(shown), Some(fill)) = (&mut status.embed_fill, self.0.borrow().get(&status.id))
        {
            (shown.done, shown.total) = (fill.done.get(), fill.total.get().max(fill.done.get()));
            shown.error.clone_from(&fill.error.borrow());
        }
        status
    }
}
