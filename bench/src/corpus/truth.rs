//! The right answers, by brute force, and the share of them that a search has found.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use esker_model::{Field, FieldKind, analysis::Analyzer};

use super::{Corpus, vectors::dot};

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
    pub fn cosine(corpus: &'a Corpus, section: Option<&'a str>) -> Self {
        let Corpus { documents, queries } = corpus;
        Self::new(corpus, move |query, document| {
            let matches = section.is_none_or(|it| documents.records[document].section == it);
            matches.then(|| dot(queries.vectors.get(query), documents.vectors.get(document)))
        })
    }

    pub fn bm25(corpus: &Corpus) -> Self {
        const K1: f64 = 1.2;
        const B: f64 = 0.75;
        let (mut postings, mut lengths) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (document, record) in corpus.documents.records.iter().enumerate() {
            lengths.push(terms(&record.text).count() as f64);
            terms(&record.text).for_each(|term| postings.entry(term).or_default().push(document));
        }
        let count = lengths.len() as f64;
        let mean_length = lengths.iter().sum::<f64>() / count;
        let scores_for = |text: &str| {
            let mut scores = vec![0.0; lengths.len()];
            for term in terms(text).collect::<BTreeSet<_>>() {
                let holders = postings.get(&term).map_or(&[][..], |it| it).chunk_by(|a, b| a == b);
                let holder_count = holders.clone().count() as f64;
                let rarity = ((count - holder_count + 0.5) / (holder_count + 0.5)).ln_1p();
                for occurrences in holders {
                    let (document, frequency) = (occurrences[0], occurrences.len() as f64);
                    let damping = K1 * (1.0 - B + B * lengths[document] / mean_length);
                    scores[document] +=
                        (rarity * frequency * (K1 + 1.0) / (frequency + damping)) as f32;
                }
            }
            scores
        };
        let scores: Vec<_> = corpus.queries.records.iter().map(|it| scores_for(&it.text)).collect();
        Self::new(corpus, move |query, document| {
            Some(scores[query][document]).filter(|&score| score > 0.0)
        })
    }

    fn new(corpus: &Corpus, score: impl Fn(usize, usize) -> Option<f32> + 'a) -> Self {
        let mut best = vec![Vec::<f32>::new(); corpus.queries.len()];
        for document in 0..corpus.documents.len() {
            for (query, best) in best.iter_mut().enumerate() {
                if let Some(score) = score(query, document)
                    && best.get(TOP - 1).is_none_or(|&last| score > last)
                {
                    best.insert(best.partition_point(|&it| it >= score), score);
                    best.truncate(TOP);
                }
            }
        }
        Self { score: Box::new(score), best }
    }

    /// From the hits of every query. A hit is right if its score reaches the true tenth, since
    /// documents tie. One that is repeated or does not match is an error.
    pub fn recall(&self, hits: &[Vec<usize>]) -> Result<f64> {
        let mut right = 0;
        for (query, (hits, best)) in hits.iter().zip(&self.best).enumerate() {
            let is_sound = hits.iter().collect::<BTreeSet<_>>().len() == hits.len()
                && hits.len() <= best.len()
                && hits.iter().all(|&hit| (self.score)(query, hit).is_some());
            ensure!(is_sound, "query {query} found the documents {hits:?}");
            let least = best.last().map(|&last| last - TOLERANCE * last.abs().max(1.0));
            right += hits.iter().filter(|&&hit| (self.score)(query, hit) >= least).count();
        }
        Ok(right as f64 / self.best.iter().map(Vec::len).sum::<usize>() as f64)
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

pub fn terms(text: &str) -> impl Iterator<Item = String> {
    let (analyzer, mut terms) = (Analyzer::new(&Field::new("text", FieldKind::Text)), Vec::new());
    analyzer.for_each_word(text, |word| {
        terms
            .extend(word.role.takes_position().then(|| analyzer.terms(word.text).term.into_owned()))
    });
    terms.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::write_seeded;

    #[test]
    fn only_the_best_documents_count_and_only_with_their_scores() {
        let dir = tempfile::tempdir().unwrap();
        write_seeded(dir.path(), 300, 1).unwrap();
        let corpus = Corpus::read(dir.path()).unwrap();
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
