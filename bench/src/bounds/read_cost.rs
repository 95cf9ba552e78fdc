//! What a read costs as flushes, versions and keys pile up. A daemon writes the data, and the
//! reads are then timed in process.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use esker_client::CollectionStatus;

use crate::{
    dataset::Dataset,
    fill,
    latency::Latencies,
    reads::{self, Arm, Query, State},
    report::{Figure, Report, median},
    rig::Rig,
    settings::{ALL_BY_HAND, FLUSH_BY_HAND},
};

pub(super) const QUERIES: [(&str, Query); 4] = [
    ("get", Query::Get),
    ("prefix scan", Query::PrefixScan),
    ("prefix count", Query::PrefixCount),
    ("whole count", Query::WholeCount),
];

/// For a collection whose keys were written once.
pub(super) fn written_once(collection: &'static str, data: &Dataset) -> Arm {
    Arm::new(collection, data, &[State::present(1)])
}

/// From the arms measured, baseline and control, in that order.
fn gate(name: &str, percent: f64, [measured, baseline, control]: [&Latencies; 3]) -> Figure {
    Figure::new(format!("{name} p{percent}"), measured.micros(percent), "µs")
        .against(baseline.micros(percent))
        .control(control.micros(percent))
}

pub(super) fn report_shape(
    name: &str,
    status: &CollectionStatus,
    report: &mut Report,
) -> Result<()> {
    let written = status.written;
    let amplification =
        (written.flush_bytes + written.merge_bytes) as f64 / written.flush_bytes as f64;
    let in_all =
        written.wal_bytes + written.flush_bytes + written.spill_bytes + written.merge_bytes;
    report.add(Figure::new(format!("{name}: length"), status.sets.len() as f64, "sets"))?;
    let row_files: usize = status.sets.iter().map(|set| set.row_files.len()).sum();
    report.add(Figure::new(format!("{name}: row files"), row_files as f64, ""))?;
    report.add(Figure::new(
        format!("{name}: set bytes written a byte flushed"),
        amplification,
        "B",
    ))?;
    let name = format!("{name}: all bytes written a byte put");
    report.add(Figure::new(name, in_all as f64 / written.user_bytes as f64, "B"))
}

/// The control has the same 100 flushes and no merges.
pub fn chain(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(1_000_000)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &FLUSH_BY_HAND)?;
    let mut merged = server.create("merged")?;
    fill::flush_in_parts(&mut merged, &data, 1, 100)?;
    report_shape("chain", &merged.compact(None)?, report)?;
    server.stop()?;

    let server = rig.start_esker(dir.path(), &ALL_BY_HAND)?;
    for (name, flushes) in [("ten", 10), ("hundred", 100)] {
        let mut collection = server.create(name)?;
        fill::flush_in_parts(&mut collection, &data, 1, flushes)?;
        let sets = collection.status()?.sets.len() as u64;
        ensure!(sets == flushes, "{flushes} flushes left {sets} sets");
    }
    server.stop()?;

    let arms = ["merged", "ten", "hundred"].map(|collection| written_once(collection, &data));
    let times = reads::measure(rig, dir.path(), arms, QUERIES.map(|(_, query)| [query; 3]))?;
    for ((name, _), arms) in QUERIES.iter().zip(&times) {
        for percent in [50.0, 99.0] {
            report.add(gate(&format!("chain: {name}"), percent, arms.each_ref()).at_most(1.5))?;
        }
    }
    Ok(())
}

/// Every key is written ten times, with a flush each time. The past is read where merges have left
/// one set, against the present where there were none. The control reads all of a key's versions,
/// from the sets that they were flushed to.
pub fn versions(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(200_000)?, rig.scratch()?);
    let settings = [&ALL_BY_HAND[..], &["merge.fan_out=10", "merge.max_set_bytes=2GiB"]].concat();
    let server = rig.start_esker(dir.path(), &settings)?;
    let write = |name, generations| {
        let mut collection = server.create(name)?;
        let mut flush = |generation| fill::flush_in_parts(&mut collection, &data, generation, 1);
        let states = (1..=generations).map(|it| Ok(State::past(it, flush(it)?)));
        states.collect::<Result<Vec<_>>>()
    };
    write("one", 1)?;
    let (scattered, history) = (write("unmerged", 10)?, write("merged", 10)?);
    let sets = server.collection("merged")?.compact(None)?.sets.len();
    ensure!(sets == 1, "the versions are in {sets} sets, not in one");
    server.stop()?;

    let arms = [
        Arm::new("merged", &data, &[State::present(10)]),
        Arm::new("merged", &data, &history[2..3]),
        Arm::new("unmerged", &data, &scattered),
        Arm::new("unmerged", &data, &[State::present(10)]),
        written_once("one", &data),
    ];
    let times = reads::measure(rig, dir.path(), arms, QUERIES.map(|(_, query)| [query; 5]))?;
    let [[present, _, walk, _, one], ..] = &times;
    report
        .add(gate("versions: 10 a key against 1, get", 50.0, [present, one, walk]).at_most(1.25))?;
    for ((query, _), [present, past, walk, unmerged, _]) in QUERIES.iter().zip(&times) {
        let name = format!("versions: as-of {query}");
        for percent in [50.0, 99.0] {
            report.add(gate(&name, percent, [past, unmerged, walk]).at_most(2.0))?;
        }
        let name = format!("{name} p50, against its own set's present");
        report.add(
            Figure::new(name, past.micros(50.0), "µs").against(present.micros(50.0)).at_most(2.0),
        )?;
    }
    Ok(())
}

