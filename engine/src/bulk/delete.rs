//! Commits a batch whose filters match too many keys for memory, as a load is committed.
//!
//! The batch keeps other writes out from the moment at which it was judged until its fate is known.
//! So its sets stay right, and its id and its source's position are never asked about in between.

use std::{rc::Rc, sync::Arc};

use esker_io::Env;
use esker_model::{ErrorCode, Result, Write, interrupt};

use super::{barrier::of_another_swap, loads::Loads};
use crate::{
    catalog::SetEntry,
    resolve::BulkDelete,
    storage::{Bulk, Storage},
    write::{Oversized, Ticket},
};

impl<E: Env> Loads<E> {
    /// Returns when the batch is in the catalog.
    pub(crate) async fn commit_oversized(
        &self,
        batch: Oversized<'_, E>,
        write: Write<'_>,
    ) -> Result<Ticket> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        let (_running, mut written) = (context.enter()?, Vec::new());
        let outcome = self.publish_oversized(&batch, write, &mut written).await;
        let named = Arc::clone(&batch.named);
        drop(batch);
        if outcome.as_ref().is_err_and(|error| error.code() != ErrorCode::OutcomeUnknown) {
            catalog.files.delete(written.iter().flat_map(|entry| entry.files())).await;
        }
        layers.free_later(named);
        outcome
    }

    async fn publish_oversized(
        &self,
        batch: &Oversized<'_, E>,
        write: Write<'_>,
        written: &mut Vec<SetEntry>,
    ) -> Result<Ticket> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        let go_on = || context.check_open().and_then(|()| interrupt::check());
        self.committer.settled().await?;
        self.flusher.flush_through(&self.committer).await.map_err(of_another_swap)?;

        let (stored, commit_ts) = (layers.state().published_only(), batch.reservation.commit_ts);
        let bulk = Bulk::local(Vec::new(), &stored, write);
        let (ops, named) = (Arc::clone(&batch.ops), Arc::clone(&batch.named));
        let delete = BulkDelete { ops, named, stored, commit_ts };
        let unnamed = delete.write((context, catalog), batch.has_puts, written, go_on).await?;
        go_on()?;

        let bulk =
            Rc::new(Bulk { sets: written.clone(), deleted: Some(batch.deleted + unnamed), ..bulk });
        let ticket = batch.reservation.raise_barrier(&bulk).await?;
        self.await_fate(&bulk, commit_ts, || context.check_open()).await.map(|()| ticket)
    }
}
