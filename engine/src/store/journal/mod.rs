//! The journal: one log for all collections, so that one upload carries the commits of many.
//!
//! A group is acknowledged once it is in the journal. Its entry says where in which chunk of its
//! collection's own log it belongs, and that chunk follows a few seconds later. So the journal is short,
//! and anyone can *drain* it: make the chunks that are missing from its entries.
//!
//! Invariants:
//! - A group is in the journal only if all before it in its collection are, or are in stored chunks.
//! - An object counts only if all before it are stored. At most [`DEPTH`] are on their way at once.
//! - The head's `first` passes an object only when the chunks of all its entries are stored.
//! - A collection's entries are drained before its log is fenced.

mod draining;
mod objects;
mod state;
mod succession;
mod tail;
mod uploads;

pub use self::{
    objects::Entry,
    state::Journal,
    tail::{Tail, check_journal},
};

/// How many objects may be on their way at once. So this many numbers from a fence on are not used.
const DEPTH: u64 = 2;
