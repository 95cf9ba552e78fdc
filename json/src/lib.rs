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
//! - `reads`: the other requests to read documents.
//! - `declaration`: requests to create and to alter a collection.
//! - `past`: requests about the past, and those that take it back.
//! - `writes`: what a write takes beside its operations.
//! - `export`: the marks that show whether an export is whole.
//! - `history`: a page of a key's history, or of a collection's log.
//! - `diff`: the keys that differ between two snapshots.
//! - `changes`: the change feed.
//! - `import`: what an import reports.

mod analysis;
mod batch;
mod bytes;
mod changes;
mod compact;
mod declaration;
mod diff;
mod difference;
mod document;
mod export;
mod history;
mod import;
mod members;
mod op;
mod parse;
mod past;
mod query;
mod reads;
mod reply;
mod rows;
mod search;
mod selection;
mod spelled;
mod text;
mod writes;

pub use self::{
    analysis::{AnalysisJson, TokenJson},
    batch::{BatchLine, SourceJson, batch_schema, parse_batch, parse_ops, parse_source},
    bytes::{Body, Key, RangeJson},
    changes::{CommitJson, CommitLayout, CommitWriter, ThroughJson},
    compact::compact,
    declaration::{AlterRequest, CreateRequest, embeddings},
    diff::{DiffTotalsJson, DifferenceJson, DifferenceKind},
    difference::diff_lines,
    document::{Document, parse_row},
    export::{ExportMark, ExportMarks},
    history::{HistoryJson, LogJson, RevisionJson},
    import::{ImportSummary, NoteJson, Proposal, SkippedJson},
    members::{Members, find, members, object, parse_request, rewrite, string, unquote},
    op::{keyed_op_schema, op_name, parse_keyed_op},
    parse::{
        explain, invalid, parse, parse_any_vector, parse_duration, parse_object, parse_vector,
    },
    past::{
        ChangesRequest, DiffRequest, EraseRequest, LogRequest, PeriodJson, RevertRequest,
        RevisionsJson,
    },
    query::{Query, parse_query},
    reads::{ExportFormat, ExportRequest, GetRequest, LookupJson, RowsRequest, ScanRequest},
    reply::{AckJson, CountJson, Dropped, ErrorJson, Forgotten, LineJson, WarningJson},
    rows::{PageJson, RowFormat, RowJson, parse_token},
    search::{SearchRequest, VectorJson},
    selection::{ConditionJson, KeysJson, Names, PagingJson, ProjectionJson, SnapshotJson},
    spelled::{
        ConsistencyJson, DurationJson, MomentJson, SizeJson, parse_consistency, parse_moment,
    },
    text::{plural, printable, printable_lines},
    writes::{DeleteRequest, ProvenanceJson, WaitJson},
};
