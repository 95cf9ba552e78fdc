//! Esker's load generator and benchmarks. docs/reference/performance.md gives the method.
//!
//! Modules, lowest first:
//!
//! - `latency`: distributions of durations.
//! - `dataset`: numbered keys, and bodies that can be checked.
//! - `corpus`: documents with vectors, and queries for them.
//! - `settings`: settings that leave flushes and merges to the benchmark.
//! - `process`: what another process uses.
//! - `disk`: the times of the bare disk.
//! - `fill`: loads the data that a benchmark starts from.
//! - `load`: the load generator.
//! - `report`: the results, as a table, JSON and a page.
//! - `rig`: starts servers and confines them to a CPU.
//! - `paging`: reads of data that is larger than memory.
//! - `embedded`: the engine in this process.
//! - `reads`: times gets, scans and counts in process.
//! - `bounds`: benchmarks of how read cost and memory grow.
//! - `changes`: benchmarks of a new field and of a branch.
//! - `history`: benchmarks of the history of keys.
//! - `ingest`: benchmarks of bulk loads and range deletes.
//! - `relevance`: how well searches find what judges have called relevant.
//! - `search`: benchmarks of searches.
//! - `stalls`: benchmarks of work that could stall a core or escape the budget.
//! - `store`: benchmarks of a writer and its followers.
//! - `sync`: benchmarks of `esker sync`.
//! - `cluster`: benchmarks of commits and failovers on a distant store.
//! - `compare`: benchmarks beside other systems.

pub mod bounds;
pub mod changes;
pub mod cluster;
pub mod compare;
pub mod corpus;
pub mod dataset;
pub mod disk;
mod embedded;
mod fill;
pub mod history;
pub mod ingest;
pub mod latency;
pub mod load;
mod paging;
pub mod process;
mod reads;
pub mod relevance;
pub mod report;
pub mod rig;
pub mod search;
mod settings;
pub mod stalls;
pub mod store;
pub mod sync;
