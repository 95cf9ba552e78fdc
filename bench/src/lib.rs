//! Esker's load generator and benchmarks. docs/reference/performance.md gives the method.

pub mod bounds;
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
pub mod process;
mod reads;
pub mod report;
pub mod rig;
pub mod search;
pub mod store;
