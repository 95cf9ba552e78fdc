//! Changes to a live collection: a new field, and a branch.

mod branch;
mod fields;

use anyhow::Result;

use crate::{report::Report, rig::Rig};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Change {
    /// Adding a field to 1M documents, against reloading them
    AddField,
    /// The tail of puts while a field is added to the same collection
    Tail,
    /// The time and the disk that a branch of 1M documents takes
    Branch,
}

impl Change {
    pub fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::AddField => fields::against_reload,
            Self::Tail => fields::tail,
            Self::Branch => branch::cost,
        };
        run(rig, report)
    }
}
