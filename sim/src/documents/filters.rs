//! Makes predicates up, and spells them in one of the ways that the grammar allows.

use esker_model::{Field, FieldKind, Filter, Schema, VECTOR_NAME};
use fastrand::Rng;
use serde_json::Value;

use super::{
    fields::{loose_scalar, scalar},
    pick,
};
use crate::model::{MEMBER, Predicate, Test, Where};

/// `schema` must not be empty.
pub fn random(rng: &mut Rng, schema: &Schema) -> Where {
    let (predicate, mut speller) = (predicate(rng, schema, 0), Speller { rng, bound: Vec::new() });
    let filter = Filter::new(speller.predicate(&predicate, false));
    let bound = speller.bound.into_iter().enumerate();
    let filter =
        bound.fold(filter, |filter, (place, value)| filter.bind(format!("p{place}"), value));
    Where { predicate, filter }
}

fn predicate(rng: &mut Rng, schema: &Schema, depth: u8) -> Predicate {
    let parts =
        |rng: &mut Rng| (0..rng.usize(2..4)).map(|_| predicate(rng, schema, depth + 1)).collect();
    match rng.u8(depth.min(3)..8 + 2 * depth) {
        0 => Predicate::And(parts(rng)),
        1 => Predicate::Or(parts(rng)),
        2 => pick(rng, &[Predicate::And, Predicate::Or])(parts(rng)),
        3 | 4 => Predicate::Not(predicate(rng, schema, depth + 1).into()),
        _ if let Some(name) = rng.choice(Vec::from_iter(schema.all_vectors().map(|it| it.0)))
            && (!schema.needs_json() || rng.u8(..10) == 0) =>
        {
            Predicate::HasNoVector(name.into())
        }
        _ if schema.dynamic && (schema.fields.is_empty() || rng.u8(..3) == 0) => {
            Predicate::Member(pick(rng, &["=", "!=", "<", ">="]), loose_scalar(rng))
        }
        _ => match pick(rng, &schema.fields) {
            field if field.kind == FieldKind::Text || rng.u8(..8) == 0 => Predicate::IsNull(field),
            field => Predicate::Test(field.clone(), test(rng, &field)),
        },
    }
}

fn test(rng: &mut Rng, &Field { kind, .. }: &Field) -> Test {
    match rng.u8(..8) {
        0 => Test::In((0..rng.usize(..5)).map(|_| scalar(rng, kind)).collect()),
        1 => Test::Between(scalar(rng, kind), scalar(rng, kind)),
        2 | 3 if kind == FieldKind::Keyword => {
            Test::StartsWith(pick(rng, &["", "a", "a1", "it'", "100%", "long-shared/"]).into())
        }
        _ => Test::Compare(pick(rng, &["=", "!=", "<", "<=", ">", ">="]), scalar(rng, kind)),
    }
}

struct Speller<'a> {
    rng: &'a mut Rng,
    bound: Vec<Value>,
}

impl Speller<'_> {
    /// An OR needs parentheses only `within_and`.
    fn predicate(&mut self, predicate: &Predicate, within_and: bool) -> String {
        match predicate {
            Predicate::And(parts) => self.joined(parts, " AND ", true),
            Predicate::Or(parts) if within_and => {
                format!("({})", self.joined(parts, " OR ", false))
            }
            Predicate::Or(parts) => self.joined(parts, " or ", false),
            Predicate::Not(inner) => match &**inner {
                Predicate::Test(_, Test::Compare(..)) => {
                    format!("NOT {}", self.predicate(inner, false))
                }
                Predicate::Test(field, test) => self.test(field, "NOT ", test),
                Predicate::IsNull(field) => format!("{:?} IS NOT NULL", field.name),
                _ => format!("NOT ({})", self.predicate(inner, false)),
            },
            Predicate::IsNull(field) => format!("{:?} IS NULL", field.name),
            Predicate::HasNoVector(name) if name == VECTOR_NAME => "vector IS NULL".into(),
            Predicate::HasNoVector(name) => format!("vectors.{name} IS NULL"),
            Predicate::Member(operator, value) => {
                format!("{MEMBER} {operator} {}", self.value(value))
            }
            Predicate::Test(field, test) => self.test(field, "", test),
        }
    }

    fn joined(&mut self, parts: &[Predicate], word: &str, is_and: bool) -> String {
        parts.iter().map(|part| self.predicate(part, is_and)).collect::<Vec<_>>().join(word)
    }

    fn test(&mut self, Field { name, .. }: &Field, not: &str, test: &Test) -> String {
        let rest = match test {
            Test::Compare(operator, value) => format!("{operator} {}", self.value(value)),
            Test::In(values) if values.is_empty() || self.rng.bool() => {
                format!("IN {}", self.bind(values.clone().into()))
            }
            Test::In(values) => {
                let values: Vec<_> = values.iter().map(|value| self.value(value)).collect();
                format!("IN ({})", values.join(", "))
            }
            Test::Between(low, high) => {
                format!("BETWEEN {} AND {}", self.value(low), self.value(high))
            }
            Test::StartsWith(prefix) if prefix.contains('%') || self.rng.bool() => {
                format!("STARTS WITH {}", self.value(&prefix.as_str().into()))
            }
            Test::StartsWith(prefix) => {
                format!("LIKE {}", self.value(&format!("{prefix}%").into()))
            }
        };
        if name.contains(' ') {
            format!("{name:?} {not}{rest}")
        } else {
            format!("{name} {not}{rest}")
        }
    }

    fn value(&mut self, value: &Value) -> String {
        match value {
            _ if self.rng.u8(..3) == 0 => self.bind(value.clone()),
            Value::String(text) => format!("'{}'", text.replace('\'', "''")),
            _ => value.to_string(),
        }
    }

    fn bind(&mut self, value: Value) -> String {
        self.bound.push(value);
        format!(":p{}", self.bound.len() - 1)
    }
}
