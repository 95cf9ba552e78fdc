//! Requests in flight together, whose answers are taken in the order sent.

use std::collections::VecDeque;

use esker_client::{Error, ErrorCode, Pending, Result, blocking::Collection};

/// Each request carries a label `L`, which comes back with its answer.
pub struct Pipeline<L, T> {
    collection: Collection,
    depth: usize,
    queue: VecDeque<(L, Result<Pending<T>>)>,
}

impl<L, T> Pipeline<L, T> {
    pub fn new(collection: Collection, depth: usize) -> Self {
        Self { collection, depth, queue: VecDeque::new() }
    }

    pub fn collection(&mut self) -> &mut Collection {
        &mut self.collection
    }

    /// A request that could not even be made keeps its place among the answers. If it was not
    /// started, this says why at once.
    pub fn push(
        &mut self,
        label: L,
        start: impl FnOnce(&mut Collection) -> Result<Pending<T>>,
    ) -> Result<(), ErrorCode> {
        let started = start(&mut self.collection);
        self.queue.push_back_mut((label, started)).1.as_ref().map(drop).map_err(Error::code)
    }

    /// Waits for the oldest answer.
    pub fn pop(&mut self) -> Option<(L, Result<T>)> {
        let (label, started) = self.queue.pop_front()?;
        Some((label, started.and_then(|pending| self.collection.wait(pending))))
    }

    /// The oldest answer, if it has come, if the pipeline is full, or if there is nothing else to
    /// do. Call this until it gives `None` before each `push`.
    pub fn pop_due(&mut self, is_idle: bool) -> Option<(L, Result<T>)> {
        let has_come = self.queue.front()?.1.as_ref().map_or(true, Pending::is_ready);
        if has_come || is_idle || self.queue.len() >= self.depth { self.pop() } else { None }
    }
}
