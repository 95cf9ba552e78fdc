//! The ways of writing much at once: bulk loads, and range deletes.

mod lanes;
mod range_delete;

use anyhow::Result;

use crate::{report::Report, rig::Rig};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Way {
    /// A bulk load, against a stream of the same batches
    Lanes,
    /// The tail of puts during a bulk load into the same collection
    Tail,
    /// A range delete of 1M keys, against one put
    RangeDelete,
}

impl Way {
    pub fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::Lanes => lanes::rates,
            Self::Tail => lanes::tail,
            Self::RangeDelete => range_delete::cost,
        };
        run(rig, report)
    }
}
