//! The terms that a text gives a field.

use esker_client::{CollectionStatus, Result};
use esker_model::{FieldReader, Schema, analysis::Analyzer, limits};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct AnalysisJson {
    /// As the index has them, in order
    pub terms: Vec<String>,
    pub tokens: Vec<TokenJson>,
}

/// `start` and `end` count characters of the text.
#[derive(Serialize, JsonSchema)]
pub struct TokenJson {
    pub term: String,
    pub position: u32,
    pub start: usize,
    pub end: usize,
}

impl AnalysisJson {
    pub fn new(status: &CollectionStatus, field: &str, text: &str) -> Result<Self> {
        limits::check("bytes in a text to analyse", text.len(), limits::MAX_FILTER_BYTES)?;
        let analyzer = Analyzer::new(FieldReader::new(Schema::from(status)).text_field(field)?);
        let (starts, mut tokens) = (Vec::from_iter(text.char_indices().map(|it| it.0)), Vec::new());
        analyzer.for_each_word(text, |word| {
            let [start, end] = [word.span.start, word.span.end]
                .map(|byte| starts.partition_point(|&it| it < byte));
            let token = |term: &str| TokenJson {
                term: term.to_owned(),
                position: word.position,
                start,
                end,
            };
            tokens.extend(analyzer.terms(word.text).all().map(token));
        });
        Ok(Self { terms: tokens.iter().map(|it| it.term.clone()).collect(), tokens })
    }
}
