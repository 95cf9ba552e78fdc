//! What a seed chooses for each process: its settings, its troubles and its end.

use std::time::Duration;

use esker_config::Config;
use esker_model::{Error, ErrorCode};
use fastrand::Rng;

use crate::{Faults, documents::pick};

/// Long enough for what began in bad weather to end, and for what failed to be tried again.
pub const HEALING_TIME: Duration = Duration::from_secs(20);
const KIB: u64 = 1 << 10;

/// Small enough that a few dozen batches reach every limit.
pub fn config(rng: &mut Rng, mut config: Config) -> Config {
    let data = config.data.get_or_insert("/data".into()).clone();
    config.memory.budget = 1024 * KIB;
    config.memory.collection_budget = pick(rng, &[Some(256 * KIB), Some(256 * KIB), None]);
    config.memory.namespace_budget = pick(rng, &[Some(384 * KIB), None]);
    // One place either way, but a named one is taken to be on a disk of its own.
    config.spill.dir = rng.bool().then(|| data.join("spill"));
    config.spill.budget = pick(rng, &[0, 200, 4096, 4096]) * KIB;
    config.flush.bytes = pick(rng, &[1, 6, 32, 1024]) * KIB;
    config.flush.interval = Duration::from_millis(pick(rng, &[20, 500, 30_000]));
    config.merge.enabled = rng.u8(..8) > 0;
    config.merge.fan_out = rng.usize(2..5);
    config.merge.max_set_bytes = pick(rng, &[8, 128, 1 << 18]) * KIB;
    config.retention.tombstone_grace = Duration::from_millis(pick(rng, &[0, 0, 100, 3_600_000]));
    config.loads.idle_timeout = Duration::from_secs(pick(rng, &[5, 600]));
    // No jump of the clock is to end an import.
    config.loads.import_timeout = Duration::from_hours(100_000);
    config.wal.max_backlog = pick(rng, &[1 << 10, 1 << 20]) * KIB;
    config.disk.reserve = pick(rng, &[128, 512]) * KIB;
    config.collections.max_open = pick(rng, &[Some(1), None, None, None]);
    config.collections.idle_timeout = Duration::from_millis(pick(rng, &[0, 200, 300_000]));
    config.collections.head_bytes = pick(rng, &[0, 300, 16 << 10]);
    config.net.default_timeout = Duration::from_millis(pick(rng, &[300, 2000]));
    config.store.cache_bytes = pick(rng, &[1, 1024]) << 20;
    config.store.ship_interval = Duration::from_millis(pick(rng, &[5, 100, 400]));
    config.store.max_lag = Duration::from_millis(pick(rng, &[500, 10_000]));
    config.store.poll_interval = Duration::from_millis(pick(rng, &[50, 500]));
    config.store.lease = Duration::from_millis(pick(rng, &[400, 5000]));
    config
}

/// What goes wrong while a process runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weather {
    pub faults: Faults,
    pub fills_disk: bool,
    pub moves_clock: bool,
    pub stalls_upkeep: bool,
    /// For a while, a daemon's requests all fail or all wait.
    pub loses_store: bool,
}

impl Weather {
    pub const CALM: Self = Self {
        faults: Faults::NONE,
        fills_disk: false,
        moves_clock: false,
        stalls_upkeep: false,
        loses_store: false,
    };

    pub fn random(rng: &mut Rng, has_store: bool) -> Self {
        Self {
            faults: Faults {
                errors: pick(rng, &[0.0, 0.0, 0.0, 0.005, 0.04]),
                store_errors: pick(rng, &[0.0, 0.0, 0.01, 0.08]) * f64::from(has_store),
                stalls: pick(rng, &[0.0, 0.0, 0.01]),
                cold_pages: pick(rng, &[0.0, 0.1, 1.0]),
            },
            fills_disk: rng.u8(..4) == 0,
            moves_clock: rng.u8(..3) == 0,
            stalls_upkeep: rng.u8(..3) == 0,
            loses_store: has_store && rng.u8(..4) == 0,
        }
    }

    /// Whether an empty commit is sure to succeed, in time and at the wall clock's reading.
    pub fn lets_time_move(self) -> bool {
        !self.troubles_commits() && !self.moves_clock
    }

    pub fn troubles_commits(self) -> bool {
        self.faults.stalls > 0.0 || self.fills_disk || self.brings_errors()
    }

    pub fn brings_errors(self) -> bool {
        self.faults.errors > 0.0 || self.troubles_store()
    }

    fn troubles_store(self) -> bool {
        self.faults.store_errors > 0.0 || self.loses_store
    }

    fn slows_upkeep(self) -> bool {
        self.troubles_commits() || self.stalls_upkeep
    }

    pub fn excuses_start(self, error: &Error, config: &Config) -> bool {
        match error.code() {
            // A late request of an earlier writer has raised the epoch meanwhile.
            ErrorCode::WriterSuperseded => config.store.take_over,
            ErrorCode::DiskFull if config.store.url.is_none() => self.brings_errors(),
            code => self.excuses(code),
        }
    }

    /// Whether any request may fail like this.
    pub fn excuses(self, code: ErrorCode) -> bool {
        match code {
            ErrorCode::Io | ErrorCode::OutcomeUnknown => self.brings_errors(),
            // A request that stalls may be the one that was to renew the lease.
            ErrorCode::StoreUnavailable => self.troubles_store() || self.faults.stalls > 0.0,
            // What had been spilled before a crash cannot be replayed without room to spill it.
            ErrorCode::Unavailable => self.brings_errors() || self.fills_disk,
            ErrorCode::DiskFull => self.fills_disk,
            ErrorCode::Backpressure => self.slows_upkeep(),
            ErrorCode::NotReady => self.slows_upkeep() || self.moves_clock,
            ErrorCode::NotYetVisible => self.slows_upkeep(),
            _ => false,
        }
    }
}

/// How a writer is replaced while its followers go on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Succession {
    /// It is killed, and starts again.
    Restart,
    /// It is killed, and another machine takes over.
    Failover,
    /// It stops cleanly, and another machine takes over.
    Switch,
    /// Another machine takes over while it runs.
    Coup,
}

impl Succession {
    pub fn random(rng: &mut Rng) -> Self {
        pick(rng, &[Self::Restart, Self::Failover, Self::Switch, Self::Coup, Self::Coup])
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// After this many steps of the disk, or else in the middle of a clean stop or after it.
    Crash { steps: u64, cuts_power: bool },
    /// With requests under way.
    Shutdown,
    /// The troubles end, and everything must work again without a restart. Then a clean stop.
    Heal,
}

impl Ending {
    pub fn random(rng: &mut Rng, has_store: bool) -> Self {
        match rng.u8(..8) {
            0 => Self::Shutdown,
            1 | 2 => Self::Heal,
            _ => {
                // Each request to a store is a step too.
                let most = pick(rng, &[50, 250, 250, 700]) * if has_store { 5 } else { 1 };
                Self::Crash { steps: rng.u64(..most), cuts_power: rng.u8(..4) > 0 }
            }
        }
    }
}
