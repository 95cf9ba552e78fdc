//! Esker beside the specialists. One after another is loaded, and takes turns with Esker at the same
//! queries. A target is judged by the peer against which Esker does worst.

use anyhow::{Context, Result, ensure};

use super::{
    engine::{Ask, By, Engine, RECALL, SELECTIVITIES},
    esker::Esker,
    script::Script,
    tuning::{Tuned, tune},
};
use crate::{
    corpus::{Corpus, Truth},
    latency::Latencies,
    report::{Figure, Plot, Report},
    rig::{Rig, Server},
};

const PGVECTOR: &str = "pgvector";
const QDRANT: &str = "Qdrant Edge";
pub const FAISS_GRAPH: &str = "Faiss HNSW";
pub const FAISS_LISTS: &str = "Faiss IVF";
const FAISS_FLAT: &str = "Faiss exact";
const LANCE: &str = "LanceDB";
const TANTIVY: &str = "Tantivy";
const VECTOR_INDEXES: &[&str] = &[FAISS_LISTS, LANCE, FAISS_GRAPH, QDRANT];
/// For a filter that few rows pass.
const FILTERING: &[&str] = &[FAISS_FLAT, FAISS_LISTS, LANCE, FAISS_GRAPH, QDRANT];

const ROUNDS: usize = 3;
const UPSERTS_A_ROUND: usize = 100;
/// Tantivy rounds the lengths of documents, and a graph may not lead to a new point.
const PEER_AGREEMENT: f64 = 0.8;

/// What Esker's time is set against.
struct Target {
    work: String,
    id: String,
    limit: f64,
    peers: &'static [&'static str],
    /// A peer, Esker's figure and its own.
    worst: Option<(&'static str, f64, f64)>,
}

struct Contest<'a> {
    target: Target,
    ask: Ask,
    truth: Truth<'a>,
    plot: Plot,
}

/// On the corpus.
pub fn compare(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let (vector, (section, share)) =
        (Ask::all(corpus, By::Vector), corpus.section_near(SELECTIVITIES[1]));
    let filtered = format!("vector in {:.1}%", 100.0 * share);
    let contests = vec![
        (Target::new("vector", "vector-latency", 1.0, VECTOR_INDEXES), vector.clone()),
        (
            Target::new("vector by socket", "vector-latency-pgvector", 1.0 / 3.0, &[PGVECTOR]),
            vector.clone(),
        ),
        (Target::new(&filtered, "filtered-vector-latency", 1.0, FILTERING), vector.within(section)),
        (Target::new("BM25", "bm25-latency", 0.67, &[TANTIVY]), Ask::all(corpus, By::Text)),
    ];
    let load = Target::new("load and index", "index-time", 0.5, &[QDRANT]);
    let mut fresh = Target::new(
        "upsert, then search",
        "fresh-search-latency",
        0.1,
        &[PGVECTOR, QDRANT, TANTIVY],
    );
    let upsert = |server: &Server, peer: &mut Script, effort, report: &mut Report| {
        if !fresh.peers.contains(&peer.name()) {
            return Ok(());
        }
        let mut esker =
            Esker::create(server, &format!("fresh{}", peer.name().replace(' ', "")), corpus)?;
        esker.load()?;
        let p50s = upsert_and_search(corpus, [&mut esker, peer], effort)?;
        fresh.note(peer.name(), p50s, "µs", report)
    };
    hold(rig, corpus, (load, contests), upsert, report)?;
    fresh.judge("µs", report)
}

