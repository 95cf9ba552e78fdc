//! Brings a request to the core that owns its collection or its name.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_engine::Collection;
use esker_io::Net;
use esker_model::{CollectionName, Result};
use esker_nrt::Charge;
use esker_proto::Frame;

use super::{
    links::Links,
    outbox::Outbox,
    routes::{Route, Routes},
};
use crate::{access::Binding, core::Core, greeting::Greeting, pipe::pipe, shared::Mail};

/// What every request has, whatever it asks.
#[derive(Clone, Copy)]
pub struct Call<'f> {
    pub frame: Frame<'f>,
    /// `None` stands for the handshake's.
    pub collection: Option<&'f str>,
    pub timeout: Duration,
    pub deadline: Duration,
}

pub struct Router<'a, N: Net> {
    pub core: &'a Rc<Core<N>>,
    pub outbox: &'a Rc<Outbox>,
    pub greeting: Greeting,
    pub binding: Binding,
    pub routes: Routes<N>,
    links: &'a Links,
    permit: &'a Arc<Charge>,
}

impl<'a, N: Net> Router<'a, N> {
    pub fn new(
        core: &'a Rc<Core<N>>,
        outbox: &'a Rc<Outbox>,
        links: &'a Links,
        greeting: Greeting,
        permit: &'a Arc<Charge>,
    ) -> Self {
        Self {
            core,
            outbox,
            routes: Routes::new(greeting.collection.clone()),
            binding: Binding::new(Arc::clone(&greeting.caller)),
            greeting,
            links,
            permit,
        }
    }

    pub fn name(&self, call: Call<'_>) -> Result<CollectionName> {
        self.routes.name(call.collection)
    }

    /// Opens the request's collection. `None` if another core has it, and now has the request too.
    #[inline]
    pub async fn collection(&mut self, call: Call<'_>) -> Result<Option<Rc<Collection<N>>>> {
        Ok(match self.route(call).await? {
            Route::Here(collection) => Some(collection),
            Route::Away { core, .. } => {
                self.forward(core, call.frame);
                None
            }
        })
    }

    #[inline]
    pub async fn route(&mut self, call: Call<'_>) -> Result<Route<Rc<Collection<N>>>> {
        match self.routes.recall(self.core, call.collection) {
            Some(route) => Ok(route),
            None => Box::pin(self.routes.find(self.core, call.collection, call.deadline)).await,
        }
    }

    /// Whether this core may change `name`. If not, it returns once the name's own core has answered,
    /// since the requests behind this one must find the name changed.
    pub async fn claim(&self, name: &CollectionName, call: Call<'_>) -> bool {
        let Some(owner) = self.core.shared.host.core_of(name).filter(|&it| it != self.core.index)
        else {
            return true;
        };
        self.forward(owner, call.frame);
        self.links.finish(owner);
        self.outbox.drained.wait_until(|| !self.links.reaches(owner)).await;
        false
    }

    pub fn forward(&self, core: usize, frame: Frame<'_>) {
        self.links.forward(core, frame, || {
            let (near, end) = pipe();
            let (greeting, permit) = (self.greeting.clone(), Arc::clone(self.permit));
            self.core.shared.mailboxes[core].post(Mail::Pipe { end, greeting, permit });
            near
        });
    }
}
