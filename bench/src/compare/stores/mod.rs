//! Puts and gets beside etcd and RocksDB, which the load generator cannot drive. Every round starts
//! each of them on an empty directory.

mod etcd;
mod rates;
mod rocksdb;

use std::{iter, time::Instant};

use anyhow::Result;

use self::rates::{Rates, WORKS};
use crate::{
    dataset::KEYS,
    load::{Load, Work},
    report::{Figure, Report, median},
    rig::Rig,
};

const ROUNDS: usize = 3;

type Peer = fn(&Rig) -> Result<Rates>;

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let peers: [(_, Peer); 2] = [("etcd", etcd::rates), ("RocksDB", rocksdb::rates)];
    let (mut ours, mut theirs) = (Vec::new(), [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for ((name, rates), rounds) in iter::zip(peers, &mut theirs) {
            rounds.extend(rig.peer(name, report, || rates(rig))?);
        }
        if theirs.iter().all(Vec::is_empty) {
            return Ok(());
        }
        ours.push(esker(rig)?);
    }
    for ((name, _), theirs) in iter::zip(peers, &theirs).filter(|it| !it.1.is_empty()) {
        for (index, work) in WORKS.iter().enumerate() {
            let [ours, theirs] = [&ours, theirs].map(|it| median(it.iter().map(|it| it[index])));
            report
                .add(Figure::new(format!("{work}, against {name}"), ours, "/s").against(theirs))?;
        }
    }
    Ok(())
}

fn esker(rig: &Rig) -> Result<Rates> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let (mut collection, target) = (server.create("main")?, server.target_of("main"));
    let rate = |load: Load<'_>| load.run_for(&target, rig.seconds(1)).map(|it| it.rate());
    let alone = |load| rate(Load { clients: 1, depth: 1, ..load });

    let (puts, started) = (Load::pipelined(&data, Work::Put(1)), Instant::now());
    puts.run_once_through(&target)?;
    collection.compact(None)?;
    let put_rate = f64::from(data.keys()) / started.elapsed().as_secs_f64();
    let gets = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    rate(gets)?;
    Ok([put_rate, alone(puts)?, rate(gets)?, alone(gets)?])
}
