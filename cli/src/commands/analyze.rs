//! `esker analyze`.

use clap::Args;
use esker_json::{AnalysisJson, TokenJson};

use crate::{
    context::Context,
    failure::Outcome,
    flags::Target,
    output::{Show, text},
};

/// Show the terms that a text gives a field
#[derive(Args)]
pub struct Analyze {
    #[command(flatten)]
    target: Target,
    /// A text field
    field: String,
    /// As a document or a query might have it
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Analyze {
    pub fn run(self, context: Context) -> Outcome {
        let status = context.collection(&self.target.name)?.status()?;
        context.output.print(&AnalysisJson::new(&status, &self.field, &self.text)?)
    }
}

impl Show for AnalysisJson {
    fn show(&self) -> String {
        let cells = |it: &TokenJson| {
            [
                text::printable(it.term.as_bytes()),
                it.position.to_string(),
                format!("{}..{}", it.start, it.end),
            ]
        };
        text::table(["TERM", "POSITION", "CHARACTERS"], self.tokens.iter().map(cells))
    }
}
