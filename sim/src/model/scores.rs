//! What each row scores against a text or a vector, straight from the formulas.

use std::collections::{BTreeMap, BTreeSet};

use esker_model::{Field, Metric, VECTOR_NAME};

use super::{Blob, Row, Scalar};

const K1: f64 = 1.2;
const B: f64 = 0.75;
const FUSION_K: f64 = 60.0;

/// The only words of the workload that have a stem other than themselves.
const STEMS: [(&str, &str); 4] =
    [("running", "run"), ("runs", "run"), ("library", "librari"), ("libraries", "librari")];

/// By key, for the rows that match.
pub type Scores = BTreeMap<Blob, f64>;

fn terms(field: &Field, text: &str) -> Vec<String> {
    let spaced: String =
        text.chars().map(|it| if it.is_alphanumeric() { it } else { ' ' }).collect();
    let stem = |word: &str| {
        let known = STEMS.iter().find(|(form, _)| field.stemming.is_some() && *form == word);
        known.map_or(word, |(_, stem)| stem).to_owned()
    };
    spaced.to_lowercase().replace('é', "e").split_whitespace().map(stem).collect()
}

/// `visible` is all that the snapshot shows. The fields count as one text.
pub fn bm25(visible: &[Row], fields: &[&Field], query: &str, all_terms: bool) -> Scores {
    let terms_in = |row: &Row, field: &Field| {
        let of = |value: &Scalar| match value {
            Scalar::String(text) => terms(field, text),
            other => unreachable!("{other:?} is not text"),
        };
        Vec::from_iter(row.values(field).iter().flat_map(of))
    };
    let documents: Vec<(&Blob, Vec<Vec<String>>)> = (visible.iter())
        .filter(|row| fields.iter().any(|field| !row.values(field).is_empty()))
        .map(|row| (&row.key, fields.iter().map(|field| terms_in(row, field)).collect()))
        .collect();
    // Each character of Japanese counts as a word.
    let length = |by_field: &[Vec<String>]| {
        by_field.iter().flatten().map(|it| if it == "東京" { 2.0 } else { 1.0 }).sum::<f64>()
    };
    let n = documents.len() as f64;
    let avglen = documents.iter().map(|it| length(&it.1)).sum::<f64>() / n;

    // Each word of the query, as each field has it.
    let readings = Vec::from_iter(fields.iter().map(|field| terms(field, query)));
    let wanted = BTreeSet::from_iter(
        (0..readings[0].len()).map(|at| Vec::from_iter(readings.iter().map(|it| &it[at]))),
    );
    let is_stop_word =
        |word: &[&String]| word[0] == "the" && fields.iter().any(|it| it.stemming.is_some());
    let has_others = wanted.iter().any(|word| !is_stop_word(word));
    let (mut scores, mut lacking) = (Scores::new(), BTreeSet::new());
    for word in &wanted {
        let frequency = |by_field: &[Vec<String>]| {
            by_field
                .iter()
                .zip(word)
                .map(|(terms, term)| terms.iter().filter(|it| it == term).count())
                .sum::<usize>() as f64
        };
        let df = documents.iter().filter(|it| frequency(&it.1) > 0.0).count() as f64;
        let idf = (1.0 + (n - df + 0.5) / (df + 0.5)).ln();
        for (key, by_field) in &documents {
            let (tf, len) = (frequency(by_field), length(by_field));
            if tf > 0.0 {
                *scores.entry(Blob::clone(key)).or_default() +=
                    idf * tf * (K1 + 1.0) / (tf + K1 * (1.0 - B + B * len / avglen));
            } else if all_terms && !(has_others && is_stop_word(word)) {
                lacking.insert(*key);
            }
        }
    }
    scores.retain(|key, _| !lacking.contains(key));
    scores
}

/// By the unnamed vector.
pub fn closeness(visible: &[Row], metric: Metric, query: &[f32]) -> Scores {
    closeness_by(visible, VECTOR_NAME, metric, query)
}

pub fn closeness_by(visible: &[Row], name: &str, metric: Metric, query: &[f32]) -> Scores {
    let query: Vec<f64> = query.iter().map(|&it| it.into()).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let score = |row: &Row| {
        let bytes = row.vector_named(name)?;
        let numbers = bytes.as_chunks().0.iter();
        let stored: Vec<f64> = numbers.map(|&it| f32::from_le_bytes(it).into()).collect();
        let score = match metric {
            Metric::Dot => dot(&query, &stored),
            Metric::L2 => {
                -query.iter().zip(stored).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
            }
            _ => dot(&query, &stored) / (dot(&query, &query) * dot(&stored, &stored)).sqrt(),
        };
        Some((row.key.clone(), score))
    };
    visible.iter().filter_map(score).collect()
}

/// By reciprocal rank. Each ranking is best first.
pub fn fuse<'a>(rankings: impl Iterator<Item = &'a [Row]>) -> Scores {
    let mut scores = Scores::new();
    for (rank, row) in rankings.flat_map(|rows| (1..).zip(rows)) {
        *scores.entry(row.key.clone()).or_default() += 1.0 / (FUSION_K + f64::from(rank));
    }
    scores
}
