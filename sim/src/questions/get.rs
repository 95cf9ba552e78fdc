//! Gets of one key or several.

use std::sync::Arc;

use esker_engine::{Access, Read, Snapshot};
use esker_model::Indexes;
use fastrand::Rng;

use super::{Answer, Question};
use crate::{
    Tally,
    documents::Documents,
    model::{Blob, Row},
};

#[derive(Debug)]
pub struct Get(Vec<Blob>);

impl Get {
    pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
        Arc::new(Self((0..rng.usize(1..6)).map(|_| documents.key_to_read(rng)).collect()))
    }

    fn expected(&self, visible: &[Row]) -> Vec<Row> {
        self.0
            .iter()
            .filter_map(|key| visible.iter().find(|row| row.key == *key))
            .cloned()
            .collect()
    }
}

impl Question for Get {
    fn kind(&self) -> &'static str {
        "get"
    }

    fn indexes(&self) -> Indexes {
        Indexes::NONE
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        let mut answer = Answer::default();
        for key in &self.0 {
            answer.rows.extend(snapshot.get(&key.0, access)?.map(Row::from));
        }
        Ok(answer)
    }

    fn check(&self, answer: &Answer, visible: &[Row], _: &Tally) {
        assert_eq!(answer.rows, self.expected(visible), "wrong answer to {self:?}");
    }
}
