//! Scans that go through the indexes: filtered, sorted, with facets, or ranked.

use std::sync::Arc;

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Field, FieldKind, Indexes, Scan, Schema, Sort, TextQuery, VectorQuery, limits};
use fastrand::Rng;

use super::{
    question::{Answer, Question, within},
    ranking::Ranking,
};
use crate::{
    Tally,
    documents::{Documents, fields, pick},
    model::{self, Blob, Row, Scalar, Scores, Where},
};

/// Each side of a hybrid search ranks at least this many rows.
const MIN_FUSION_DEPTH: usize = 100;

#[derive(Clone, Debug)]
pub struct Search {
    schema: Schema,
    scan: Scan,
    filter: Option<Where>,
    /// The rows of the earlier pages, with their scores.
    given: Vec<(Blob, Option<f32>)>,
    /// What this very question was answered before.
    earlier: Option<Answer>,
}

impl Search {
    /// The collection must have a schema.
    pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
        let limit = pick(rng, &[1, 3, 10, 10, 100]);
        let range = if rng.u8(..3) == 0 { documents.range(rng) } else { Default::default() };
        Arc::new(Self::new(rng, documents, Scan { range, limit, ..Scan::default() }))
    }

    pub fn whole(rng: &mut Rng, documents: &Documents) -> Self {
        Self::new(rng, documents, Scan { limit: limits::MAX_PAGE_ROWS / 2, ..Scan::default() })
    }

    fn new(rng: &mut Rng, documents: &Documents, mut scan: Scan) -> Self {
        let schema = documents.schema.clone();
        let (texts, others): (Vec<_>, Vec<_>) =
            schema.fields.iter().partition(|field| field.kind == FieldKind::Text);
        let named = Vec::from_iter(texts.iter().filter(|_| rng.bool()).map(|it| it.name.clone()));
        scan.texts.extend((!texts.is_empty() && rng.bool()).then(|| TextQuery {
            text: fields::text(rng, 4),
            fields: named,
            all_terms: rng.u8(..3) == 0,
            ..TextQuery::default()
        }));
        scan.vectors.extend(schema.vector.filter(|_| rng.bool()).map(|space| VectorQuery {
            vector: fields::vector(rng, space),
            exact: rng.u8(..3) == 0,
            effort: pick(rng, &[None, None, Some(1), Some(100)]),
            ..VectorQuery::default()
        }));
        scan.sort.extend(
            (rng.choice(&others).filter(|_| rng.u8(..3) == 0))
                .map(|field| Sort { field: field.name.clone(), descending: rng.bool() }),
        );
        scan.facets =
            others.iter().filter(|_| rng.u8(..10) == 0).map(|it| it.name.clone()).collect();
        scan.facet_limit = pick(rng, &[2, 100]);
        scan.reverse = scan.sort.is_empty() && !scan.is_ranked() && rng.bool();
        let filter = (!scan.needs_indexes() || rng.bool()).then(|| documents.filter(rng));
        scan.filter = filter.as_ref().map(|it| it.filter.clone());
        Self { schema, scan, filter, given: Vec::new(), earlier: None }
    }

    fn field(&self, name: &str) -> &Field {
        self.schema.fields.iter().find(|field| field.name == name).expect("it is declared")
    }

    fn is_exact(&self) -> bool {
        self.scan.vectors.first().is_none_or(|query| query.exact)
    }

    /// The two rankings that a hybrid search fuses.
    fn sides(&self) -> Vec<Self> {
        if self.scan.texts.is_empty() || self.scan.vectors.is_empty() {
            return Vec::new();
        }
        let limit = (self.given.len() + self.scan.limit + 1).max(MIN_FUSION_DEPTH);
        let both = Scan {
            limit,
            sort: Vec::new(),
            facets: Vec::new(),
            continuation: None,
            ..self.scan.clone()
        };
        let side = |scan| Self { scan, given: Vec::new(), earlier: None, ..self.clone() };
        vec![
            side(Scan { vectors: Vec::new(), ..both.clone() }),
            side(Scan { texts: Vec::new(), ..both }),
        ]
    }

    /// One for each way in which it ranks.
    fn scores(&self, visible: &[Row]) -> Vec<Scores> {
        let by_text =
            self.scan.texts.first().map(|TextQuery { text, fields, all_terms, .. }| {
                let is_searched = |it: &&Field| {
                    it.kind == FieldKind::Text && (fields.is_empty() || fields.contains(&it.name))
                };
                model::bm25(
                    visible,
                    &Vec::from_iter(self.schema.fields.iter().filter(is_searched)),
                    text,
                    *all_terms,
                )
            });
        let by_vector = (self.scan.vectors.first().zip(self.schema.vector))
            .map(|(query, space)| model::closeness(visible, space.metric, &query.vector));
        by_text.into_iter().chain(by_vector).collect()
    }

    fn check_facets(&self, answer: &Answer, matches: &[&Row]) {
        assert_eq!(answer.facets.len(), self.scan.facets.len(), "wrong facets for {self:?}");
        for (name, counts) in &answer.facets {
            let field = self.field(name);
            let found: Vec<_> =
                counts.iter().map(|it| (Scalar::new(field.kind, &it.value), it.count)).collect();
            let mut expected = model::facet(matches, field);
            expected.truncate(self.scan.facet_limit);
            assert_eq!(found, expected, "wrong facet {name} for {self:?}");
        }
    }

    fn sort(&self, rows: &mut Vec<&Row>) {
        match self.scan.sort.first() {
            Some(sort) => model::sort_by_field(rows, self.field(&sort.field), sort.descending),
            None if self.scan.reverse => rows.reverse(),
            None => {}
        }
    }
}

