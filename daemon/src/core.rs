//! What the tasks of one core share: its shard of the collections, and word that the daemon stops.

use std::{
    cell::RefCell,
    future::poll_fn,
    rc::Rc,
    sync::Arc,
    task::{Poll, Waker},
};

use esker_config::Config;
use esker_engine::{Collection, Shard};
use esker_io::Net;
use esker_model::CollectionStatus;
use futures_lite::future::or;
use slab::Slab;

use crate::{fills::Fills, monitor::Traffic, shared::Shared};

pub struct Core<N: Net> {
    pub env: N,
    pub index: usize,
    pub shared: Arc<Shared<N>>,
    pub shard: Rc<Shard<N>>,
    pub traffic: Rc<Traffic>,
    pub fills: Fills,
    /// The tasks that must look up when the daemon stops.
    tasks: RefCell<Slab<Waker>>,
}

impl<N: Net> Core<N> {
    pub fn new(env: N, shared: Arc<Shared<N>>, index: usize) -> Rc<Self> {
        let shard = Shard::start(env.clone(), Arc::clone(&shared.host), index);
        Rc::new(Self {
            env,
            index,
            shared,
            shard,
            traffic: Rc::default(),
            fills: Fills::default(),
            tasks: RefCell::default(),
        })
    }

    #[inline]
    pub fn config(&self) -> &Config {
        self.shared.host.config()
    }

    pub fn status(&self, collection: &Collection<N>) -> CollectionStatus {
        self.fills.describe(self.shard.status(collection))
    }

    /// Gives up on `future` when the daemon stops. For tasks that the core has spawned.
    pub async fn unless_stopping<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let stop =
            poll_fn(|_| if self.shared.is_stopping() { Poll::Ready(None) } else { Poll::Pending });
        or(stop, async { Some(future.await) }).await
    }

    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let core = Rc::clone(self);
        self.env.spawn(async move {
            let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            let key = core.tasks.borrow_mut().insert(waker);
            task.await;
            core.tasks.borrow_mut().remove(key);
        });
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.borrow().is_empty()
    }

    /// Has every spawned task notice that the daemon stops.
    pub fn wake_tasks(&self) {
        self.tasks.borrow().iter().for_each(|(_, task)| task.wake_by_ref());
    }
}
