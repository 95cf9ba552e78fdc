//! Esker's vocabulary: timestamps, versions, keys, mutations, limits and errors.
//!
//! Modules, lowest first:
//!
//! - `error`: every error code.
//! - `limits`: the limits on input.
//! - `time`: timestamps.
//! - `name`: the names of collections and pins.
//! - `range`: ranges of keys.
//! - `version`: one state of one key, and whether a snapshot shows it.
//! - `envelope`: the header and checksum of small metadata files.
//! - `file_bytes`: the memory of a mapped file.
//! - `pages`: whether mapped pages are in memory.
//! - `interrupt`: stops work that nobody waits for.
//! - `crew`: splits a heavy read among idle cores.
//! - `pace`: short turns for long work at low priority.
//! - `embedding`: a vector that the daemon computes from a document's text.
//! - `schema`: the fields and the vector that a collection declares.
//! - `spelling`: one spelling of a value for flags, messages and JSON.
//! - `calendar`: the dates and times of `time` fields.
//! - `span`: lengths of time in settings.
//! - `value`: the values of fields, as bytes that sort.
//! - `geo`: points on the earth, and areas.
//! - `analysis`: turns text into terms.
//! - `synonyms`: what else a query's terms stand for.
//! - `vector`: vectors as bytes, and the precisions that store them.
//! - `bundle`: the vectors of one document, by name.
//! - `column`: what filters, sorts and facets read, and the ids of indexes.
//! - `member`: reads the members of a body that no field declares.
//! - `walk`: reads the declared fields out of a body.
//! - `document`: checks documents against a schema, and says what its indexes are.
//! - `patch`: JSON merge patch.
//! - `select`: cuts a body down to some of its members.
//! - `filter`: parses filters, and evaluates them on one document.
//! - `search`: what a search ranks, sorts and sums up by.
//! - `clauses`: the sorts, facets and boosts of a search, in one schema.
//! - `read`: what a read asks for.
//! - `mutation`: the operations of a batch.
//! - `attribution`: who made a commit, and why.
//! - `provenance`: where a batch comes from.
//! - `crdt`: counters and sets that several authors change.
//! - `note`: what a version holds beside its document.
//! - `changes`: the change feed, and differences between snapshots.
//! - `history`: the history of one key.
//! - `view`: the definitions and reports of views.
//! - `store_url`: where a shared store is.
//! - `store`: the reports of stores and backups.
//! - `merging`: the settings of merges that a collection may have for itself.
//! - `sync`: the PostgreSQL table that a collection follows.
//! - `admin`: the settings and reports of collections.
//! - `alteration`: changes to the schema of a live collection.
//! - `undo`: the list of commits, reverts, branches and erasures.
//! - `inheritance`: what an import takes from the collection that it replaces.
//! - `report`: the figures behind `/metrics` and `esker top`.

mod admin;
mod alteration;
pub mod analysis;
mod attribution;
pub mod bundle;
mod calendar;
mod changes;
mod clauses;
mod column;
mod crdt;
pub mod crew;
mod document;
mod embedding;
pub mod envelope;
mod error;
mod file_bytes;
mod filter;
pub mod geo;
mod history;
mod inheritance;
pub mod interrupt;
pub mod limits;
mod member;
mod merging;
mod mutation;
mod name;
mod note;
pub mod pace;
mod pages;
mod patch;
mod provenance;
mod range;
mod read;
mod report;
mod schema;
mod search;
mod select;
mod span;
mod spelling;
mod store;
mod store_url;
mod sync;
mod synonyms;
mod time;
mod undo;
mod value;
pub mod vector;
mod version;
mod view;
mod walk;

pub use admin::{
    AliasStatus, Clock, CollectionInfo, CollectionOptions, CollectionStatus, DaemonStatus,
    HeldSnapshot, HorizonHolder, LoadStatus, Pin, Retention, SchemaProgress, SchemaStage,
    SetStatus, UpgradeProgress, WriteTotals,
};
pub use attribution::{Attribution, AttributionRef};
pub use bundle::{SparseVector, Vector};
pub use calendar::{Period, Time};
pub use changes::{Change, ChangePage, ChangeQuery, Commit, DiffPage, DiffQuery, Difference};
pub use clauses::{Boost, Buckets, Facet, SortKey};
pub use column::{Column, IndexId};
pub use crdt::{Birth, Crdt, CrdtOp, IndexedSet, Life, ObservedSet};
pub use document::{FieldIndex, FieldReader, VectorIndex};
pub use embedding::{Embedding, Embeddings, FillProgress, PatchedText, check_embedder_name};
pub use error::{Error, ErrorCode, Result};
pub use file_bytes::FileBytes;
pub use filter::{Condition, Element, Filter, KEY_NAME, Test, ValueRange, is_within};
pub use history::{
    HistoryMode, HistoryPage, HistoryQuery, HistorySource, HistoryWindow, Revision, RevisionKind,
};
pub use merging::{Override, check_merge_settings};
pub use mutation::{Action, Expiry, Op, chunk_checksum};
pub use name::{CollectionId, CollectionName, check_pin_name};
pub use note::{
    Annotation, COMMIT_NOTE_KEY, CommitNote, CrdtNote, Lives, Loser, Note, PARTIAL_BODY, Partial,
};
pub use pages::{HUGE_PAGE_BYTES, Pages};
pub use patch::merge_patch;
pub use provenance::{
    Ack, Author, Follows, Provenance, Retry, Source, SourcePosition, Write, WriteId,
};
pub use range::KeyRange;
pub use read::{Consistency, Indexes, Moment, ReadOptions, Scan, SnapshotRequest};
pub use report::{Activity, CollectionGauges, Latencies, Report};
pub use schema::{
    Field, FieldKind, Language, Metric, Modality, NamedEmbedding, NamedVector, Precision, Schema,
    VECTOR_NAME, VectorKind, VectorSpace,
};
pub use search::{
    Details, Explanation, FacetCount, Facets, Like, Matching, RankingShare, SCORE_NAME,
    SearchOptions, Snippet, Sort, Stats, Summary, TermShare, TextQuery, VectorQuery,
};
pub use select::select;
pub use span::Span;
pub use store::{
    BackupId, BackupInfo, BackupOptions, BackupReport, Durability, LostInterval, Membership,
    ReaderInterval, Replication, Restore, RestoreReport, Retainer, Role, StorageReport,
    StoreStatus, StoredSet, VerifyReport, check_reader_id,
};
pub use store_url::{Provider, StoreAddress, StoreUrl};
pub use sync::{Lsn, SyncShape, SyncSource, SyncStatus};
pub use synonyms::{Phrase, Synonyms};
pub use time::Timestamp;
pub use undo::{
    BranchReport, Erase, EraseReport, LogEntry, LogPage, LogQuery, Revert, RevertReport, Undo,
};
pub use version::{Version, VersionId};
pub use view::{Rebuild, RebuildReason, Reconciliation, ViewDefinition, ViewInfo, ViewStatus};
