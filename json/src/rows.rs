//! Rows and pages as replies hold them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use esker_client::{
    CollectionStatus, Crdt, Details, ErrorCode, Facets, Page, Result, Row, Summary, Timestamp,
};
use esker_model::Vector;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

use crate::bytes::{Body, Key};

/// What a collection's schema decides about the JSON of its rows.
#[derive(Clone, Copy, Default)]
pub struct RowFormat {
    pub has_fields: bool,
}

impl RowFormat {
    pub fn of(status: &CollectionStatus) -> Self {
        Self { has_fields: status.dynamic || !status.fields.is_empty() }
    }

    #[inline]
    pub fn body(self, body: &[u8]) -> Body<'_> {
        if self.has_fields { Body::value_of(body) } else { Body::of(body) }
    }

    #[inline]
    pub fn row(self, row: &Row) -> RowJson<'_> {
        RowJson {
            key: Key::of(&row.key),
            commit_ts: row.commit_ts,
            score: row.score,
            body: self.body(&row.body),
            details: row.details.as_deref(),
            vector: row.vector.as_deref(),
            vectors: &row.vectors,
            state: row.state.as_ref(),
            expires_at: row.expires_at,
            snapshot: None,
            row,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct RowJson<'a> {
    pub key: Key,
    pub commit_ts: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    #[serde(flatten)]
    pub body: Body<'a>,
    #[serde(flatten)]
    pub details: Option<&'a Details>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<&'a [f32]>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vectors: &'a BTreeMap<String, Vector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'a Crdt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Timestamp>,
    #[serde(skip)]
    pub row: &'a Row,
}

impl RowJson<'_> {
    pub fn at(self, snapshot: Timestamp) -> Self {
        Self { snapshot: Some(snapshot), ..self }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct PageJson<'a> {
    pub snapshot: Timestamp,
    pub rows: Vec<RowJson<'a>>,
    #[serde(skip_serializing_if = "Facets::is_empty")]
    pub facets: &'a Facets,
    #[serde(flatten)]
    pub summary: &'a Summary,
    pub continuation: Option<String>,
    #[serde(skip)]
    pub format: RowFormat,
}

impl<'a> PageJson<'a> {
    pub fn new(page: &'a Page) -> Self {
        let format = RowFormat { has_fields: page.has_fields };
        Self {
            snapshot: page.snapshot,
            rows: page.rows.iter().map(|row| format.row(row)).collect(),
            facets: &page.facets,
            summary: &page.summary,
            continuation: page.continuation.as_deref().map(spell_token),
            format,
        }
    }

    /// A search gives every row a score, also when it has nothing to rank by.
    pub fn scored(mut self) -> Self {
        self.rows.iter_mut().for_each(|row| _ = row.score.get_or_insert(0.0));
        self
    }
}

pub fn spell_token(token: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(token)
}

pub fn parse_token(text: &str) -> Result<Vec<u8>> {
    let damaged = |_| ErrorCode::InvalidToken.with("that is not a token that a page gave");
    BASE64_URL_SAFE_NO_PAD.decode(text).map_err(damaged)
}
