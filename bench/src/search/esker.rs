//! The corpus in a collection, searched through the socket with the blocking client.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use esker_client::{
    Batch, CollectionOptions, Field, FieldKind, Filter, Metric, Read, Search, Timestamp,
    VectorSpace, blocking::Collection, limits,
};

use super::engine::{Answers, Ask, By, Engine};
use crate::{
    corpus::{Corpus, TOP},
    fill,
    rig::Server,
};

const BATCH_DOCUMENTS: usize = 256;
/// Each generation of writes moves every document this many keys on.
const SHIFT: usize = 7919;

/// A snapshot at which every key has been written equally often.
#[derive(Clone, Copy)]
pub struct Generation {
    number: usize,
    pub as_of: Option<Timestamp>,
}

/// Which document each key holds. Every generation has them all, so the right answers are the same.
pub struct Keys<'a> {
    corpus: &'a Corpus,
    places: HashMap<&'a [u8], usize>,
}

impl<'a> Keys<'a> {
    pub fn new(corpus: &'a Corpus) -> Self {
        let ids = corpus.documents.records.iter().map(|record| record.id.as_bytes());
        Self { corpus, places: ids.zip(0..).collect() }
    }

    fn document(&self, place: usize, generation: Generation) -> usize {
        (place + generation.number * SHIFT) % self.places.len()
    }

    fn batches(&self, generation: Generation) -> impl Iterator<Item = Batch> {
        let documents = &self.corpus.documents;
        (0..documents.len()).step_by(BATCH_DOCUMENTS).map(move |first| {
            let mut batch = Batch::new();
            for place in (first..documents.len()).take(BATCH_DOCUMENTS) {
                let document = self.document(place, generation);
                batch
                    .put(&*documents.records[place].id, &*documents.records[document].json)
                    .vector(documents.vectors.get(document));
            }
            batch
        })
    }

    /// Adds a page of keys, bodies and scores to `answers`, if each key has its own body.
    pub fn record<'r>(
        &self,
        rows: impl Iterator<Item = (&'r [u8], &'r [u8], Option<f32>)>,
        generation: Generation,
        answers: &mut Answers,
    ) -> Result<()> {
        let (mut hits, mut scores) = (Vec::new(), Vec::new());
        for (key, body, score) in rows {
            let place = self.places.get(key).context("a hit's key was never written")?;
            let document = self.document(*place, generation);
            let is_intact = body == self.corpus.documents.records[document].json.as_bytes();
            ensure!(is_intact, "{} has the body of another version", key.escape_ascii());
            hits.push(document);
            scores.push(score.context("a hit has no score")?);
        }
        answers.hits.push(hits);
        answers.scores.push(scores);
        Ok(())
    }
}

pub struct Esker<'a> {
    pub collection: Collection,
    keys: Keys<'a>,
    /// The one that searches read.
    pub generation: Generation,
    written: usize,
}

impl<'a> Esker<'a> {
    pub fn create(server: &Server, name: &str, corpus: &'a Corpus) -> Result<Self> {
        let options = CollectionOptions::default()
            .field(Field::new("section", FieldKind::Keyword))
            .field(Field::new("text", FieldKind::Text))
            .vector(VectorSpace::new(corpus.documents.vectors.dimensions(), Metric::Cosine));
        server.collection(name)?.create(options)?;
        Self::open(server, name, corpus)
    }

    /// For a collection that is new, or has been written once.
    pub fn open(server: &Server, name: &str, corpus: &'a Corpus) -> Result<Self> {
        let (collection, generation) =
            (server.collection(name)?, Generation { number: 0, as_of: None });
        Ok(Self { collection, keys: Keys::new(corpus), generation, written: 0 })
    }

    /// Writes every key once more.
    pub fn write(&mut self) -> Result<Generation> {
        self.next_generation();
        let batches = self.keys.batches(self.generation);
        let as_of = Some(fill::commit(&mut self.collection, batches)?);
        Ok(Generation { as_of, ..self.generation })
    }

    /// The same, and returns when no flush or merge is left to do.
    pub fn write_and_compact(&mut self) -> Result<Duration> {
        let started = Instant::now();
        self.write()?;
        self.collection.compact(None)?;
        Ok(started.elapsed())
    }

    /// The same through the batch lane.
    pub fn bulk_load(&mut self) -> Result<Duration> {
        let started = Instant::now();
        self.next_generation();
        let mut load = self.collection.begin_load()?;
        self.keys.batches(self.generation).try_for_each(|chunk| load.add(chunk))?;
        load.publish()?;
        self.collection.compact(None)?;
        Ok(started.elapsed())
    }

    fn next_generation(&mut self) {
        self.generation = Generation { number: self.written, as_of: None };
        self.written += 1;
    }

    /// Returns once what has been written is indexed, which a strict read waits for.
    pub fn settle(&mut self) -> Result<()> {
        fill::check_count(&mut self.collection, self.keys.places.len() as u64)
    }

    /// Keeps the body, as the peers do.
    fn upsert(&self, query: usize) -> Batch {
        let Corpus { documents, queries } = self.keys.corpus;
        let body = &documents.records[self.keys.document(query, self.generation)].json;
        let mut batch = Batch::new();
        batch.put(&*documents.records[query].id, &**body).vector(queries.vectors.get(query));
        batch
    }
}

pub fn in_section(section: &str) -> Filter {
    Filter::new("section = :section").bind("section", section)
}

impl Engine for Esker<'_> {
    fn name(&self) -> &'static str {
        "Esker"
    }

    /// Through the stream lane, which is the default.
    fn load(&mut self) -> Result<Duration> {
        self.write_and_compact()
    }

    fn ask(&mut self, ask: &Ask) -> Result<Answers> {
        let (queries, mut answers) = (&self.keys.corpus.queries, Answers::default());
        for query in ask.queries.clone() {
            let mut search = match ask.by {
                By::Vector => Search::new()
                    .vector(queries.vectors.get(query))
                    .effort(ask.effort.min(limits::MAX_EFFORT as u32)),
                By::ExactVector => Search::new().vector(queries.vectors.get(query)).exact(true),
                By::Text => Search::new().text(&*ask.texts[query]),
            };
            if let Some(section) = &ask.section {
                search = search.filter(in_section(section));
            }
            let read = self.generation.as_of.map_or_else(Read::latest, Read::as_of);
            let upsert = ask.after_upsert.then(|| self.upsert(query));

            let started = Instant::now();
            if let Some(batch) = &upsert {
                self.collection.write(batch)?;
            }
            let page = self.collection.search(search.limit(TOP), read)?;
            answers.nanos.push(started.elapsed().as_nanos() as u64);

            let rows = page.rows.iter().map(|row| (&row.key[..], &row.body[..], row.score));
            self.keys.record(rows, self.generation, &mut answers)?;
        }
        Ok(answers)
    }
}
