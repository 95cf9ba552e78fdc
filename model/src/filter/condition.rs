//! What a filter stands for in one schema.

use std::ops::Bound;

use crate::{Column, IndexId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// The column has values, and some of them (or else none of them) lie within the `ranges`.
    Within {
        column: Column,
        ranges: Vec<ValueRange>,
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
}

/// Of values in their sortable form.
pub type ValueRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

impl Condition {
    pub fn tests_vectors(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(Self::tests_vectors),
            Self::Within { .. } | Self::HasValue { .. } => false,
            Self::HasVector { .. } => true,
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
            | Self::HasVector { holds, .. } => {
                *holds = !*holds;
            }
        }
    }
}
