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
//! - `layout`: structures that are read where they lie.
//! - `blocks`: a mapped file, verified as it is read.
//! - `stored`: a version whose body may be packed.
//! - `row`: the bytes of a version with its key.
//! - `run`: what sets and deltas have in common.
//! - `key_merge`: the keys of several runs in order.
//! - `erasure`: range tombstones.
//! - `segment`: one search index over a range of rows.
//! - `metadata`: the index of fields and text.
//! - `semantic`: the index of vectors.
//! - `search`: filters, orders, facets and rankings.
//! - `set`: one immutable file of versions.
//! - `chain`: a collection's sets, read as one.
//! - `bulk`: the sets of a bulk load.
//! - `garbage`: what a merge may drop.
//! - `build`: writing a set.
//! - `policy`: which sets to merge.

mod access;
mod bisect;
mod blocks;
mod build;
mod bulk;
mod chain;
mod cost;
mod erasure;
mod garbage;
mod key_merge;
mod layout;
mod metadata;
mod policy;
pub mod row;
mod run;
mod search;
mod segment;
mod semantic;
mod set;
mod simd;
mod stored;
pub mod visibility;

pub use access::{Access, Read, Stop, on_helper};
pub use build::{Build, Input, SetSummary, build_segment};
pub use bulk::{FIRST_BULK_POSITION, Stretch, bulk_set};
pub use chain::Chain;
pub use cost::{Meter, Work};
pub use erasure::{Erasure, Erasures};
pub use garbage::{Garbage, Sweep};
pub use key_merge::KeyMerge;
pub use policy::MergePolicy;
pub use run::{Documents, HashedKey, Run, Source, Supersession, Window};
pub use search::{Document, Effort, Hit, Layer, Live, Matches, Placed, TextSearch};
pub use segment::{BuiltSegment, Purpose, Segment};
pub use set::ExtentSet;
pub use simd::prefetch;
pub use stored::{Stored, StoredBody};
