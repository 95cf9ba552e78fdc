//! Where a connection has found its collections, so that most requests look nothing up.

use std::{
    collections::BTreeMap,
    rc::{Rc, Weak},
    time::Duration,
};

use esker_engine::{Collection, Visit};
use esker_io::Net;
use esker_model::{CollectionName, Result};

use crate::{access::collection_named, core::Core, embedding::resume_fill};

const MAX_ROUTES: usize = 1024;

pub enum Route<C> {
    Here(C),
    Away { core: usize, visit: Rc<Visit> },
}

/// The references are weak so that an idle connection keeps no collection open.
type Known<N> = Route<Weak<Collection<N>>>;

pub struct Routes<N: Net> {
    default: Option<CollectionName>,
    to_default: Option<Known<N>>,
    /// By the name as the client spells it.
    named: BTreeMap<Box<str>, Known<N>>,
    generation: u64,
}

impl<N: Net> Routes<N> {
    pub fn new(default: Option<CollectionName>) -> Self {
        Self { default, to_default: None, named: BTreeMap::new(), generation: 0 }
    }

    #[inline]
    pub fn recall(&self, core: &Core<N>, name: Option<&str>) -> Option<Route<Rc<Collection<N>>>> {
        if self.generation != core.shared.host.generation() {
            return None;
        }
        Some(match name.map_or(self.to_default.as_ref(), |name| self.named.get(name))? {
            Route::Here(collection) => Route::Here(collection.upgrade().filter(|it| it.is_open())?),
            Route::Away { core, visit } => Route::Away { core: *core, visit: Rc::clone(visit) },
        })
    }

    /// Looks the collection up, and opens it if it is this core's.
    pub async fn find(
        &mut self,
        core: &Rc<Core<N>>,
        name: Option<&str>,
        deadline: Duration,
    ) -> Result<Route<Rc<Collection<N>>>> {
        let generation = core.shared.host.generation();
        if std::mem::replace(&mut self.generation, generation) != generation
            || self.named.len() >= MAX_ROUTES
        {
            (self.to_default, self.named) = Default::default();
        }
        let placement = core.shared.host.find(&core.env, &self.name(name)?).await?;
        if placement.core != core.index {
            let (core, visit) = (placement.core, Rc::new(Visit::new(placement.info.id)));
            self.remember(name, Route::Away { core, visit: Rc::clone(&visit) });
            return Ok(Route::Away { core, visit });
        }
        let collection = core.shard.open_current(placement, deadline).await?;
        resume_fill(core, &collection);
        self.remember(name, Route::Here(Rc::downgrade(&collection)));
        Ok(Route::Here(collection))
    }

    fn remember(&mut self, name: Option<&str>, route: Known<N>) {
        match name {
            Some(name) => self.named.insert(name.into(), route),
            None => self.to_default.replace(route),
        };
    }

    pub fn name(&self, name: Option<&str>) -> Result<CollectionName> {
        collection_named(name, &self.default)
    }
}
