//! What people type into a search box, beside the engines that are made for it.

use std::{collections::HashMap, time::Instant};

use anyhow::{Context, Result, ensure};
use esker_client::{
    Batch, CollectionOptions, Field, FieldKind, Read, Search, blocking::Collection,
};
use serde::Serialize;
use serde_json::json;

use super::{
    engine::{Answers, Engine},
    script::Script,
};
use crate::{
    corpus::{Corpus, TOP, terms},
    latency::Latencies,
    report::{Figure, Report},
    rig::Rig,
};

const ROUNDS: usize = 5;
/// The share of the queries for which an engine must find a right document. Engines cut words differently.
const LEAST_ANSWERED: f64 = 0.9;

#[derive(Clone, Copy, Debug, Serialize)]
enum Kind {
    Phrase,
    TwoFields,
    TypeAhead,
}

/// What is typed, and the words that the first hit must have some or all of.
struct Query {
    typed: String,
    meant: Vec<String>,
}

pub fn compare(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &[])?;
    let mut collection = server.collection("typed")?;
    let fields = ["summary", "text"].map(|name| Field::new(name, FieldKind::Text));
    collection
        .create(fields.into_iter().fold(CollectionOptions::default(), CollectionOptions::field))?;
    let mut load = collection.begin_load()?;
    for records in corpus.documents.records.chunks(1000) {
        let mut chunk = Batch::new();
        records.iter().for_each(|it| _ = chunk.put(&*it.id, &*it.json));
        load.add(chunk)?;
    }
    load.publish()?;
    collection.compact(None)?;

    let contests = [
        ("Tantivy with positions", &[Kind::Phrase, Kind::TwoFields][..], 1.0),
        ("Meilisearch", &[Kind::TypeAhead], 0.5),
    ];
    for (name, kinds, limit) in contests {
        let mut peer = rig.peer(name, report, || Script::start(name, rig, corpus))?;
        peer.iter_mut().try_for_each(|peer| peer.load().map(drop))?;
        for &kind in kinds {
            let (queries, mut times) =
                (kind.queries(corpus), [Latencies::default(), Latencies::default()]);
            let request =
                json!({"kind": kind, "typed": Vec::from_iter(queries.iter().map(|it| &it.typed))});
            for _ in 0..ROUNDS {
                // The one before has filled the processor's caches with its own data.
                ask(&mut collection, corpus, kind, &queries)?;
                times[0].add(
                    &kind
                        .check(corpus, &queries, ask(&mut collection, corpus, kind, &queries)?)
                        .context("Esker")?,
                );
                if let Some(peer) = &mut peer {
                    peer.call::<Answers>(&request)?;
                    times[1]
                        .add(&kind.check(corpus, &queries, peer.call(&request)?).context(name)?);
                }
            }
            for percent in [50.0, 99.0] {
                let mut figure = Figure::new(
                    format!("{kind:?} p{percent}, against {name}"),
                    times[0].micros(percent),
                    "µs",
                );
                if peer.is_some() {
                    figure = figure.against(times[1].micros(percent));
                    figure = if percent == 50.0 { figure.at_most(limit) } else { figure };
                }
                report.add(figure)?;
            }
        }
    }
    Ok(())
}

fn ask(
    collection: &mut Collection,
    corpus: &Corpus,
    kind: Kind,
    queries: &[Query],
) -> Result<Answers> {
    let places: HashMap<_, usize> =
        corpus.documents.records.iter().map(|it| it.id.as_bytes()).zip(0..).collect();
    let mut answers = Answers::default();
    for Query { typed, .. } in queries {
        let search = match kind {
            Kind::Phrase => {
                Search::new().text(format!("\"{typed}\"")).syntax(true).text_field("text")
            }
            Kind::TwoFields => Search::new().text(typed),
            Kind::TypeAhead => Search::new().text(typed).type_ahead(true).typos(true),
        };
        let started = Instant::now();
        let page = collection.search(search.limit(TOP), Read::latest())?;
        answers.nanos.push(started.elapsed().as_nanos() as u64);
        answers.hits.push(page.rows.iter().map(|row| places[&row.key[..]]).collect());
    }
    Ok(answers)
}

impl Kind {
    fn queries(self, corpus: &Corpus) -> Vec<Query> {
        let (documents, mut random) = (&corpus.documents.records, fastrand::Rng::with_seed(0));
        let mut query = |text: &str| {
            let mut words = Vec::from_iter(terms(text));
            if !matches!(self, Self::TwoFields) {
                let (all, count) = (
                    Vec::from_iter(terms(&documents[random.usize(..documents.len())].text)),
                    random.usize(2..=3),
                );
                words = all
                    .windows(count)
                    .nth(random.usize(..=all.len().saturating_sub(count)))?
                    .to_vec();
            }
            let mut typed = words.clone();
            if let (Self::TypeAhead, [whole @ .., last]) = (self, &mut typed[..]) {
                last.truncate(last.ceil_char_boundary(random.usize(1..=last.len())));
                for word in whole
                    .iter_mut()
                    .filter(|it| it.len() >= 6 && it.bytes().all(|it| it.is_ascii_lowercase()))
                {
                    word.remove(random.usize(1..word.len()));
                }
            }
            Some(Query { typed: typed.join(" "), meant: words })
        };
        corpus.queries.records.iter().filter_map(|it| query(&it.text)).collect()
    }

    fn check(self, corpus: &Corpus, queries: &[Query], answers: Answers) -> Result<Latencies> {
        let is_right = |Query { meant, .. }: &Query, &hit: &usize| {
            let record = &corpus.documents.records[hit];
            let words = Vec::from_iter(terms(&record.text).chain(terms(&record.summary)));
            match self {
                Self::Phrase => words.windows(meant.len()).any(|it| it == meant),
                _ => meant.iter().any(|word| words.contains(word)),
            }
        };
        let answered = queries
            .iter()
            .zip(&answers.hits)
            .filter(|(query, hits)| hits.first().is_some_and(|hit| is_right(query, hit)));
        let share = answered.count() as f64 / queries.len() as f64;
        ensure!(
            share >= LEAST_ANSWERED,
            "{self:?}: its first hit is right for only {share:.3} of the queries"
        );
        Ok(answers.latencies())
    }
}