/// On a million seeded documents.
pub fn million(rig: &Rig, _: &Corpus, report: &mut Report) -> Result<()> {
    let dir = rig.scratch()?;
    let corpus = &Corpus::seeded(dir.path(), rig.shrunk(1_000_000) as usize, 200)?;
    let vector = Ask::all(corpus, By::Vector);
    let mut contests =
        vec![(Target::new("1M vectors", "million-vector", 0.6, VECTOR_INDEXES), vector.clone())];
    for percent in [10.0, 1.0, 0.1] {
        let (work, id) = (
            format!("1M vectors, of which {percent}% pass"),
            format!("million-filtered-{percent}"),
        );
        let ask = vector.clone().within(corpus.section_near(percent / 100.0).0);
        let peers = if percent > 1.0 { VECTOR_INDEXES } else { FILTERING };
        contests.push((Target::new(&work, &id, 0.8, peers), ask));
    }
    for words in [1, 3, 10, 50] {
        let (work, id) = (format!("1M texts, {words}-word BM25"), format!("million-bm25-{words}"));
        contests.push((
            Target::new(&work, &id, 0.5, &[TANTIVY]),
            Ask::all(corpus, By::Text).of_words(words),
        ));
    }
    let load =
        Target::new("1M documents, load and index", "million-index-time", 0.3, VECTOR_INDEXES);
    hold(rig, corpus, (load, contests), |_, _, _, _| Ok(()), report)
}

/// `last` may change a peer's documents. It is given Esker's effort and the peer's, for the first
/// contest in which that took part.
fn hold(
    rig: &Rig,
    corpus: &Corpus,
    (mut load, contests): (Target, Vec<(Target, Ask)>),
    mut last: impl FnMut(&Server, &mut Script, [u32; 2], &mut Report) -> Result<()>,
    report: &mut Report,
) -> Result<()> {
    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &[])?;
    let mut esker = Esker::create(&server, "main", corpus)?;
    let seconds = esker.load()?.as_secs_f64();
    report.add(Figure::new(format!("{}: Esker", load.work), seconds, "s"))?;
    let contests = contests.into_iter().map(|it| Contest::open(it, corpus, &mut esker, report));
    let mut contests = contests.collect::<Result<Vec<_>>>()?;

    for &name in [TANTIVY, PGVECTOR].iter().chain(FILTERING) {
        let mut own = contests.iter_mut().filter(|it| it.target.peers.contains(&name)).peekable();
        if own.peek().is_none() {
            continue;
        }
        let Some(mut peer) = rig.peer(name, report, || Script::start(name, rig, corpus))? else {
            continue;
        };
        let theirs = peer.load()?.as_secs_f64();
        if VECTOR_INDEXES.contains(&name) {
            load.note(name, [seconds, theirs], "s", report)?;
        }
        let efforts = own.map(|it| it.against(&mut esker, &mut peer, report));
        let efforts = efforts.collect::<Result<Vec<_>>>().context(name)?;
        last(&server, &mut peer, efforts[0], report).context(name)?;
    }
    for Contest { target, ask, plot, .. } in contests {
        target.judge("µs", report)?;
        if ask.by == By::Vector {
            report.plot(plot);
        }
    }
    load.judge("s", report)
}

impl<'a> Contest<'a> {
    fn open(
        (target, ask): (Target, Ask),
        corpus: &'a Corpus,
        esker: &mut Esker<'_>,
        report: &mut Report,
    ) -> Result<Self> {
        let mut contest =
            Self { truth: ask.truth(corpus), plot: Plot::recall(&target.work), target, ask };
        contest.ask.effort = contest.prepare(esker, report)?.effort;
        let answers = esker.ask(&contest.ask).and_then(|_| esker.ask(&contest.ask))?;
        ensure!(
            answers.recall(&contest.truth)? >= contest.least_recall(esker),
            "Esker misses too much"
        );
        let name = format!("{}: Esker's p50 by itself", contest.target.work);
        report.add(Figure::new(name, answers.latencies().micros(50.0), "µs")).map(|()| contest)
    }

    fn prepare(&mut self, engine: &mut dyn Engine, report: &mut Report) -> Result<Tuned> {
        if self.ask.by == By::Text {
            return Ok(Tuned { effort: self.ask.effort, recall: 1.0 });
        }
        let tuned = tune(engine, &self.ask, &self.truth, &mut self.plot)?;
        let name = format!(
            "{}: the recall of {} at effort {}",
            self.target.work,
            engine.name(),
            tuned.effort
        );
        let figure = Figure::new(name, tuned.recall, "");
        report.add(if tuned.is_enough() { figure } else { figure.noted() }).map(|()| tuned)
    }

