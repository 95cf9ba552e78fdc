//! Durable puts, and what the daemon uses when they have stopped.

use std::{convert::identity, path::Path, thread, time::Instant};

use anyhow::{Result, ensure};

use super::pair::{Pair, Rounds, cpu, percentile, pooled, rate};
use crate::{
    dataset::{Dataset, Generation, KEYS},
    disk, fill,
    latency::Latencies,
    load::{Load, Outcome, Protocol, Work},
    report::{Figure, Report},
    rig::{Rig, Server},
};

/// Each round writes every key once.
const ROUNDS: Generation = 5;
const MAIN: &str = "main";
const MIB: f64 = (1 << 20) as f64;

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir, valkey_dir) = (rig.dataset(KEYS)?, rig.scratch()?, rig.scratch()?);
    let valkey = rig.peer("Valkey", report, || rig.start_valkey(valkey_dir.path()))?;
    let server = rig.start_esker(dir.path(), &[])?;
    let valkey_target = valkey.as_ref().map(|it| it.target(Protocol::Resp));
    let pair = Pair { rig, esker: server.target_of(MAIN), valkey: valkey_target };
    pipelined(&pair, &server, &data, dir.path(), report)?;
    one_writer(&pair, &data, dir.path(), report)?;
    drop(valkey);
    idle(rig, &server, report)?;
    server.stop()?;

    let server = rig.start_esker(dir.path(), &[])?;
    fill::check_key(&mut server.collection(MAIN)?, &data, 0, ROUNDS)?;
    let name = "idle: resident memory after a restart and a get";
    report.add(Figure::new(name, server.process().resident_mib()?, "MiB").at_most(64.0))
}

fn pipelined(
    pair: &Pair<'_>,
    server: &Server,
    data: &Dataset,
    dir: &Path,
    report: &mut Report,
) -> Result<()> {
    let (mut collection, process) = (server.create(MAIN)?, server.process());
    let mut rounds = Rounds::default();
    for generation in 1..=ROUNDS {
        let load = Load::pipelined(data, Work::Put(generation));
        let (started, cpu_before) = (Instant::now(), process.cpu_time()?);
        let latencies = load.run_once_through(&pair.esker)?.latencies;
        ensure!(collection.compact(None)?.delta_bytes == 0, "a compaction left versions unflushed");
        let (elapsed, server_cpu) = (started.elapsed(), Some(process.cpu_time()? - cpu_before));
        rounds.esker.push(Outcome { latencies, elapsed, server_cpu });
        rounds.valkey.extend(pair.valkey.as_ref().map(|it| load.run_once_through(it)).transpose()?);
    }
    fill::check_count(&mut collection, data.keys().into())?;
    let gets = Load::pipelined(data, Work::Get { expected: Some(ROUNDS), as_of: None });
    gets.run(&pair.esker, |sent, _| sent < 20_000)?;

    let name = ("16 x 32 puts: rate, with flushes and merges", "/s");
    report.add(rounds.figure(name, rate, |it| it.at_least(2.0).known_as("put-rate")))?;
    report.add(rounds.figure(("16 x 32 puts: server CPU a request", "µs"), cpu, identity))?;
    report.add(rounds.figure(("16 x 32 puts: p99", "µs"), percentile(99.0), identity))?;
    report.plot(rounds.plot("16 x 32 puts"));

    let status = collection.status()?;
    let (all, put) = (status.written, status.written.user_bytes as f64);
    let written = (all.wal_bytes + all.flush_bytes + all.spill_bytes + all.merge_bytes) as f64;
    let seconds: f64 = rounds.esker.iter().map(|round| round.elapsed.as_secs_f64()).sum();
    let name = "16 x 32 puts: written, against the disk's bandwidth";
    let bandwidth = disk::bandwidth(dir, pair.rig.seconds(1))?;
    report.add(Figure::new(name, written / MIB / seconds, "MiB/s").against(bandwidth))?;
    report.add(Figure::new("16 x 32 puts: bytes written a byte put", written / put, "B"))?;
    let kept = status.sets.iter().map(|set| set.bytes).sum::<u64>() as f64;
    report.add(Figure::new("16 x 32 puts: bytes on disk a byte kept", kept / put, "B"))
}

fn one_writer(pair: &Pair<'_>, data: &Dataset, dir: &Path, report: &mut Report) -> Result<()> {
    let load = Load { data, work: Work::Put(ROUNDS), clients: 1, depth: 1, rate: None };
    let (mut rounds, mut floor) = (Rounds::default(), Latencies::default());
    for _ in 0..4 {
        let turn = pair.take_turns(load, 1)?;
        rounds.esker.extend(turn.esker);
        rounds.valkey.extend(turn.valkey);
        floor.add(&disk::time_synced_writes(dir, pair.rig.seconds(1) / 2)?);
    }
    report.add(rounds.figure(("one writer: p50", "µs"), percentile(50.0), |it| it.at_most(1.0)))?;
    report.add(rounds.figure(("one writer: p99", "µs"), percentile(99.0), identity))?;
    report.plot(rounds.plot("one durable writer"));
    let name = "one writer: p50, against the disk's own synced write";
    let figure = Figure::new(name, pooled(&rounds.esker).micros(50.0), "µs");
    report.add(figure.against(floor.micros(50.0)).at_most(1.35).known_as("put-latency"))
}

fn idle(rig: &Rig, server: &Server, report: &mut Report) -> Result<()> {
    server.collection(MAIN)?.compact(None)?;
    let (process, span) = (server.process(), rig.seconds(12));
    let before = process.cpu_time()?;
    thread::sleep(span);
    let share = (process.cpu_time()? - before).div_duration_f64(span);
    report.add(Figure::new("idle: CPU after the load", 100.0 * share, "%").at_most(1.0))?;
    let name = "idle: anonymous memory after the load";
    report.add(Figure::new(name, process.anonymous_mib()?, "MiB").at_most(64.0))
}
