//! The filter of Esker's that holds for at least the points that pass some conditions.

use esker_client::{FieldKind, Filter, limits};
use esker_model::{KEY_NAME, VECTOR_NAME};
use jiff::{Timestamp, tz::Offset};
use serde_json::Value;

use crate::{filter::Condition, layout::Layout, path::Path, value::Test};

/// A time's own date is within this of its date in UTC.
const DAY_MICROSECONDS: f64 = 26.0 * 3600e6;
const METRES_A_DEGREE: f64 = 111_000.0;

#[derive(Clone)]
pub struct Narrowing<'a> {
    layout: &'a Layout,
    /// They must all hold.
    parts: Vec<String>,
    filter: Filter,
    /// What the limits on a filter still allow. Half of them is left for a search to add.
    comparisons: usize,
    values: usize,
    bytes: usize,
    /// Whether it holds for no other points, so that they need no check.
    pub is_exact: bool,
}

impl<'a> Narrowing<'a> {
    pub fn new(layout: &'a Layout, conditions: &[&Condition]) -> Self {
        let (comparisons, values, bytes) = (
            limits::MAX_COMPARISONS / 2,
            limits::MAX_FILTER_VALUES / 2,
            limits::MAX_FILTER_BYTES / 2,
        );
        let mut narrowing = Self {
            layout,
            parts: Vec::new(),
            filter: Filter::default(),
            comparisons,
            values,
            bytes,
            is_exact: true,
        };
        narrowing.parts = conditions.iter().filter_map(|it| narrowing.spell(it, "")).collect();
        narrowing
    }

    pub fn filter(&self) -> Option<Filter> {
        let mut filter = self.filter.clone();
        filter.text = self.parts.join(" AND ");
        (!self.parts.is_empty()).then_some(filter)
    }

    pub fn and(&self, part: String) -> Self {
        let mut narrower = self.clone();
        narrower.parts.push(part);
        narrower
    }

    /// Up to half of the values that a filter may have.
    pub fn among_keys(&self, keys: impl IntoIterator<Item = String>) -> Self {
        let mut narrower = self.and(format!("{KEY_NAME} IN :keys"));
        narrower.filter.parameters.insert("keys".into(), keys.into_iter().collect());
        narrower
    }

    /// For the rows with a number or a time between these, where a time counts microseconds.
    pub fn around(&self, path: &Path, ends: [Option<f64>; 2]) -> Self {
        let (mut narrower, name) = (self.clone(), path.dotted());
        let both = narrower.numbers(&name, ends).zip(narrower.times(&name, ends));
        narrower.parts.extend(both.map(|(numbers, times)| format!("({numbers} OR {times})")));
        narrower
    }

    /// Whether the index of all members answers for that name.
    pub fn is_member(&self, name: &str) -> bool {
        let status = &self.layout.status;
        let is_taken = name == KEY_NAME
            || name == VECTOR_NAME
            || name.starts_with("vectors.")
            || status.fields.iter().any(|it| it.name == name && it.kind != FieldKind::Text);
        status.dynamic && !is_taken && name.len() <= limits::MAX_NAME_BYTES
    }

    /// `None` if any row may pass. `outer` is the path of the list that it is within, and a dot.
    fn spell(&mut self, condition: &Condition, outer: &str) -> Option<String> {
        let spelled = match condition {
            Condition::AtLeast(least, parts) => {
                let spelled =
                    Vec::from_iter(parts.iter().filter_map(|part| self.spell(part, outer)));
                let word = if *least == parts.len() { " AND " } else { " OR " };
                self.is_exact &= *least == parts.len() || *least == 1;
                if parts.is_empty() && *least == 0 {
                    return None;
                }
                let is_enough =
                    !spelled.is_empty() && (*least == parts.len() || spelled.len() == parts.len());
                is_enough.then(|| format!("({})", spelled.join(word)))
            }
            Condition::HasId(_) | Condition::HasVector(_) if outer.is_empty() => {
                self.exactly(condition)
            }
            Condition::Not(inner) if outer.is_empty() => {
                self.exactly(inner).map(|it| format!("NOT {it}"))
            }
            Condition::Value(path, test) => {
                self.is_exact = false;
                self.test(&format!("{outer}{}", path.dotted()), test)
            }
            Condition::Nested(path, inner) => {
                self.is_exact = false;
                self.spell(inner, &format!("{outer}{}.", path.dotted()))
            }
            _ => None,
        };
        self.is_exact &= spelled.is_some();
        spelled
    }

