//! The vectors of a row, by name.

use std::collections::BTreeMap;

use esker_model::{
    SparseVector,
    bundle::{self, Form, Part},
};

use super::{Blob, Row, Scores};

impl Row {
    /// The bytes of its numbers.
    pub fn vector_named(&self, name: &str) -> Option<Vec<u8>> {
        Some(by_name(&self.vector).remove(name)?.bytes.into_owned())
    }

    pub fn drop_vector(&mut self, name: &str) {
        self.vector = packed(by_name(&self.vector).into_values().filter(|it| it.name != name));
    }
}

/// What a patch with the vectors `given` leaves.
pub fn patched(old: &Option<Blob>, given: &Option<Blob>) -> Option<Blob> {
    let mut all = by_name(old);
    all.extend(by_name(given));
    packed(all.into_values().filter(|it| it.form != Form::Removed))
}

pub fn packed<'a>(parts: impl IntoIterator<Item = Part<'a>>) -> Option<Blob> {
    bundle::pack(parts).map(|bytes| Blob(bytes.into()))
}

/// For the rows that share an index with the query.
pub fn dot_products(visible: &[Row], name: &str, query: &SparseVector) -> Scores {
    let weights = BTreeMap::from_iter(query.indices.iter().zip(&query.values));
    let score = |row: &Row| {
        let SparseVector { indices, values } = SparseVector::from_bytes(&row.vector_named(name)?);
        let product = |(index, value)| Some(f64::from(**weights.get(&index)?) * f64::from(value));
        let sum = indices.into_iter().zip(values).filter_map(product).reduce(|a, b| a + b);
        Some((row.key.clone(), sum?))
    };
    visible.iter().filter_map(score).collect()
}

fn by_name(vectors: &Option<Blob>) -> BTreeMap<&str, Part<'_>> {
    vectors.iter().flat_map(|it| bundle::parts(&it.0)).map(|part| (part.name, part)).collect()
}
