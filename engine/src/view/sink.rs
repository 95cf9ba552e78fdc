//! Writes pieces into a generation, each with its checkpoint.
//!
//! A history view has its own clock, and takes a piece as one batch. An ordinary view keeps its
//! source's timestamps, so it takes a commit as one batch or, if that is large, as a bulk load.

use std::{mem, time::Duration};

use esker_io::Env;
use esker_model::{Change, Clock, ErrorCode, Op, Provenance, Result, Timestamp, VersionId, Write};

use super::piece::Piece;
use crate::{catalog::Checkpoint, collection::Collection, write::Ticket};

// A commit goes to a bulk load past these.
const MAX_BATCH_ROWS: usize = 16_000;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// How long a batch may wait for room before the round fails.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(5);

pub struct Sink<'a, E: Env> {
    env: &'a E,
    view: &'a Collection<E>,
    /// Zero in an ordinary view.
    pub era: u32,
    /// The commit that is being gathered.
    commit_ts: Timestamp,
    rows: Vec<Change>,
    bytes: usize,
    /// Its load, and how many chunks that has.
    load: Option<(u64, u64)>,
    /// Of the last batch.
    ticket: Option<Ticket>,
}

impl<'a, E: Env> Sink<'a, E> {
    pub fn new(env: &'a E, view: &'a Collection<E>, era: u32) -> Self {
        let (commit_ts, rows, bytes, load, ticket) = Default::default();
        Self { env, view, era, commit_ts, rows, bytes, load, ticket }
    }

    /// With `piece`, the view has the source's log up to and including `last`.
    pub async fn take(&mut self, piece: Piece, last: VersionId) -> Result<()> {
        if self.view.clock() == Clock::Server {
            let ops: Vec<_> = piece.rows.iter().map(|(_, row)| row.as_op()).collect();
            return self.write(&ops, last).await;
        }
        for (commit_ts, row) in piece.rows {
            if commit_ts != self.commit_ts && self.is_gathering() {
                self.close().await?;
            }
            (self.commit_ts, self.bytes) = (commit_ts, self.bytes + row.bytes());
            self.rows.push(row);
            if self.rows.len() >= MAX_BATCH_ROWS || self.bytes >= MAX_BATCH_BYTES {
                self.stage().await?;
            }
        }
        if self.commit_ts < last.commit_ts && self.is_gathering() {
            self.close().await?;
        }
        if last == VersionId::after(last.commit_ts) {
            self.commit_ts = last.commit_ts;
            self.close().await?;
        }
        Ok(())
    }

    /// For rows of a history that do not move its checkpoint.
    pub async fn add(&mut self, piece: Piece) -> Result<()> {
        let ops: Vec<_> = piece.rows.iter().map(|(_, row)| row.as_op()).collect();
        self.admit(Write::new(&ops, None)).await
    }

    /// Returns when all that was admitted is durable. A commit that is not whole is given up.
    pub async fn finish(&mut self) -> Result<()> {
        if let Some((load, _)) = self.load.take() {
            // It has gone already if the view has been closed.
            let _ = self.view.loads().abort(load).await;
        }
        match self.ticket.take() {
            Some(ticket) => ticket.wait().await.map(drop),
            None => Ok(()),
        }
    }

    fn is_gathering(&self) -> bool {
        !self.rows.is_empty() || self.load.is_some()
    }

    fn take_rows(&mut self) -> Vec<Change> {
        self.bytes = 0;
        mem::take(&mut self.rows)
    }

    async fn close(&mut self) -> Result<()> {
        let whole = VersionId::after(self.commit_ts);
        if self.load.is_none() {
            let rows = self.take_rows();
            return self.write(&rows.iter().map(Change::as_op).collect::<Vec<_>>(), whole).await;
        }
        let load = self.stage().await?;
        self.view.loads().publish(load, (self.provenance(whole), ""), Duration::MAX).await?;
        self.load = None;
        Ok(())
    }

    /// A load takes no range tombstones. They come first in a commit, and wait for it in a batch.
    async fn stage(&mut self) -> Result<u64> {
        let rows = self.take_rows();
        let ops: Vec<_> = rows.iter().map(Change::as_op).collect();
        let (ranges, ops) = ops.split_at(ops.partition_point(|op| !op.has_key()));
        if !ranges.is_empty() {
            self.write(ranges, VersionId::first_of(self.commit_ts)).await?;
        }
        let (load, chunk) = match self.load {
            Some(open) => open,
            None => (self.view.loads().begin_unchecked()?.load, 0),
        };
        self.load = Some((load, chunk + 1));
        self.view.loads().add(load, chunk, None, ops).await.map(|_| load)
    }

    async fn write(&mut self, ops: &[Op<'_>], last: VersionId) -> Result<()> {
        self.admit(Write::new(ops, Some(&self.provenance(last)))).await
    }

    async fn admit(&mut self, batch: Write<'_>) -> Result<()> {
        let deadline = self.env.uptime() + PATIENCE;
        loop {
            match self.view.write_projected(batch, deadline).await {
                // A source clock refuses, where the server's would wait.
                Err(it) if it.code() == ErrorCode::Backpressure && self.env.uptime() < deadline => {
                    self.env.sleep(RETRY_AFTER).await
                }
                Ok(ticket) if ticket.is_doomed() => return ticket.wait().await.map(drop),
                admitted => return admitted.map(|ticket| self.ticket = Some(ticket)),
            }
        }
    }

    fn provenance(&self, last: VersionId) -> Provenance {
        let clock = self.view.clock();
        let commit_ts = (clock == Clock::Source).then_some(last.commit_ts);
        let more = commit_ts.is_some_and(|at| last != VersionId::after(at));
        Provenance {
            source: Some(Checkpoint::place(self.era, last, clock)),
            commit_ts,
            more,
            ..Provenance::default()
        }
    }
}
