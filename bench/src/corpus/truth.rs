//! The right answers, by brute force, and the share of them that a search has found.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use anyhow::{Result, ensure};
use esker_model::{Field, FieldKind, analysis::Analyzer};

use super::{Corpus, Record, vectors::dot};

/// How many hits a search asks for.
pub const TOP: usize = 10;
/// Scores this close, relative to their size, differ only by rounding.
const TOLERANCE: f32 = 2e-5;

pub struct Truth<'a> {
    /// Of a query and a document. `None` if the document does not match.
    score: Box<dyn Fn(usize, usize) -> Option<f32> + 'a>,
    /// For each query, its best scores, descending.
    best: Vec<Vec<f32>>,
}

impl<'a> Truth<'a> {
    pub fn cosine(corpus: &'a Corpus, section: Option<&str>) -> Self {
        let Corpus { documents, queries } = corpus;
        let is_in_section = |it: &Record| section.is_none_or(|section| it.section == section);
        let matching = Vec::from_iter(documents.records.iter().map(is_in_section));
        let cosine =
            |query, document| dot(queries.vectors.get(query), documents.vectors.get(document));
        let mut best = vec![Vec::new(); queries.len()];
        for document in (0..documents.len()).filter(|&it| matching[it]) {
            best.iter_mut()
                .enumerate()
                .for_each(|(query, best)| offer(best, cosine(query, document)));
        }
        let score =
            move |query, document: usize| matching[document].then(|| cosine(query, document));
        Self { score: Box::new(score), best }
    }

    /// Of the `texts` of the queries.
    pub fn bm25(corpus: &Corpus, texts: &[String]) -> Self {
        let queries = Vec::from_iter(texts.iter().map(|it| BTreeSet::from_iter(terms(it))));
        let shares = bm25_shares(corpus, queries.iter().flatten());
        let (mut scores, mut best) = (vec![0.0; corpus.documents.len()], Vec::new());
        for terms in &queries {
            for &(document, share) in terms.iter().flat_map(|term| &shares[term]) {
                scores[document as usize] += share;
            }
            let best = best.push_mut(Vec::new());
            scores.iter_mut().map(mem::take).filter(|&it| it > 0.0).for_each(|it| offer(best, it));
        }
        let score = move |query: usize, document| {
            let share = |term: &String| {
                let place = shares[term].binary_search_by_key(&document, |it| it.0 as usize);
                place.ok().map(|place| shares[term][place].1)
            };
            queries[query].iter().filter_map(share).reduce(|sum, it| sum + it)
        };
        Self { score: Box::new(score), best }
    }

    /// From the hits of the first queries. A hit is right if its score reaches the true tenth, since
    /// documents tie. One that is repeated or does not match is an error.
    pub fn recall(&self, hits: &[Vec<usize>]) -> Result<f64> {
        ensure!(!hits.is_empty(), "nothing was asked");
        let mut right = 0;
        for (query, (hits, best)) in hits.iter().zip(&self.best).enumerate() {
            let is_sound = hits.iter().collect::<BTreeSet<_>>().len() == hits.len()
                && hits.len() <= best.len()
                && hits.iter().all(|&hit| (self.score)(query, hit).is_some());
            ensure!(is_sound, "query {query} found the documents {hits:?}");
            let least = best.last().map(|&last| last - TOLERANCE * last.abs().max(1.0));
            right += hits.iter().filter(|&&hit| (self.score)(query, hit) >= least).count();
        }
        Ok(right as f64 / self.best[..hits.len()].iter().map(Vec::len).sum::<usize>() as f64)
    }

    /// Checks that no page is short, and that each hit has its true score, the best first.
    pub fn check_scores(&self, hits: &[Vec<usize>], scores: &[Vec<f32>]) -> Result<()> {
        for (query, (hits, scores)) in hits.iter().zip(scores).enumerate() {
            let (found, wanted) = (hits.len(), self.best[query].len());
            ensure!(found == wanted, "query {query} found {found} documents, not {wanted}");
            ensure!(scores.is_sorted_by(|a, b| a >= b), "query {query} has the scores {scores:?}");
            for (&hit, &score) in hits.iter().zip(scores) {
                let truth = (self.score)(query, hit).unwrap_or(f32::NAN);
                let is_close = (score - truth).abs() <= TOLERANCE * truth.abs().max(1.0);
                ensure!(is_close, "query {query} scores document {hit} {score}, not {truth}");
            }
        }
        Ok(())
    }
}

