//! Searches by a vector.

use esker_client::{Metric, Result, Scan, Search, Vector, limits};

use crate::{filter::Condition, layout::Slot, narrowing::Narrowing, point::Point, reader::Reader};

pub struct Nearest<'a> {
    pub slot: &'a Slot,
    pub vector: Vector,
    pub is_exact: bool,
    /// A point must be better than this.
    pub threshold: Option<f32>,
}

impl Nearest<'_> {
    /// Esker negates a distance, so that higher is better.
    fn sign(&self) -> f32 {
        if self.slot.metric() == Metric::L2 { -1.0 } else { 1.0 }
    }

    fn scan(&self, narrowing: &Narrowing<'_>, is_exact: bool) -> Scan {
        let search = Search::new()
            .named_vector(&self.slot.stored_as, self.vector.clone())
            .idf(self.slot.has_idf())
            .exact(is_exact);
        let search = self
            .threshold
            .into_iter()
            .fold(search, |search, it| search.min_score((self.sign() * it).next_up()));
        narrowing.filter().into_iter().fold(search, Search::filter).into()
    }

    fn keep_best(&self, points: &mut Vec<Point>, wanted: usize) {
        points.sort_by(|a, b| {
            b.row
                .score
                .unwrap_or_default()
                .total_cmp(&a.row.score.unwrap_or_default())
                .then_with(|| a.id.cmp(&b.id))
        });
        points.truncate(wanted);
        points
            .iter_mut()
            .for_each(|it| it.score = it.row.score.map(|score| self.sign() * score + 0.0));
    }
}

impl Reader<'_> {
    pub async fn nearest(
        &mut self,
        query: &Nearest<'_>,
        conditions: &[&Condition],
        wanted: usize,
    ) -> Result<Vec<Point>> {
        let (narrowing, mut points) = (Narrowing::new(self.layout, conditions), Vec::new());
        let scan = query.scan(&narrowing, query.is_exact);
        if !self.take_best(scan, (&narrowing, conditions), wanted, &mut points).await? {
            // A search goes only so deep. The points that pass are found first, and searched in parts.
            points.clear();
            let all = Narrowing::new(self.layout, &[]);
            for ids in self.ids(conditions).await?.chunks(limits::MAX_FILTER_VALUES / 2) {
                let part = all.among_keys(ids.iter().map(|id| id.key()));
                self.take_best(query.scan(&part, true), (&part, conditions), wanted, &mut points)
                    .await?;
                query.keep_best(&mut points, wanted);
            }
        }
        query.keep_best(&mut points, wanted);
        Ok(points)
    }

    /// Adds at least `wanted` that pass, or all. False if the search cannot go deep enough for that.
    async fn take_best(
        &mut self,
        mut scan: Scan,
        (narrowing, conditions): (&Narrowing<'_>, &[&Condition]),
        wanted: usize,
        points: &mut Vec<Point>,
    ) -> Result<bool> {
        let (enough, mut seen) = (points.len() + wanted, 0);
        while seen < limits::MAX_SEARCH_DEPTH {
            let page = self
                .page(
                    scan.clone().limit(wanted.max(3 * seen).min(limits::MAX_PAGE_ROWS)),
                    conditions,
                )
                .await?;
            seen += page.rows.len();
            points.extend(
                page.rows
                    .into_iter()
                    .map(Point::new)
                    .filter(|it| narrowing.is_exact || it.passes(self.layout, conditions)),
            );
            let Some(token) = page.continuation.filter(|_| points.len() < enough) else {
                return Ok(true);
            };
            scan = scan.continuation(token);
        }
        Ok(false)
    }
}
