//! How far an attempt to publish a load has come.

use std::cell::OnceCell;

use esker_model::{Ack, Result};

use crate::write::Ticket;

#[derive(Default)]
pub struct Attempt {
    pub(super) barrier: OnceCell<Ticket>,
    /// Set as the barrier is lowered.
    pub(super) fate: OnceCell<Result<()>>,
    /// Set once the files that it no longer needs are gone.
    pub(super) outcome: OnceCell<Result<Ack>>,
}

impl Attempt {
    /// The empty commit at which the load is to appear, once that is admitted.
    pub fn barrier(&self) -> Option<Ticket> {
        self.barrier.get().cloned()
    }

    /// Whether the load appears at its barrier. No read passes that before this is known.
    pub fn fate(&self) -> Option<Result<()>> {
        self.fate.get().cloned().or_else(|| Some(self.outcome.get()?.clone().map(drop)))
    }
}
