//! What a filter stands for in one schema.

use std::ops::Bound;

use super::pattern::Pattern;
use crate::{
    Column, FieldReader, IndexId,
    geo::{Area, Point},
};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// The column has values, and some of them (or else none of them) lie within the `ranges` and
    /// pass the `test`. The values of a text are its terms.
    Within {
        column: Column,
        ranges: Vec<ValueRange>,
        test: Option<Test>,
        holds: bool,
    },
    HasValue {
        column: Column,
        holds: bool,
    },
    HasVector {
        index: IndexId,
        holds: bool,
    },
    Key {
        ranges: Vec<ValueRange>,
        test: Option<Test>,
        holds: bool,
    },
    /// Some element (or else none) of a list meets a condition. Only a body can tell.
    Element {
        element: Arc<Element>,
        holds: bool,
    },
}

/// What a value must pass, where its place in the order does not tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Like(Pattern),
    Inside(Area),
}

#[derive(Debug)]
pub struct Element {
    pub(super) path: String,
    /// For a body that has one element alone at the path.
    pub(super) condition: Condition,
    pub(super) reader: FieldReader,
    /// What the indexes can tell. It holds for at least the rows that have such an element.
    pub candidates: Condition,
}

impl PartialEq for Element {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, &self.condition) == (&other.path, &other.condition)
    }
}

impl Test {
    /// `form` must be whole.
    pub fn passes(&self, column: &Column, form: &[u8]) -> bool {
        match self {
            Self::Like(pattern) => column.string(form).is_some_and(|text| pattern.matches(text)),
            Self::Inside(area) => area.contains(Point::decode(form)),
        }
    }

    pub fn passes_key(&self, key: &[u8]) -> bool {
        matches!(self, Self::Like(pattern) if pattern.matches(&String::from_utf8_lossy(key)))
    }
}

/// Of values in their sortable form.
pub type ValueRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

impl Condition {
    pub fn tests_vectors(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::tests_vectors),
            other => matches!(other, Self::HasVector { .. }),
        }
    }

    /// Whether it asks about this column and no other.
    pub fn is_about(&self, wanted: &Column) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().all(|part| part.is_about(wanted)),
            Self::Within { column, .. } | Self::HasValue { column, .. } => {
                column == wanted || wanted.objects().as_ref() == Some(column)
            }
            _ => false,
        }
    }

    /// The conditions that must all hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// What holds for a whole list, if this holds for one of its elements. A denial may not.
    pub(super) fn loosened(&self) -> Self {
        match self {
            Self::All(parts) => Self::All(parts.iter().map(Self::loosened).collect()),
            Self::Any(parts) => Self::Any(parts.iter().map(Self::loosened).collect()),
            Self::Within { holds: true, .. } | Self::HasValue { holds: true, .. } => self.clone(),
            Self::Element { element, holds: true } => element.candidates.clone(),
            _ => Self::All(Vec::new()),
        }
    }

    pub fn negate(&mut self) {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                let mut parts = std::mem::take(parts);
                parts.iter_mut().for_each(Self::negate);
                *self =
                    if matches!(self, Self::All(_)) { Self::Any(parts) } else { Self::All(parts) };
            }
            Self::Within { holds, .. }
            | Self::HasValue { holds, .. }
            | Self::HasVector { holds, .. }
            | Self::Key { holds, .. }
            | Self::Element { holds, .. } => {
                *holds = !*holds;
            }
        }
    }
}
