//! A look at a collection's frontier that does not keep it from being evicted.

use std::rc::Rc;

use esker_io::Env;
use esker_model::Timestamp;
use futures_lite::future::or;

use crate::{instance::Context, write::Committer};

pub struct Watch<E: Env> {
    pub(super) context: Rc<Context<E>>,
    pub(super) committer: Rc<Committer<E>>,
}

impl<E: Env> Watch<E> {
    pub fn frontier(&self) -> Timestamp {
        self.committer.frontier()
    }

    /// Ends when all that has been admitted is durable.
    pub async fn settles(&self) {
        self.committer.reached(self.committer.clock()).await;
    }

    /// Ends when the frontier is above `moment`, or the collection has been closed.
    pub async fn passes(&self, moment: Timestamp) {
        let next = Timestamp(moment.0.saturating_add(1));
        or(self.committer.reached(next), async { _ = self.context.wait_until(|| false).await })
            .await;
    }
}
