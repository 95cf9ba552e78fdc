//! Searches by a named vector, dense or sparse.

use std::sync::Arc;

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Indexes, Scan, VectorKind, VectorQuery};
use fastrand::Rng;

use super::{
    question::{Answer, Question},
    ranking::Ranking,
};
use crate::{
    Tally,
    documents::{Documents, fields, pick},
    model::{self, Row, Where},
};

#[derive(Debug)]
pub struct Nearest {
    name: String,
    kind: VectorKind,
    query: VectorQuery,
    scan: Scan,
    filter: Option<Where>,
}

impl Nearest {
    /// The collection must have a named vector.
    pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
        let (name, &kind) = rng.choice(&documents.schema.vectors).expect("it has one");
        let (vector, sparse) = match kind {
            VectorKind::Dense(space) => (fields::vector(rng, space), None),
            VectorKind::Sparse => (Vec::new(), Some(fields::sparse_vector(rng))),
        };
        let exact = sparse.is_some() || rng.bool();
        let query = VectorQuery {
            vector,
            sparse,
            using: Some(name.clone()),
            exact,
            ..VectorQuery::default()
        };
        let filter = (rng.u8(..3) == 0).then(|| documents.filter(rng));
        let scan = Scan {
            vectors: vec![query.clone()],
            filter: filter.as_ref().map(|it| it.filter.clone()),
            limit: pick(rng, &[1, 3, 100]),
            ..Scan::default()
        };
        Arc::new(Self { name: name.clone(), kind, query, scan, filter })
    }
}

impl Question for Nearest {
    fn kind(&self) -> &'static str {
        if self.query.sparse.is_some() { "sparse search" } else { "search by a named vector" }
    }

    fn indexes(&self) -> Indexes {
        self.scan.indexes()
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        Answer::page(snapshot, &self.scan, access)
    }

    fn check(&self, answer: &Answer, visible: &[Row], tally: &Tally) {
        let mut rows = visible.to_vec();
        rows.retain(|row| self.filter.iter().all(|filter| filter.matches(row)));
        let scores = match (self.kind, &self.query.sparse) {
            (VectorKind::Dense(space), _) => {
                model::closeness_by(&rows, &self.name, space.metric, &self.query.vector)
            }
            (_, query) => {
                model::dot_products(&rows, &self.name, query.as_ref().expect("it is sparse"))
            }
        };
        assert_eq!(
            answer.rows.len(),
            scores.len().min(self.scan.limit),
            "wrong length for {self:?}"
        );
        assert!(answer.rows.iter().all(|row| rows.contains(row)), "wrong row for {self:?}");
        let ranking = Ranking { question: self, scores, given: &[] };
        ranking.check_scores(answer);
        ranking.check_choice(answer, self.query.exact, tally);
        ranking.check_order(answer, false);
    }
}
