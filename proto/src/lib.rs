//! Esker's wire protocol: frames in, frames out, no I/O.
//! docs/reference/protocol.md is its specification.
//!
//! Decoding borrows from the frame, and encoding appends to the caller's buffer, so no key or
//! body is copied on the way.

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

pub use class::Class;
pub use esker_model::Ack;
pub use frame::{CONNECTION_ID, Frame};
pub use reply::{Reply, Row, RowsWriter};
pub use request::{Command, Glimpse, Request};

/// The newest version of the protocol that this build speaks.
pub const VERSION: u64 = 1;

/// A token's secret. No log or panic can print it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret<'a>(pub &'a [u8]);

impl std::fmt::Debug for Secret<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}
