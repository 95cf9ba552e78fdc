//! Esker beside its peers, at equal durability. They take turns, so that drift hits all alike.

mod busy;
mod crossing;
mod gets;
mod pair;
mod puts;
mod stores;
mod ycsb;

use anyhow::Result;

use crate::{corpus::Corpus, report::Report, rig::Rig, search::Case};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Part {
    /// Durable puts beside Valkey and the disk itself, and the idle daemon
    Puts,
    /// Gets from extent sets beside Valkey, and as of an old snapshot
    Gets,
    /// The tail of gets during a flush, a merge and index building
    Busy,
    /// Vector, text and fresh search beside pgvector, Qdrant Edge, Faiss, LanceDB and Tantivy
    Search,
    /// Recall, and searches as of a snapshot whose rows have all been overwritten
    Recall,
    /// YCSB's workloads A to F beside Valkey
    Ycsb,
    /// Puts and gets beside etcd and RocksDB
    Stores,
    /// Gets of a collection that another core owns
    Crossing,
}

impl Part {
    pub fn run(self, rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
        match self {
            Self::Puts => puts::run(rig, report),
            Self::Gets => gets::run(rig, report),
            Self::Busy => busy::run(rig, corpus, report),
            Self::Search => Case::Peers.run(rig, corpus, report),
            Self::Recall => Case::Recall.run(rig, corpus, report),
            Self::Ycsb => ycsb::run(rig, report),
            Self::Stores => stores::run(rig, report),
            Self::Crossing => crossing::run(rig, report),
        }
    }
}
