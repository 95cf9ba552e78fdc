//! `esker pin`.

use clap::Subcommand;
use esker_client::Moment;
use esker_json::Dropped;

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Target, moment},
    output::{Show, text},
};

/// Name snapshots, and keep them readable past the retention
#[derive(Subcommand)]
pub enum Pin {
    /// Pin a snapshot, which --as-of pin:NAME then reads
    Add {
        #[command(flatten)]
        target: Target,
        /// What to call it
        #[arg(value_name = "NAME")]
        pin: String,
        /// The snapshot [default: the present]
        #[arg(long, value_name = "T", value_parser = moment)]
        at: Option<Moment>,
    },
    /// List a collection's pins
    List {
        #[command(flatten)]
        target: Target,
    },
    /// Remove a pin, so that the retention applies to its snapshot again
    Drop {
        #[command(flatten)]
        target: Target,
        /// The pin's name
        #[arg(value_name = "NAME")]
        pin: String,
    },
}

impl Pin {
    pub fn run(self, context: Context) -> Outcome {
        let output = context.output;
        match self {
            Self::Add { target, pin, at } => {
                output.print(&context.collection(&target.name)?.add_pin(&pin, at)?)
            }
            Self::List { target } => {
                let pins = context.collection(&target.name)?.pins()?;
                output.print_list(&pins, ["NAME", "AT"], |pin| {
                    [pin.name.clone(), text::moment(pin.at)]
                })
            }
            Self::Drop { target, pin } => {
                context.collection(&target.name)?.drop_pin(&pin)?;
                output.print(&Dropped { dropped: pin })
            }
        }
    }
}

impl Show for esker_client::Pin {
    fn show(&self) -> String {
        format!("Pinned {} at {}", self.name, text::moment(self.at))
    }
}
