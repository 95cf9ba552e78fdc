//! A client's hold on a snapshot.

use std::rc::Rc;

use esker_io::Env;
use esker_model::{CollectionName, HeldSnapshot, Timestamp};

use crate::{collection::Collection, storage::Held};

/// While it lives, the snapshot stays readable and its collection stays open.
pub struct Hold<E: Env> {
    collection: Rc<Collection<E>>,
    held: Rc<Held>,
}

impl<E: Env> Hold<E> {
    pub(crate) fn new(collection: Rc<Collection<E>>, at: Timestamp) -> Self {
        Self { held: collection.holds().add(at), collection }
    }

    pub fn name(&self) -> &CollectionName {
        &self.collection.info().name
    }

    pub fn report(&self) -> HeldSnapshot {
        HeldSnapshot { snapshot: self.held.at }
    }
}
