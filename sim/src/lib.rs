//! Runs Esker's engine on a seeded, faulty world and checks it against a reference model.

mod checks;
mod documents;
mod fuzz;
mod model;
mod node;
mod questions;
mod tally;
mod workload;
mod world;

pub use checks::leftovers::{check_stopped, check_store, forget_readers};
pub use fuzz::{TARGETS, Target};
pub use node::{Node, STORE, store_member};
pub use tally::Tally;
pub use workload::{simulate, simulate_seeds};
pub use world::{Access, Call, Failure, Faults, Machine, Process, SECTOR_BYTES, World};
