//! Runs Esker's engine on a seeded, faulty world and checks it against a reference model.
//!
//! Modules, lowest first:
//!
//! - `tally`: counts the events that a run has met.
//! - `world`: the simulated machine, with its tasks, clocks, disk and stores.
//! - `model`: the reference model of a collection.
//! - `node`: the engine on one simulated process.
//! - `documents`: makes up keys, bodies, batches and filters.
//! - `questions`: makes up reads, and judges their answers.
//! - `checks`: follows what the engine has promised, and holds it to that.
//! - `workload`: the seeded runs, with their clients, operator and saboteur.

mod checks;
mod documents;
mod model;
mod node;
mod questions;
mod tally;
mod workload;
mod world;

pub use checks::leftovers::{check_stopped, check_store, forget_readers, runs_of_root};
pub use node::{Node, STORE, store_member};
pub use tally::Tally;
pub use workload::{evolve, simulate, simulate_seeds};
pub use world::{
    Access, Call, Failure, Faults, LATEST_ARRIVAL_MILLIS, Machine, Process, SECTOR_BYTES, World,
};
