//! When each of a core's closed collections is to be compacted, by the wall clock.

use std::{cell::RefCell, collections::BTreeMap};

use esker_io::Env;
use esker_model::{CollectionId, CollectionInfo, Timestamp};

use crate::{catalog::Revisit, collection::Collection};

#[derive(Default)]
pub struct Agenda(RefCell<BTreeMap<CollectionId, (CollectionInfo, Timestamp)>>);

impl Agenda {
    pub fn note_closed<E: Env>(&self, collection: &Collection<E>) {
        let (catalog, now) = (collection.catalog(), collection.context().env.wall_clock());
        let has_log = collection.watch().frontier() > catalog.flushed_ts;
        let due = Revisit::due(&catalog, has_log, collection.expirer().soonest(), now);
        self.set(collection.info(), due);
    }

    pub fn set(&self, &CollectionInfo { ref name, id }: &CollectionInfo, due: Timestamp) {
        self.0.borrow_mut().insert(id, (CollectionInfo { name: name.with_id(id), id }, due));
    }

    pub fn has(&self, id: CollectionId) -> bool {
        self.0.borrow().contains_key(&id)
    }

    pub fn retain(&self, is_named: impl Fn(CollectionId) -> bool) {
        self.0.borrow_mut().retain(|&id, _| is_named(id));
    }

    pub fn due_by(&self, now: Timestamp) -> Vec<CollectionInfo> {
        self.0.borrow().values().filter(|it| it.1 <= now).map(|it| it.0.clone()).collect()
    }
}
