//! What a search tells of each row of its page, beside the score.

use esker_index::{Columns, Document, Read, Work, snippets};
use esker_model::{Boost, Details, Explanation, Field, RankingShare, Snippet, SortKey};

use super::{
    ranking::{Place, Places, Ranker, Scorer},
    table::{Row, Table},
};

pub struct Describer<'d, 'a> {
    pub table: &'d Table<'d, 'a>,
    pub ranker: &'d Ranker<'a>,
    pub boosts: &'d [Boost],
    pub highlights: Vec<&'d Field>,
    pub explains: bool,
}

impl Describer<'_, '_> {
    /// A row with no entry in `places` has only the one score.
    pub fn describe(&self, row: Row, places: &Places) -> Read<Details> {
        let (rankings, mut details) = (&self.ranker.rankings, Details::default());
        let unboosted = self.ranker.only_text().filter(|_| !self.boosts.is_empty());
        let unboosted =
            unboosted.map(|text| Place { ranking: 0, rank: 0, score: text.score_of(row.document) });
        let places = places.get(&row.document).map_or(unboosted.as_slice(), |it| it);
        details.scores =
            places.iter().map(|it| (rankings[it.ranking].name.clone(), it.score)).collect();
        if let Some((key, descending)) =
            self.table.order.iter().find(|it| matches!(it.0, SortKey::Distance(..)))
        {
            let form = self.table.values(&[row], key, *descending)?.remove(0);
            details.distance = form.and_then(|it| it.as_array().copied()).map(f64::from_be_bytes);
        }
        for field in &self.highlights {
            details.highlights.insert(field.name.clone(), self.highlight(row.document, field)?);
        }
        if self.explains {
            let is_fused = rankings.len() > 1;
            let share = |ranking: usize, score: f32, rank, share| {
                let terms = if let Scorer::Text(text) = &rankings[ranking].by {
                    text.explain(row.document)
                } else {
                    Vec::new()
                };
                RankingShare { name: rankings[ranking].name.clone(), score, rank, share, terms }
            };
            let rankings = match places {
                [] => Vec::from_iter(
                    (0..rankings.len()).map(|only| share(only, row.score, None, row.score.into())),
                ),
                [only] if !is_fused => vec![share(0, only.score, None, only.score.into())],
                _ => places
                    .iter()
                    .map(|it| share(it.ranking, it.score, Some(it.rank), self.ranker.share(it)))
                    .collect(),
            };
            let factor =
                |boost: &Boost| Ok((boost.field.clone(), self.table.factors(&[row], boost)?[0]));
            details.explain = Some(Explanation {
                rankings,
                boosts: self.boosts.iter().map(factor).collect::<Read<_>>()?,
            });
        }
        Ok(details)
    }

    fn highlight(&self, document: Document, field: &Field) -> Read<Vec<Snippet>> {
        let Table { reader, matches, .. } = self.table;
        let (body, id, mut texts) = (
            matches.version(document, Columns::Body)?.body.unwrap_or_default(),
            field.index(),
            Vec::new(),
        );
        matches.spend(Work::QueryBytes(body.len()))?;
        reader.read(&body, &mut |place, value| {
            if reader.fields()[place].id == id {
                let (text, mut found) = (String::from_utf8_lossy(value).into_owned(), Vec::new());
                for ranking in &self.ranker.rankings {
                    if let Scorer::Text(search) = &ranking.by {
                        found.extend(search.matches_in(field, &text));
                    }
                }
                texts.push((text, found));
            }
        });
        Ok(snippets(texts))
    }
}
