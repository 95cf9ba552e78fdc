//! How well searches by text, by vector and by both find what judges have called relevant.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::read_to_string,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use esker_client::{
    Address, Batch, CollectionOptions, Embedding, Field, Language, Metric, Options, Read, Search,
    VectorSpace,
    blocking::{Client, Collection},
};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    report::{Figure, Report},
    rig::Rig,
};

const TOP: usize = 10;
/// A word of so many letters loses one in a misspelled query.
const LONG_WORD: usize = 8;
const BATCH_PAPERS: usize = 128;
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct RelevanceOptions {
    /// Holds papers.jsonl.gz, with id, title and abstract, and queries.jsonl, with text and relevant
    folder: PathBuf,
    /// A running service with OpenAI's embeddings API, for vector and hybrid search. Its other settings are embedders.bench.*
    #[arg(long)]
    url: Option<String>,
    /// The model to ask it for
    #[arg(long, default_value = "all-MiniLM-L6-v2")]
    model: String,
    /// Of the model's vectors
    #[arg(long, default_value_t = 384)]
    dimensions: usize,
}

#[derive(Deserialize)]
struct Paper {
    id: String,
    title: String,
    r#abstract: String,
}

#[derive(Deserialize)]
struct Query {
    text: String,
    relevant: BTreeSet<String>,
}

pub fn run(rig: &Rig, options: &RelevanceOptions, report: &mut Report) -> Result<()> {
    let packed = |path: &Path| read_to_string(MultiGzDecoder::new(File::open(path)?));
    let mut papers: Vec<Paper> = lines(&options.folder.join("papers.jsonl.gz"), packed)?;
    let mut queries: Vec<Query> =
        lines(&options.folder.join("queries.jsonl"), |it| fs::read_to_string(it))?;
    papers.truncate(rig.shrunk(papers.len() as u32) as usize);
    queries.truncate(rig.shrunk(queries.len() as u32) as usize);
    ensure!(queries.iter().all(|it| !it.relevant.is_empty()), "a query has no relevant paper");

    let dir = rig.scratch()?;
    let named = |url| {
        [("url", url), ("model", &options.model)]
            .map(|(key, it)| format!("embedders.bench.{key}={it:?}"))
    };
    let settings = Vec::from_iter(options.url.iter().flat_map(named));
    let server =
        rig.start_esker(dir.path(), &Vec::from_iter(settings.iter().map(String::as_str)))?;
    let client = Options::default().server(Address::Unix(server.socket().into())).timeout(PATIENCE);
    let mut collection = Client::new(client).collection("papers")?;
    load(&mut collection, &papers, options)?;

    let mut score = |search: fn(&str) -> Search| {
        let mut sum = 0.0;
        for Query { text, relevant } in &queries {
            let rows = collection.scan(search(text).limit(TOP).into(), Read::default())?.rows;
            let hits =
                rows.iter().map(|row| relevant.contains(&*String::from_utf8_lossy(&row.key)));
            sum += ndcg(hits, relevant.len());
        }
        anyhow::Ok(sum / queries.len() as f64)
    };
    let figure = |name, value| Figure::new(format!("{name}: nDCG@{TOP}"), value, "");
    let text = score(|it| Search::new().text(it))?;
    report.add(figure("text", text).at_least(0.70))?;
    report.add(figure("misspelled text", score(|it| Search::new().text(misspelled(it)))?))?;
    let forgiven = score(|it| Search::new().text(misspelled(it)).typos(true))?;
    report.add(figure("misspelled text, with typos", forgiven).against(text).at_least(0.93))?;
    if options.url.is_some() {
        report.add(figure("vector", score(|it| Search::new().similar(it))?))?;
        report.add(figure("hybrid", score(|it| Search::new().text(it).similar(it))?))?;
    }
    server.stop()
}

fn load(collection: &mut Collection, papers: &[Paper], options: &RelevanceOptions) -> Result<()> {
    let members = ["title", "abstract"];
    let fields = members.map(|name| Field::stemmed(name, Language::English));
    let mut schema =
        fields.into_iter().fold(CollectionOptions::default(), CollectionOptions::field);
    if options.url.is_some() {
        let space = VectorSpace::new(options.dimensions, Metric::Cosine);
        schema = schema.vector(space).embed(Embedding::new("bench", members));
    }
    collection.create(schema)?;
    for some in papers.chunks(BATCH_PAPERS) {
        let mut batch = Batch::new();
        for paper in some {
            batch.put(
                paper.id.as_str(),
                json!({"title": paper.title, "abstract": paper.r#abstract}).to_string(),
            );
        }
        collection.write(&batch)?;
    }
    Ok(collection.compact(None).map(drop)?)
}

/// Each long word loses its middle letter.
fn misspelled(text: &str) -> String {
    let letters = Vec::from_iter(text.chars());
    let runs = letters.chunk_by(|a, b| a.is_alphabetic() == b.is_alphabetic());
    let kept = runs.flat_map(|run| {
        let lost = (run.len() >= LONG_WORD && run[0].is_alphabetic()).then_some(run.len() / 2);
        run.iter().enumerate().filter(move |it| Some(it.0) != lost).map(|it| it.1)
    });
    kept.collect()
}

fn lines<T: DeserializeOwned>(
    path: &Path,
    read: impl Fn(&Path) -> std::io::Result<String>,
) -> Result<Vec<T>> {
    let parse =
        || anyhow::Ok(read(path)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?);
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// Every relevant document has the same gain.
fn ndcg(hits: impl Iterator<Item = bool>, relevant: usize) -> f64 {
    let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
    let found: f64 = hits.enumerate().filter(|it| it.1).map(|it| gain(it.0)).sum();
    found / (0..relevant.min(TOP)).map(gain).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_words_are_misspelled() {
        assert_eq!(
            misspelled("seventy eighteen-month, 123456789"),
            "seventy eigheen-month, 123456789"
        );
    }

    #[test]
    fn a_hit_counts_for_less_the_lower_it_ranks() {
        assert_eq!(ndcg([true, true].into_iter(), 2), 1.0);
        assert_eq!(ndcg([false, false, true].into_iter(), 1), 0.5);
        assert!((ndcg([true, false].into_iter(), 2) - 0.6131).abs() < 1e-4);
    }
}
