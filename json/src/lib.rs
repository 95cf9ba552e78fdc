//! The JSON of Esker's requests and replies, defined once for everything that reads or writes it.
//! Its names are a contract: docs/reference/cli.md.
//!
//! A reply that is one of `esker-model`'s types as it stands, such as a status, needs nothing here.
//! Fields that are not serialised hold what a reply was made from, for those who show it otherwise.
//!
//! Modules, lowest first:
//!
//! - `text`: escapes and counts within messages.
//! - `parse`: reading JSON, with errors that name the cause.
//! - `compact`: JSON without its white space.
//! - `members`: objects taken apart and put together, with every digit kept.
//! - `bytes`: keys and bodies, which are any bytes.
//! - `difference`: what differs between two bodies.
//! - `document`: a document to store, and a row of an export read back.
//! - `op`: one operation of a batch.
//! - `analysis`: the terms that a text gives a field.
//! - `batch`: a request to write.
//! - `query`: a line of a file of queries.
//! - `reply`: counts, acknowledgements and errors.
//! - `rows`: rows and pages.
//! - `spelled`: values that are spelled alike in a flag and in JSON.
//! - `selection`: the members that several requests share.
//! - `search`: a request to search.
//! - `export`: the marks that show whether an export is whole.
//! - `history`: a page of a key's history.
//! - `diff`: the keys that differ between two snapshots.
//! - `changes`: the change feed.
//! - `import`: what an import reports.

mod analysis;
mod batch;
mod bytes;
mod changes;
mod compact;
mod diff;
mod difference;
mod document;
mod export;
mod history;
mod import;
mod members;
mod op;
mod parse;
mod query;
mod reply;
mod rows;
mod search;
mod selection;
mod spelled;
mod text;

pub use self::{
    analysis::{AnalysisJson, TokenJson},
    batch::{BatchLine, parse_batch, parse_ops, parse_source},
    bytes::{Body, Key, RangeJson},
    changes::{CommitLayout, CommitWriter, ThroughJson},
    compact::compact,
    diff::{DiffTotalsJson, DifferenceJson, DifferenceKind},
    difference::diff_lines,
    document::{Document, parse_row},
    export::{ExportMark, ExportMarks},
    history::{HistoryJson, RevisionJson},
    import::{ImportSummary, NoteJson, Proposal, SkippedJson},
    members::{Members, find, members, object, rewrite, string, unquote},
    op::op_name,
    parse::{explain, invalid, parse_any_vector, parse_duration, parse_object, parse_vector},
    query::{Query, parse_query},
    reply::{AckJson, CountJson, Dropped, ErrorJson, Forgotten, LineJson, WarningJson},
    rows::{PageJson, RowFormat, RowJson, parse_token},
    search::{SearchRequest, VectorJson},
    selection::{ConditionJson, KeysJson, Names, PagingJson, ProjectionJson, SnapshotJson},
    spelled::{
        ConsistencyJson, DurationJson, MomentJson, SizeJson, parse_consistency, parse_moment,
    },
    text::{plural, printable, printable_lines},
};
