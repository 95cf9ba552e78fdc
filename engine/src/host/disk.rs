//! How much of the disk puts may still take.
//!
//! Puts stop while there is still room to get out of trouble: the reserve for deletes and catalog
//! swaps, a flush of everything unflushed, the merges that are running, and one compaction of the
//! largest set. What is free beyond that is *spare*.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use esker_io::Env;
use esker_model::{Activity, Error, ErrorCode, Result};

use super::state::Host;

/// With less than this to spare, the WAL keeps no files for later.
const TIGHT_BYTES: i64 = 64 << 20;

#[derive(Clone, Copy, Default)]
pub struct Space {
    pub free_bytes: u64,
    pub spare_bytes: i64,
    /// The largest merge that may start. Without spare room, that is one within the room kept for a
    /// compaction: deletes go on making sets, and only merges bound their number.
    pub merge_bytes: u64,
}

/// One core's view of the disk. Between measurements it spends from its part of the spare room.
pub struct Disk<E> {
    env: E,
    host: Arc<Host>,
    measured: Cell<Option<Space>>,
    allowance_bytes: Cell<i64>,
    has_spent: Cell<bool>,
    /// What all the collections of the core have done to the disk.
    pub activity: RefCell<Activity>,
}

impl<E: Env> Disk<E> {
    pub fn new(env: E, host: Arc<Host>) -> Self {
        Self {
            env,
            host,
            measured: None.into(),
            allowance_bytes: 0.into(),
            has_spent: false.into(),
            activity: RefCell::default(),
        }
    }

    #[inline]
    pub fn allows(&self, bytes: u64) -> bool {
        self.allowance_bytes.get() >= bytes as i64
    }

    #[inline]
    pub fn spend(&self, bytes: u64) {
        self.allowance_bytes.update(|allowance| allowance - bytes as i64);
        self.has_spent.set(true);
    }

    pub fn is_tight(&self) -> bool {
        self.measured.get().is_some_and(|space| space.spare_bytes < TIGHT_BYTES)
    }

    pub fn is_low(&self) -> bool {
        self.measured.get().is_some_and(|space| space.spare_bytes <= 0)
    }

    /// When the disk is low, a WAL this long is flushed to win its room back.
    pub fn worthwhile_wal_bytes(&self) -> u64 {
        (self.host.config.disk.reserve / 16).max(16 << 10)
    }

    pub fn is_stale(&self) -> bool {
        self.has_spent.get() || self.is_low()
    }

    pub async fn measure(&self) -> Result<Space> {
        let Host { layout, config, obligations, .. } = &*self.host;
        let free_bytes = layout.free_bytes(&self.env).await?;
        let unflushed_bytes = self.host.delta_bytes() + self.host.spill_bytes();
        let promised_bytes = unflushed_bytes + obligations.merges.used_bytes();
        let largest_bytes = obligations.largest_bytes();
        let kept_bytes = config.disk.reserve.saturating_add(promised_bytes + largest_bytes);
        let signed = |bytes| i64::try_from(bytes).unwrap_or(i64::MAX);
        let spare_bytes = signed(free_bytes) - signed(kept_bytes);
        // Deletes keep half the reserve while such a merge runs.
        let usable_bytes = free_bytes.saturating_sub(promised_bytes + config.disk.reserve / 2);
        let merge_bytes =
            free_bytes.saturating_sub(kept_bytes).max(largest_bytes.min(usable_bytes));
        let space = Space { free_bytes, spare_bytes, merge_bytes };
        self.measured.set(Some(space));
        self.allowance_bytes.set(spare_bytes / self.host.cores() as i64);
        self.has_spent.set(false);
        Ok(space)
    }

    /// For small files that even a read needs. Deletes keep half of the reserve.
    pub async fn check_reserve(&self) -> Result<()> {
        let space = self.measure().await?;
        if space.free_bytes < self.host.config.disk.reserve / 2 {
            Err(space.refusal())
        } else {
            Ok(())
        }
    }

    /// Measures again, and allows `bytes` if they are spare.
    pub async fn request(&self, bytes: u64) -> Result<()> {
        let space = self.measure().await?;
        if space.spare_bytes < bytes as i64 {
            return Err(space.refusal());
        }
        self.allowance_bytes.update(|allowance| allowance.max(bytes as i64));
        Ok(())
    }
}

impl Space {
    pub fn refusal(self) -> Error {
        let kept_bytes = self.free_bytes.saturating_add_signed(-self.spare_bytes);
        ErrorCode::DiskFull.with(format!(
            "the disk has {} bytes free, and {kept_bytes} are kept for deletes, flushes and \
             compaction",
            self.free_bytes
        ))
    }
}
