//! Searches of a corpus, top 10, with every answer checked against brute force.

mod cores;
mod engine;
mod esker;
mod http;
mod in_process;
mod likeness;
mod own;
mod peers;
mod script;
mod size;
mod tuning;
mod typed;

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

pub(crate) use self::esker::Esker;
use crate::{corpus::Corpus, report::Report, rig::Rig};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Case {
    /// Recall at the default effort: with filters, in the delta, and as of overwritten rows
    Recall,
    /// Vector search, indexing and fresh search beside pgvector, Qdrant Edge, Faiss, LanceDB and Tantivy
    Peers,
    /// Vector search, filters, BM25 and indexing with 1M seeded documents, beside those but pgvector
    Million,
    /// Whether the seeded corpus has the recall curves of the real one
    Likeness,
    /// Phrases and two fields beside Tantivy, and type-ahead with typos beside Meilisearch
    Typed,
    /// The present over 10 versions a key, against one
    Versions,
    /// 10 times the corpus, against the corpus
    Scale,
    /// The disk that the corpus takes: its bodies, and its vectors at each precision
    Disk,
    /// Memory while 10 times the corpus is streamed in and bulk loaded
    Memory,
    /// Searches with a quarter of the data's size as memory, and on a follower with an empty cache
    Cold,
    /// Files, searches and memory with 48 times the corpus
    Large,
    /// What HTTP adds to a search, and gets on the socket with the API on and off
    Http,
    /// Searches a second of one collection on two cores, against one
    Cores,
}

impl Case {
    pub fn run(self, rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::Recall => own::recall,
            Self::Peers => peers::compare,
            Self::Million => peers::million,
            Self::Likeness => likeness::run,
            Self::Typed => typed::compare,
            Self::Versions => own::versions,
            Self::Scale => size::scale,
            Self::Disk => size::disk,
            Self::Memory => size::memory,
            Self::Cold => size::cold,
            Self::Large => size::large,
            Self::Http => http::run,
            Self::Cores => cores::run,
        };
        run(rig, corpus, report)
    }
}

#[derive(clap::Args)]
pub struct CorpusOptions {
    /// A folder with NAME.jsonl[.gz] (id, section, text), queries.jsonl (text), and beside each a
    /// .npy of its vectors [default: a seeded corpus of 60,000 documents]
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
}

impl CorpusOptions {
    /// With the directory that holds a seeded one, for the peers to read.
    pub fn read(&self, rig: &Rig) -> Result<(Corpus, TempDir)> {
        let scratch = rig.scratch()?;
        let [documents, queries] = [60_000, 500].map(|count| rig.shrunk(count) as usize);
        let corpus = match &self.corpus {
            Some(dir) => Corpus::read(dir),
            None => Corpus::seeded(scratch.path(), documents, queries),
        };
        Ok((corpus?, scratch))
    }
}
