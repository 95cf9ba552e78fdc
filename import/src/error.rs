//! Why an import has failed, and how far it had got.

use esker_client::Error;
use esker_json::ImportSummary;

#[derive(Debug)]
pub struct ImportError {
    pub error: Error,
    /// If it has stopped at a record, what it had achieved by then.
    pub summary: Option<Box<ImportSummary>>,
}

impl ImportError {
    pub(crate) fn at_line(line: u64, error: Error, summary: ImportSummary) -> Self {
        Self { error, summary: Some(Box::new(ImportSummary { line: Some(line), ..summary })) }
    }
}

impl From<Error> for ImportError {
    fn from(error: Error) -> Self {
        Self { error, summary: None }
    }
}
