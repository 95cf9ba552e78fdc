//! `esker branch`.

use clap::Args;
use esker_client::{BranchReport, CollectionName, Moment};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Target, moment, parsed},
    output::{Show, text},
};

/// Make a writable collection that shares another's files, and has its history so far
///
/// It takes almost no time or disk, whatever the size. Either may then be changed, compacted or
/// dropped without harm to the other. Only `esker erase` on the origin reaches both.
#[derive(Args)]
pub struct Branch {
    #[command(flatten)]
    target: Target,
    /// The name of the branch
    #[arg(value_name = "NEW", value_parser = parsed::<CollectionName>)]
    branch: CollectionName,
    /// The snapshot that it starts from [default: the present]
    #[arg(long, value_name = "T", value_parser = moment)]
    at: Option<Moment>,
}

impl Branch {
    pub fn run(self, context: Context) -> Outcome {
        let report =
            context.collection(&self.target.name)?.branch(self.branch.as_str(), self.at)?;
        context.output.print(&report)
    }
}

impl Show for BranchReport {
    fn show(&self) -> String {
        format!("Branched {} from {} at {}", self.name, self.origin, text::moment(self.at))
    }
}
