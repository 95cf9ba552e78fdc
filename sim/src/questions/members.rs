//! Sorts and facets by an undeclared member of a dynamic collection.

use std::{cmp::Reverse, sync::Arc};

use esker_engine::{Access, Read, Snapshot};
use esker_model::{Indexes, Scan, Sort, limits};
use fastrand::Rng;

use super::question::{Answer, Question};
use crate::{
    Tally,
    documents::Documents,
    model::{Loose, MEMBER, Row},
};

#[derive(Debug)]
pub struct ByMember {
    descending: bool,
}

impl ByMember {
    /// The collection must be dynamic.
    pub fn random(rng: &mut Rng, _: &Documents) -> Arc<dyn Question> {
        Arc::new(Self { descending: rng.bool() })
    }

    fn scan(&self) -> Scan {
        Scan {
            sort: vec![Sort { field: MEMBER.into(), descending: self.descending }],
            facets: vec![MEMBER.into()],
            facet_limit: 100,
            limit: limits::MAX_PAGE_ROWS,
            ..Scan::default()
        }
    }
}

impl Question for ByMember {
    fn kind(&self) -> &'static str {
        "sort and facet by an undeclared member"
    }

    fn indexes(&self) -> Indexes {
        self.scan().indexes()
    }

    fn ask(&self, snapshot: &Snapshot, access: Access) -> Read<Answer> {
        Answer::page(snapshot, &self.scan(), access)
    }

    fn check(&self, answer: &Answer, visible: &[Row], _: &Tally) {
        let order = |a: &Loose, b: &Loose| if self.descending { b.order(a) } else { a.order(b) };
        let mut rows = visible.to_vec();
        rows.sort_by(|a, b| match [a, b].map(|row| row.members().into_iter().min_by(order)) {
            [Some(a), Some(b)] => order(&a, &b),
            [a, b] => a.is_none().cmp(&b.is_none()),
        });
        assert_eq!(answer.rows, rows, "wrong order for {self:?}");

        let distinct = |row: &Row| {
            let mut values = row.members();
            values.sort_by(Loose::order);
            values.dedup();
            values
        };
        let mut all = Vec::from_iter(visible.iter().flat_map(distinct));
        all.sort_by(Loose::order);
        let counted = all.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len() as u64));
        let mut expected = Vec::from_iter(counted);
        expected.sort_by_key(|&(_, count)| Reverse(count));
        let found = answer.facets.values().flatten();
        let found = Vec::from_iter(found.map(|it| (Loose::new(&it.value), it.count)));
        assert_eq!(found, expected, "wrong facet for {self:?}");
    }
}
