//! Points in the order of their ids, or of a member of their payloads.

use std::ops::ControlFlow;

use esker_client::{KeyRange, Result, Scan};
use esker_json::{invalid, parse};
use esker_model::SCORE_NAME;
use serde_json::Value;

use crate::{
    filter::Condition,
    id::Id,
    narrowing::Narrowing,
    object::{Object, unsupported},
    path::Path,
    point::Point,
    reader::{LONG_PAGE_ROWS, Reader},
    value::{microseconds, ordinal},
};

pub struct OrderBy {
    path: Path,
    descends: bool,
    start_from: Option<f64>,
}

impl OrderBy {
    pub fn parse(json: &str) -> Result<Self> {
        if json.starts_with('"') {
            return Ok(Self { path: parse(json)?, descends: false, start_from: None });
        }
        Object::read(json, |it| {
            let descends = match it.take("direction")? {
                None | Some("asc") => false,
                Some("desc") => true,
                Some(other) => return Err(unsupported(format_args!("the direction {other:.60}"))),
            };
            let start =
                |json| ordinal(&parse(json)?).ok_or_else(|| invalid("expected a number or a time"));
            Ok(Self { path: it.need("key")?, descends, start_from: it.with("start_from", start)? })
        })
    }

    /// A point comes once for each of its values. Each is given with what it sorts by, lowest first.
    fn entries(&self, point: Point) -> Vec<(f64, Point)> {
        let sign = if self.descends { -1.0 } else { 1.0 };
        let mut values = Vec::from_iter(
            self.path
                .values(point.payload())
                .into_iter()
                .filter_map(|it| Some((sign * ordinal(it)?, it))),
        );
        values.retain(|it| self.start_from.is_none_or(|start| it.0 >= sign * start));
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        values.dedup_by_key(|it| it.0);
        let entry = |(rank, value): (f64, &Value)| {
            let mut point = point.clone();
            point.order_value = Some(
                value.as_str().and_then(microseconds).map_or_else(|| value.clone(), Value::from),
            );
            (rank, point)
        };
        values.into_iter().map(entry).collect()
    }

    fn ends(&self, last: Option<f64>) -> [Option<f64>; 2] {
        if self.descends { [last.map(|it| -it), self.start_from] } else { [self.start_from, last] }
    }
}

impl Reader<'_> {
    /// Keys are in the order of their bytes, where 10 comes before 9. So numbers are taken length by
    /// length, and in windows, so that a page does not look at all keys.
    pub async fn by_id(
        &mut self,
        conditions: &[&Condition],
        from: Option<Id>,
        wanted: usize,
    ) -> Result<Vec<Point>> {
        let (narrowing, mut points) = (Narrowing::new(self.layout, conditions), Vec::new());
        let mut next = match from {
            Some(Id::Number(number)) => u128::from(number),
            Some(Id::Text(first)) => {
                self.gather(
                    KeyRange { start: first.into(), end: None },
                    (&narrowing, conditions),
                    false,
                    wanted,
                    &mut points,
                )
                .await?;
                return Ok(points);
            }
            None => 0,
        };
        let mut window = (2 * wanted).clamp(16, LONG_PAGE_ROWS) as u128;
        // Most collections count from 0 or 1, with few gaps.
        loop {
            let (dense, before) = (
                narrowing.among_keys((next..next + window).map(|it| it.to_string())),
                points.len(),
            );
            self.gather(KeyRange::all(), (&dense, conditions), true, usize::MAX, &mut points)
                .await?;
            next += window;
            if points.len() == before || points.len() >= wanted {
                break;
            }
        }
        let mut probed = 0;
        while points.len() < wanted && next <= u64::MAX.into() {
            let length = next.to_string().len();
            let digits = "_".repeat(length);
            if std::mem::replace(&mut probed, length) != length
                && self
                    .count_narrowed(
                        &narrowing.and(format!("_key LIKE '{digits}%' AND _key NOT LIKE '%-%'")),
                    )
                    .await?
                    == 0
            {
                break;
            }
            window *= 16;
            let last = (next + window).min(10u128.pow(length as u32) - 1);
            let range =
                KeyRange { start: next.to_string().into(), end: Some(format!("{last}\0").into()) };
            self.gather(
                range,
                (&narrowing.and(format!("_key LIKE '{digits}'")), conditions),
                true,
                wanted,
                &mut points,
            )
            .await?;
            (next, window) = (last + 1, window.min(u64::MAX.into()));
        }
        let others = narrowing.and("(_key LIKE '%-%' OR _key < '0' OR _key >= ':')".into());
        self.gather(KeyRange::all(), (&others, conditions), false, wanted, &mut points).await?;
        points.sort_by(|a, b| a.id.cmp(&b.id));
        points.truncate(wanted);
        Ok(points)
    }

    /// Adds points whose ids are numbers, or else the others, in key order, until there are enough.
    async fn gather(
        &mut self,
        range: KeyRange,
        passing: (&Narrowing<'_>, &[&Condition]),
        are_numbers: bool,
        wanted: usize,
        points: &mut Vec<Point>,
    ) -> Result<()> {
        let Some(lacking @ 1..) = wanted.checked_sub(points.len()) else { return Ok(()) };
        let take = |point: Point| {
            points.extend((matches!(point.id, Id::Number(_)) == are_numbers).then_some(point));
            if points.len() < wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.walk((Scan::range(range), lacking.min(LONG_PAGE_ROWS)), passing, take).await
    }

    /// Esker's order is nearly this one: it has each row once, and times as strings. So its first rows
    /// tell how far the answer can reach, and all rows within that reach are then put in order.
    pub async fn by_member(
        &mut self,
        conditions: &[&Condition],
        order: &OrderBy,
        wanted: usize,
    ) -> Result<Vec<Point>> {
        let (narrowing, name) = (Narrowing::new(self.layout, conditions), order.path.dotted());
        let keep_first = |entries: &mut Vec<(f64, Point)>| {
            entries.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.id.cmp(&b.1.id)));
            entries.truncate(wanted);
        };
        let mut entries = Vec::new();
        if narrowing.is_member(&name) && name != SCORE_NAME && !name.starts_with("distance(") {
            let scan = if order.descends {
                Scan::all().sort_descending(&name)
            } else {
                Scan::all().sort(&name)
            };
            let take = |point| {
                entries.extend(order.entries(point));
                if entries.len() < wanted {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            };
            self.walk(
                (scan, wanted),
                (&narrowing.around(&order.path, order.ends(None)), conditions),
                take,
            )
            .await?;
            keep_first(&mut entries);
        }
        let reach =
            narrowing.around(&order.path, order.ends(entries.get(wanted - 1).map(|it| it.0)));
        entries.clear();
        let take = |point| {
            entries.extend(order.entries(point));
            if entries.len() >= 2 * wanted {
                keep_first(&mut entries);
            }
        };
        self.for_each((&reach, conditions), take).await?;
        keep_first(&mut entries);
        Ok(entries.into_iter().map(|it| it.1).collect())
    }
}
