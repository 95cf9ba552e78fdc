//! What the size of a collection does to the cost of indexing it, storing it and searching it.

use std::time::Instant;

use anyhow::{Context, Result};
use esker_client::{Batch, CollectionOptions, CollectionStatus, Metric, Precision, VectorSpace};
use esker_config::Config;

use super::{
    engine::{Ask, By, Engine, RECALL},
    esker::Esker,
    in_process::{self, Arm},
};
use crate::{
    corpus::{Corpus, Truth},
    fill, paging,
    report::{Figure, Report, median},
    rig::{Rig, Server},
    settings::FIXED_MIB,
};

const EFFORTS: [u32; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 45, 70, 100];

pub fn scale(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let [cpu, p50] = compare(rig, corpus, 10, report)?;
    report.add(cpu.at_most(12.0)).and_then(|()| report.add(p50.at_most(3.5)))
}

/// The right answers take long to find, so it asks fewer queries.
pub fn large(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let mut corpus = corpus.part(0, 1);
    corpus.queries.records.truncate(100);
    compare(rig, &corpus, rig.shrunk(48) as usize, report)?
        .into_iter()
        .try_for_each(|it| report.add(it))
}

/// Gives the figures of the CPU time of streaming in, and of a vector search.
fn compare(rig: &Rig, corpus: &Corpus, times: usize, report: &mut Report) -> Result<[Figure; 2]> {
    let (larger, dir) = (corpus.multiplied(times), rig.scratch()?);
    let figure = |name: &str, value, unit| {
        Figure::new(format!("{times} times the corpus: {name}"), value, unit)
    };
    let server = rig.start_esker(dir.path(), &[])?;
    let stream = |name: &str, corpus| {
        let (mut esker, before) =
            (Esker::create(&server, name, corpus)?, server.process().cpu_time()?);
        let (peak_mib, _) = server.process().peak_anonymous_mib(|| esker.write_and_compact())?;
        anyhow::Ok(((server.process().cpu_time()? - before).as_secs_f64(), peak_mib, esker))
    };
    // The corpus takes so little time that one run of it would be mostly noise.
    let small_runs = ["first", "second", "small"].map(|name| stream(name, corpus));
    let mut small_runs = small_runs.into_iter().collect::<Result<Vec<_>>>()?;
    let (large_seconds, peak_mib, mut large) = stream("large", &larger)?;
    let cpu = figure("CPU to stream in", large_seconds, "s")
        .against(median(small_runs.iter().map(|it| it.0)));

    let status = large.collection.status()?;
    let (own_bytes, row_files) =
        (own_bytes(&status), status.sets.iter().map(|it| it.row_files.len()));
    let count = larger.documents.len() as f64;
    report.add(figure("sets", status.sets.len() as f64, ""))?;
    report.add(figure("row files", row_files.sum::<usize>() as f64, ""))?;
    report.add(figure("disk a document", stored_bytes(&status) / count, "B"))?;
    report.add(figure("of that, keys and indexes", own_bytes / count, "B"))?;
    let limit = (Config::default().memory.budget >> 20) as f64 + FIXED_MIB;
    report.add(figure("peak of anonymous memory", peak_mib, "MiB").at_most(limit))?;

    let (ask, truth) = (Ask::all(corpus, By::Vector), Truth::cosine(&larger, None));
    report.add(
        figure("recall at the default effort", large.ask(&ask)?.recall(&truth)?, "")
            .at_least(RECALL),
    )?;
    let (.., small) = small_runs.last_mut().expect("there are three");
    let asks = [
        least_effort(&mut large, &ask, &truth)?,
        least_effort(small, &ask, &Truth::cosine(corpus, None))?,
    ];
    let efforts = asks.each_ref().map(|it| f64::from(it.effort));
    report.add(figure("effort for a recall of 0.95", efforts[0], "").against(efforts[1]))?;
    let generation = large.generation;
    drop((large, small_runs));
    server.stop()?;

    let p50s = |asks: [&Ask; 2]| {
        let arms = [("large", &larger, asks[0]), ("small", corpus, asks[1])];
        let arms =
            arms.map(|(collection, corpus, ask)| Arm { collection, corpus, generation, ask });
        anyhow::Ok(in_process::measure(rig, dir.path(), arms)?.map(|it| it.0))
    };
    for (name, ask) in
        [("text p50", &Ask::all(corpus, By::Text)), ("vector p50 at the default effort", &ask)]
    {
        let [large, small] = p50s([ask; 2])?;
        report.add(figure(name, large, "µs").against(small))?;
    }
    let [large, small] = p50s(asks.each_ref())?;
    Ok([cpu, figure("vector p50 at a recall of 0.95", large, "µs").against(small)])
}

fn least_effort(esker: &mut Esker<'_>, ask: &Ask, truth: &Truth<'_>) -> Result<Ask> {
    for ask in EFFORTS.map(|effort| Ask { effort, ..ask.clone() }) {
        if esker.ask(&ask)?.recall(truth)? >= RECALL {
            return Ok(ask);
        }
    }
    anyhow::bail!("no effort gives a recall of {RECALL}")
}

