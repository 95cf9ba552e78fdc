//! The parts of `esker import`.
//!
//! Every [`Format`] is first read as the JSON text of its records. A [`Shape`] then makes a document
//! of a record, checked against the schema, so that the daemon never refuses a batch for one bad
//! record. The [`Loader`] gathers them in batches, which a lane sends. Change events are first
//! gathered in their source's transactions. A change feed holds batches already, and goes to a
//! [`Replica`].

mod batcher;
mod commits;
mod debezium;
mod decimal;
mod format;
mod lane;
mod loader;
mod names;
mod notes;
mod parquet;
mod progress;
mod proposal;
mod reader;
mod replica;
mod shape;
mod spelling;
mod stored;
mod table;
mod transaction;

use std::path::PathBuf;

use clap::Args;

pub use self::{
    format::Format,
    lane::{Bulk, Chain, Lane, Resumable},
    loader::{Job, Loader},
    notes::Notes,
    progress::Progress,
    proposal::{Proposal, propose},
    reader::Reader,
    replica::Replica,
    shape::Shape,
    stored::Stored,
};

/// How a file is to be read.
#[derive(Args, Clone)]
pub struct Rules {
    /// The field that holds a record's key; several are joined with / [default: id]
    #[arg(long = "key", value_name = "FIELD")]
    pub keys: Vec<String>,

    /// A NumPy array of floats, with one vector for each record, in the same order
    #[arg(long, value_name = "FILE.npy")]
    pub vectors: Option<PathBuf>,

    /// The field that holds a record's vector
    #[arg(long, value_name = "FIELD", conflicts_with = "vectors")]
    pub vector_field: Option<String>,

    /// Leave this member out of the bodies, having taken any key or vector from it; repeats
    #[arg(long = "omit", value_name = "FIELD")]
    pub omitted: Vec<String>,

    /// Apply each record as a JSON merge patch, so that other members, the vector and the expiry stay
    #[arg(long)]
    pub patch: bool,

    /// The encoding of text with no byte order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,

    #[command(flatten)]
    spelling: spelling::Spelling,
    #[command(flatten)]
    table: table::Dialect,
    #[command(flatten)]
    debezium: debezium::Flags,
}

fn encoding(name: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as windows-1252, latin2, shift_jis or utf-16le")
}
