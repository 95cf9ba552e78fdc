//! Esker's immutable extent sets, their indexes and the merge policy. Synchronous, over bytes.
//!
//! docs/internals/formats.md gives the layout of a set.

mod access;
mod build;
mod bulk;
mod chain;
mod cost;
mod erasure;
mod garbage;
mod key_merge;
mod metadata;
mod policy;
pub mod row;
mod run;
mod search;
mod segment;
mod semantic;
mod set;
mod simd;

pub use access::{Access, Read, Stop, on_helper};
pub use build::{Build, Input, SetSummary};
pub use bulk::{FIRST_BULK_POSITION, Stretch, bulk_set};
pub use chain::Chain;
pub use cost::{Meter, Work};
pub use erasure::{Erasure, Erasures};
pub use garbage::{Garbage, Sweep};
pub use key_merge::KeyMerge;
pub use policy::MergePolicy;
pub use run::{HashedKey, Run, Source, Stored, StoredBody, Supersession, Window};
pub use search::{Document, Effort, Hit, Layer, Live, Matches, Placed, TextSearch};
pub use segment::{BuiltSegment, Documents, Purpose, Segment};
pub use set::ExtentSet;
pub use simd::prefetch;