#[inline]
fn offer(best: &mut Vec<f32>, score: f32) {
    if best.get(TOP - 1).is_none_or(|&last| score > last) {
        best.insert(best.partition_point(|&it| it >= score), score);
        best.truncate(TOP);
    }
}

/// For each of the `wanted` terms, its documents in order, and what it adds to the score of each.
fn bm25_shares<'t>(
    corpus: &Corpus,
    wanted: impl Iterator<Item = &'t String>,
) -> HashMap<String, Vec<(u32, f32)>> {
    const K1: f64 = 1.2;
    const B: f64 = 0.75;
    let mut lists: HashMap<_, Vec<(u32, f32)>> =
        wanted.map(|it| (it.clone(), Vec::new())).collect();
    let (analyzer, mut lengths) = (analyzer(), vec![0.0; corpus.documents.len()]);
    for ((document, record), length) in (0..).zip(&corpus.documents.records).zip(&mut lengths) {
        for_each_term(&analyzer, &record.text, |term| {
            *length += 1.0;
            let Some(list) = lists.get_mut(term) else { return };
            match list.last_mut().filter(|last| last.0 == document) {
                Some(last) => last.1 += 1.0,
                None => list.push((document, 1.0)),
            }
        });
    }
    let (count, total) = (lengths.len() as f64, lengths.iter().sum::<f64>());
    for list in lists.values_mut() {
        let rarity = ((count - list.len() as f64 + 0.5) / (list.len() as f64 + 0.5)).ln_1p();
        for (document, share) in list {
            let damping = K1 * (1.0 - B + B * lengths[*document as usize] * count / total);
            let frequency = f64::from(*share);
            *share = (rarity * frequency * (K1 + 1.0) / (frequency + damping)) as f32;
        }
    }
    lists
}

pub fn terms(text: &str) -> impl Iterator<Item = String> + use<> {
    let mut terms = Vec::new();
    for_each_term(&analyzer(), text, |term| terms.push(term.to_owned()));
    terms.into_iter()
}

fn analyzer() -> Analyzer {
    Analyzer::new(&Field::new("text", FieldKind::Text))
}

fn for_each_term(analyzer: &Analyzer, text: &str, mut visit: impl FnMut(&str)) {
    analyzer.for_each_word(text, |word| {
        if word.role.takes_position() {
            visit(&analyzer.terms(word.text).term);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_best_documents_count_and_only_with_their_scores() {
        let dir = tempfile::tempdir().unwrap();
        let corpus = Corpus::seeded(dir.path(), 300, 1).unwrap();
        let truth = Truth::cosine(&corpus, None);
        let score = |&document: &usize| (truth.score)(0, document).unwrap();
        let mut ranked: Vec<_> = (0..300).collect();
        ranked.sort_by(|a, b| score(b).total_cmp(&score(a)));

        let recall = |hits: &[usize]| truth.recall(&[hits.to_vec()]);
        assert_eq!(recall(&ranked[..10]).unwrap(), 1.0);
        assert_eq!(recall(&ranked[3..13]).unwrap(), 0.7);
        assert_eq!(recall(&ranked[..5]).unwrap(), 0.5);
        assert!(recall(&[ranked[0]; 10]).is_err());
        assert!(Truth::cosine(&corpus, Some("absent")).recall(&[vec![0]]).is_err());

        let check = |hits: &[usize], scored: &[usize]| {
            truth.check_scores(&[hits.to_vec()], &[scored.iter().map(score).collect()])
        };
        check(&ranked[..10], &ranked[..10]).unwrap();
        assert!(check(&ranked[..10], &ranked[1..11]).is_err());
        assert!(check(&ranked[..9], &ranked[..9]).is_err());
    }
}
