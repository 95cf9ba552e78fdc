//! Esker beside the specialists. All are loaded first, and then take turns at the same queries.

use anyhow::{Context, Result, ensure};

use super::{
    engine::{Ask, By, Engine, RECALL, SELECTIVITIES},
    esker::Esker,
    script::Script,
};
use crate::{
    corpus::{Corpus, Truth},
    latency::Latencies,
    report::{Figure, Plot, Report},
    rig::Rig,
};

const ESKER: &str = "Esker";
const PGVECTOR: &str = "pgvector";
const QDRANT: &str = "Qdrant Edge";
const FAISS_GRAPH: &str = "Faiss HNSW";
const FAISS_LISTS: &str = "Faiss IVF";
const TANTIVY: &str = "Tantivy";

const ROUNDS: usize = 5;
const UPSERTS_A_ROUND: usize = 60;
const MAX_EFFORT: u32 = 1000;
/// A curve of recall against latency is followed this far.
const CURVE_RECALL: f64 = 0.98;
/// Tantivy rounds the lengths of documents, and a graph may not lead to a new point.
const PEER_AGREEMENT: f64 = 0.8;

struct Entrant<'a> {
    engine: Box<dyn Engine + 'a>,
    load_seconds: f64,
    /// The least at which it reaches the recall.
    effort: u32,
}

struct Field<'a> {
    corpus: &'a Corpus,
    entrants: Vec<Entrant<'a>>,
}

