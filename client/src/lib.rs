//! The Rust client for Esker, [`blocking`] and [`asynchronous`] (tokio), with the same methods.
//!
//! ```no_run
//! use esker_client::{CollectionOptions, Options, Read, Scan, blocking::Client};
//!
//! let client = Client::new(Options::default());
//! let mut books = client.collection("books")?;
//! books.create(CollectionOptions::default())?;
//!
//! let draft = books.put("dune", "draft")?;
//! books.put("dune", "final")?;
//! assert_eq!(books.get("dune")?.unwrap().body, b"final");
//!
//! // Any earlier commit can be read again.
//! for row in books.rows(Scan::all(), Read::as_of(draft.commit_ts)) {
//!     assert_eq!(row?.body, b"draft");
//! }
//! # Ok::<(), esker_client::Error>(())
//! ```
//!
//! # Connections
//!
//! Each `Client` and each `Collection` has one connection, which it opens at its first call and
//! again after a loss. A collection's connection is served by the core that owns the collection.
//! Keep the handle, and make one for each thread or task.
//!
//! # Retries
//!
//! While the daemon is away, a call keeps trying for [`Options::reconnect_for`]. Reads and writes
//! are sent again, in order. Each write has an id that the collection stores with it, so it takes
//! effect once and gets the answer of its first try, also after a crash or a takeover.
//!
//! A write fails with [`ErrorCode::OutcomeUnknown`] only if it was sent and the daemon stays away,
//! or can no longer tell whether it was stored. Other changes, such as `create`, are never sent
//! twice: they fail with that code if their answer is lost.
//!
//! # Pipelining
//!
//! The `start_` methods return a [`Pending`] without waiting for the answer. Writes commit in the
//! order in which they were started, and those in flight together share a sync of the disk. A read
//! does not wait for writes that have not been acknowledged.
//!
//! ```no_run
//! # use esker_client::{Batch, Options, blocking::Client};
//! # let mut events = Client::new(Options::default()).collection("events")?;
//! let mut in_flight = Vec::new();
//! for n in 0..1000 {
//!     let mut batch = Batch::new();
//!     batch.put(format!("event-{n}"), "seen");
//!     in_flight.push(events.start_write(&batch)?);
//! }
//! for pending in in_flight {
//!     println!("{}", events.wait(pending)?.commit_ts);
//! }
//! # Ok::<(), esker_client::Error>(())
//! ```
//!
//! Modules, lowest first:
//!
//! - `address`: where a daemon listens.
//! - `tls`: whom a client trusts, and how it proves who it is.
//! - `options`: how a client connects and how long it waits.
//! - `batch`: operations that commit together.
//! - `query`: what to read, and at which snapshot.
//! - `answer`: what calls return.
//! - `attempt`: a write that has not been answered.
//! - `session`: the state of a connection, with no I/O.
//! - `transport`: moves a session's bytes over a socket.
//! - `runtime`: how a client waits.
//! - `servers`: which of several daemons to use.
//! - `dial`: makes a connection.
//! - `link`: connects, times out and reconnects.
//! - `resend`: repeats pipelined requests in order.
//! - `cursor`: walks through the pages of a scan.
//! - `alter`: waits for a change of the schema.
//! - `load`: a bulk load.
//! - `stream`: writes one partition of a stream exactly once.
//! - `api`: the methods of both clients.
//! - `blocking`: the client for ordinary threads.
//! - `asynchronous`: the client for tokio.

mod address;
mod alter;
mod answer;
mod api;
pub mod asynchronous;
mod attempt;
mod batch;
pub mod blocking;
mod cursor;
mod dial;
mod link;
mod load;
mod options;
mod query;
mod resend;
mod runtime;
mod servers;
mod session;
mod stream;
mod tls;
mod transport;

pub use address::{Address, Dialer, default_socket};
pub use answer::{Ack, Count, Lookup, Page, Row};
pub use batch::{Batch, Delete, Put};
pub use esker_model::{
    Activity, AliasStatus, Attribution, Author, BackupId, BackupInfo, BackupOptions, BackupReport,
    Birth, BranchReport, Change, ChangePage, ChangeQuery, Clock, CollectionGauges, CollectionId,
    CollectionInfo, CollectionName, CollectionOptions, CollectionStatus, Commit, Consistency, Crdt,
    CrdtOp, DaemonStatus, Details, DiffPage, DiffQuery, Difference, Durability, Embedding,
    Embeddings, Erase, EraseReport, Error, ErrorCode, Explanation, FacetCount, Facets, Field,
    FieldKind, FillProgress, Filter, Follows, HistoryMode, HistoryPage, HistoryQuery,
    HistorySource, HistoryWindow, HorizonHolder, KeyRange, Language, Latencies, LoadStatus,
    LogEntry, LogPage, LogQuery, LostInterval, Metric, Moment, Override, Pin, Precision,
    RankingShare, Rebuild, RebuildReason, Reconciliation, Replication, Report, Restore,
    RestoreReport, Result, Retention, Revert, RevertReport, Revision, RevisionKind, Role,
    SchemaProgress, SchemaStage, SetStatus, Snippet, Source, SourcePosition, Span, SparseVector,
    Stats, StoreStatus, StoreUrl, Summary, TermShare, Timestamp, Undo, Vector, VectorKind,
    VectorSpace, ViewDefinition, ViewInfo, ViewStatus, WriteTotals, limits,
};
pub use options::Options;
pub use query::{Read, Scan, Search};
pub use session::Pending;
pub use tls::Tls;
