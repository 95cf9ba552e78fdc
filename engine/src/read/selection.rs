//! The rows that a search is about: all that match, or the best of them.

use esker_index::{Matches, Read, Work};
use esker_model::{Boost, SearchOptions, limits};

use super::{
    ranking::{Place, Places, Ranker},
    table::{Row, Table},
};

/// How many of the best rows by a vector or a fusion are boosted or cut, unless the search says.
pub const USUAL_CANDIDATES: usize = 1000;

pub struct Selection<'s, 'a> {
    pub table: &'s Table<'s, 'a>,
    pub ranker: &'s Ranker<'a>,
    pub boosts: &'s [Boost],
    pub options: &'s SearchOptions,
}

impl<'a> Selection<'_, 'a> {
    /// A fused score grows with the depth, so pages and aggregates must cut it at the same one.
    pub fn candidates(&self) -> Option<usize> {
        let cuts_a_fusion = self.options.min_score.is_some() && self.ranker.rankings.len() > 1;
        self.options.candidates.or(cuts_a_fusion.then_some(USUAL_CANDIDATES))
    }

    /// Whether scores decide which rows count.
    pub fn is_cut(&self) -> bool {
        let SearchOptions { candidates, min_score, min_scores, .. } = self.options;
        candidates.is_some() || min_score.is_some() || !min_scores.is_empty()
    }

    /// Whether [`scored`](Self::scored) goes only so deep.
    pub fn is_shallow(&self) -> bool {
        !self.ranker.rankings.is_empty()
            && (self.ranker.only_text().is_none() || self.candidates().is_some())
    }

    /// What facets, statistics and the total count.
    pub fn counted(&self, mut matches: Matches<'a>) -> Read<Matches<'a>> {
        if self.is_cut() {
            let (rows, _) = self.scored(&matches, limits::MAX_SEARCH_DEPTH)?;
            matches.retain_documents(rows.iter().map(|row| row.document))?;
        } else {
            self.ranker.narrow(&mut matches)?;
        }
        Ok(matches)
    }

    /// In the order of their documents, with their final scores.
    pub fn scored(&self, matches: &Matches<'a>, depth: usize) -> Read<(Vec<Row>, Places)> {
        let (mut rows, mut places) = (Vec::new(), Places::default());
        if self.is_shallow() {
            let (depth, hits) = (self.candidates().unwrap_or(depth), &mut Vec::new());
            (*hits, places) = self.ranker.best(matches, depth)?;
            rows.extend(hits.iter().take(depth).map(|hit| Row::new(hit.document, hit.score)));
            rows.sort_unstable_by_key(|row| row.document);
        } else if let Some(text) = self.ranker.only_text() {
            let least = self.ranker.rankings[0].min_score;
            text.for_each_score(matches, |document, score| {
                rows.extend((score >= least).then(|| Row::new(document, score)))
            })?;
        } else {
            matches.spend(Work::Ranked(matches.count() as usize))?;
            rows.extend(
                matches
                    .documents()
                    .map(|document| Row::new(document, (!self.boosts.is_empty()).into())),
            );
        }
        if self.ranker.rankings.len() == 1 && self.is_shallow() && !self.boosts.is_empty() {
            places.extend(rows.iter().map(|row| {
                (row.document, [Place { ranking: 0, rank: 0, score: row.score }][..].into())
            }));
        }
        let table = Table { matches, ..*self.table };
        for boost in self.boosts {
            for (factor, row) in table.factors(&rows, boost)?.into_iter().zip(&mut rows) {
                // A negative score is lifted towards zero.
                let score = f64::from(row.score);
                row.score = (if score < 0.0 { score / factor } else { score * factor } as f32)
                    .min(f32::MAX);
            }
        }
        rows.retain(|row| self.options.min_score.is_none_or(|least| row.score >= least));
        Ok((rows, places))
    }
}
