//! What a daemon says of its work: the source of `/metrics` and of `esker top`.

use std::{collections::BTreeMap, ops::AddAssign, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DaemonStatus, WriteTotals};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub daemon: DaemonStatus,
    /// Cores that have made no progress lately. Their figures are the last that they gave.
    pub stalled_cores: usize,
    pub max_connections: usize,
    /// Of the file system that holds the data directory.
    pub disk_bytes: u64,
    pub disk_free_bytes: u64,
    /// Whether the settings, tokens or certificates on disk were refused, so older ones apply.
    pub reload_failed: bool,
    pub activity: Activity,
    /// The open ones, by name.
    pub collections: BTreeMap<String, CollectionGauges>,
}

/// Totals since the daemon started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// By class: `write`, `get`, `query` or `admin`.
    pub requests: BTreeMap<String, u64>,
    /// By class, of a sample of the requests.
    pub latencies: BTreeMap<String, Latencies>,
    /// Replies, by error code.
    pub errors: BTreeMap<String, u64>,
    /// Of the synced writes of every WAL.
    pub syncs: Latencies,
    pub written: WriteTotals,
    pub hydrations: u64,
    pub evictions: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CollectionGauges {
    /// Memory, by what holds it: `rows`, or the index of a modality.
    pub unflushed_bytes: BTreeMap<String, u64>,
    pub spill_bytes: u64,
    pub backlog_bytes: u64,
    pub stored_bytes: u64,
    pub retained_bytes: u64,
    /// How many sets a read may have to look in.
    pub chain_length: u64,
    /// 0 none, 1 flushing sooner, 2 spilling, 3 holding writers back.
    pub memory_pressure: u64,
    /// How long ago the oldest commit was made that is not flushed yet.
    pub flush_lag_seconds: f64,
    /// The same for the oldest that no read can see yet.
    pub safe_ts_lag_seconds: f64,
    /// How much further the slowest modality trails than the fastest.
    pub modality_skew_seconds: f64,
    /// With a shared store. On its writer, the age of the oldest commit that the store lacks. On a
    /// follower, how long ago it last had all that the store held.
    pub store_lag_seconds: f64,
    pub unshipped_bytes: u64,
    /// In a view, for how long it has trailed its source.
    pub view_lag_seconds: f64,
    /// By how much it trails the table that it is synced with.
    pub sync_lag_seconds: f64,
    /// Whether the latest flush, spill or merge failed.
    pub is_failing: bool,
    /// Keys and bodies taken since the collection was last opened.
    pub user_bytes: u64,
}

/// A histogram of durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Latencies {
    /// How many took at most each of [`BOUNDS_MICROS`](Self::BOUNDS_MICROS) and more than the one
    /// before, and last how many took longer still.
    pub counts: [u64; 20],
    pub total_micros: u64,
}

impl Latencies {
    pub const BOUNDS_MICROS: [u64; 19] = [
        10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000,
        500_000, 1_000_000, 2_500_000, 5_000_000, 10_000_000,
    ];

    #[inline]
    pub fn record(&mut self, took: Duration) {
        let micros = took.as_secs() * 1_000_000 + u64::from(took.subsec_micros());
        self.counts[Self::BOUNDS_MICROS.iter().take_while(|&&bound| bound < micros).count()] += 1;
        self.total_micros += micros;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}

impl AddAssign for Latencies {
    fn add_assign(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(ours, theirs)| *ours += theirs);
        self.total_micros += other.total_micros;
    }
}

impl WriteTotals {
    /// Where the daemon wrote, and how much.
    pub fn by_target(&self) -> [(&'static str, u64); 4] {
        [
            ("wal", self.wal_bytes),
            ("flush", self.flush_bytes),
            ("spill", self.spill_bytes),
            ("merge", self.merge_bytes),
        ]
    }
}

impl AddAssign<&Self> for Activity {
    fn add_assign(&mut self, other: &Self) {
        add_each(&mut self.requests, &other.requests);
        add_each(&mut self.latencies, &other.latencies);
        add_each(&mut self.errors, &other.errors);
        self.syncs += other.syncs;
        self.written.user_bytes += other.written.user_bytes;
        self.written.wal_bytes += other.written.wal_bytes;
        self.written.flush_bytes += other.written.flush_bytes;
        self.written.spill_bytes += other.written.spill_bytes;
        self.written.merge_bytes += other.written.merge_bytes;
        self.hydrations += other.hydrations;
        self.evictions += other.evictions;
    }
}

impl CollectionGauges {
    /// Makes these stand for `other` too: sizes add up, and of the rest the worse counts.
    pub fn include(&mut self, other: &Self) {
        add_each(&mut self.unflushed_bytes, &other.unflushed_bytes);
        self.spill_bytes += other.spill_bytes;
        self.stored_bytes += other.stored_bytes;
        self.retained_bytes += other.retained_bytes;
        self.user_bytes += other.user_bytes;
        self.backlog_bytes += other.backlog_bytes;
        self.chain_length = self.chain_length.max(other.chain_length);
        self.memory_pressure = self.memory_pressure.max(other.memory_pressure);
        self.flush_lag_seconds = self.flush_lag_seconds.max(other.flush_lag_seconds);
        self.safe_ts_lag_seconds = self.safe_ts_lag_seconds.max(other.safe_ts_lag_seconds);
        self.modality_skew_seconds = self.modality_skew_seconds.max(other.modality_skew_seconds);
        self.store_lag_seconds = self.store_lag_seconds.max(other.store_lag_seconds);
        self.sync_lag_seconds = self.sync_lag_seconds.max(other.sync_lag_seconds);
        self.unshipped_bytes += other.unshipped_bytes;
        self.is_failing |= other.is_failing;
    }
}

fn add_each<T: AddAssign + Copy + Default>(
    totals: &mut BTreeMap<String, T>,
    parts: &BTreeMap<String, T>,
) {
    parts.iter().for_each(|(name, &part)| *totals.entry(name.clone()).or_default() += part);
}
