//! Shows that read cost and memory stay bounded. Each gate has a control: an arm that lacks what
//! the gate is about, and must miss the same limit.

mod collections;
mod memory;
mod merging;
mod read_cost;
mod size;

use anyhow::Result;

use crate::{report::Report, rig::Rig};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Bound {
    /// Reads after 100 flushes with merges, against 10 without
    Chain,
    /// Reads of the past inside the largest set, and of the present over 10 versions a key
    Versions,
    /// The tail of gets during merges
    Merging,
    /// Gets and restarts with 10M keys, against 1M
    Scale,
    /// Memory while 10 times the budget is written, also with flushes stalled
    Memory,
    /// 10,000 collections under a limit of 1,024 descriptors
    Descriptors,
    /// The rate of creating collections when 10,000 exist
    Creates,
    /// Read cost after 2,000 flushes, with every size scaled down 256 times
    ManyFlushes,
    /// The bytes written for each byte of 5M puts
    Amplification,
    /// Gets of hot rows that are compressed, against rows that are not
    HotRows,
    /// Files, reads and memory with 50M small keys
    Large,
    /// Gets with a quarter of the data's size as memory
    Paging,
    /// The write rate over 100 collections, against one
    Spread,
}

impl Bound {
    pub fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::Chain => read_cost::chain,
            Self::Versions => read_cost::versions,
            Self::Merging => merging::tail,
            Self::Scale => read_cost::scale,
            Self::Memory => memory::peak,
            Self::Descriptors => collections::descriptors,
            Self::Creates => collections::creates,
            Self::ManyFlushes => read_cost::many_flushes,
            Self::Amplification => size::amplification,
            Self::HotRows => read_cost::hot_rows,
            Self::Large => size::large,
            Self::Paging => size::paging,
            Self::Spread => collections::spread,
        };
        run(rig, report)
    }
}
