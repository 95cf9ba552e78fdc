//! Shows that heavy work neither stalls its core nor escapes the memory budget. Beside each piece of
//! work, a client gets a key of another collection on the same core.

mod bed;
mod reads;
mod sets;
mod writes;

use anyhow::Result;

use crate::{report::Report, rig::Rig};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Stall {
    /// Single adds to one set, of up to 100,000 members
    Set,
    /// Strict gets and searches while 375,000 rows with 384 dimensions are written
    Import,
    /// A delete by filter that matches 1M rows
    DeleteWhere,
    /// Documents of 2.2M distinct words, and of as many as are allowed
    Words,
    /// Batches of 100,000 puts and of 100,000 patches
    Batch,
    /// A search of 1,024 terms over 1M documents of three words
    Terms,
    /// A scan past 1M expired rows
    Expired,
    /// A scan past a deleted range of 1M keys
    DeletedRange,
}

impl Stall {
    pub fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::Set => sets::growing,
            Self::Import => writes::import,
            Self::DeleteWhere => writes::delete_where,
            Self::Words => writes::words,
            Self::Batch => writes::large_batches,
            Self::Terms => reads::many_terms,
            Self::Expired => reads::past_expired,
            Self::DeletedRange => reads::past_deleted_range,
        };
        run(rig, report)
    }
}
