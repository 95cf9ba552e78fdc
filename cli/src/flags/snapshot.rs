//! Which snapshot a read runs at.

use std::time::Duration;

use clap::Args;
use esker_client::{Consistency, Moment, Read};
use esker_json::{ConsistencyJson, DurationJson, MomentJson, SnapshotJson, parse_consistency};

use super::{duration, moment};

#[derive(Args)]
#[command(next_help_heading = "Snapshot")]
pub struct SnapshotFlags {
    /// Read the past: a commit's timestamp, pin:NAME, an RFC 3339 time, or '10m ago'
    #[arg(long, value_name = "T", value_parser = moment)]
    as_of: Option<Moment>,

    /// Wait, if need be, for this snapshot or a later one
    #[arg(long, value_name = "T", value_parser = moment)]
    at_least: Option<Moment>,

    /// How fresh the snapshot must be: strict, bounded:DURATION or best-effort
    #[arg(long, value_name = "LEVEL", value_parser = parse_consistency, default_value = "strict")]
    consistency: Consistency,

    /// How long to wait for the snapshot [default: the daemon's net.default_timeout]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
}

impl SnapshotFlags {
    pub fn json(&self) -> SnapshotJson {
        SnapshotJson {
            as_of: self.as_of.clone().map(MomentJson),
            at_least: self.at_least.clone().map(MomentJson),
            consistency: Some(ConsistencyJson(self.consistency)),
            timeout: self.timeout.map(DurationJson),
        }
    }

    pub fn read(&self) -> Read {
        self.json().read()
    }
}
