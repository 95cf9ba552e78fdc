//! Esker's wire protocol: frames in, frames out, no I/O.
//! docs/reference/protocol.md is its specification.
//!
//! Decoding borrows from the frame, and encoding appends to the caller's buffer, so no key or
//! body is copied on the way.
//!
//! Modules, lowest first:
//!
//! - `numbers`: the kinds of request and the tags of their fields.
//! - `field`: tagged fields.
//! - `frame`: a length, a request id, a kind, then fields.
//! - `class`: the classes that requests are counted by.
//! - `secret`: keeps a token out of logs.
//! - `key_type`: says why TLS cannot use a key.
//! - `read`: the fields that all reads share.
//! - `search`: the fields that filter, rank, sort and sum up.
//! - `batch`: the fields of a batch.
//! - `past`: the fields of histories, change feeds and differences.
//! - `request`: encodes and decodes requests.
//! - `reply`: encodes and decodes replies.

mod batch;
mod class;
mod field;
mod frame;
pub mod key_type;
mod numbers;
mod past;
mod read;
mod reply;
mod request;
mod search;
mod secret;

pub use class::Class;
pub use esker_model::Ack;
pub use frame::{CONNECTION_ID, Frame};
pub use reply::{Extras, Reply, Row, RowsWriter};
pub use request::{Command, Glimpse, Request};
pub use secret::Secret;

/// The newest version of the protocol that this build speaks.
pub const VERSION: u64 = 1;
