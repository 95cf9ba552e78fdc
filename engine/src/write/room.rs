//! Whether there is room for a batch now, and how to make some if there is not.
//!
//! | Short of              | Holds back         | Until                        | Or else        |
//! |-----------------------|--------------------|------------------------------|----------------|
//! | room in the group     | all                | the write in flight ends     | `backpressure` |
//! | a store that answers  | puts and deletes   | it answers again             | `backpressure` |
//! | memory                | puts and deletes   | a flush or a spill           | `backpressure` |
//! | a short replay        | puts and deletes   | a flush                      | `backpressure` |
//! | indexes that keep up  | puts               | they have caught up          | `backpressure` |
//! | a short chain of sets | puts               | a merge                      | `backpressure` |
//! | spare disk            | puts               | a flush or a merge, if any   | `disk-full`    |
//! | room in the WAL       | all                | a segment is made or freed   | `disk-full`    |
//!
//! On a source clock, what waits for a timestamp to close is freed only by the partitions at the
//! frontier. So those have a reserve that the others cannot touch.

use std::rc::Rc;

use esker_io::{Env, wal::Segments};
use esker_model::{Clock, Error, ErrorCode, Result};
use esker_nrt::Pressure;

use super::{
    committer::{Committer, MAX_GROUP_BYTES},
    entry::ATTRIBUTION_BYTES,
    modalities::Modalities,
};
use crate::{
    budgets::WAITING_SHARE,
    catalog::ANSWER_BYTES,
    instance::{Chore, Context},
    resolve::Batch,
    storage::Layers,
};

const MAX_CHECKPOINTS: usize = 1024;
/// The tail may grow to this many times its length at rest.
const TAIL_SLACK: usize = 3;
/// A partition at the frontier may pass a limit by this factor.
const RESERVE: u64 = 2;

pub enum Shortage {
    /// It passes with the write in flight.
    FullGroup,
    /// It passes without any other batch, too.
    IndexLag,
    Busy(&'static str),
    SpareDisk {
        bytes: u64,
    },
    WalRoom {
        bytes: usize,
        disk_bytes: Option<u64>,
    },
}

pub struct Room<E: Env> {
    context: Rc<Context<E>>,
    layers: Rc<Layers<E>>,
    segments: Rc<Segments<E>>,
    committer: Rc<Committer<E>>,
    modalities: Rc<Modalities<E>>,
}

impl<E: Env> Room<E> {
    pub fn new(
        context: &Rc<Context<E>>,
        layers: &Rc<Layers<E>>,
        segments: &Rc<Segments<E>>,
        committer: &Rc<Committer<E>>,
        modalities: &Rc<Modalities<E>>,
    ) -> Self {
        Self {
            context: Rc::clone(context),
            layers: Rc::clone(layers),
            segments: Rc::clone(segments),
            committer: Rc::clone(committer),
            modalities: Rc::clone(modalities),
        }
    }

    /// For a batch that is enqueued in the same turn.
    #[inline]
    pub fn take(&self, batch: &Batch<'_>, row_bytes: usize) -> Result<(), Shortage> {
        self.shortage(batch, row_bytes).map_or(Ok(()), Err)?;
        self.context.disk.spend(batch.disk_bytes(with_records(batch, row_bytes)));
        Ok(())
    }

    /// `row_bytes` is what the batch will add to the WAL, beside its answer and its attribution.
    #[inline]
    pub fn shortage(&self, batch: &Batch<'_>, row_bytes: usize) -> Option<Shortage> {
        let row_bytes = with_records(batch, row_bytes);
        let disk_bytes = batch.has_puts.then(|| batch.disk_bytes(row_bytes));
        let group_bytes = self.committer.group_bytes();
        if let Some(bytes) = disk_bytes.filter(|&bytes| !self.context.disk.allows(bytes)) {
            Some(Shortage::SpareDisk { bytes })
        } else if group_bytes >= MAX_GROUP_BYTES {
            Some(Shortage::FullGroup)
        } else if let Some(why) = self.overload(batch) {
            Some(Shortage::Busy(why))
        } else if batch.has_puts && self.modalities.is_overloaded() {
            Some(Shortage::IndexLag)
        } else if !self.segments.has_room(group_bytes + row_bytes) {
            Some(Shortage::WalRoom { bytes: row_bytes, disk_bytes })
        } else {
            None
        }
    }

