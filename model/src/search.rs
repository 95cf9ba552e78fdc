//! What a search ranks by, what is done with its rows, and what it tells of them.

use std::{collections::BTreeMap, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Error, Result, SparseVector, schema::invalid};

/// What a sort calls the score.
pub const SCORE_NAME: &str = "_score";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextQuery {
    pub text: String,
    /// Each is `NAME` or `NAME^WEIGHT`. With none, all text fields are searched.
    pub fields: Vec<String>,
    /// Whether a row needs every term but the stop words, rather than any.
    pub all_terms: bool,
    pub matching: Matching,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Matching {
    /// Whether quotes, `+`, `-`, `*` and `FIELD:` mean something.
    pub syntax: bool,
    /// Whether the last word is a prefix.
    pub type_ahead: bool,
    pub typos: bool,
    /// How many of the words a row needs, or all if there are fewer.
    pub min_terms: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VectorQuery {
    pub vector: Vec<f32>,
    /// In the place of `vector`, for a sparse one.
    pub sparse: Option<SparseVector>,
    /// In the place of either, a text that the daemon is to embed.
    pub similar: Option<String>,
    /// The name of the vector to search. It may be left out if the collection has the unnamed one, or
    /// only one.
    pub using: Option<String>,
    /// Scores every row, so that no neighbour is missed.
    pub exact: bool,
    /// How hard an approximate search looks. `None` is [`DEFAULT_EFFORT`](Self::DEFAULT_EFFORT).
    pub effort: Option<u32>,
    /// Multiplies each value of a sparse query by the inverse document frequency of its index.
    pub idf: bool,
}

impl VectorQuery {
    pub const DEFAULT_EFFORT: u32 = 10;
}

/// Spelled `FIELD[:desc]`. In the place of a field it may have `_score`, which is always best first,
/// `_key`, or `distance(FIELD, LAT, LON)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sort {
    pub field: String,
    pub descending: bool,
}

impl FromStr for Sort {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (field, descending) = match text.rsplit_once(':') {
            Some((field, way)) if way.eq_ignore_ascii_case("desc") => (field, true),
            Some((SCORE_NAME, _)) => {
                return Err(invalid("a sort by _score always puts the best first"));
            }
            Some((field, way)) if way.eq_ignore_ascii_case("asc") => (field, false),
            _ => (text, false),
        };
        Ok(Self { field: field.to_owned(), descending })
    }
}

/// A ranking is named `text`, `like`, or as its vector is. A second of one name is `text.2`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchOptions {
    pub like: Option<Like>,
    /// Of rankings in a fusion. The default is 1.
    pub weights: BTreeMap<String, f64>,
    /// What a row must score in a ranking to be in it.
    pub min_scores: BTreeMap<String, f32>,
    /// What it must score in the end.
    pub min_score: Option<f32>,
    /// Each is `FIELD[:FACTOR]` for a number, or `FIELD:HALF_LIFE[@TIME]` for a time.
    pub boosts: Vec<String>,
    /// Only so many of the best rows are boosted, sorted, grouped and counted.
    pub candidates: Option<usize>,
    /// The limit and the offset then count groups.
    pub group_by: Option<String>,
    pub group_size: Option<usize>,
    pub offset: usize,
    pub total: bool,
    pub stats: Vec<String>,
    pub highlights: Vec<String>,
    pub explain: bool,
}

/// Ranks by likeness to a document, which is itself left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Like {
    pub key: Vec<u8>,
    /// The vector to compare. With neither this nor `fields`, it is the one that a search would take,
    /// and the words of all text fields if the document has none.
    pub using: Option<String>,
    pub fields: Vec<String>,
    /// These three are as in a [`VectorQuery`].
    pub exact: bool,
    pub effort: Option<u32>,
    pub idf: bool,
}

/// For each field that was asked for: its commonest values first, or its buckets in their order.
pub type Facets = BTreeMap<String, Vec<FacetCount>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FacetCount {
    /// Of a range, its spelling. Of a bucket of a histogram, its start.
    pub value: Value,
    /// How many matching rows have the value.
    pub count: u64,
}

impl FacetCount {
    pub fn new(value: Value, count: u64) -> Self {
        Self { value, count }
    }
}

/// What a page tells of all the rows that match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_groups: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stats: BTreeMap<String, Stats>,
}

/// Each row counts each of its distinct values once. With none, all but the count are null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub count: u64,
    pub min: Value,
    pub max: Value,
    /// Times have none.
    pub sum: Value,
    pub mean: Value,
}

/// What a search tells of one row beside its score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    /// If the score is fused or boosted, the row's own in each ranking that has it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, f32>,
    /// Null for a row with no value.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    #[schemars(with = "Option<Value>")]
    pub group: Option<Value>,
    /// In metres, if the rows are sorted by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distance: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub highlights: BTreeMap<String, Vec<Snippet>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explain: Option<Explanation>,
}

fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Snippet {
    pub text: String,
    /// Where each match starts and ends, in characters of the snippet.
    pub matches: Vec<[usize; 2]>,
}

/// The score is the sum of the shares, with each boost applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub rankings: Vec<RankingShare>,
    /// By field.
    pub boosts: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RankingShare {
    pub name: String,
    pub score: f32,
    /// In a fusion, from 1.
    pub rank: Option<usize>,
    pub share: f64,
    /// Of a text. Their scores add up to its own.
    pub terms: Vec<TermShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TermShare {
    /// As the query has it.
    pub term: String,
    pub score: f64,
    /// False if the row has it only with a typo, or as the start of a word.
    pub exact: bool,
    /// In the row, with the weights of the fields.
    pub frequency: f64,
    /// How many documents have it.
    pub documents: u64,
    /// The row's length against the mean.
    pub relative_length: f64,
}
