//! How the engine starts and stops, and what each core does meanwhile without being asked.

mod election;
mod host;
mod reaper;
mod recovery;
mod shard;
mod silence;
mod ticker;

pub use self::election::Election;
