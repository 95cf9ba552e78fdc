//! Commits a revert of any size, as a load is committed. Other writes are kept out meanwhile, so the
//! present that it has compared is the one that it replaces.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::on_helper;
use esker_io::{Env, Lane};
use esker_model::{
    Ack, Clock, ErrorCode, LogEntry, Result, Revert, RevertReport, Timestamp, Write, interrupt,
};

use super::{barrier::of_another_swap, loads::Loads};
use crate::{
    catalog::Recall,
    log::{Log, commits::Lister},
    read,
    read::ReadState,
    resolve::{Reversal, SetWriter},
    storage::{Bulk, Storage},
};

impl<E: Env> Loads<E> {
    /// `span` is of the commits to undo. Its end is `None` if that is all since its start.
    pub(crate) async fn revert(
        &self,
        request: &Revert,
        (start, end): (Timestamp, Option<Timestamp>),
        write: Write<'_>,
        deadline: Duration,
    ) -> Result<RevertReport> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        let _running = context.enter()?;
        let plan = async |state: ReadState, now| {
            let author = state.own_author(self.committer.author_clock().next(now));
            let reversal =
                Arc::new(Reversal::new(state, request, [start, end.unwrap_or(now)], now, author)?);
            let counted = Arc::clone(&reversal);
            let count = interrupt::inherit(move || on_helper(|_| counted.count()));
            context.env.offload(Lane::Bulk, count).await.map(|report| (reversal, report))
        };
        if request.dry_run {
            return Ok(plan(ReadState::clone(&layers.state()), self.committer.frontier()).await?.1);
        }

        self.flusher.flush_through(&self.committer).await.map_err(of_another_swap)?;
        let reservation = self.admission.reserve(write, deadline).await?;
        if let Some(report) = self.recall_revert(write).await? {
            return Ok(report);
        }
        self.flusher.flush_through(&self.committer).await.map_err(of_another_swap)?;
        let (reversal, report) =
            plan(layers.state().published_only(), reservation.commit_ts).await?;
        if report.puts + report.deletes == 0 {
            return Ok(report);
        }

        let (stored, mut written) = (reversal.state(), Vec::new());
        let outcome = async {
            let (reader, older, has_puts) =
                (Arc::clone(&stored.reader), stored.sets.clone().into(), report.puts > 0);
            let writer = SetWriter {
                context,
                catalog,
                lane: Lane::Bulk,
                reader,
                older,
                keys_before: 0,
                has_puts,
            };
            let (source, go_on) =
                (Arc::clone(&reversal), || context.check_open().and_then(|()| interrupt::check()));
            writer.write(move |start, rows| source.fill(start, rows), &mut written, go_on).await?;
            go_on()?;
            let bulk = Rc::new(Bulk::local(written.clone(), stored, write));
            reservation.raise_barrier(&bulk).await?;
            self.await_fate(&bulk, reservation.commit_ts, || context.check_open()).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|error| error.code() != ErrorCode::OutcomeUnknown) {
            catalog.files.delete(written.iter().flat_map(|entry| entry.files())).await;
        }
        outcome.map(|()| RevertReport { commit_ts: Some(reservation.commit_ts), ..report })
    }

    /// What an earlier try of the same request has done.
    async fn recall_revert(&self, write: Write<'_>) -> Result<Option<RevertReport>> {
        let Storage { context, layers, .. } = &self.storage;
        let Some(id) = write.provenance.and_then(|it| it.id) else { return Ok(None) };
        let Recall::Stored(Ack { commit_ts, .. }) =
            self.admission.recall(&id, context.env.wall_clock())?
        else {
            return Ok(None);
        };
        let state = layers.state();
        let count = move |access| {
            Lister { log: Log { state: &state, through: commit_ts, access }, clock: Clock::Server }
                .entry(commit_ts)
        };
        let LogEntry { puts, deletes, .. } =
            read::run(&context.env, count).await?.unwrap_or_default();
        Ok(Some(RevertReport { commit_ts: Some(commit_ts), puts, deletes, expired: 0 }))
    }
}