impl Question for Search {
    fn kind(&self) -> &'static str {
        let Scan { texts, vectors, sort, .. } = &self.scan;
        match (&texts[..], &vectors[..]) {
            _ if self.earlier.is_some() => "search run again",
            ([_], [_]) => "hybrid search",
            (_, [_]) if self.is_exact() => "exact vector search",
            (_, [_]) => "approximate vector search",
            _ if !sort.is_empty() => "sorted scan",
            ([_], _) => "text search",
            _ => "filtered scan",
        }
    }

    fn token(&self) -> Option<&[u8]> {
        self.scan.continuation.as_deref()
    }

    fn indexes(&self) -> Indexes {
        self.scan.indexes()
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        let sides =
            self.sides().iter().map(|side| side.ask(snapshot, access)).collect::<Read<_>>()?;
        Ok(Answer { sides, ..Answer::page(snapshot, &self.scan, access)? })
    }

    fn check(&self, answer: &Answer, visible: &[Row], tally: &Tally) {
        if let Some(earlier) = &self.earlier {
            return assert_eq!(answer, earlier, "the answer to {self:?} has changed");
        }
        let (in_range, mut scores) = (within(&self.scan.range, visible), self.scores(visible));
        let is_match = |row: &&Row| {
            self.filter.as_ref().is_none_or(|filter| filter.matches(row))
                && (scores.is_empty() || scores.iter().any(|it| it.contains_key(&row.key)))
        };
        let mut matches: Vec<_> = in_range.iter().filter(is_match).collect();
        self.check_facets(answer, &matches);
        tally.add("facet", answer.facets.len() as u64);

        let left = matches.len() - self.given.len();
        assert_eq!(answer.rows.len(), left.min(self.scan.limit), "wrong length for {self:?}");
        assert_eq!(answer.token.is_some(), left > self.scan.limit, "wrong token after {self:?}");
        let mut page = Vec::new();
        for row in &answer.rows {
            let found = matches.binary_search_by(|it| it.key.cmp(&row.key)).map(|at| matches[at]);
            assert_eq!(found, Ok(row), "wrong row for {self:?}");
            page.extend(found);
        }

        for (side, answer) in self.sides().iter().zip(&answer.sides) {
            side.check(answer, visible, tally);
        }
        if !answer.sides.is_empty() {
            scores = vec![model::fuse(answer.sides.iter().map(|side| &side.rows[..]))];
        }
        let mut scores = scores.pop().unwrap_or_default();
        scores.retain(|key, _| matches.binary_search_by(|row| row.key.cmp(key)).is_ok());
        let ranking = Ranking { question: self, scores, given: &self.given };
        // A side is ranked one row deeper alone than in a fusion, and so may find other neighbours.
        let may_differ =
            !self.is_exact() && answer.sides.last().is_some_and(|it| it.token.is_some());
        if !may_differ {
            ranking.check_scores(answer);
        }

        // A sort orders all the matches, but only one page of the nearest.
        if !self.scan.vectors.is_empty() || !self.scan.texts.is_empty() && self.scan.sort.is_empty()
        {
            let is_stable = self.is_exact() && answer.sides.is_empty();
            if !may_differ {
                ranking.check_choice(answer, self.is_exact() || !answer.sides.is_empty(), tally);
            }
            match self.scan.sort.first() {
                None => ranking.check_order(answer, is_stable),
                Some(_) => self.sort(&mut page),
            }
        } else {
            self.sort(&mut matches);
            page = matches[self.given.len()..][..page.len()].to_vec();
        }
        assert_eq!(Vec::from_iter(&answer.rows), page, "wrong order for {self:?}");
    }

    /// After the last page of a search that is exact, the same page once more.
    fn next_page(&self, answer: Answer) -> Option<Arc<dyn Question>> {
        let mut next = self.clone();
        if answer.token.is_some() {
            next.given.extend(answer.hits());
            (next.scan.continuation, next.scan.limit) = (answer.token, self.scan.limit + 1);
        } else if self.earlier.is_none() && self.is_exact() && !answer.scores.is_empty() {
            next.earlier = Some(answer);
        } else {
            return None;
        }
        Some(Arc::new(next))
    }
}