/// By engine, Esker first.
struct Times(Vec<(&'static str, Latencies)>);

pub fn compare(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &[])?;
    let mut field = Field { corpus, entrants: Vec::new() };
    field.enter(Esker::create(&server, "main", corpus)?, report)?;
    for name in [PGVECTOR, QDRANT, FAISS_GRAPH, FAISS_LISTS, TANTIVY] {
        if let Some(script) = rig.peer(name, report, || Script::start(name, rig, corpus))? {
            field.enter(script, report)?;
        }
    }
    let seconds = |name| field.entrants.iter().find(|it| it.engine.name() == name);
    if let [Some(esker), Some(qdrant)] = [ESKER, QDRANT].map(seconds) {
        let figure = Figure::new("load and index, against Qdrant Edge", esker.load_seconds, "s");
        report.add(figure.against(qdrant.load_seconds).at_most(0.5).known_as("index-time"))?;
    }

    let (section, _) = corpus.section_near(SELECTIVITIES[1]);
    let filtered = Ask::all(corpus, By::Vector).within(section);
    let times = field.at_equal_recall("filtered vector", &[QDRANT], &filtered, report)?;
    times.gate("filtered vector", &[QDRANT], 1.0, "filtered-vector-latency", report)?;

    let peers = [PGVECTOR, QDRANT, FAISS_GRAPH, FAISS_LISTS];
    let times = field.at_equal_recall("vector", &peers, &Ask::all(corpus, By::Vector), report)?;
    times.gate("vector", &peers[1..], 1.0, "vector-latency", report)?;
    times.gate("vector", &[PGVECTOR], 1.0 / 3.0, "vector-latency-pgvector", report)?;

    field.text(report)?.gate("BM25", &[TANTIVY], 0.67, "bm25-latency", report)?;

    let peers = [PGVECTOR, QDRANT, TANTIVY];
    let times = field.fresh(&peers, report)?;
    times.gate("upsert, then search", &peers, 0.1, "fresh-search-latency", report)?;
    times.gate("upsert, then search", &[PGVECTOR], 0.2, "fresh-search-latency-pgvector", report)
}

impl<'a> Field<'a> {
    fn enter(&mut self, mut engine: impl Engine + 'a, report: &mut Report) -> Result<()> {
        let load_seconds = engine.load()?.as_secs_f64();
        report.add(Figure::new(format!("load and index: {}", engine.name()), load_seconds, "s"))?;
        self.entrants.push(Entrant { engine: Box::new(engine), load_seconds, effort: 1 });
        Ok(())
    }

    fn with_esker(&mut self, peers: &[&str]) -> impl Iterator<Item = &mut Entrant<'a>> {
        let takes_part = |name| name == ESKER || peers.contains(&name);
        self.entrants.iter_mut().filter(move |it| takes_part(it.engine.name()))
    }

    /// `turn` is given an entrant and the number of the round.
    fn take_turns(
        &mut self,
        work: &str,
        peers: &[&str],
        report: &mut Report,
        mut turn: impl FnMut(&mut Entrant<'a>, usize) -> Result<Latencies>,
    ) -> Result<Times> {
        let names = self.with_esker(peers).map(|it| (it.engine.name(), Latencies::default()));
        let mut times: Vec<_> = names.collect();
        for round in 0..ROUNDS {
            for (entrant, (name, times)) in self.with_esker(peers).zip(&mut times) {
                times.add(&turn(entrant, round).with_context(|| format!("{work}: {name}"))?);
            }
        }
        for (name, times) in &times {
            report.add(Figure::new(format!("{work}: {name} p50"), times.micros(50.0), "µs"))?;
        }
        report.plot(Plot::percentiles(work, times.iter().map(|(name, times)| (*name, times))));
        Ok(Times(times))
    }

    fn at_equal_recall(
        &mut self,
        work: &str,
        peers: &[&str],
        ask: &Ask,
        report: &mut Report,
    ) -> Result<Times> {
        let (truth, mut plot) = (ask.truth(self.corpus), Plot::recall(work));
        for entrant in self.with_esker(peers) {
            let name = entrant.engine.name();
            let recall = entrant.tune(ask, &truth, &mut plot).context(name)?;
            let name = format!("{work}: {name} recall at effort {}", entrant.effort);
            report.add(Figure::new(name, recall, ""))?;
        }
        report.plot(plot);
        self.take_turns(work, peers, report, |Entrant { engine, effort, .. }, _| {
            let ask = Ask { effort: *effort, ..ask.clone() };
            // The one before has filled the processor's caches with its own data.
            engine.ask(&ask)?;
            let answers = engine.ask(&ask)?;
            ensure!(answers.recall(&truth)? >= RECALL, "its recall has changed");
            Ok(answers.latencies())
        })
    }

    fn text(&mut self, report: &mut Report) -> Result<Times> {
        let (ask, truth) = (Ask::all(self.corpus, By::Text), Truth::bm25(self.corpus));
        self.take_turns("BM25", &[TANTIVY], report, |entrant, _| {
            entrant.engine.ask(&ask)?;
            let answers = entrant.engine.ask(&ask)?;
            entrant.check_share(answers.recall(&truth)?).map(|()| answers.latencies())
        })
    }

    /// Changes the documents, so it comes last.
    fn fresh(&mut self, peers: &[&str], report: &mut Report) -> Result<Times> {
        let all = Ask { after_upsert: true, ..Ask::all(self.corpus, By::Vector) };
        let count = UPSERTS_A_ROUND.min(all.queries.len() / ROUNDS);
        ensure!(count > 0, "there must be at least {ROUNDS} queries");
        self.take_turns("upsert, then search", peers, report, |entrant, round| {
            let (queries, effort) = (round * count..(round + 1) * count, entrant.effort);
            entrant.engine.ask(&Ask { effort, after_upsert: false, ..all.clone() })?;
            let answers =
                entrant.engine.ask(&Ask { queries: queries.clone(), effort, ..all.clone() })?;
            let found = queries.zip(&answers.hits).filter(|(query, hits)| hits.contains(query));
            entrant.check_share(found.count() as f64 / count as f64).map(|()| answers.latencies())
        })
    }
}

impl Entrant<'_> {
    /// Finds the least effort that reaches the recall, and gives the recall there.
    fn tune(&mut self, ask: &Ask, truth: &Truth<'_>, plot: &mut Plot) -> Result<f64> {
        self.engine.ask(ask)?;
        let mut try_out = |effort| {
            let answers = self.engine.ask(&Ask { effort, ..ask.clone() })?;
            let recall = answers.recall(truth)?;
            plot.add(self.engine.name(), recall, answers.latencies().micros(50.0));
            anyhow::Ok(recall)
        };
        let (mut too_little, mut enough) = (0, None);
        for effort in (0..=MAX_EFFORT.ilog2()).map(|power| 1 << power) {
            let recall = try_out(effort)?;
            match recall {
                ..RECALL => too_little = effort,
                _ => enough = enough.or(Some((effort, recall))),
            }
            if recall >= CURVE_RECALL {
                break;
            }
        }
        let mut enough = enough.context("no effort reaches the recall")?;
        while enough.0 > too_little + 1 + too_little / 16 {
            let effort = too_little.midpoint(enough.0);
            match try_out(effort)? {
                ..RECALL => too_little = effort,
                recall => enough = (effort, recall),
            }
        }
        self.effort = enough.0;
        Ok(enough.1)
    }

    fn check_share(&self, found: f64) -> Result<()> {
        let least = if self.engine.name() == ESKER { 1.0 } else { PEER_AGREEMENT };
        ensure!(found >= least, "it found {found:.3} of what it should");
        Ok(())
    }
}

impl Times {
    /// Sets Esker against the fastest of `peers`, if any has run.
    fn gate(
        &self,
        work: &str,
        peers: &[&str],
        limit: f64,
        id: &'static str,
        report: &mut Report,
    ) -> Result<()> {
        let p50s = self.0.iter().map(|(name, times)| (name, times.micros(50.0)));
        let fastest = p50s.filter(|it| peers.contains(it.0)).min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((name, theirs)) = fastest else { return Ok(()) };
        let figure =
            Figure::new(format!("{work} p50, against {name}"), self.0[0].1.micros(50.0), "µs");
        report.add(figure.against(theirs).at_most(limit).known_as(id))
    }
}
