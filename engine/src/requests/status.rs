//! How a core's collections and views stand.

use std::{collections::BTreeMap, rc::Rc};

use esker_io::Env;
use esker_model::{Activity, CollectionGauges, CollectionStatus};

use crate::{collection::Collection, shard::Shard};

impl<E: Env> Shard<E> {
    /// With what its maintainer knows, if the collection is a view.
    pub fn status(self: &Rc<Self>, collection: &Collection<E>) -> CollectionStatus {
        CollectionStatus { view: self.views().status(collection), ..collection.status() }
    }

    /// What this core's collections have done, and how the open ones stand, by name.
    pub fn figures(&self) -> (Activity, BTreeMap<String, CollectionGauges>) {
        let gauges = |collection: Rc<Collection<E>>| {
            let (name, mut gauges) = (&collection.info().name, collection.gauges());
            if let Some(progress) = self.maintainers.find(name) {
                gauges.view_lag_seconds = progress.lag(self.env.uptime()).as_secs_f64();
                gauges.is_failing |= progress.trouble.borrow().is_some();
            }
            (name.to_string(), gauges)
        };
        let gauges = self.slots.open_collections().into_iter().map(gauges).collect();
        (self.disk.activity.borrow().clone(), gauges)
    }
}
