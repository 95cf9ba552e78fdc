//! A request to search: the flags of `esker search`, and the body of its route.

use esker_client::{Read, Result, Scan, Search, Vector};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    bytes::Key,
    selection::{ConditionJson, KeysJson, Names, PagingJson, ProjectionJson, SnapshotJson},
};
use std::collections::BTreeMap;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchRequest {
    /// The words to look for; a document needs any one of them. Several texts are fused
    pub text: Names,
    /// The fields to look in, each as NAME or NAME^WEIGHT; by default all text fields
    pub text_field: Names,
    /// A document needs all of the words, but for stop words
    pub all_terms: bool,
    /// A document needs this many of the words
    pub min_terms: usize,
    /// Reads "a phrase", +must, -not, prefix* and field:word in the text
    pub syntax: bool,
    /// Takes the last word as a prefix
    pub type_ahead: bool,
    /// Allows one edit in a word from 5 letters, and two from 9
    pub typos: bool,
    /// Ranks by nearness to this vector
    pub vector: Option<Vector>,
    /// Ranks by nearness to the vector that the collection's embedder makes of this text
    pub similar: Option<String>,
    /// The name of the vector to search, if there are several
    pub using: Option<String>,
    /// Further vectors to rank by, each with its name. All rankings are fused
    pub vectors: Vec<VectorJson>,
    /// Weighs a sparse query by the inverse document frequency of each index
    pub idf: bool,
    /// Ranks by likeness to the document of this key: by its vector, or else by its words
    pub like: Option<Key>,
    /// The weight of each ranking in the fusion: text, like, or the name of a vector
    #[serde(alias = "weights")]
    pub weight: BTreeMap<String, f64>,
    /// Leaves out the rows that score less in the end
    pub min_score: Option<f32>,
    /// Leaves out of each of these rankings the rows that score less there
    pub min_scores: BTreeMap<String, f32>,
    /// Lifts scores by a number, as FIELD[:FACTOR], or by recency, as FIELD:HALF_LIFE[@TIME]
    pub boost: Names,
    /// Boosts, sorts, groups and counts only so many of the best rows, across all pages
    pub candidates: Option<usize>,
    /// Gives snippets of these text fields, with the places of the matches
    pub highlight: Names,
    /// Tells how each score came about
    pub explain: bool,
    /// Scores every vector, so that no neighbour is missed
    pub exact: bool,
    /// How hard to look for neighbours, from 1 to 1,000; by default 10
    pub effort: Option<u32>,
    /// The most rows in the page; by default 10
    pub limit: Option<usize>,
    #[serde(flatten)]
    pub keys: KeysJson,
    #[serde(flatten)]
    pub condition: ConditionJson,
    #[serde(flatten)]
    pub paging: PagingJson,
    #[serde(flatten)]
    pub projection: ProjectionJson,
    #[serde(flatten)]
    pub snapshot: SnapshotJson,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VectorJson {
    pub using: String,
    pub vector: Vector,
}

impl SearchRequest {
    pub fn scan(&self) -> Result<Scan> {
        let mut search =
            Search::new().all_terms(self.all_terms).exact(self.exact).range(self.keys.range()?);
        search = search
            .min_terms(self.min_terms)
            .syntax(self.syntax)
            .type_ahead(self.type_ahead)
            .typos(self.typos);
        search = self.text.as_slice().iter().fold(search, Search::text);
        search = self.text_field.as_slice().iter().fold(search, Search::text_field);
        search = match self.vector.clone() {
            Some(Vector::Dense(vector)) => search.vector(vector),
            Some(Vector::Sparse(vector)) => search.sparse_vector(vector),
            None => search,
        };
        search = self
            .vectors
            .iter()
            .fold(search, |search, it| search.named_vector(&it.using, it.vector.clone()));
        search = self
            .like
            .clone()
            .map(Key::into_bytes)
            .transpose()?
            .into_iter()
            .fold(search, Search::like);
        search =
            self.weight.iter().fold(search, |search, (name, &weight)| search.weight(name, weight));
        search = self
            .min_scores
            .iter()
            .fold(search, |search, (name, &score)| search.min_score_in(name, score));
        search = self.min_score.into_iter().fold(search, Search::min_score);
        search = self.boost.as_slice().iter().fold(search, Search::boost);
        search = self.candidates.into_iter().fold(search, Search::candidates);
        search = self
            .highlight
            .as_slice()
            .iter()
            .fold(search, Search::highlight)
            .explain(self.explain)
            .idf(self.idf);
        search = self.similar.iter().fold(search, Search::similar);
        search = self.using.iter().fold(search, Search::using);
        search = self.effort.into_iter().fold(search, Search::effort);
        search = self.limit.into_iter().fold(search, Search::limit);
        search = self.condition.filter().into_iter().fold(search, Search::filter);
        self.paging.apply(search.into())
    }

    pub fn read(&self) -> Read {
        self.projection.apply(self.snapshot.read())
    }
}
