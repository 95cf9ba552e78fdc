//! Keeps collections equal to PostgreSQL tables. [`sync`] tells the whole story.
//!
//! A collection is first made equal to a snapshot of its table, in one commit. From that snapshot's
//! LSN on, each transaction of a logical replication stream becomes one commit. Every commit holds
//! the LSN that it reaches, so the collection alone says where to go on. Whatever changes rows with
//! no event in the stream, as DDL does, is answered with another snapshot.
//!
//! Nothing here prints. Notes and progress go to the caller's [`Reporter`].
//!
//! Modules, lowest first:
//!
//! - `wire`: a connection to PostgreSQL, named as libpq would.
//! - `pgoutput`: the messages of a replication stream.
//! - `value`: PostgreSQL's values as JSON.
//! - `source`: tables, publications, slots and snapshots, and the checks before a start.
//! - `request`: what the user asks, and what a sync reports.
//! - `layout`: the schema that a table calls for.
//! - `mapping`: a row as a document.
//! - `bad_rows`: rows that cannot be stored.
//! - `target`: commits that carry their LSN.
//! - `compare`: the difference between rows and documents.
//! - `group`: the collections that share a slot.
//! - `reconcile`: makes a collection equal to a snapshot.
//! - `apply`: a transaction's changes as one commit.
//! - `follow`: reads the stream, and confirms the slot.
//! - `setup`: checks, creates, locks and publishes.
//! - `run`: one run, across lost connections and altered tables.
//! - `check`: lists the keys that differ.
//! - `remove`: removes the slot and the publication.

mod apply;
mod bad_rows;
mod check;
mod compare;
mod follow;
mod group;
mod layout;
mod mapping;
mod pgoutput;
mod reconcile;
mod remove;
mod request;
mod run;
mod setup;
mod source;
mod target;
mod value;
mod wire;

pub use self::{
    check::{CheckReport, Mismatch, check},
    pgoutput::Event,
    remove::{Removal, left_behind, remove},
    request::{Part, Reporter, Request, Stage, Summary},
    run::sync,
    value::{Type, sparse_vector},
    wire::{Connection, Mode, Settings, Stop},
};
