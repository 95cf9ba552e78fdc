//! Exact counts of a range, with or without a filter.

use std::sync::Arc;

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Indexes, KeyRange};
use fastrand::Rng;

use super::question::{Answer, Question, within};
use crate::{
    Tally,
    documents::Documents,
    model::{Row, Where},
};

#[derive(Debug)]
pub struct Count(pub KeyRange, pub Option<Where>);

impl Count {
    pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
        let is_filtered = !documents.schema.is_empty() && rng.bool();
        Arc::new(Self(documents.range(rng), is_filtered.then(|| documents.filter(rng))))
    }
}

impl Question for Count {
    fn kind(&self) -> &'static str {
        if self.1.is_some() { "filtered count" } else { "count" }
    }

    fn indexes(&self) -> Indexes {
        Indexes::of_filter(self.1.as_ref().map(|it| &it.filter))
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        let filter = self.1.as_ref().map(|it| &it.filter);
        Ok(Answer { count: snapshot.count(&self.0, filter, access)?, ..Answer::default() })
    }

    fn check(&self, answer: &Answer, visible: &[Row], _: &Tally) {
        let mut rows = within(&self.0, visible);
        rows.retain(|row| self.1.as_ref().is_none_or(|filter| filter.matches(row)));
        assert_eq!(answer.count, rows.len() as u64, "wrong answer to {self:?}");
    }
}