    #[inline]
    fn is_tail_too_long(&self) -> bool {
        let shape = self.layers.shape();
        shape.tail_length > TAIL_SLACK * shape.max_tail_length
    }

    /// Does what a writer can do about it.
    pub async fn relieve(&self, shortage: Shortage) -> Result<()> {
        match shortage {
            Shortage::FullGroup => Err(self.backpressure("the WAL cannot keep up")),
            Shortage::IndexLag => Err(self.backpressure("the search indexes cannot keep up")),
            Shortage::Busy(why) => Err(self.backpressure(why)),
            Shortage::SpareDisk { bytes } => self.find_spare_disk(bytes).await,
            Shortage::WalRoom { bytes, disk_bytes } => {
                // Others may have filled the disk, and a segment must not take the reserve.
                match disk_bytes {
                    Some(disk_bytes) => self.find_spare_disk(disk_bytes).await?,
                    None => drop(self.context.disk.measure().await?),
                }
                self.segments.set_frugal(self.context.disk.is_tight());
                self.segments.make_room(self.committer.group_bytes() + bytes).await
            }
        }
    }

    pub fn backpressure(&self, why: &str) -> Error {
        match self.context.any_trouble() {
            Some(cause) if cause.code() == ErrorCode::DiskFull => cause.context(why),
            Some(cause) => ErrorCode::Backpressure.with(format!("{why}: {}", cause.message())),
            None => ErrorCode::Backpressure.with(why),
        }
    }

    /// Whether upkeep is about to give room back. A flush does, by freeing the WAL.
    pub fn seek_disk_relief(&self) -> bool {
        let Context { disk, host, .. } = &*self.context;
        let would_flush_help = self.segments.backlog_bytes() >= disk.worthwhile_wal_bytes()
            && self.context.trouble_with(Chore::Flush).is_none();
        if would_flush_help && self.layers.checkpoint_count() == 0 {
            self.committer.request_checkpoint();
        }
        would_flush_help || host.obligations.is_merging()
    }

    #[inline]
    fn overload(&self, batch: &Batch<'_>) -> Option<&'static str> {
        let (memory, config) = (&self.context.memory, self.context.config());
        let waiting_bytes = self.committer.waiting_bytes();
        let is_on_source_clock = self.layers.clock() == Clock::Source;
        let is_at_frontier = is_on_source_clock && self.committer.is_at_frontier(batch.provenance);
        let slack = if waiting_bytes > 0 && is_at_frontier { RESERVE } else { 1 };
        let has_too_much_waiting = || {
            waiting_bytes / slack >= config.memory.for_collection() / WAITING_SHARE
                || (!is_at_frontier && self.context.host.budgets.waiting.is_exhausted())
        };
        if batch.ops.is_empty() {
            None
        } else if self.context.shipper.get().is_some_and(|shipper| shipper.is_stalled()) {
            Some("commits wait for the store")
        } else if is_on_source_clock && has_too_much_waiting() {
            Some("batches that wait for their timestamp to close fill their share of memory")
        } else if memory.pressure() == Pressure::HoldBack || memory.is_exhausted() {
            Some("unflushed writes fill the memory budget")
        } else if self.segments.backlog_bytes() / slack >= config.wal.max_backlog
            || self.layers.checkpoint_count() >= MAX_CHECKPOINTS
        {
            Some("too much of the WAL waits to be flushed")
        } else if batch.has_puts && config.merge.enabled && self.is_tail_too_long() {
            Some("too many sets wait to be merged")
        } else {
            None
        }
    }

    async fn find_spare_disk(&self, bytes: u64) -> Result<()> {
        let disk = &self.context.disk;
        if disk.request(bytes).await.is_ok() {
            self.segments.set_frugal(disk.is_tight());
            return Ok(());
        }
        self.segments.trim(true).await?;
        disk.request(bytes).await
    }
}

#[inline]
fn with_records(batch: &Batch<'_>, row_bytes: usize) -> usize {
    row_bytes
        + batch.id.map_or(0, |_| ANSWER_BYTES)
        + ATTRIBUTION_BYTES
        + batch.attribution.stored_bytes()
}
