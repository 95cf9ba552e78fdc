//! Reads one collection. All the reads of a request are at the snapshot of its first.

use std::ops::ControlFlow;

use esker_client::{KeyRange, Moment, Page, Read, Result, Scan, asynchronous::Collection, limits};

use crate::{filter::Condition, id::Id, layout::Layout, narrowing::Narrowing, point::Point};

/// Of a page of a scan that goes to the end. It holds up the thread's other requests.
pub const LONG_PAGE_ROWS: usize = 1000;

pub struct Reader<'a> {
    pub collection: &'a mut Collection,
    pub layout: &'a Layout,
    pub snapshot: Option<Moment>,
    pub with_vectors: bool,
}

impl Reader<'_> {
    fn read(&self, conditions: &[&Condition]) -> Read {
        let asks_for_vectors =
            conditions.iter().any(|it| it.has(|it| matches!(it, Condition::HasVector(_))));
        self.snapshot
            .clone()
            .map_or_else(Read::latest, Read::as_of)
            .with_vector(self.with_vectors || asks_for_vectors)
    }

    /// Its rows have what the conditions need, and have not been checked.
    pub async fn page(&mut self, scan: Scan, conditions: &[&Condition]) -> Result<Page> {
        let page = self.collection.scan(scan, self.read(conditions)).await?;
        self.snapshot = Some(page.snapshot.into());
        Ok(page)
    }

    /// An entry for each id.
    pub async fn get(&mut self, ids: &[Id], with_vectors: bool) -> Result<Vec<Option<Point>>> {
        let mut points = Vec::new();
        for some in ids.chunks(LONG_PAGE_ROWS / 4) {
            let (keys, read) = (
                Vec::from_iter(some.iter().map(Id::key)),
                self.read(&[]).with_vector(with_vectors || self.with_vectors),
            );
            let found = self.collection.get_many(&keys, read).await?;
            self.snapshot = Some(found.snapshot.into());
            points.extend(found.rows.into_iter().map(|row| row.map(Point::new)));
        }
        Ok(points)
    }

    /// Visits the rows of `scan` that pass. Its pages start at `wanted` rows, and grow.
    pub async fn walk(
        &mut self,
        (scan, mut wanted): (Scan, usize),
        (narrowing, conditions): (&Narrowing<'_>, &[&Condition]),
        mut visit: impl FnMut(Point) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut scan = narrowing.filter().into_iter().fold(scan, Scan::filter);
        loop {
            let page =
                self.page(scan.clone().limit(wanted.min(LONG_PAGE_ROWS)), conditions).await?;
            let mut passing = page
                .rows
                .into_iter()
                .map(Point::new)
                .filter(|it| narrowing.is_exact || it.passes(self.layout, conditions));
            match (passing.try_for_each(&mut visit), page.continuation) {
                (ControlFlow::Continue(()), Some(token)) => {
                    (scan, wanted) =
                        (scan.continuation(token), limits::MAX_PAGE_ROWS.min(4 * wanted))
                }
                _ => return Ok(()),
            }
        }
    }

    /// In no particular order.
    pub async fn for_each(
        &mut self,
        (narrowing, conditions): (&Narrowing<'_>, &[&Condition]),
        mut visit: impl FnMut(Point),
    ) -> Result<()> {
        let visit = |point| {
            visit(point);
            ControlFlow::Continue(())
        };
        self.walk((Scan::all(), LONG_PAGE_ROWS), (narrowing, conditions), visit).await
    }

    pub async fn ids(&mut self, conditions: &[&Condition]) -> Result<Vec<Id>> {
        let (narrowing, mut ids) = (Narrowing::new(self.layout, conditions), Vec::new());
        let with_vectors = std::mem::take(&mut self.with_vectors);
        self.for_each((&narrowing, conditions), |point| ids.push(point.id)).await?;
        self.with_vectors = with_vectors;
        Ok(ids)
    }

    pub async fn count(&mut self, conditions: &[&Condition]) -> Result<u64> {
        let (narrowing, mut count) = (Narrowing::new(self.layout, conditions), 0);
        match narrowing.is_exact {
            true => self.count_narrowed(&narrowing).await,
            false => self.for_each((&narrowing, conditions), |_| count += 1).await.map(|()| count),
        }
    }

    pub async fn count_narrowed(&mut self, narrowing: &Narrowing<'_>) -> Result<u64> {
        let counted = match narrowing.filter() {
            Some(filter) => {
                self.collection.count_where(KeyRange::all(), filter, self.read(&[])).await?
            }
            None => self.collection.count(KeyRange::all(), self.read(&[])).await?,
        };
        self.snapshot = Some(counted.snapshot.into());
        Ok(counted.count)
    }
}
