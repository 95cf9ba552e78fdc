//! A member that no field declares, whose values each have their own type.

use std::{cmp::Ordering, mem::discriminant};

use serde_json::Value;

use super::{Row, fields::gather};

/// The one that the workload asks about.
pub const MEMBER: &str = "any";

/// In the order in which the types sort. The workload's numbers are exact as floats.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Loose {
    Bool(bool),
    Number(f64),
    String(String),
}

impl Loose {
    pub fn new(value: &Value) -> Self {
        match value {
            Value::Bool(truth) => Self::Bool(*truth),
            Value::String(text) => Self::String(text.clone()),
            _ => Self::Number(value.as_f64().expect("it is a scalar")),
        }
    }

    pub fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("JSON has no NaN")
    }

    /// Values of different types are unequal, and neither is the greater.
    pub fn compares(&self, operator: &str, other: &Self) -> bool {
        match operator {
            "!=" => self != other,
            _ if discriminant(self) != discriminant(other) => false,
            "=" => self == other,
            "<" => self < other,
            ">=" => self >= other,
            _ => unreachable!("{operator} is not used"),
        }
    }
}

impl Row {
    pub fn members(&self) -> Vec<Loose> {
        let mut found = Vec::new();
        gather(self.body.json(), Some(MEMBER), &mut found);
        found.into_iter().map(Loose::new).collect()
    }
}