    fn least_recall(&self, engine: &dyn Engine) -> f64 {
        if self.ask.by == By::Text { agreement(engine) } else { RECALL }
    }

    /// A peer that cannot reach the recall is reported, and takes no turn.
    fn against(
        &mut self,
        esker: &mut Esker<'_>,
        peer: &mut Script,
        report: &mut Report,
    ) -> Result<[u32; 2]> {
        let tuned = self.prepare(peer, report)?;
        let efforts = [self.ask.effort, tuned.effort];
        if tuned.is_enough() {
            // Esker has been idle while the peer loaded, and its pages may have been evicted.
            esker.ask(&self.ask)?;
            let p50s = take_turns([esker, peer], efforts, |engine, effort, _| {
                let ask = Ask { effort, ..self.ask.clone() };
                // The one before has filled the processor's caches with its own data.
                let count = ask.queries.len();
                engine.ask(&Ask { queries: count - count.div_ceil(4)..count, ..ask.clone() })?;
                let answers = engine.ask(&ask)?;
                let recall = answers.recall(&self.truth)?;
                ensure!(
                    recall >= self.least_recall(engine),
                    "it found {recall:.3} of what it should"
                );
                Ok(answers.latencies())
            });
            self.target.note(peer.name(), p50s?, "µs", report)?;
        }
        Ok(efforts)
    }
}

fn upsert_and_search(
    corpus: &Corpus,
    engines: [&mut dyn Engine; 2],
    efforts: [u32; 2],
) -> Result<[f64; 2]> {
    let all = Ask::all(corpus, By::Vector);
    let count = UPSERTS_A_ROUND.min(all.queries.len() / ROUNDS);
    ensure!(count > 0, "there must be at least {ROUNDS} queries");
    take_turns(engines, efforts, |engine, effort, round| {
        let queries = round * count..(round + 1) * count;
        engine.ask(&Ask { effort, ..all.clone() })?;
        let answers = engine.ask(&Ask {
            queries: queries.clone(),
            effort,
            after_upsert: true,
            ..all.clone()
        })?;
        let found = queries.zip(&answers.hits).filter(|(query, hits)| hits.contains(query)).count();
        ensure!(
            found as f64 >= count as f64 * agreement(engine),
            "it found {found} of {count} upserts"
        );
        Ok(answers.latencies())
    })
}

/// Gives the p50s. `turn` is given an engine, its effort and the number of the round.
fn take_turns(
    mut engines: [&mut dyn Engine; 2],
    efforts: [u32; 2],
    turn: impl Fn(&mut dyn Engine, u32, usize) -> Result<Latencies>,
) -> Result<[f64; 2]> {
    let mut times = [(); 2].map(|()| Latencies::default());
    for round in 0..ROUNDS {
        for ((engine, effort), times) in engines.iter_mut().zip(efforts).zip(&mut times) {
            times.add(&turn(*engine, effort, round).context(engine.name())?);
        }
    }
    Ok(times.map(|it| it.micros(50.0)))
}

fn agreement(engine: &dyn Engine) -> f64 {
    if engine.name() == "Esker" { 1.0 } else { PEER_AGREEMENT }
}

impl Target {
    fn new(work: &str, id: &str, limit: f64, peers: &'static [&'static str]) -> Self {
        Self { work: work.into(), id: id.into(), limit, peers, worst: None }
    }

    fn note(
        &mut self,
        peer: &'static str,
        [ours, theirs]: [f64; 2],
        unit: &'static str,
        report: &mut Report,
    ) -> Result<()> {
        if self.peers.contains(&peer) && self.worst.is_none_or(|it| ours / theirs > it.1 / it.2) {
            self.worst = Some((peer, ours, theirs));
        }
        report.add(Figure::new(format!("{}: beside {peer}", self.work), ours, unit).against(theirs))
    }

    fn judge(self, unit: &'static str, report: &mut Report) -> Result<()> {
        let Some((peer, ours, theirs)) = self.worst else { return Ok(()) };
        let figure = Figure::new(format!("{}, against {peer}", self.work), ours, unit);
        report.add(figure.against(theirs).at_most(self.limit).known_as(self.id))
    }
}
