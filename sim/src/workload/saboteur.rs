//! Makes the trouble that the weather allows and that chance alone would not.

use std::time::Duration;

use esker_io::{Env, Lane};
use esker_model::Result;
use fastrand::Rng;

use super::{stage::Stage, subject::Subject};
use crate::{
    Machine, Process,
    documents::{pick, span},
};

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let lane = match rng.bool() && !subject.documents.schema.is_empty() {
        true => pick(rng, &[Lane::Metadata, Lane::Semantic, Lane::Consolidation]),
        false => pick(rng, &[Lane::Flush, Lane::Flush, Lane::Flush, Lane::Merge, Lane::Spill]),
    };
    strike(stage, lane, rng).await;
    Ok(())
}

/// If it stalls any work, that is the work of `lane`.
pub async fn strike(stage: &Stage, lane: Lane, rng: &mut Rng) {
    let (machine, weather) = (stage.machine(), stage.weather);
    if weather.faults.cold_pages > 0.0 && rng.u8(..4) == 0 {
        machine.evict_pages();
    }
    if weather.fills_disk && rng.bool() {
        squeeze_disk(machine, rng);
    }
    if weather.moves_clock && rng.bool() {
        jump_clock(machine, &stage.subjects, rng);
    }
    if weather.loses_store && rng.bool() {
        lose_store(&stage.node.env, rng).await;
    }
    if weather.stalls_upkeep && rng.bool() {
        tracing::debug!("{lane:?} stalls");
        machine.stall(lane);
        stage.node.env.sleep(Duration::from_millis(pick(rng, &[10, 100, 2500]))).await;
        machine.release();
    }
}

pub async fn lose_store(daemon: &Process, rng: &mut Rng) {
    let switch = pick(rng, &[Process::pause_store as fn(&_, _), Process::cut_off_from_store]);
    daemon.machine().tally().note("outage of the store");
    switch(daemon, true);
    daemon.sleep(Duration::from_millis(pick(rng, &[10, 300, 2500]))).await;
    switch(daemon, false);
}

/// As if another program took or gave back room.
pub fn squeeze_disk(machine: &Machine, rng: &mut Rng) {
    let free_bytes = pick(rng, &[0, 8, 100, 300, 700, 1500]) << 10;
    tracing::debug!("the disk has {free_bytes} bytes free");
    machine.set_capacity(machine.used_bytes() + free_bytes);
}

pub fn jump_clock(machine: &Machine, subjects: &[Subject], rng: &mut Rng) {
    subjects.iter().for_each(|subject| subject.pass_time(machine.now()));
    let span = if rng.u8(..4) == 0 { Duration::from_hours(rng.u64(1..50)) } else { span(rng) };
    if rng.bool() {
        machine.set_clock_forward(span);
        machine.tally().note("clock set forward");
    } else {
        machine.set_clock_back(span);
        subjects.iter().for_each(|subject| subject.pass_time(machine.now()));
        machine.tally().note("clock set back");
    }
}
