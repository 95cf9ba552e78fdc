//! Requests to read documents, other than a search.

use esker_client::{Read, Result, Scan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    bytes::Key,
    rows::RowJson,
    selection::{ConditionJson, KeysJson, PagingJson, ProjectionJson, SnapshotJson},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetRequest {
    /// Up to 10,000, which are read at one snapshot
    pub keys: Vec<Key>,
    #[serde(flatten)]
    pub projection: ProjectionJson,
    #[serde(flatten)]
    pub snapshot: SnapshotJson,
}

#[derive(Serialize, JsonSchema)]
pub struct LookupJson<'a> {
    pub snapshot: esker_client::Timestamp,
    /// One for each key, in the order asked; null if there is no such document
    pub rows: Vec<Option<RowJson<'a>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScanRequest {
    /// Goes from the highest key down
    pub reverse: bool,
    /// The most rows in the page, up to 10,000; by default 100. A page also ends at about 4 MiB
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

impl ScanRequest {
    pub fn scan(&self) -> Result<Scan> {
        let scan = selected(&self.keys, &self.condition)?.reverse(self.reverse);
        self.paging.apply(self.limit.into_iter().fold(scan, Scan::limit))
    }

    pub fn read(&self) -> Read {
        self.projection.apply(self.snapshot.read())
    }
}

/// Of a count.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowsRequest {
    #[serde(flatten)]
    pub keys: KeysJson,
    #[serde(flatten)]
    pub condition: ConditionJson,
    #[serde(flatten)]
    pub snapshot: SnapshotJson,
}

impl RowsRequest {
    pub fn scan(&self) -> Result<Scan> {
        selected(&self.keys, &self.condition)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    #[serde(default)]
    pub format: ExportFormat,
    /// In CSV, puts no apostrophe before text that a spreadsheet would run as a formula
    #[serde(default)]
    pub verbatim: bool,
    #[serde(flatten)]
    pub keys: KeysJson,
    #[serde(flatten)]
    pub condition: ConditionJson,
    #[serde(flatten)]
    pub snapshot: SnapshotJson,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    #[default]
    Jsonl,
    Csv,
    Parquet,
}

impl ExportRequest {
    pub fn scan(&self) -> Result<Scan> {
        selected(&self.keys, &self.condition)
    }
}

fn selected(keys: &KeysJson, condition: &ConditionJson) -> Result<Scan> {
    Ok(condition.filter().into_iter().fold(Scan::range(keys.range()?), Scan::filter))
}
