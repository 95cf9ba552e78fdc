//! `esker alias`.

use clap::Subcommand;
use esker_client::{AliasStatus, CollectionId};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Confirmation, Target, parsed},
    output::{Show, text},
};

/// See and choose which physical collection a name points to
///
/// `import --lane replace` points a name at a new collection, and keeps the old one until
/// `esker drop NAME@ID`. Any command can reach it as NAME@ID.
#[derive(Subcommand)]
pub enum Alias {
    /// Show the collection that the name points to, and those that it has left
    Show {
        #[command(flatten)]
        target: Target,
    },
    /// Point the name at another of its collections
    Set {
        #[command(flatten)]
        target: Target,
        /// One that `alias show` lists
        #[arg(value_parser = parsed::<CollectionId>)]
        id: CollectionId,
        #[command(flatten)]
        _confirmation: Confirmation,
    },
    /// Point the name at the collection that it last left
    Undo {
        #[command(flatten)]
        _confirmation: Confirmation,
        #[command(flatten)]
        target: Target,
    },
}

impl Alias {
    pub fn run(self, context: Context) -> Outcome {
        context.output.print(&match self {
            Self::Show { target } => context.collection(&target.name)?.alias()?,
            Self::Set { target, id, .. } => context.collection(&target.name)?.set_alias(id)?,
            Self::Undo { target, .. } => context.collection(&target.name)?.undo_alias()?,
        })
    }
}

impl Show for AliasStatus {
    fn show(&self) -> String {
        let current = self.id.map_or("nothing yet".to_owned(), |id| id.to_string());
        let mut facts = vec![("name", self.name.to_string()), ("points to", current)];
        facts.extend(self.former.iter().rev().map(|id| ("earlier", id.to_string())));
        facts.extend(self.importing.map(|id| ("importing", id.to_string())));
        text::facts(facts)
    }
}