    fn exactly(&mut self, condition: &Condition) -> Option<String> {
        match condition {
            Condition::HasId(ids) => {
                self.compare(KEY_NAME, "IN", ids.iter().map(|id| id.key()).collect())
            }
            Condition::HasVector(name) => {
                self.comparisons = self.comparisons.checked_sub(1)?;
                Some(format!("\"vectors.{}\" IS NOT NULL", self.layout.slot(name).ok()?.stored_as))
            }
            _ => None,
        }
    }

    fn test(&mut self, name: &str, test: &Test) -> Option<String> {
        let latitudes = |this: &mut Self, south: f64, north: f64| {
            this.numbers(&format!("{name}.lat"), [Some(south), Some(north)])
        };
        match test {
            Test::Among(values) => self.member(name, "IN", values.iter().cloned().collect()),
            Test::Prefix(prefix) if prefix.len() <= limits::MAX_ORDERED_BYTES => {
                self.member(name, "STARTS WITH", prefix.as_str().into())
            }
            Test::Number(bounds) => self.numbers(name, bounds.ends()),
            Test::Time(bounds) => self.times(name, bounds.ends()),
            Test::Radius(centre, metres) => latitudes(
                self,
                centre.lat - metres / METRES_A_DEGREE,
                centre.lat + metres / METRES_A_DEGREE,
            ),
            Test::Box(top_left, bottom_right) => latitudes(self, bottom_right.lat, top_left.lat),
            Test::Polygon(rings) => {
                let all = rings[0].iter().map(|it| it.lat);
                latitudes(self, all.clone().reduce(f64::min)?, all.reduce(f64::max)?)
            }
            _ => None,
        }
    }

    /// The ends are a little wider, since a large integer is rounded when it is checked.
    fn numbers(&mut self, name: &str, [low, high]: [Option<f64>; 2]) -> Option<String> {
        self.between(
            name,
            low.map_or(f64::MIN, f64::next_down).max(f64::MIN).into(),
            high.map_or(f64::MAX, f64::next_up).min(f64::MAX).into(),
        )
    }

    /// A time is a string that starts with its date.
    fn times(&mut self, name: &str, [low, high]: [Option<f64>; 2]) -> Option<String> {
        let date = |microseconds: f64| {
            let date = Offset::UTC
                .to_datetime(Timestamp::from_microsecond(microseconds as i64).ok()?)
                .date();
            (date.year() >= 0).then(|| date.to_string())
        };
        let low = low.and_then(|it| date(it - DAY_MICROSECONDS)).unwrap_or_default();
        self.between(
            name,
            low.into(),
            (high.and_then(|it| date(it + DAY_MICROSECONDS)).unwrap_or_default() + "~").into(),
        )
    }

    fn between(&mut self, name: &str, low: Value, high: Value) -> Option<String> {
        Some(format!("{} AND {}", self.member(name, "BETWEEN", low)?, self.bind(high)?))
    }

    fn member(&mut self, name: &str, operator: &str, value: Value) -> Option<String> {
        self.is_member(name).then(|| self.compare(name, operator, value))?
    }

    fn compare(&mut self, name: &str, operator: &str, value: Value) -> Option<String> {
        self.comparisons = self.comparisons.checked_sub(1)?;
        Some(format!("\"{}\" {operator} {}", name.replace('"', "\"\""), self.bind(value)?))
    }

    fn bind(&mut self, value: Value) -> Option<String> {
        let values = self.values.checked_sub(value.as_array().map_or(1, Vec::len))?;
        (self.bytes, self.values) = (self.bytes.checked_sub(value.to_string().len())?, values);
        let name = format!("p{}", self.filter.parameters.len());
        self.filter.parameters.insert(name.clone(), value);
        Some(format!(":{name}"))
    }
}
