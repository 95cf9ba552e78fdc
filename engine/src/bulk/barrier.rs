//! The wait for the flush that reaches a bulk commit's barrier.

use esker_io::Env;
use esker_model::{Error, ErrorCode, Result, Timestamp};

use super::loads::Loads;
use crate::{
    instance::Chore,
    storage::{Bulk, Storage},
};

impl<E: Env> Loads<E> {
    /// Gives whether `bulk` has appeared at `commit_ts`, and lowers its barrier. `check_wanted`
    /// withdraws it, unless a flush has taken it on.
    pub(super) async fn await_fate(
        &self,
        bulk: &Bulk,
        commit_ts: Timestamp,
        check_wanted: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let Storage { context, layers, .. } = &self.storage;
        context.changed.notify();
        let obstacle = || {
            let stuck =
                context.trouble_with(Chore::Flush).filter(|_| commit_ts <= self.committer.clock());
            check_wanted().err().or(stuck.map(of_another_swap)).filter(|_| !bulk.is_claimed.get())
        };
        let outcome = || bulk.outcome.get().cloned().or_else(|| obstacle().map(Err));
        let outcome = context.changed.wait_for(outcome).await;
        // In one step, so that nobody sees the rows without their source's position.
        if outcome.is_ok() {
            self.committer.record_bulk(commit_ts, bulk);
        }
        layers.lower_barrier(commit_ts);
        outcome
    }
}

/// Whatever became of a flush that had not taken the commit on, the commit is not in it.
pub(super) fn of_another_swap(error: Error) -> Error {
    if error.code() == ErrorCode::OutcomeUnknown {
        ErrorCode::Io.with(error.message())
    } else {
        error
    }
}
