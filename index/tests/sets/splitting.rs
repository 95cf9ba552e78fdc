//! Rankings that skip by peaks, or are split among threads, give what a walk over the rows does.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use esker_index::Effort;
use esker_model::{Metric, SparseVector, Timestamp, VectorKind, VectorSpace, bundle, crew::Crew};
use fastrand::Rng;

use crate::searches::{Row, Search, bm25, commit, count_best, shelf};

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Of very different lengths. A few repeat one word more often than a peak can count.
fn row(rng: &mut Rng, key: usize, dimensions: usize) -> Row {
    let length = [3, 20, 150, 400][rng.usize(..4)];
    let mut words = Vec::from_iter((0..length).map(|_| 200f64.powf(rng.f64()) as usize));
    words.extend(vec![rng.usize(1..9); if key.is_multiple_of(499) { 300 } else { 0 }]);
    Row { key, n: 0, words, vector: (0..dimensions).map(|_| rng.f32() - 0.5).collect() }
}

#[test]
fn peaks_hide_no_hit_when_the_mean_length_moves() {
    let (rng, mut shelf) = (&mut Rng::with_seed(1), shelf(true, None));
    let first = Vec::from_iter((0..1500).map(|key| row(rng, key, 0)));
    let mut second = first.clone();
    second[700..].iter_mut().for_each(|row| row.words.truncate(2));
    shelf.flush(&commit(1, &first));
    shelf.flush(&commit(2, &second[700..]));
    for (snapshot, rows) in [(1, &first), (2, &second)] {
        let search = Search { shelf: &shelf, snapshot: Timestamp(snapshot), filter: None };
        for count in (1..=4).cycle().take(40) {
            let words = Vec::from_iter((0..count).map(|_| rng.usize(1..30)));
            let scores = rows.iter().zip(bm25(rows, &words, false));
            let scored = Vec::from_iter(scores.filter_map(|(row, score)| Some((row, score?))));
            assert_eq!(count_best(&search.by_text(&words, false, 3).unwrap(), &scored, 3), 3);
        }
    }
}

#[test]
fn a_split_ranking_is_the_whole_one() {
    let rng = &mut Rng::with_seed(2);
    let mut shelf = shelf(true, Some(VectorSpace::new(640, Metric::Dot)));
    shelf.schema.vectors.insert("sparse".into(), VectorKind::Sparse);
    let rows = Vec::from_iter((0..4000).map(|key| row(rng, key, 640)));
    let mut writes = commit(1, &rows);
    let sparse = |row: &Row| SparseVector::new((0..40).zip(row.vector.iter().copied()));
    for (write, row) in writes.iter_mut().zip(&rows) {
        let named = [("sparse".into(), bundle::Vector::Sparse(sparse(row)))];
        write.vector = bundle::join(Some(&row.vector), &named.into()).unwrap();
    }
    shelf.flush(&writes);

    let search = Search { shelf: &shelf, snapshot: Timestamp(1), filter: None };
    let rankings: [&dyn Fn() -> _; 3] = [
        &|| search.by_text(&Vec::from_iter(1..200), false, 50),
        &|| search.nearest(&rows[7].vector, Effort::Exact, 50),
        &|| search.nearest_sparse("sparse", &sparse(&rows[7]), 50),
    ];
    let whole = rankings.map(|rank| rank().unwrap());
    Crew { idle_cores: || 2, enter: || _ = THREADS.fetch_add(1, Relaxed) }.lead();
    for (rank, whole) in rankings.iter().zip(whole) {
        assert_eq!((whole.len(), rank().unwrap()), (50, whole));
        assert_eq!(THREADS.swap(0, Relaxed), 1);
    }
}
