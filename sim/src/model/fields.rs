//! What a body holds in a declared field.

use std::cmp::Ordering;

use esker_model::{Field, FieldKind};
use serde_json::Value;

use super::Row;

/// The only times that the model knows, earliest first, each in all its spellings.
pub const TIMES: [&[&str]; 8] = [
    &["-infinity"],
    &["0001-01-01T00:00:00Z", "0001-01-01"],
    &["1969-12-31T23:59:59.999999999Z"],
    &["1970-01-01T00:00:00Z", "1969-12-31T19:00:00-05:00", "1970-01-01"],
    &["2026-01-31T00:00:00Z", "2026-01-31 05:30:00+05:30", "2026-01-31"],
    &["2026-01-31T00:00:00.001Z"],
    &["9999-12-31T00:00:00Z", "9999-12-31"],
    &["infinity"],
];

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    String(String),
    Int(i64),
    Float(f64),
    Bool(bool),
    /// A place in [`TIMES`].
    Time(usize),
}

impl Scalar {
    pub fn new(kind: FieldKind, value: &Value) -> Self {
        Self::if_it_fits(kind, value).unwrap_or_else(|| panic!("{value} is no {kind}"))
    }

    fn if_it_fits(kind: FieldKind, value: &Value) -> Option<Self> {
        let whole = value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() <= 2f64.powi(53));
        match kind {
            FieldKind::Int => value.as_i64().or(whole.map(|it| it as i64)).map(Self::Int),
            FieldKind::Float => value.as_f64().map(Self::Float),
            FieldKind::Bool => value.as_bool().map(Self::Bool),
            FieldKind::Time => {
                TIMES.iter().position(|time| time.iter().any(|it| value == it)).map(Self::Time)
            }
            _ => value.as_str().map(|text| Self::String(text.into())),
        }
    }

    pub fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("JSON has no NaN")
    }
}

impl Row {
    /// Empty if the field is NULL, as it is in a version that does not fit it.
    pub fn values(&self, field: &Field) -> Vec<Scalar> {
        self.values_if_they_fit(field).unwrap_or_default()
    }

    pub fn fits(&self, field: &Field) -> bool {
        self.values_if_they_fit(field).is_some()
    }

    fn values_if_they_fit(&self, field: &Field) -> Option<Vec<Scalar>> {
        let mut found = Vec::new();
        gather(self.body.json(), Some(&field.name), &mut found);
        found.into_iter().map(|value| Scalar::if_it_fits(field.kind, value)).collect()
    }
}

/// `path` is `None` once it has been walked to its end.
pub fn gather<'a>(value: &'a Value, path: Option<&str>, found: &mut Vec<&'a Value>) {
    match (value, path) {
        (Value::Array(elements), _) => elements.iter().for_each(|it| gather(it, path, found)),
        (Value::Object(members), Some(path)) => {
            for (name, member) in members {
                match path.strip_prefix(name.as_str()) {
                    Some("") => gather(member, None, found),
                    Some(rest) if rest.starts_with('.') => gather(member, Some(&rest[1..]), found),
                    _ => {}
                }
            }
        }
        (Value::Null, _) | (_, Some(_)) => {}
        (_, None) => found.push(value),
    }
}

/// By the first of each row's values in that direction, with NULL last, and then by key.
pub fn sort_by_field(rows: &mut Vec<&Row>, field: &Field, descending: bool) {
    let order = |a: &Scalar, b: &Scalar| if descending { b.order(a) } else { a.order(b) };
    let mut placed: Vec<_> =
        rows.drain(..).map(|row| (row.values(field).into_iter().min_by(order), row)).collect();
    placed.sort_by(|(a, a_row), (b, b_row)| {
        let by_value = match (a, b) {
            (Some(a), Some(b)) => order(a, b),
            _ => a.is_none().cmp(&b.is_none()),
        };
        by_value.then(a_row.key.cmp(&b_row.key))
    });
    rows.extend(placed.into_iter().map(|(_, row)| row));
}

/// How many of `rows` have each value: the commonest first, and equally common ones in order.
pub fn facet(rows: &[&Row], field: &Field) -> Vec<(Scalar, u64)> {
    let mut all = Vec::new();
    for row in rows {
        let mut values = row.values(field);
        values.sort_by(Scalar::order);
        values.dedup();
        all.extend(values);
    }
    all.sort_by(Scalar::order);
    let mut counts: Vec<_> =
        all.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len() as u64)).collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts
}
