//! What a search ranks by, and what a page can be ordered and summed up by.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SparseVector;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextQuery {
    pub text: String,
    /// May be left out if the collection has one text field.
    pub field: Option<String>,
    /// Whether a row needs every term, rather than any.
    pub all_terms: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VectorQuery {
    pub vector: Vec<f32>,
    /// In the place of `vector`, for a sparse one.
    pub sparse: Option<SparseVector>,
    /// The name of the vector to search. It may be left out if the collection has the unnamed one, or
    /// only one.
    pub using: Option<String>,
    /// Scores every row, so that no neighbour is missed.
    pub exact: bool,
    /// How hard an approximate search looks. `None` is [`DEFAULT_EFFORT`](Self::DEFAULT_EFFORT).
    pub effort: Option<u32>,
}

impl VectorQuery {
    pub const DEFAULT_EFFORT: u32 = 10;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sort {
    pub field: String,
    pub descending: bool,
}

/// For each field that was asked for, its commonest values first.
pub type Facets = BTreeMap<String, Vec<FacetCount>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FacetCount {
    pub value: serde_json::Value,
    /// How many matching rows have the value.
    pub count: u64,
}

impl FacetCount {
    pub fn new(value: serde_json::Value, count: u64) -> Self {
        Self { value, count }
    }
}
