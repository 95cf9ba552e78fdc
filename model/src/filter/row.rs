//! Judges a condition on one document, where there is no index to ask.

use std::ops::RangeBounds;

use super::Condition;
use crate::{Column, FieldReader, IndexId, bundle};

/// What one document gives the indexes.
struct Row {
    values: Vec<(IndexId, Vec<u8>)>,
    vectors: Vec<IndexId>,
}

impl Condition {
    /// `vectors` are those that the document [shows](FieldReader::shown).
    pub fn holds_for(&self, reader: &FieldReader, body: &[u8], vectors: Option<&[u8]>) -> bool {
        let mut values = Vec::new();
        reader.read(body, &mut |place, value| {
            values.push((reader.fields()[place].id, value.to_vec()))
        });
        let parts = vectors.into_iter().flat_map(bundle::parts);
        let vectors = parts.filter_map(|part| Some(reader.vector(part.name).ok()?.id)).collect();
        self.holds(&Row { values, vectors })
    }

    fn holds(&self, row: &Row) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(row)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(row)),
            Self::Within { column, ranges, holds } => {
                let is_within = |value| ranges.iter().any(|range| range.contains(value));
                row.of(column).next().is_some() && row.of(column).any(is_within) == *holds
            }
            Self::HasValue { column, holds } => row.of(column).next().is_some() == *holds,
            Self::HasVector { index, holds } => row.vectors.contains(index) == *holds,
        }
    }
}

impl Row {
    fn of(&self, column: &Column) -> impl Iterator<Item = &Vec<u8>> {
        let ours = self.values.iter().filter(|it| it.0 == column.index).map(|it| &it.1);
        ours.filter(|value| value.starts_with(&column.prefix))
    }
}
