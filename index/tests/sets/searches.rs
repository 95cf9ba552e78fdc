//! Searches a shelf as the engine does, and says what a plain walk over the rows would give.

use std::collections::BTreeSet;

use esker_index::{Access, Effort, Hit, Matches, Meter, Read, TextSearch};
use esker_model::{
    Condition, Metric, Result, Schema, SparseVector, Timestamp, VectorSpace, vector,
};

use crate::{
    model::Write,
    shelf::{Shelf, read},
};

const N: usize = 0;

/// Keys with their scores, best first.
pub type Ranking = Vec<(Vec<u8>, f32)>;

#[derive(Clone, Default)]
pub struct Row {
    pub key: usize,
    pub n: i64,
    /// Numbered words.
    pub words: Vec<usize>,
    pub vector: Vec<f32>,
}

impl Row {
    pub fn key(&self) -> Vec<u8> {
        format!("{:06}", self.key).into()
    }
}

pub fn shelf(has_fields: bool, space: Option<VectorSpace>) -> Shelf {
    let mut schema = Schema::default();
    schema.vector = space;
    if has_fields {
        schema.fields = vec!["n:int".parse().unwrap(), "text:text".parse().unwrap()];
    }
    Shelf { schema, ..Shelf::default() }
}

/// One commit, of `rows` in key order.
pub fn commit<'a>(commit_ts: u64, rows: impl IntoIterator<Item = &'a Row>) -> Vec<Write> {
    let write = |(position, row): (u32, &Row)| {
        let body = format!(r#"{{"n":{},"text":"{}"}}"#, row.n, text(&row.words));
        let mut write = Write::new(commit_ts, row.key(), Some(body.into()));
        write.id.position = position;
        write.vector = (!row.vector.is_empty()).then(|| vector::to_bytes(&row.vector));
        write
    };
    (0..).zip(rows).map(write).collect()
}

fn text(words: &[usize]) -> String {
    words.iter().map(|word| format!("w{word} ")).collect()
}

/// The rows of a shelf that a snapshot shows and that pass a filter.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub shelf: &'a Shelf,
    pub snapshot: Timestamp,
    pub filter: Option<&'a str>,
}

impl Search<'_> {
    pub fn count(self) -> Result<u64> {
        self.run(|matches| Ok(matches.count()))
    }

    /// The first keys by `n`.
    pub fn sorted(self, descending: bool, limit: usize) -> Result<Vec<Vec<u8>>> {
        self.run(|matches| {
            let rows = matches.first_by_field(&self.column(), descending, None, limit)?;
            Ok(rows.iter().map(|row| row.key.to_vec()).collect())
        })
    }

    /// How many rows have each value of `n`, the commonest first.
    pub fn facet(self) -> Result<Vec<(i64, u64)>> {
        let number = |bytes| self.shelf.schema.fields[N].kind.decode(bytes).as_i64().unwrap();
        let counts = self.run(|matches| {
            Ok(matches
                .facet(&self.column(), usize::MAX)?
                .into_iter()
                .map(|it| (it.0.to_vec(), it.1))
                .collect())
        });
        let counts: Vec<_> = counts?;
        Ok(counts.iter().map(|(value, count)| (number(value), *count)).collect())
    }

    pub fn by_text(self, words: &[usize], all_terms: bool, depth: usize) -> Result<Ranking> {
        let query = esker_model::TextQuery { text: text(words), all_terms, ..Default::default() };
        self.run(|matches| {
            let arena = esker_index::Arena::default();
            let search = TextSearch::new(
                &matches,
                esker_index::ParsedQuery::new(&self.reader(), &query)?,
                &arena,
            )?;
            search.best(&matches, depth).map(ranking)
        })
    }

    pub fn nearest(self, query: &[f32], effort: Effort, depth: usize) -> Result<Ranking> {
        let reader = self.reader();
        let space = reader.dense_vectors().next().unwrap();
        self.run(|matches| matches.nearest(space, query, effort, depth).map(ranking))
    }

    pub fn nearest_sparse(self, name: &str, query: &SparseVector, depth: usize) -> Result<Ranking> {
        let (index, query) = (self.reader().vector(name)?.id, query.to_bytes()?);
        self.run(|matches| matches.nearest_sparse(index, &query, depth).map(ranking))
    }

    fn reader(self) -> esker_model::FieldReader {
        esker_model::FieldReader::new(self.shelf.schema.clone())
    }

    fn column(self) -> esker_model::Column {
        self.reader().column(&self.shelf.schema.fields[N].name).unwrap()
    }

    fn run<T>(self, search: impl Fn(Matches<'_>) -> Read<T>) -> Result<T> {
        let Self { shelf, snapshot, filter } = self;
        let condition = filter.map(|it| Condition::new(&it.into(), &self.reader()).unwrap());
        read(|access: Access| {
            let (chain, mut layers) = (shelf.chain().up_to(snapshot), Vec::new());
            let live = (0..chain.0.len()).map(|index| chain.live(index, snapshot, access));
            let live = live.collect::<Read<Vec<_>>>()?;
            for (set, [current, past]) in chain.0.iter().zip(&live) {
                layers.extend([set.layer(false, current), set.layer(true, past)]);
            }
            let meter = Meter::new(access);
            let mut matches = Matches::all(&layers, &meter);
            condition.iter().try_for_each(|condition| matches.retain(condition))?;
            search(matches)
        })
    }
}

