//! A request to search: the flags of `esker search`, and the body of its route.

use esker_client::{Read, Result, Scan, Search, Vector};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::selection::{ConditionJson, KeysJson, PagingJson, ProjectionJson, SnapshotJson};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchRequest {
    /// The words to look for; a document needs any one of them
    pub text: Option<String>,
    /// The field to look in, if there are several text fields
    pub text_field: Option<String>,
    /// A document needs all of the words
    pub all_terms: bool,
    /// Ranks by nearness to this vector
    pub vector: Option<Vector>,
    /// The name of the vector to search, if there are several
    pub using: Option<String>,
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

impl SearchRequest {
    pub fn scan(&self) -> Result<Scan> {
        let mut search =
            Search::new().all_terms(self.all_terms).exact(self.exact).range(self.keys.range()?);
        search = self.text.iter().fold(search, Search::text);
        search = self.text_field.iter().fold(search, Search::text_field);
        search = match self.vector.clone() {
            Some(Vector::Dense(vector)) => search.vector(vector),
            Some(Vector::Sparse(vector)) => search.sparse_vector(vector),
            None => search,
        };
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
