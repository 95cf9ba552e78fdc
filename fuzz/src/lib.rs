//! What libFuzzer runs, and what the tests run on seeded mutations.
//!
//! An input goes through its parser and on into the engine. Any error is a right answer, and a
//! panic or a hang is not. Most checksums are forged, or nothing behind them would be reached.
//!
//! Modules, lowest first:
//!
//! - `target`: one kind of input.
//! - `mutation`: changes an input by its bytes, its words or its JSON.
//! - `specimen`: a small data directory on the simulated machine.
//! - `requests`: what clients of the binary protocol send.
//! - `searches`: texts, and the options of a search.
//! - `files`: what the daemon finds on disk.
//! - `objects`: what it finds in a shared store.
//! - `daemon`: a real daemon within this process.
//! - `http`: requests to its two HTTP APIs.
//! - `imports`: the files that it imports.
//! - `postgres`: what PostgreSQL sends.

mod daemon;
mod files;
mod http;
mod imports;
mod mutation;
mod objects;
mod postgres;
mod requests;
mod searches;
mod specimen;
mod target;

pub use self::{mutation::mutate, target::Target};

pub const TARGETS: &[Target] = &[
    requests::FRAMES,
    requests::FILTERS,
    requests::TOKENS,
    searches::TEXTS,
    searches::OPTIONS,
    http::HTTP,
    http::QDRANT,
    imports::IMPORTS,
    postgres::PGOUTPUT,
    postgres::VALUES,
    files::WAL,
    files::SETS,
    files::METADATA,
    objects::RECORDS,
    objects::CHUNKS,
    objects::JOURNAL,
    objects::OBJECTS,
];