fn ranking(hits: Vec<Hit<'_>>) -> Ranking {
    hits.iter().map(|hit| (hit.key.to_vec(), hit.score)).collect()
}

/// The BM25 score of each of `rows`, which are all that are live, if it matches.
pub fn bm25(rows: &[Row], words: &[usize], all_terms: bool) -> Vec<Option<f64>> {
    let count = rows.len() as f64;
    let mean_length = rows.iter().map(|row| row.words.len() as f64).sum::<f64>() / count;
    let weigh = |word: &usize| {
        let holders = rows.iter().filter(|row| row.words.contains(word)).count() as f64;
        (*word, (1.0 + (count - holders + 0.5) / (holders + 0.5)).ln())
    };
    let weights: Vec<_> = BTreeSet::from_iter(words).into_iter().map(weigh).collect();
    let score = |row: &Row| {
        let (mut held, mut score) = (0, 0.0);
        for (word, weight) in weights.iter().filter(|(word, _)| row.words.contains(word)) {
            let times = row.words.iter().filter(|it| *it == word).count() as f64;
            let damping = 1.2 * (0.25 + 0.75 * row.words.len() as f64 / mean_length);
            (held, score) = (held + 1, score + weight * times * 2.2 / (times + damping));
        }
        (held >= if all_terms { weights.len() } else { 1 }).then_some(score)
    };
    rows.iter().map(score).collect()
}

pub fn closeness(metric: Metric, query: &[f32], stored: &[f32]) -> f64 {
    let [mut dot, mut query_squared, mut stored_squared, mut distance_squared] = [0.0; 4];
    for index in 0..query.len() {
        let (a, b) = (query[index] as f64, stored[index] as f64);
        dot += a * b;
        query_squared += a * a;
        stored_squared += b * b;
        distance_squared += (a - b) * (a - b);
    }
    match metric {
        Metric::Dot => dot,
        Metric::L2 => -f64::sqrt(distance_squared),
        _ => dot / f64::sqrt(query_squared * stored_squared),
    }
}

/// How many of the `depth` best of `scored`, which is in key order, the search found. Whatever it
/// found must be in order and have its true score, and it must not be short.
#[track_caller]
pub fn count_best(found: &Ranking, scored: &[(&Row, f64)], depth: usize) -> usize {
    assert_eq!(found.len(), depth.min(scored.len()));
    assert!(found.is_sorted_by(|a, b| a.1 > b.1 || a.1 == b.1 && a.0 < b.0), "{found:?}");
    let mut scores: Vec<_> = scored.iter().map(|it| it.1).collect();
    let Some(last) = found.len().checked_sub(1) else { return 0 };
    let floor = *scores.select_nth_unstable_by(last, |a, b| b.total_cmp(a)).1;
    let is_among_best = |(key, score): &&(Vec<u8>, f32)| {
        let place = scored.binary_search_by(|it| it.0.key().cmp(key)).expect("it is eligible");
        let truth = scored[place].1;
        assert!((f64::from(*score) - truth).abs() <= 1e-4 * truth.abs(), "{score} is not {truth}");
        truth >= floor - 1e-6 * floor.abs()
    };
    found.iter().filter(is_among_best).count()
}
