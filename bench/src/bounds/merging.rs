//! The tail of gets while merges share the daemon's one CPU.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    fill,
    load::{Load, Work},
    report::{Figure, Report},
    rig::Rig,
    settings::ALL_BY_HAND,
};

const FLUSHES: u64 = 32;
const CONTROL_STALL: Duration = Duration::from_millis(20);

/// The control is frozen for a tenth of the time, as a core that did its own merging would be.
pub fn tail(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(1_000_000)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &ALL_BY_HAND)?;
    let (mut collection, target) = (server.create("main")?, server.target_of("main"));
    fill::flush_in_parts(&mut collection, &data, 1, FLUSHES)?;

    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    pipelined.run_for(&target, rig.seconds(2))?;
    let peak = Load { depth: 1, ..pipelined }.run_for(&target, rig.seconds(2))?.rate();
    let steady = Load { rate: Some(peak / 2.0), ..pipelined };
    let idle = steady.run_for(&target, rig.seconds(4))?;
    let frozen = steady.run_during(&target, || {
        (0..10).try_for_each(|_| {
            thread::sleep(9 * CONTROL_STALL);
            server.freeze(CONTROL_STALL)
        })
    })?;
    let merging = steady.run_during(&target, || Ok(collection.compact(None).map(drop)?))?;
    let merged_bytes = collection.status()?.written.merge_bytes;
    ensure!(merged_bytes >= data.bytes() / 2, "only {merged_bytes} bytes were merged");

    let merge_rate = merged_bytes as f64 / f64::from(1 << 20) / merging.elapsed.as_secs_f64();
    report.add(
        Figure::new("merging: gets answered, against offered", merging.rate(), "/s")
            .against(peak / 2.0),
    )?;
    report.add(Figure::new("merging: merges written meanwhile", merge_rate, "MiB/s"))?;
    let at = |percent| {
        Figure::new(format!("merging: get p{percent}"), merging.latencies.micros(percent), "µs")
            .against(idle.latencies.micros(percent))
    };
    report.add(at(50.0))?;
    report.add(at(99.0).control(frozen.latencies.micros(99.0)).at_most(5.0))
}
