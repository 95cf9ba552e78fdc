//! `esker flush` and `compact`.

use clap::Args;
use esker_client::{Clock, CollectionStatus, HorizonHolder, Moment};
use esker_json::WarningJson;

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Confirmation, Target, moment},
};

/// Move a collection's recent writes from memory into an extent set
///
/// The daemon does this by itself, and writes are durable without it.
#[derive(Args)]
pub struct Flush {
    #[command(flatten)]
    target: Target,
}

impl Flush {
    pub fn run(self, context: Context) -> Outcome {
        let spinner = context.output.progress("{spinner} flushing, {elapsed}");
        let status = context.collection(&self.target.name)?.flush()?;
        spinner.finish_and_clear();
        context.output.print(&status)
    }
}

/// Flush, merge, and reclaim the space of history that is past its retention
///
/// Deleted keys are remembered, without their bodies, for retention.tombstone_grace.
#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    target: Target,

    /// Give up the snapshots before T (such as now) whatever the retention; pins still hold
    #[arg(long, value_name = "T", value_parser = moment)]
    horizon: Option<Moment>,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Compact {
    pub fn run(self, context: Context) -> Outcome {
        let name = &self.target.name;
        if self.horizon.is_some() {
            let deed = format!("destroy the history of {name} before that horizon");
            self.confirmation.require(&deed)?;
        }
        let spinner = context.output.progress("{spinner} compacting, {elapsed}");
        let status = context.collection(name)?.compact(self.horizon.clone())?;
        spinner.finish_and_clear();
        if self.horizon.is_some_and(|wanted| falls_short(&status, wanted)) {
            let held = |it| WarningJson {
                warning: format!("the horizon stays at {}: {it} holds it", status.horizon),
            };
            status.horizon_held_by.iter().for_each(|holder| context.output.remark(&held(holder)));
        }
        context.output.print(&status)
    }
}

fn falls_short(status: &CollectionStatus, wanted: Moment) -> bool {
    match wanted {
        Moment::Timestamp(at) => status.horizon < at,
        Moment::ServerTime(nanos) => status.clock == Clock::Source || status.horizon.0 < nanos,
        Moment::Pin(name) => !status.horizon_held_by.contains(&HorizonHolder::Pin(name)),
    }
}
