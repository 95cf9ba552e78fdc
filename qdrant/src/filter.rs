//! Filters, and whether a point passes one. Their logic has two values: a missing member just fails.

use std::collections::BTreeSet;

use esker_client::{Result, limits};
use esker_json::invalid;
use serde_json::Value;

use crate::{
    id::Id,
    layout::Layout,
    object::{MAX_DEPTH, Object, missing},
    path::{Path, Step},
    value::{Bounds, Test},
};

pub enum Condition {
    /// So many of them hold.
    AtLeast(usize, Vec<Condition>),
    Not(Box<Condition>),
    /// Some value there passes.
    Value(Path, Test),
    Count(Path, Bounds),
    IsEmpty(Path),
    IsNull(Path),
    HasId(BTreeSet<Id>),
    HasVector(String),
    /// It holds within some object of the list.
    Nested(Path, Box<Condition>),
}

/// What a condition is judged on.
pub struct Subject<'a> {
    pub layout: &'a Layout,
    pub payload: &'a Value,
    /// Within a list there is none.
    pub id: Option<&'a Id>,
    /// By the name in Esker.
    pub has_vector: &'a dyn Fn(&str) -> bool,
}

impl Condition {
    pub fn all(parts: Vec<Self>) -> Self {
        Self::AtLeast(parts.len(), parts)
    }

    pub fn parse(json: &str) -> Result<Self> {
        Self::parse_at(json, 0)
    }

    fn parse_at(json: &str, depth: usize) -> Result<Self> {
        limits::check("levels of nesting in a filter", depth, MAX_DEPTH)?;
        let inner = |json| Self::parse_at(json, depth + 1);
        let key = |json| Object::read(json, |it| it.need("key"));
        let nested = |json| {
            Object::read(json, |it| {
                let (Path(mut steps), filter) =
                    (it.need("key")?, it.with("filter", inner)?.ok_or_else(|| missing("filter"))?);
                steps.pop_if(|last| *last == Step::Each);
                Ok(Self::Nested(Path(steps), filter.into()))
            })
        };
        let least = |json| {
            Object::read(json, |it| {
                Ok(Self::AtLeast(it.count("min_count", 0)?, it.each("conditions", inner)?))
            })
        };
        Object::read(json, |it| {
            if let Some(path) = it.take("key")? {
                return Self::of_field(path, it);
            }
            let (mut parts, should) = (it.each("must", inner)?, it.each("should", inner)?);
            parts
                .extend(it.each("must_not", inner)?.into_iter().map(|part| Self::Not(part.into())));
            parts.extend((!should.is_empty()).then_some(Self::AtLeast(1, should)));
            parts.extend(it.with("min_should", least)?);
            parts.extend(it.with("nested", nested)?);
            parts.extend(it.with("is_empty", key)?.map(Self::IsEmpty));
            parts.extend(it.with("is_null", key)?.map(Self::IsNull));
            parts.extend(it.take("has_id")?.map(Self::HasId));
            parts.extend(it.take("has_vector")?.map(Self::HasVector));
            Ok(if parts.len() == 1 { parts.remove(0) } else { Self::all(parts) })
        })
    }

    fn of_field(path: Path, field: &mut Object<'_>) -> Result<Self> {
        type Read = fn(&str) -> Result<Test>;
        let tests: [(_, Read); 5] = [
            ("match", Test::of_match),
            ("range", Test::of_range),
            ("geo_radius", Test::of_radius),
            ("geo_bounding_box", Test::of_box),
            ("geo_polygon", Test::of_polygon),
        ];
        let mut parts = Vec::new();
        for (name, read) in tests {
            parts.extend(field.with(name, read)?.map(|test| Self::Value(path.clone(), test)));
        }
        parts.extend(
            field
                .with("values_count", Bounds::of_numbers)?
                .map(|bounds| Self::Count(path.clone(), bounds)),
        );
        for (name, condition) in
            [("is_empty", Self::IsEmpty(path.clone())), ("is_null", Self::IsNull(path))]
        {
            parts.extend(
                field
                    .take(name)?
                    .map(|holds| if holds { condition } else { Self::Not(condition.into()) }),
            );
        }
        parts.pop().filter(|_| parts.is_empty()).ok_or_else(|| {
            invalid(
                "a condition on a key needs exactly one of match, range, values_count and the like",
            )
        })
    }

    /// Whether it or any part of it is such.
    pub fn has(&self, is_such: fn(&Self) -> bool) -> bool {
        match self {
            Self::AtLeast(_, parts) => parts.iter().any(|part| part.has(is_such)),
            Self::Not(inner) | Self::Nested(_, inner) => is_such(self) || inner.has(is_such),
            _ => is_such(self),
        }
    }

    pub fn holds(&self, subject: &Subject<'_>) -> bool {
        let Subject { layout, payload, id, has_vector } = *subject;
        match self {
            Self::AtLeast(least, parts) if *least == parts.len() => {
                parts.iter().all(|part| part.holds(subject))
            }
            Self::AtLeast(least, parts) => {
                parts.iter().filter(|part| part.holds(subject)).take(*least).count() == *least
            }
            Self::Not(inner) => !inner.holds(subject),
            Self::Value(path, test) => {
                let tokenizer = if let Test::Words(..) = test {
                    layout.tokenizer(path)
                } else {
                    Default::default()
                };
                path.values(payload).into_iter().any(|value| test.passes(value, &tokenizer))
            }
            Self::Count(path, bounds) => {
                let found = path.find(payload);
                found
                    .iter()
                    .map(|it| count(it))
                    .chain(found.is_empty().then_some(0))
                    .any(|it| bounds.hold(it as f64))
            }
            Self::IsEmpty(path) => path.find(payload).into_iter().all(|it| count(it) == 0),
            Self::IsNull(path) => path.values(payload).into_iter().any(Value::is_null),
            Self::HasId(ids) => id.is_some_and(|id| ids.contains(id)),
            Self::HasVector(name) => {
                layout.slot(name).is_ok_and(|slot| has_vector(&slot.stored_as))
            }
            Self::Nested(path, inner) => {
                let mut objects = path
                    .find(payload)
                    .into_iter()
                    .filter_map(Value::as_array)
                    .flatten()
                    .filter(|it| it.is_object());
                objects.any(|payload| {
                    inner.holds(&Subject { layout, payload, id: None, has_vector: &|_| false })
                })
            }
        }
    }
}

fn count(value: &Value) -> usize {
    value.as_array().map_or((!value.is_null()).into(), Vec::len)
}
