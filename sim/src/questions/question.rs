//! What every kind of read has in common.

use std::{fmt::Debug, sync::Arc};

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Facets, Indexes, KeyRange, Scan};

use crate::{
    Tally,
    model::{Blob, Row},
};

/// Each kind of read fills in what it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub rows: Vec<Row>,
    /// One for each row, if it ranks.
    pub scores: Vec<f32>,
    pub facets: Facets,
    pub count: u64,
    pub token: Option<Vec<u8>>,
    /// The rankings that a hybrid search is made of.
    pub sides: Vec<Answer>,
}

impl Answer {
    pub(super) fn page(snapshot: &Snapshot, scan: &Scan, access: Access) -> Read<Self> {
        let mut answer = Self::default();
        let end = snapshot.scan(scan, access, |version, score| {
            answer.rows.push(version.into());
            answer.scores.extend(score);
            Ok(())
        })?;
        Ok(Self { facets: end.facets, token: end.continuation, ..answer })
    }

    pub(super) fn hits(&self) -> impl Iterator<Item = (Blob, Option<f32>)> {
        let hit = |(place, row): (usize, &Row)| (row.key.clone(), self.scores.get(place).copied());
        self.rows.iter().enumerate().map(hit)
    }
}

pub trait Question: Debug + Send + Sync {
    /// Its name in the tally.
    fn kind(&self) -> &'static str;

    /// The continuation token, if it follows an earlier page.
    fn token(&self) -> Option<&[u8]> {
        None
    }

    /// Those that the daemon would wait for.
    fn indexes(&self) -> Indexes;

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer>;

    /// Panics unless `answer` is right for a snapshot that shows `visible`, in key order.
    fn check(&self, answer: &Answer, visible: &[Row], tally: &Tally);

    /// What asks for the page after `answer`.
    fn next_page(&self, _answer: Answer) -> Option<Arc<dyn Question>> {
        None
    }
}

pub fn within(range: &KeyRange, rows: &[Row]) -> Vec<Row> {
    rows.iter().filter(|row| row.key.is_in(range)).cloned().collect()
}
