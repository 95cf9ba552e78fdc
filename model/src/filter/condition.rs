//! What a filter stands for in one schema.

use std::ops::Bound;

/// Fields are named by their place in the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// The field has values, and some of them (or else none of them) lie within the `ranges`.
    Within {
        field: usize,
        ranges: Vec<ValueRange>,
        holds: bool,
    },
    HasValue {
        field: usize,
        holds: bool,
    },
    HasVector {
        holds: bool,
    },
}

/// Of values in their sortable form.
pub type ValueRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

impl Condition {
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
            | Self::HasVector { holds } => {
                *holds = !*holds;
            }
        }
    }
}