/// Each part is the difference that it makes to a collection of the keys alone.
pub fn disk(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let (documents, dir) = (&corpus.documents, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let store = |name: &str, has_bodies, precision: Option<Precision>| {
        let (mut collection, mut options) =
            (server.collection(name)?, CollectionOptions::default());
        if let Some(precision) = precision {
            let space = VectorSpace::new(documents.vectors.dimensions(), Metric::Cosine);
            options.vector.insert(space).precision = precision;
        }
        collection.create(options)?;
        let batch = |first| {
            let mut batch = Batch::new();
            for (place, record) in documents.records.iter().enumerate().skip(first).take(256) {
                let mut put = batch.put(&*record.id, if has_bodies { &*record.json } else { "{}" });
                precision.inspect(|_| _ = put.vector(documents.vectors.get(place)));
            }
            batch
        };
        fill::commit(&mut collection, (0..documents.len()).step_by(256).map(batch))?;
        anyhow::Ok(collection.compact(None)?)
    };
    let count = documents.len() as f64;
    let json = documents.records.iter().map(|it| it.json.len()).sum::<usize>() as f64 / count;
    let keys = stored_bytes(&store("keys", false, None)?) / count - "{}".len() as f64;
    let whole = stored_bytes(&store("bodies", true, None)?) / count;
    report.add(
        Figure::new("disk a body, against its JSON", whole - keys, "B").against(json).at_most(0.6),
    )?;
    report.add(Figure::new("the same with its key and its record", whole, "B").against(json))?;
    for precision in [Precision::F32, Precision::F16, Precision::Int8] {
        let bytes =
            stored_bytes(&store(&precision.to_string(), false, Some(precision))?) / count - keys;
        report.add(Figure::new(
            format!("disk a vector with its index, {precision}"),
            bytes,
            "B",
        ))?;
    }
    Ok(())
}

/// The control has a budget so large that a load keeps its rows in memory.
pub fn memory(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    const BUDGET_MIB: u32 = 128;
    let larger = corpus.multiplied(10);
    let peak = |budget_mib: u32, is_streamed| {
        let dir = rig.scratch()?;
        let budgets =
            ["budget", "collection_budget"].map(|key| format!("memory.{key}={budget_mib}MiB"));
        let server = rig.start_esker(dir.path(), &[&budgets[0], &budgets[1]])?;
        let mut esker = Esker::create(&server, "main", &larger)?;
        let write = || if is_streamed { esker.write_and_compact() } else { esker.bulk_load() };
        anyhow::Ok(server.process().peak_anonymous_mib(write)?.0)
    };
    let control = peak(100 * BUDGET_MIB, false)?;
    for (name, is_streamed) in [("streamed", true), ("bulk loaded", false)] {
        let name = format!("10 times the corpus, {name}: peak under a {BUDGET_MIB} MiB budget");
        let figure = Figure::new(name, peak(BUDGET_MIB, is_streamed)?, "MiB").control(control);
        report.add(figure.at_most(f64::from(BUDGET_MIB) + FIXED_MIB))?;
    }
    Ok(())
}

pub fn cold(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let (larger, dir, store) = (corpus.multiplied(10), rig.scratch()?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    Esker::create(&server, "main", &larger)?.write_and_compact()?;
    let url = format!("file://{}", store.path().canonicalize()?.display());
    let stored = stored_bytes(&server.collection("main")?.status()?);
    server.collection("main")?.back_up(&url.parse()?, Default::default())?;
    server.stop()?;

    for (name, by) in [("vector searches", By::Vector), ("text searches", By::Text)] {
        let (all, half) = (Ask::all(corpus, by), corpus.queries.len() / 2);
        let ask = |server: &Server, queries| {
            Esker::open(server, "main", &larger)?.ask(&Ask { queries, ..all.clone() })
        };
        let warm_up = |server: &Server| ask(server, 0..half).map(drop);
        paging::measure(rig, (name, dir.path()), report, warm_up, |it| {
            Ok(ask(it, half..all.queries.end)?.latencies())
        })?;

        let empty = rig.scratch()?;
        let follower =
            rig.start_esker_with_flags(&["--store", &url, "--follow"], empty.path(), &[])?;
        let (mut esker, started) = (Esker::open(&follower, "main", &larger)?, Instant::now());
        esker.ask(&Ask { queries: 0..1, ..all.clone() })?;
        let took = started.elapsed().as_secs_f64() * 1e3;
        let status = follower.client().status()?.store.context("the follower has no store")?;
        let figure = |what, value, unit| {
            Figure::new(format!("{name}, the first of a new follower: {what}"), value, unit)
        };
        report.add(figure("time", took, "ms"))?;
        report.add(figure("requests", status.requests as f64, ""))?;
        let [fetched, stored] =
            [status.cache_bytes as f64, stored].map(|it| it / f64::from(1 << 20));
        report.add(figure("fetched, against all", fetched, "MiB").against(stored).at_most(0.05))?;
    }
    Ok(())
}

fn stored_bytes(status: &CollectionStatus) -> f64 {
    status.sets.iter().map(|set| set.bytes as f64).sum()
}

fn own_bytes(status: &CollectionStatus) -> f64 {
    let row_files = status.sets.iter().flat_map(|set| &set.row_files);
    stored_bytes(status) - row_files.map(|file| file.bytes as f64).sum::<f64>()
}
