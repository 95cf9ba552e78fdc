//! A service that turns text into vectors.

use std::{path::PathBuf, time::Duration};

use esker_model::Result;
use serde::{Deserialize, Serialize};

use crate::units::{duration, optional_size};

/// OpenAI's limit.
const MAX_BATCH_SIZE: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Embedder {
    pub url: String,
    pub model: String,
    pub key_file: Option<PathBuf>,
    pub batch_size: usize,
    pub concurrency: usize,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "optional_size")]
    pub max_text_bytes: Option<u64>,
    pub document_prefix: String,
    pub query_prefix: String,
    pub send_dimensions: bool,
}

impl Default for Embedder {
    fn default() -> Self {
        Self {
            url: String::new(),
            model: String::new(),
            key_file: None,
            batch_size: 32,
            concurrency: 4,
            timeout: Duration::from_mins(1),
            max_text_bytes: None,
            document_prefix: String::new(),
            query_prefix: String::new(),
            send_dimensions: false,
        }
    }
}

impl Embedder {
    pub(crate) fn validate(&self, name: &str) -> Result<()> {
        esker_model::check_embedder_name(name)?;
        let rules = [
            (!self.url.is_empty(), "url must be set"),
            (!self.model.is_empty(), "model must be set"),
            (
                (1..=MAX_BATCH_SIZE).contains(&self.batch_size),
                "batch_size must be between 1 and 2048",
            ),
            ((1..=256).contains(&self.concurrency), "concurrency must be between 1 and 256"),
            (self.timeout > Duration::ZERO, "timeout must be above zero"),
            (self.max_text_bytes.is_none_or(|it| it >= 16), "max_text_bytes must be at least 16"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => {
                Err(esker_model::ErrorCode::InvalidArgument
                    .with(format!("embedders.{name}.{rule}")))
            }
            None => Ok(()),
        }
    }
}
