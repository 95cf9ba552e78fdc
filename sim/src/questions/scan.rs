//! Scans in either direction, a page at a time.

use std::sync::Arc;

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Indexes, Scan, limits};
use fastrand::Rng;

use super::question::{Answer, Question, within};
use crate::{
    Tally,
    documents::{Documents, pick},
    model::Row,
};

#[derive(Debug)]
pub struct Page {
    scan: Scan,
    /// How many rows the earlier pages had.
    skipped: usize,
}

impl Page {
    pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
        let (range, limit) = (documents.range(rng), pick(rng, &[1, 3, 10, 100]));
        let scan = Scan { range, limit, reverse: rng.bool(), ..Scan::default() };
        Arc::new(Self { scan, skipped: 0 })
    }

    pub fn whole() -> Self {
        Self { scan: Scan { limit: limits::MAX_PAGE_ROWS, ..Scan::default() }, skipped: 0 }
    }
}

impl Question for Page {
    fn kind(&self) -> &'static str {
        if self.scan.reverse { "reverse scan" } else { "forward scan" }
    }

    fn token(&self) -> Option<&[u8]> {
        self.scan.continuation.as_deref()
    }

    fn indexes(&self) -> Indexes {
        self.scan.indexes()
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        Answer::page(snapshot, &self.scan, access)
    }

    /// No collection here is large enough for a page to end early.
    fn check(&self, answer: &Answer, visible: &[Row], _: &Tally) {
        let mut rows = within(&self.scan.range, visible);
        if self.scan.reverse {
            rows.reverse();
        }
        let rest = &rows[self.skipped..];
        let (page, later) = rest.split_at(self.scan.limit.min(rest.len()));
        assert_eq!(answer.rows, page, "wrong answer to {self:?}");
        assert_eq!(answer.token.is_some(), !later.is_empty(), "wrong token after {self:?}");
    }

    fn next_page(&self, answer: Answer) -> Option<Arc<dyn Question>> {
        // The limit may change from page to page.
        let (continuation, limit) = (Some(answer.token?), self.scan.limit + 1);
        let scan = Scan { continuation, limit, ..self.scan.clone() };
        Some(Arc::new(Self { scan, skipped: self.skipped + answer.rows.len() }))
    }
}
