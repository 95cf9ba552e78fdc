//! The batch lane beside the streaming one.

use std::time::{Duration, Instant};

use anyhow::Result;
use esker_client::{Batch, blocking::Collection};
use rustix::{process::setpriority_process, thread::gettid};

use crate::{
    dataset::{Dataset, KEYS},
    fill,
    latency::Latencies,
    load::{Load, Work},
    report::{Figure, Plot, Report},
    rig::Rig,
};

const ROUNDS: usize = 3;
const LOWEST_PRIORITY: i32 = 19;

type Lane = fn(&mut Collection, Vec<Batch>) -> Result<()>;

/// Made before the clock starts, which would otherwise time their making.
fn batches(data: &Dataset) -> Vec<Batch> {
    fill::batches(data, 0..data.keys().into(), 1).collect()
}

fn bulk(collection: &mut Collection, batches: Vec<Batch>) -> Result<()> {
    let mut load = collection.begin_load()?;
    batches.into_iter().try_for_each(|chunk| load.add(chunk))?;
    Ok(load.publish().map(drop)?)
}

fn stream(collection: &mut Collection, batches: Vec<Batch>) -> Result<()> {
    let mut stream = collection.stream("bench", 0, 1)?;
    for (seq, batch) in (1..).zip(batches) {
        stream.send(seq, batch)?;
    }
    Ok(stream.sync().map(drop)?)
}

pub fn rates(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let mut spent = [Duration::ZERO; 2];
    for _ in 0..ROUNDS {
        for (lane, spent) in [bulk as Lane, stream].into_iter().zip(&mut spent) {
            let batches = batches(&data);
            let (mut collection, started) = (server.create("main")?, Instant::now());
            lane(&mut collection, batches)?;
            collection.compact(None)?;
            *spent += started.elapsed();
            fill::check_count(&mut collection, data.keys().into())?;
            fill::check_key(&mut collection, &data, fastrand::u32(..data.keys()), 1)?;
            collection.drop_collection()?;
        }
    }
    let [bulk, stream] = spent.map(|it| ROUNDS as f64 * f64::from(data.keys()) / it.as_secs_f64());
    let figure = Figure::new("lanes: rows of a bulk load, against a stream", bulk, "/s");
    report.add(figure.against(stream).at_least(2.0))
}

pub fn tail(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    server.create("peak")?;
    let pipelined = Load::pipelined(&data, Work::Put(2));
    let alone = Load { depth: 1, ..pipelined };
    let peak = alone.run_for(&server.target_of("peak"), rig.seconds(1))?.rate();
    let steady = Load { rate: Some(peak / 2.0), ..pipelined };

    let (mut idle, mut loading) = (Latencies::default(), Latencies::default());
    // Nothing is dropped meanwhile, since freeing large files holds up the disk.
    for name in (0..ROUNDS).map(|round| format!("round{round}")) {
        let (mut collection, target) = (server.create(&name)?, server.target_of(&name));
        let batches = batches(&data);
        steady.run_for(&target, rig.seconds(2))?;
        idle.add(&steady.run_for(&target, rig.seconds(2))?.latencies);
        let load = || {
            // This thread shares a CPU with the one that keeps the time.
            setpriority_process(Some(gettid()), LOWEST_PRIORITY)?;
            bulk(&mut collection, batches)
        };
        loading.add(&steady.run_during(&target, load)?.latencies);
        fill::check_count(&mut collection, data.keys().into())?;
    }

    report.add(Figure::new("bulk load: puts offered, half of the peak", peak / 2.0, "/s"))?;
    let at = |percent| {
        let name = format!("bulk load: put p{percent}, against idle");
        Figure::new(name, loading.micros(percent), "µs").against(idle.micros(percent))
    };
    report.add(at(50.0))?;
    report.add(at(99.0).at_most(5.0))?;
    let sides = [("loading", &loading), ("idle", &idle)];
    report.plot(Plot::percentiles("puts during a bulk load", sides));
    Ok(())
}
