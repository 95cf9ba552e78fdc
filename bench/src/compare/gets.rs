//! Gets from extent sets, in which every key has been overwritten.

use std::convert::identity;

use anyhow::Result;

use super::pair::{Pair, cpu, percentile, rate};
use crate::{
    dataset::KEYS,
    fill,
    load::{Load, Protocol, Work},
    reads::{self, Arm, Query, State},
    report::{Figure, Report},
    rig::Rig,
};

const MAIN: &str = "main";

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir, valkey_dir) = (rig.dataset(KEYS)?, rig.scratch()?, rig.scratch()?);
    let valkey = rig.peer("Valkey", report, || rig.start_valkey(valkey_dir.path()))?;
    let valkey_target = valkey.as_ref().map(|it| it.target(Protocol::Resp));
    if let Some(target) = &valkey_target {
        Load { depth: 512, ..Load::pipelined(&data, Work::Put(2)) }.run_once_through(target)?;
    }
    let server = rig.start_esker(dir.path(), &[])?;
    let mut collection = server.create(MAIN)?;
    let past = fill::write_all(&mut collection, &data, 1)?;
    fill::write_all(&mut collection, &data, 2)?;
    collection.compact(None)?;

    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(2), as_of: None });
    let pair = Pair { rig, esker: server.target_of(MAIN), valkey: valkey_target };
    pair.take_turns(pipelined, 1)?;
    let rounds = pair.take_turns(pipelined, 4)?;
    let name = ("16 x 32 gets: rate", "/s");
    report.add(rounds.figure(name, rate, |it| it.at_least(1.5).known_as("get-rate")))?;
    report.add(rounds.figure(("16 x 32 gets: server CPU a request", "µs"), cpu, identity))?;

    let rounds = pair.take_turns(Load { clients: 1, depth: 1, ..pipelined }, 3)?;
    let judge = |it: Figure| it.at_most(0.8).known_as("get-latency");
    report.add(rounds.figure(("one reader: p50", "µs"), percentile(50.0), judge))?;
    report.plot(rounds.plot("one reader"));
    server.stop()?;

    let server = rig.start_esker(dir.path(), &["io.spin=0s"])?;
    let pair = Pair { esker: server.target_of(MAIN), ..pair };
    pipelined.run_once_through(&pair.esker)?;
    let rounds = pair.take_turns(Load { clients: 64, depth: 1, ..pipelined }, 3)?;
    let name = ("64 x 1 gets, not spinning: server CPU a request", "µs");
    report.add(rounds.figure(name, cpu, |it| it.at_most(0.75).known_as("get-cpu")))?;
    report.add(rounds.figure(("64 x 1 gets, not spinning: rate", "/s"), rate, identity))?;
    server.stop()?;

    let arms = [State::past(1, past), State::present(2)].map(|it| Arm::new(MAIN, &data, &[it]));
    let [gets] = reads::measure(rig, dir.path(), arms, [[Query::Get; 2]])?;
    let [past, present] = gets.map(|arm| arm.micros(50.0));
    let figure = Figure::new("as-of get p50 against the present, in process", past, "µs");
    report.add(figure.against(present).at_most(1.5).known_as("as-of-get-latency"))
}
