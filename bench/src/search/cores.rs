//! Searches of one collection on two cores, against one. The clients share the daemon's CPUs.

use std::{thread, time::Instant};

use anyhow::{Result, ensure};

use super::{
    engine::{Ask, By, Engine},
    esker::Esker,
};
use crate::{
    corpus::Corpus,
    latency::Latencies,
    report::{Figure, Report},
    rig::{Rig, Server},
};

const CLIENTS: usize = 4;
const PASSES: usize = 8;
const ROUNDS: usize = 3;

pub fn run(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let dirs = [rig.scratch()?, rig.scratch()?];
    let servers =
        [rig.start_esker_on_both_cpus(dirs[0].path())?, rig.start_esker(dirs[1].path(), &[])?];
    for server in &servers {
        Esker::create(server, "c", corpus)?.load()?;
    }
    for (name, by) in [("vector", By::Vector), ("text", By::Text)] {
        let (ask, mut best) = (Ask::all(corpus, by), [0.0_f64; 2]);
        for _ in 0..ROUNDS {
            for (side, server) in servers.iter().enumerate() {
                best[side] = best[side].max(rate(rig, (server, 2 - side), corpus, &ask)?);
            }
        }
        let figure =
            Figure::new(format!("{name} searches on two cores, against one"), best[0], "/s");
        report.add(figure.against(best[1]).at_least(1.7))?;
    }
    heavy(&servers, corpus, report)
}

/// One client, whose searches compare every vector.
fn heavy(servers: &[Server; 2], corpus: &Corpus, report: &mut Report) -> Result<()> {
    let ask = Ask { queries: 0..corpus.queries.len().min(40), ..Ask::all(corpus, By::ExactVector) };
    let (truth, mut times) = (ask.truth(corpus), [(); 2].map(|()| Latencies::default()));
    for _ in 0..ROUNDS {
        for (server, times) in servers.iter().zip(&mut times) {
            let answers = Esker::open(server, "c", corpus)?.ask(&ask)?;
            ensure!(answers.recall(&truth)? == 1.0, "an exact search missed a document");
            times.add(&answers.latencies());
        }
    }
    let [two, one] = times.map(|it| it.micros(50.0));
    report
        .add(Figure::new("one exact search on two cores, against one: p50", two, "µs").against(one))
}

/// Every client must get the answers that a lone one gets.
fn rate(rig: &Rig, (server, cpus): (&Server, usize), corpus: &Corpus, ask: &Ask) -> Result<f64> {
    let open = || Esker::open(server, "c", corpus);
    let expected = open()?.ask(ask)?.hits;
    let clients = (0..CLIENTS).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let search = |mut client: Esker<'_>| {
        rig.share_server_cpus(cpus)?;
        for _ in 0..PASSES {
            ensure!(client.ask(ask)?.hits == expected, "another core gave another answer");
        }
        Ok(())
    };
    let started = Instant::now();
    thread::scope(|scope| {
        let threads = Vec::from_iter(clients.into_iter().map(|it| scope.spawn(|| search(it))));
        threads.into_iter().try_for_each(|it| it.join().expect("a client does not panic"))
    })?;
    Ok((CLIENTS * PASSES * expected.len()) as f64 / started.elapsed().as_secs_f64())
}
