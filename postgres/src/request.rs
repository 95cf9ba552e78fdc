//! What the user asks of a sync, and what it says while it goes on.

use std::path::PathBuf;

use esker_client::{CollectionName, Field, Options, Timestamp};
use esker_model::{Lsn, NamedEmbedding, NamedVector};
use serde::Serialize;

use crate::wire::Stop;

/// Whatever is left out stays as the collections' last sync had it.
pub struct Request {
    /// Of the daemon.
    pub options: Options,
    /// A URL or a list of parameters, as libpq takes them.
    pub from: Option<String>,
    pub parts: Vec<Part>,
    /// Whether it ends when it has all that was committed before it began.
    pub once: bool,
    /// Whether it begins by comparing each collection with its table, and committing the difference.
    pub resync: bool,
    /// The file that takes the rows that cannot be stored.
    pub skip_bad: Option<PathBuf>,
    pub stop: Stop,
}

/// One collection, and its table.
#[derive(Clone)]
pub struct Part {
    pub collection: CollectionName,
    pub table: Option<String>,
    /// `*` alone stands for all.
    pub columns: Option<Vec<String>>,
    pub condition: Option<String>,
    pub fields: Vec<Field>,
    pub vectors: Vec<NamedVector>,
    pub embeddings: Vec<NamedEmbedding>,
    /// The column that fills the unnamed vector.
    pub vector_field: Option<String>,
}

impl Part {
    pub fn new(collection: CollectionName) -> Self {
        Self {
            collection,
            table: None,
            columns: None,
            condition: None,
            fields: Vec::new(),
            vectors: Vec::new(),
            embeddings: Vec::new(),
            vector_field: None,
        }
    }
}

/// What one run has done for a collection.
#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub table: String,
    /// The rows that it has read from snapshots, and the documents that it wrote or deleted for them.
    pub rows: u64,
    pub changed: u64,
    pub transactions: u64,
    pub skipped: u64,
    pub lsn: Lsn,
    /// The first snapshot that shows all of it.
    pub commit_ts: Timestamp,
}

pub enum Stage<'a> {
    /// A snapshot waits for the transactions that were writing when it began.
    Waiting,
    Reading {
        table: &'a str,
        rows: u64,
        estimate: u64,
    },
    Indexing,
    Following {
        lsn: Lsn,
        transactions: u64,
    },
}

pub trait Reporter {
    /// Something that the user should know, and that does not stop the sync.
    fn note(&self, note: String);

    fn stage(&self, stage: Stage<'_>);
}
