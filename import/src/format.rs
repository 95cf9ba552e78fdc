//! The kinds of file.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// One JSON object a line.
    Jsonl,
    /// An array of objects, or objects one after another, laid out in any way.
    Json,
    /// A table with a header, separated by commas, semicolons, tabs or bars.
    #[serde(alias = "tsv")]
    Csv,
    /// Apache Parquet.
    Parquet,
    /// What `esker export` prints.
    Rows,
    /// One Debezium change event a line.
    Debezium,
    /// What `esker changes` prints.
    Changes,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_lowercase();
        match name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.') {
            Some((_, "json")) => Self::Json,
            Some((_, "csv" | "tsv" | "tab")) => Self::Csv,
            Some((_, "parquet" | "parq" | "pq")) => Self::Parquet,
            _ => Self::Jsonl,
        }
    }

    pub fn of_media_type(header: &str) -> Self {
        match &*header.split(';').next().unwrap_or_default().trim().to_lowercase() {
            "application/json" => Self::Json,
            "text/csv" | "text/tab-separated-values" => Self::Csv,
            "application/vnd.apache.parquet" => Self::Parquet,
            _ => Self::Jsonl,
        }
    }

    /// What the number of a record counts.
    pub fn unit(self) -> &'static str {
        if self == Self::Parquet { "row" } else { "line" }
    }
}