/// The control for gets seeks each key in order instead of by its hash. The control for restarts
/// has to replay the smaller data from its WAL.
pub fn scale(rig: &Rig, report: &mut Report) -> Result<()> {
    let (large, small) = (rig.dataset(10_000_000)?, rig.dataset(1_000_000)?);
    let (dir, unflushed_dir) = (rig.scratch()?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    for (name, data) in [("large", &large), ("small", &small)] {
        let mut collection = server.create(name)?;
        fill::write_all(&mut collection, data, 1)?;
        let status = collection.compact(None)?;
        report_shape(&format!("scale, {} keys", data.keys()), &status, report)?;
    }
    server.stop()?;
    let server = rig.start_esker(unflushed_dir.path(), &ALL_BY_HAND)?;
    fill::write_all(&mut server.create("small")?, &small, 1)?;
    drop(server);

    let restart = |dir: &Path, name, data: &Dataset| {
        let started = Instant::now();
        let server = rig.start_esker(dir, &ALL_BY_HAND)?;
        fill::check_key(&mut server.collection(name)?, data, fastrand::u32(..data.keys()), 1)?;
        anyhow::Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    let round =
        |_| Ok([restart(dir.path(), "large", &large)?, restart(dir.path(), "small", &small)?]);
    let rounds = (0..11).map(round).collect::<Result<Vec<_>>>()?;
    let [measured, baseline] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
    let replaying = restart(unflushed_dir.path(), "small", &small)?;
    let figure = Figure::new("scale: restart to first answer", measured, "ms");
    report.add(figure.against(baseline).control(replaying).at_most(2.0))?;

    let arms = [("large", &large), ("small", &small), ("large", &large)]
        .map(|(name, data)| written_once(name, data));
    let [gets] = reads::measure(rig, dir.path(), arms, [[Query::Get, Query::Get, Query::Seek]])?;
    report.add(gate("scale: get", 50.0, gets.each_ref()).at_most(2.0))
}

/// It stands for 128 GiB on the default settings. The baseline has the same keys in 10 sets, and the
/// control has a cap that leaves them in about 500.
pub fn many_flushes(rig: &Rig, report: &mut Report) -> Result<()> {
    const FLUSH: &str = "flush.bytes=256KiB";
    let (data, dir) = (rig.dataset(1_200_000)?, rig.scratch()?);
    let flushes = rig.shrunk(2000).into();
    for (name, cap) in
        [("many", "merge.max_set_bytes=32MiB"), ("capped", "merge.max_set_bytes=192KiB")]
    {
        let server = rig.start_esker(dir.path(), &[FLUSH, cap])?;
        let mut collection = server.create(name)?;
        fill::flush_in_parts(&mut collection, &data, 1, flushes)?;
        report_shape(&format!("{flushes} flushes, {name}"), &collection.compact(None)?, report)?;
        server.stop()?;
    }
    let server = rig.start_esker(dir.path(), &ALL_BY_HAND)?;
    fill::flush_in_parts(&mut server.create("ten")?, &data, 1, 10)?;
    server.stop()?;

    let arms = ["many", "ten", "capped"].map(|collection| written_once(collection, &data));
    let times = reads::measure(rig, dir.path(), arms, QUERIES.map(|(_, query)| [query; 3]))?;
    for ((name, _), arms) in QUERIES.iter().zip(&times) {
        report
            .add(gate(&format!("{flushes} flushes: {name}"), 50.0, arms.each_ref()).at_most(3.0))?;
    }
    Ok(())
}

/// The control has too many compressed rows for a core to keep them unpacked.
pub fn hot_rows(rig: &Rig, report: &mut Report) -> Result<()> {
    let (hot, dir) = (rig.dataset(2000)?, rig.scratch()?);
    let cold = rig.dataset(1_000_000)?.compressible();
    let arms = [("compressed", hot.clone().compressible()), ("plain", hot), ("cold", cold)];
    let server = rig.start_esker(dir.path(), &[])?;
    for (name, data) in &arms {
        let mut collection = server.create(name)?;
        fill::write_all(&mut collection, data, 1)?;
        let bytes: u64 = collection.compact(None)?.sets.iter().map(|set| set.bytes).sum();
        ensure!((bytes < data.bytes()) == (*name != "plain"), "{name} takes {bytes} bytes");
    }
    server.stop()?;
    let arms = arms.map(|(name, data)| written_once(name, &data));
    let [gets] = reads::measure(rig, dir.path(), arms, [[Query::Get; 3]])?;
    report.add(gate("hot rows, compressed against plain: get", 50.0, gets.each_ref()).at_most(1.1))
}
