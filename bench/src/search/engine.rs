//! What is asked of every search engine, and what it answers.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use esker_model::VectorQuery;
use serde::{Deserialize, Serialize};

use crate::{
    corpus::{Corpus, Truth, terms},
    latency::Latencies,
};

pub const RECALL: f64 = 0.95;
/// The share of the documents that each filter passes.
pub const SELECTIVITIES: [f64; 3] = [0.105, 0.017, 0.004];

pub trait Engine {
    fn name(&self) -> &'static str;

    /// Stores and indexes the corpus, and says how long that took.
    fn load(&mut self) -> Result<Duration>;

    fn ask(&mut self, ask: &Ask) -> Result<Answers>;
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum By {
    Vector,
    /// Without the index.
    ExactVector,
    Text,
}

/// Some of the corpus's queries, one at a time.
#[derive(Clone, Serialize)]
pub struct Ask {
    pub by: By,
    pub queries: Range<usize>,
    /// Of every query of the corpus.
    pub texts: Vec<String>,
    /// In the engine's own unit.
    pub effort: u32,
    pub section: Option<String>,
    /// Whether each is timed together with a durable write, which makes the document at the
    /// query's place a copy of the query.
    pub after_upsert: bool,
}

impl Ask {
    /// Every query, at Esker's default effort.
    pub fn all(corpus: &Corpus, by: By) -> Self {
        let (queries, effort) = (0..corpus.queries.len(), VectorQuery::DEFAULT_EFFORT);
        let texts = corpus.queries.records.iter().map(|it| it.text.clone()).collect();
        Self { by, queries, texts, effort, section: None, after_upsert: false }
    }

    /// Each text has so many different words: its own last ones, and then those of the next texts.
    pub fn of_words(self, count: usize) -> Self {
        let texts = (0..self.texts.len()).map(|first| {
            let onward = self.texts[first..].iter().chain(&self.texts[..first]);
            let mut words = Vec::new();
            for word in onward.flat_map(|it| Vec::from_iter(terms(it)).into_iter().rev()) {
                words.extend((!words.contains(&word)).then_some(word));
                if words.len() == count {
                    break;
                }
            }
            words.join(" ")
        });
        Self { texts: texts.collect(), ..self }
    }

    pub fn within(self, section: &str) -> Self {
        Self { section: Some(section.into()), ..self }
    }

    pub fn truth<'a>(&self, corpus: &'a Corpus) -> Truth<'a> {
        match self.by {
            By::Vector | By::ExactVector => Truth::cosine(corpus, self.section.as_deref()),
            By::Text => Truth::bm25(corpus, &self.texts),
        }
    }
}

/// An entry for each query.
#[derive(Default, Deserialize)]
pub struct Answers {
    pub nanos: Vec<u64>,
    /// Documents, by their places in the corpus.
    pub hits: Vec<Vec<usize>>,
    /// Only from Esker, whose scores are exact.
    #[serde(skip)]
    pub scores: Vec<Vec<f32>>,
}

impl Answers {
    pub fn recall(&self, truth: &Truth<'_>) -> Result<f64> {
        truth.check_scores(&self.hits, &self.scores)?;
        truth.recall(&self.hits)
    }

    pub fn latencies(&self) -> Latencies {
        let mut latencies = Latencies::default();
        self.nanos.iter().for_each(|&nanos| latencies.record(Duration::from_nanos(nanos)));
        latencies
    }
}
