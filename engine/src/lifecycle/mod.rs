//! How the engine starts and stops, and what each core does meanwhile without being asked.

mod host;
mod reaper;
mod recovery;
mod shard;
mod ticker;
