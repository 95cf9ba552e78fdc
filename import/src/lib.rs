//! Files and event streams as batches. [`Import::run`] tells the whole story.
//!
//! Every [`Format`] is first read as the JSON text of its records. A [`Mapping`] then makes a
//! document of a record, checked against the schema, so that the daemon never refuses a batch for one
//! bad record. A loader gathers the documents in batches, which a [`Lane`] sends. Change events are
//! first gathered in their source's transactions. A change feed holds batches already, and is copied.
//!
//! Nothing here prints. Notes and progress go to the caller's [`Reporter`].
//!
//! Modules, lowest first:
//!
//! - `error`: why an import has failed, and how far it had got.
//! - `reporter`: notes and progress, for the caller to show.
//! - `panics`: panics that are reported as errors.
//! - `input`: files and pipes, cut into the texts of their records.
//! - `names`: matches a file's columns with the schema's names.
//! - `decimal`: scaled integers as numbers and times.
//! - `spelling`: times and numbers as people write them.
//! - `format`: the kinds of file.
//! - `options`: how an input is read.
//! - `key`: a record's fields as its key.
//! - `mapping`: a record as a document that fits the schema.
//! - `csv`: CSV and TSV as records.
//! - `parquet`: Parquet as records.
//! - `debezium`: Debezium's events as changes and transactions.
//! - `checkpoint`: how far a resumable import has got.
//! - `reader`: chooses the format, and reads it on a thread of its own.
//! - `proposal`: the collection that would fit a file.
//! - `pipeline`: requests in flight together.
//! - `predecessors`: names the batch that each of a stream's batches follows.
//! - `transaction`: a source's transaction of any size as one commit.
//! - `lane`: the ways in which batches reach the collection.
//! - `batcher`: gathers records in batches.
//! - `repeats`: counts the records that one commit replaces with later ones.
//! - `loader`: takes records to their batches, and deals with bad ones.
//! - `commits`: a change feed as batches.
//! - `replica`: copies those, in order and with no gap.
//! - `run`: one import, from its input to its last commit.
//! - `request`: an import as the JSON of a request.

mod batcher;
mod checkpoint;
mod commits;
mod csv;
mod debezium;
mod decimal;
mod error;
mod format;
mod input;
mod key;
mod lane;
mod loader;
mod mapping;
mod names;
mod options;
mod panics;
mod parquet;
mod pipeline;
mod predecessors;
mod proposal;
mod reader;
mod repeats;
mod replica;
mod reporter;
mod request;
mod run;
mod spelling;
mod transaction;

pub use self::{
    batcher::Batcher,
    error::ImportError,
    format::Format,
    input::{Entry, Input, ReadAhead, Spool, Vectors},
    key::record_key,
    lane::{BulkLane, ChainedLane, Lane, LineError, RecordRange, ResumableLane},
    mapping::Mapping,
    options::{
        CsvOptions, DebeziumOptions, LastTransaction, ParseOptions, Placeholder, parse_delimiter,
        parse_encoding, parse_list, parse_scale,
    },
    panics::catches_panics,
    pipeline::Pipeline,
    predecessors::Predecessors,
    proposal::{Fit, fit, propose},
    reporter::{Progress, Reporter, Silent},
    request::ImportRequest,
    run::{Import, LaneKind},
    spelling::{DateFormat, DecimalMark, Spelling, parse_zone},
    transaction::{DocumentCache, Transaction, Write},
};
