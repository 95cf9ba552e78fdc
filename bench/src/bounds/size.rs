//! What it takes to write much data, and to read it when it is very large.

use std::time::Instant;

use anyhow::Result;
use esker_config::Config;

use super::read_cost::{QUERIES, report_shape, written_once};
use crate::{
    dataset::Dataset,
    fill,
    load::{Load, Work},
    paging, reads,
    report::{Figure, Report},
    rig::Rig,
    settings::FIXED_MIB,
};

/// The kernel's count includes the zeroes that new WAL segments are filled with.
pub fn amplification(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(5_000_000)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let (mut collection, started) = (server.create("main")?, Instant::now());
    Load::pipelined(&data, Work::Put(1)).run_once_through(&server.target_of("main"))?;
    let written = collection.compact(None)?.written;
    let seconds = started.elapsed().as_secs_f64();
    fill::check_count(&mut collection, data.keys().into())?;

    let figure = |name, bytes: u64| {
        let name = format!("{} puts: bytes written a byte put, {name}", data.keys());
        Figure::new(name, bytes as f64 / written.user_bytes as f64, "B")
    };
    let parts = [
        ("to the WAL", written.wal_bytes),
        ("by flushes", written.flush_bytes + written.spill_bytes),
        ("by merges", written.merge_bytes),
    ];
    parts.iter().try_for_each(|&(name, bytes)| report.add(figure(name, bytes)))?;
    report.add(figure("in all", parts.iter().map(|it| it.1).sum()).at_most(2.2))?;
    report.add(figure("as the kernel counts", server.process().disk_bytes()?[1]))?;
    report.add(Figure::new("their rate, caught up", f64::from(data.keys()) / seconds, "/s"))
}

pub fn large(rig: &Rig, report: &mut Report) -> Result<()> {
    const BODY_BYTES: usize = 32;
    let [large, small] =
        [50_000_000, 1_000_000].map(|keys| Dataset::new(rig.shrunk(keys), BODY_BYTES));
    let (datasets, dir) = ([("large", large?), ("small", small?)], rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    for (name, data) in &datasets {
        let (mut collection, started) = (server.create(name)?, Instant::now());
        let (peak_mib, status) = server.process().peak_anonymous_mib(|| {
            fill::write_all(&mut collection, data, 1)?;
            Ok(collection.compact(None)?)
        })?;
        let (name, keys) = (format!("{} small keys", data.keys()), f64::from(data.keys()));
        report.add(Figure::new(
            format!("{name}: puts"),
            keys / started.elapsed().as_secs_f64(),
            "/s",
        ))?;
        report_shape(&name, &status, report)?;
        let bytes: u64 = status.sets.iter().map(|set| set.bytes).sum();
        report.add(Figure::new(format!("{name}: disk a key"), bytes as f64 / keys, "B"))?;
        let limit = (Config::default().memory.budget >> 20) as f64 + FIXED_MIB;
        report.add(
            Figure::new(format!("{name}: peak of anonymous memory"), peak_mib, "MiB")
                .at_most(limit),
        )?;
    }
    server.stop()?;

    let arms = datasets.each_ref().map(|(name, data)| written_once(name, data));
    let times = reads::measure(rig, dir.path(), arms, QUERIES.map(|(_, query)| [query; 2]))?;
    for ((name, _), arms) in QUERIES.iter().zip(times) {
        let [large, small] = arms.map(|arm| arm.micros(50.0));
        report.add(
            Figure::new(format!("50 times the keys: {name} p50"), large, "µs").against(small),
        )?;
    }
    Ok(())
}

pub fn paging(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(5_000_000)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let mut collection = server.create("main")?;
    fill::write_all(&mut collection, &data, 1)?;
    collection.compact(None)?;
    server.stop()?;

    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    let single = Load { clients: 1, depth: 1, ..pipelined };
    paging::measure(
        rig,
        ("gets", dir.path()),
        report,
        |server| pipelined.run_for(&server.target_of("main"), rig.seconds(10)).map(drop),
        |server| Ok(single.run_for(&server.target_of("main"), rig.seconds(4))?.latencies),
    )
}
