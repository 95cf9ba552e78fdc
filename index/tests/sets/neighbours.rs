//! Approximate search finds nearly all the true neighbours, whatever the vectors look like.

use esker_index::Effort;
use esker_model::{Metric, Timestamp, VectorSpace};
use fastrand::Rng;

use crate::{
    searches::{Row, Search, closeness, commit, count_best, shelf},
    shelf::KEEP_ALL,
};

/// More than a set indexes without lists.
const ROWS: usize = 5000;
const QUERIES: usize = 20;
const DEPTH: usize = 10;

type Maker<'a> = &'a dyn Fn(&mut Rng) -> Vec<f32>;

fn noise(rng: &mut Rng, dimensions: usize) -> Vec<f32> {
    (0..dimensions).map(|_| rng.f32() + rng.f32() - 1.0).collect()
}

/// Around one of 60 centres.
fn clustered(rng: &mut Rng, dimensions: usize) -> Vec<f32> {
    let centre = noise(&mut Rng::with_seed(rng.u64(..60)), dimensions);
    noise(rng, dimensions).iter().zip(centre).map(|(it, centre)| centre + 0.6 * it).collect()
}

fn scaled(vector: Vec<f32>, factor: f32) -> Vec<f32> {
    vector.into_iter().map(|it| it * factor).collect()
}

fn rows(rng: &mut Rng, vector: Maker<'_>) -> Vec<Row> {
    let row = |key| Row { key, n: rng.i64(0..1000), vector: vector(rng), ..Row::default() };
    (0..ROWS).map(row).collect()
}

/// `eligible` are the rows that `search` covers.
#[track_caller]
fn assert_recall(search: Search<'_>, eligible: &[&Row], vector: Maker<'_>) {
    let (metric, rng) = (search.shelf.schema.vector.unwrap().metric, &mut Rng::with_seed(2));
    let (mut found, most) = (0, DEPTH.min(eligible.len()));
    for number in 0..QUERIES {
        let query = vector(rng);
        let scored: Vec<_> =
            eligible.iter().map(|&row| (row, closeness(metric, &query, &row.vector))).collect();
        let best =
            |effort| count_best(&search.nearest(&query, effort, DEPTH).unwrap(), &scored, DEPTH);
        found += best(Effort::Approximate(1.0));
        if number == 0 {
            assert_eq!(best(Effort::Exact), most);
        }
    }
    let recall = found as f64 / (QUERIES * most) as f64;
    assert!(recall >= 0.95, "recall is {recall} where {:?}, at {}", search.filter, search.snapshot);
}

#[track_caller]
fn assert_recall_among(metric: Metric, vector: Maker<'_>) {
    let rows = rows(&mut Rng::with_seed(1), vector);
    let mut shelf = shelf(false, Some(VectorSpace::new(rows[0].vector.len(), metric)));
    shelf.flush(&commit(1, &rows));
    let search = Search { shelf: &shelf, snapshot: Timestamp(1), filter: None };
    assert_recall(search, &Vec::from_iter(&rows), vector);
}

#[test]
fn in_two_dimensions() {
    assert_recall_among(Metric::Cosine, &|rng| noise(rng, 2));
}

#[test]
fn with_no_clusters() {
    assert_recall_among(Metric::Cosine, &|rng| noise(rng, 48));
}

#[test]
fn by_distance_on_a_line() {
    assert_recall_among(Metric::L2, &|rng| noise(rng, 1));
}

/// As places on a map are.
#[test]
fn by_distance_far_from_the_origin() {
    assert_recall_among(Metric::L2, &|rng| noise(rng, 3).iter().map(|it| it + 5000.0).collect());
}

#[test]
fn by_distance_at_the_greatest_lengths() {
    assert_recall_among(Metric::L2, &|rng| scaled(clustered(rng, 16), 1e14));
}

#[test]
fn by_dot_product_among_long_and_short_vectors() {
    assert_recall_among(Metric::Dot, &|rng| scaled(clustered(rng, 24), (6.0 * rng.f32()).exp()));
}

#[test]
fn by_dot_product_among_tiny_vectors() {
    assert_recall_among(Metric::Dot, &|rng| scaled(clustered(rng, 24), 1e-12));
}

#[test]
fn among_many_copies_of_a_few_vectors() {
    assert_recall_among(Metric::L2, &|rng| noise(&mut Rng::with_seed(rng.u64(..7)), 8));
}

#[test]
fn under_filters_among_dead_versions_and_in_the_past() {
    let (rng, vector) = (&mut Rng::with_seed(1), &|rng: &mut Rng| clustered(rng, 32));
    let (first, second) = (rows(rng, vector), rows(rng, vector));
    let mut shelf = shelf(true, Some(VectorSpace::new(32, Metric::Cosine)));
    shelf.flush(&commit(1, &first));
    shelf.flush(&commit(2, &second[50..]));
    let present = [&first[..50], &second[50..]].concat();
    for is_merged in [false, true] {
        if is_merged {
            shelf.merge(0..2, KEEP_ALL);
        }
        for (snapshot, rows) in [(Timestamp(1), &first), (Timestamp(2), &present)] {
            for below in [1000, 100, 17, 1] {
                let filter = format!("n < {below}");
                let eligible: Vec<_> = rows.iter().filter(|row| row.n < below).collect();
                assert_recall(
                    Search { shelf: &shelf, snapshot, filter: Some(&filter) },
                    &eligible,
                    vector,
                );
            }
        }
    }
}

/// Each merge codes the vectors against new centroids without reading them, and so could lose more.
#[test]
fn after_merges_upon_merges() {
    let (rng, vector) = (&mut Rng::with_seed(1), &|rng: &mut Rng| clustered(rng, 32));
    let (mut shelf, mut all) =
        (shelf(false, Some(VectorSpace::new(32, Metric::Cosine))), Vec::new());
    for round in 0..4 {
        let more =
            rows(rng, vector).into_iter().map(|row| Row { key: round * ROWS + row.key, ..row });
        all.extend(more);
        shelf.flush(&commit(round as u64 + 1, &all[round * ROWS..]));
        shelf.merge(0..shelf.sets.len(), KEEP_ALL);
    }
    let search = Search { shelf: &shelf, snapshot: Timestamp(4), filter: None };
    assert_recall(search, &Vec::from_iter(&all), vector);
}
