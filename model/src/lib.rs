//! Esker's vocabulary: timestamps, versions, keys, mutations, limits and errors.

mod admin;
mod calendar;
mod changes;
mod crdt;
mod document;
pub mod envelope;
mod error;
mod file_bytes;
mod filter;
mod history;
mod inheritance;
pub mod interrupt;
pub mod limits;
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
mod time;
mod value;
pub mod vector;
mod version;
mod view;

pub use admin::{
    AliasStatus, Clock, CollectionInfo, CollectionOptions, CollectionStatus, DaemonStatus,
    HeldSnapshot, HorizonHolder, LoadStatus, Pin, Retention, SetStatus, WriteTotals,
};
pub use calendar::Time;
pub use changes::{Change, ChangePage, ChangeQuery, Commit, DiffPage, DiffQuery, Difference};
pub use crdt::{Birth, Crdt, CrdtOp, Life, ObservedSet};
pub use document::FieldReader;
pub use error::{Error, ErrorCode, Result};
pub use file_bytes::FileBytes;
pub use filter::{Condition, Filter, ValueRange};
pub use history::{
    HistoryMode, HistoryPage, HistoryQuery, HistorySource, HistoryWindow, Revision, RevisionKind,
};
pub use mutation::{Action, Expiry, Op, chunk_checksum};
pub use name::{CollectionId, CollectionName, check_pin_name};
pub use note::{Annotation, COMMIT_NOTE_KEY, CommitNote, CrdtNote, Lives, Loser, Note};
pub use pages::Pages;
pub use patch::merge_patch;
pub use provenance::{
    Ack, Author, Follows, Provenance, Retry, Source, SourcePosition, Write, WriteId,
};
pub use range::KeyRange;
pub use read::{Consistency, Moment, ReadOptions, Scan};
pub use report::{Activity, CollectionGauges, Latencies, Report};
pub use schema::{Field, FieldKind, Language, Metric, Modality, Schema, VectorSpace};
pub use search::{FacetCount, Facets, Sort, TextQuery, VectorQuery};
pub use select::select;
pub use span::Span;
pub use store::{
    BackupId, BackupInfo, BackupOptions, BackupReport, Durability, LostInterval, ReaderInterval,
    Replication, Restore, RestoreReport, Retainer, Role, StorageReport, StoreStatus, StoredSet,
    VerifyReport, check_reader_id,
};
pub use store_url::{Provider, StoreAddress, StoreUrl};
pub use time::Timestamp;
pub use version::{Version, VersionId};
pub use view::{Rebuild, RebuildReason, Reconciliation, ViewDefinition, ViewInfo, ViewStatus};
