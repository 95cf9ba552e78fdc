//! The tail of gets while the daemon's one CPU also flushes, merges and indexes the corpus.

use std::thread;

use anyhow::{Result, ensure};

use crate::{
    corpus::Corpus,
    dataset::KEYS,
    fill,
    latency::Latencies,
    load::{Load, Work},
    report::{Figure, Plot, Report},
    rig::Rig,
    search::Esker,
    settings::ALL_BY_HAND,
};

const ROUNDS: usize = 3;

pub fn run(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let settings = [&ALL_BY_HAND[..], &["merge.fan_out=2", "merge.max_set_bytes=1GiB"]].concat();
    let server = rig.start_esker(dir.path(), &settings)?;
    let (mut keys, target) = (server.create("keys")?, server.target_of("keys"));
    fill::flush_in_parts(&mut keys, &data, 1, 1)?;

    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    pipelined.run_once_through(&target)?;
    let peak = Load { depth: 1, ..pipelined }.run_for(&target, rig.seconds(1))?.rate();
    let steady = Load { rate: Some(peak / 2.0), ..pipelined };
    let (mut idle, mut busy) = (Latencies::default(), Latencies::default());
    for round in 0..ROUNDS {
        let part = corpus.part(round, ROUNDS);
        let mut documents = Esker::create(&server, &format!("documents{round}"), &part)?;
        documents.write()?;
        documents.collection.flush()?;
        documents.write()?;
        documents.settle()?;
        idle.add(&steady.run_for(&target, rig.seconds(2))?.latencies);
        let collection = &mut documents.collection;
        thread::scope(|scope| {
            let upkeep = scope.spawn(|| collection.compact(None));
            // Upkeep yields to a busy core, so it would take minutes under a load with no pauses.
            while !upkeep.is_finished() {
                let goes_on = |_, due| due < rig.seconds(1) / 4 && !upkeep.is_finished();
                busy.add(&steady.run(&target, goes_on)?.latencies);
                thread::sleep(rig.seconds(1) / 2);
            }
            anyhow::Ok(upkeep.join().expect("it does not panic")?)
        })?;
        ensure!(collection.status()?.written.merge_bytes > 0, "nothing was merged");
        collection.drop_collection()?;
    }

    report.add(Figure::new("busy: gets offered, which is half of the peak", peak / 2.0, "/s"))?;
    let at = |percent| {
        Figure::new(format!("busy: get p{percent}, against idle"), busy.micros(percent), "µs")
            .against(idle.micros(percent))
    };
    report.add(at(50.0))?;
    report.add(at(90.0))?;
    report.add(at(99.0).at_most(3.0).known_as("get-p99-busy"))?;
    report.plot(Plot::percentiles("gets during upkeep", [("busy", &busy), ("idle", &idle)]));
    Ok(())
}
