//! Esker's settings and their validation. `esker.toml`, beside this crate, explains each one.
//!
//! Modules, lowest first:
//!
//! - `units`: sizes and durations.
//! - `grant`: what a token, a user or a group may do.
//! - `tokens`: the file of tokens.
//! - `embedder`: a service that turns text into vectors.
//! - `settings`: the settings and their defaults.
//! - `load`: reads and checks a file and its overrides.
//! - `store`: the address of the shared store.
//! - `live`: the settings that a running daemon can replace.

mod embedder;
mod grant;
mod live;
mod load;
mod settings;
mod store;
mod tokens;
mod units;

pub use embedder::Embedder;
pub use grant::{Grant, Level, Scope};
pub use live::LiveConfig;
pub use settings::{
    Access, Backend, Collections, Config, Credentials, Disk, Flush, Io, Memory, Merge, Metrics,
    Net, Retention, Spill, Store, Tls, Wal,
};
pub use store::MAX_LEASE;
pub use tokens::{SECRET_PREFIX, TokenEntry, TokenFile};

/// The annotated sample file.
pub const SAMPLE: &str = include_str!("../esker.toml");
