//! Esker's immutable extent sets, their indexes and the merge policy. Synchronous, over bytes.
//!
//! docs/internals/formats.md gives the layout of a set.
//!
//! Modules, lowest first:
//!
//! - `access`: whether a read is on a core or on a helper thread.
//! - `cost`: what work costs, and how much is too much for a core.
//! - `visibility`: which versions a snapshot shows.
//! - `simd`: the inner loops of search, and prefetching.
//! - `bisect`: binary search over reads.
//! - `sift`: filtering without branches.
//! - `layout`: structures that are read where they lie.
//! - `scratch`: the working memory of a build.
//! - `key`: keys with their hashes, and keys in two pieces.
//! - `run`: what sets and deltas have in common.
//! - `row`: the bytes of a version in the WAL and in a delta.
//! - `file`: an immutable file of checksummed blocks.
//! - `packed`: tables of numbers in as few bits as they need.
//! - `key_merge`: the keys of several runs in order.
//! - `range_tombstone`: range tombstones.
//! - `rows`: bodies and vectors, as row files hold them.
//! - `segment`: one search index over a range of rows.
//! - `source`: what a set can be built from.
//! - `metadata`: the index of a field.
//! - `semantic`: the index of vectors.
//! - `search`: filters, orders, facets and rankings.
//! - `text`: text search.
//! - `set`: the versions of one window of commits.
//! - `chain`: a collection's sets, read as one.
//! - `bulk`: the sets of a bulk load.
//! - `garbage`: what a merge may drop.
//! - `erasure`: finds what a set holds of keys that have been erased.
//! - `build`: writing a set.
//! - `policy`: which sets to merge.
//! - `format1`: reads a set of format 1, so that it can be written anew.

mod access;
mod bisect;
mod build;
mod bulk;
mod chain;
mod cost;
mod erasure;
mod file;
pub mod format1;
mod garbage;
mod key;
mod key_merge;
mod layout;
mod metadata;
mod packed;
mod policy;
mod range_tombstone;
pub mod row;
mod rows;
mod run;
mod scratch;
mod search;
mod segment;
mod semantic;
mod set;
mod sift;
mod simd;
mod source;
mod text;
pub mod visibility;

pub use access::{Access, Read, Stop, on_helper};
pub use build::{Input, Recipe, RowPolicy, SetSummary, SetWriter, index_documents, join_segments};
pub use bulk::{FIRST_BULK_POSITION, Stretch};
pub use chain::Chain;
pub use cost::{Meter, Work};
pub use erasure::Erased;
pub use file::{FORMAT, SealedFile, copy_verified, seal, unseal};
pub use garbage::{Garbage, Sweep};
pub use key::{HashedKey, SplitKey};
pub use key_merge::KeyMerge;
pub use policy::MergePolicy;
pub use range_tombstone::{RangeTombstone, RangeTombstones};
pub use rows::cache_bodies;
pub use run::{Columns, Documents, Head, Run, Supersession, Window};
pub use scratch::{Heap, Memory, Workspace};
pub use search::{Document, Effort, Hit, Indexes, Layer, Live, Matches, Placed};
pub use segment::{BuiltSegments, Segment};
pub use set::{ExtentSet, Supersessions};
pub use simd::prefetch;
pub use source::Source;
pub use text::{Arena, ParsedQuery, TextSearch, snippets};
