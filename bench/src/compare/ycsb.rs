//! YCSB's workloads A to F, one after another on the same keys.

use std::{convert::identity, time::Instant};

use anyhow::Result;

use super::pair::{Rounds, percentile, rate};
use crate::{
    dataset::KEYS,
    fill,
    load::{Load, Outcome, Protocol, Work, Workload},
    report::{Figure, Report},
    rig::Rig,
};

const MAIN: &str = "main";
const ROUNDS: usize = 3;
const OPERATIONS: u32 = 200_000;
/// A scan is so many times the work of a get.
const SCAN_COST: u32 = 20;

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir, valkey_dir) = (rig.dataset(KEYS)?, rig.scratch()?, rig.scratch()?);
    let valkey = rig.peer("Valkey", report, || rig.start_valkey(valkey_dir.path()))?;
    let valkey = valkey.as_ref().map(|it| it.target(Protocol::Resp));
    if let Some(target) = &valkey {
        Load { depth: 512, ..Load::pipelined(&data, Work::Put(1)) }.run_once_through(target)?;
    }
    let server = rig.start_esker(dir.path(), &[])?;
    let (mut collection, esker) = (server.create(MAIN)?, server.target_of(MAIN));
    fill::write_all(&mut collection, &data, 1)?;
    collection.compact(None)?;
    Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None })
        .run_once_through(&esker)?;

    let mut stored = data.keys();
    for workload in Workload::ALL {
        // Valkey keeps its keys in no order.
        let (valkey, operations) = match workload {
            Workload::E => (None, OPERATIONS / SCAN_COST),
            _ => (valkey.as_ref(), OPERATIONS),
        };
        let (operations, mut rounds) = (rig.shrunk(operations).into(), Rounds::default());
        for _ in 0..ROUNDS {
            let load = Load::pipelined(&data, Work::Ycsb(workload, stored));
            let (run, started) = (|on| load.run(on, |sent, _| sent < operations), Instant::now());
            let outcome = run(&esker)?;
            collection.compact(None)?;
            rounds.esker.push(Outcome { elapsed: started.elapsed(), ..outcome });
            rounds.valkey.extend(valkey.map(run).transpose()?);
            stored += workload.inserts(operations);
        }
        let [rates, tails] = ["rate", "p99"].map(|it| format!("YCSB {workload:?}, 16 x 32: {it}"));
        report.add(rounds.figure((&rates, "/s"), rate, identity))?;
        let judge = |it: Figure| if workload == Workload::C { it } else { it.at_most(1.2) };
        report.add(rounds.figure((&tails, "µs"), percentile(99.0), judge))?;
    }
    fill::check_count(&mut collection, stored.into())
}
