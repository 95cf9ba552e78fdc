//! A set with more documents than two bytes can number, which is indexed in pieces.

use std::{cmp::Reverse, collections::BTreeMap};

use esker_model::Timestamp;
use fastrand::Rng;

use crate::searches::{Row, Search, bm25, commit, count_best, shelf};

const SEGMENT: usize = 1 << 16;

/// Every row has word 0, so its count just fails to fit in 16 bits. The last words are rare.
fn row(rng: &mut Rng, key: usize) -> Row {
    let words = (0..rng.usize(..3)).map(|_| rng.u16(..).leading_zeros() as usize).chain([0]);
    let words = words.collect();
    Row { key, n: rng.i64(-500..500), words, ..Row::default() }
}

#[test]
fn every_search_agrees_with_a_walk_over_the_rows() {
    let (rng, mut shelf) = (&mut Rng::with_seed(1), shelf(true, None));
    let mut first: Vec<_> = (0..SEGMENT + 3000).map(|key| row(rng, key)).collect();
    for key in [SEGMENT - 1, SEGMENT] {
        (first[key].n, first[key].words) = (500, vec![0, 99]);
    }
    let rewritten: Vec<_> = (0..first.len()).step_by(97).map(|key| row(rng, key)).collect();
    shelf.flush(&[commit(1, &first), commit(2, &rewritten)].concat());
    let mut second = first.clone();
    rewritten.iter().for_each(|row| second[row.key] = row.clone());

    for (snapshot, rows, least) in [(1, &first, -500), (2, &second, 100)] {
        let filter = format!("NOT n < {least}");
        let search = Search { shelf: &shelf, snapshot: Timestamp(snapshot), filter: Some(&filter) };
        let mut matches: Vec<_> = rows.iter().filter(|row| row.n >= least).collect();
        assert_eq!(search.count(), Ok(matches.len() as u64));

        let mut counts = BTreeMap::<_, u64>::new();
        matches.iter().for_each(|row| *counts.entry(row.n).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        assert_eq!(search.facet(), Ok(counts));

        for sign in [1, -1] {
            matches.sort_unstable_by_key(|row| (sign * row.n, row.key));
            let keys = matches[..300].iter().map(|row| row.key()).collect();
            assert_eq!(search.sorted(sign < 0, 300), Ok(keys));
        }

        for (words, all_terms) in [(&[99, 0, 12][..], false), (&[1, 4], true), (&[0], false)] {
            let scores = rows.iter().zip(bm25(rows, words, all_terms));
            let scored: Vec<_> = scores
                .filter_map(|(row, score)| Some((row, score.filter(|_| row.n >= least)?)))
                .collect();
            assert_eq!(count_best(&search.by_text(words, all_terms, 30).unwrap(), &scored, 30), 30);
        }
    }
}
