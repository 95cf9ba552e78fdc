//! Filters as trees, with SQL's three truth values.

use std::fmt;

use esker_model::{Field, Filter};
use serde_json::Value;

use super::{Loose, Row, Scalar};

/// A predicate, and one way to spell it.
#[derive(Clone)]
pub struct Where {
    pub predicate: Predicate,
    pub filter: Filter,
}

#[derive(Clone)]
pub enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
    IsNull(Field),
    HasNoVector(String),
    /// True if any value of the undeclared member compares so.
    Member(&'static str, Value),
    /// True if any of the field's values passes.
    Test(Field, Test),
}

#[derive(Clone)]
pub enum Test {
    Compare(&'static str, Value),
    In(Vec<Value>),
    Between(Value, Value),
    StartsWith(String),
}

impl Where {
    pub fn matches(&self, row: &Row) -> bool {
        self.predicate.truth(row) == Some(true)
    }
}

impl fmt::Debug for Where {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WHERE {} {:?}", self.filter.text, self.filter.parameters)
    }
}

impl Predicate {
    /// `None` is unknown.
    fn truth(&self, row: &Row) -> Option<bool> {
        let join = |parts: &[Self], decisive: bool| {
            let truths: Vec<_> = parts.iter().map(|part| part.truth(row)).collect();
            match truths.contains(&Some(decisive)) {
                true => Some(decisive),
                false => (!truths.contains(&None)).then_some(!decisive),
            }
        };
        match self {
            Self::And(parts) => join(parts, false),
            Self::Or(parts) => join(parts, true),
            Self::Not(inner) => inner.truth(row).map(|truth| !truth),
            Self::IsNull(field) => Some(row.values(field).is_empty()),
            Self::HasNoVector(name) => Some(row.vector_named(name).is_none()),
            Self::Member(operator, operand) => {
                let (values, operand) = (row.members(), Loose::new(operand));
                (!values.is_empty())
                    .then(|| values.iter().any(|it| it.compares(operator, &operand)))
            }
            Self::Test(field, test) => {
                let values = row.values(field);
                (!values.is_empty()).then(|| values.iter().any(|value| test.passes(field, value)))
            }
        }
    }
}

impl Test {
    fn passes(&self, field: &Field, value: &Scalar) -> bool {
        let against = |operand| value.order(&Scalar::new(field.kind, operand));
        match self {
            Self::Compare("=", operand) => against(operand).is_eq(),
            Self::Compare("!=", operand) => against(operand).is_ne(),
            Self::Compare("<", operand) => against(operand).is_lt(),
            Self::Compare("<=", operand) => against(operand).is_le(),
            Self::Compare(">", operand) => against(operand).is_gt(),
            Self::Compare(">=", operand) => against(operand).is_ge(),
            Self::Compare(other, _) => unreachable!("{other} is no comparison"),
            Self::In(operands) => operands.iter().any(|operand| against(operand).is_eq()),
            Self::Between(low, high) => against(low).is_ge() && against(high).is_le(),
            Self::StartsWith(prefix) => {
                matches!(value, Scalar::String(text) if text.starts_with(prefix))
            }
        }
    }
}
