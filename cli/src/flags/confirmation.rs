//! Asking before history is destroyed.

use std::io::{self, IsTerminal};

use clap::Args;
use esker_client::Error;
use esker_json::invalid;

use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct Confirmation {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Confirmation {
    /// Asks on a terminal, and elsewhere needs `--yes`. `deed` completes "This will ...".
    pub fn require(&self, deed: &str) -> Outcome {
        if !self.yes && !can_ask() {
            return Err(Failure::usage(format!("this will {deed}; add --yes to go ahead")));
        }
        self.ask_if_attended(deed)
    }

    /// Whether the user has said to go ahead already.
    pub fn is_given(&self) -> bool {
        self.yes
    }

    pub fn ask_if_attended(&self, deed: &str) -> Outcome {
        if self.yes || !can_ask() {
            return Ok(());
        }
        eprint!("This will {deed}. Go ahead? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).map_err(Error::from)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(invalid("not confirmed; nothing was changed").into()),
        }
    }
}

fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}
