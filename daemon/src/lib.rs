//! Esker's daemon: a thread a core, the listeners, and the path from a socket to a collection.
//!
//! Modules, lowest first:
//!
//! - `claim`: takes the data directory and the sockets for this process alone.
//! - `machine`: fits the daemon to the machine's cores and limits.
//! - `watched_file`: follows a file that others may rewrite.
//! - `access`: who may do what.
//! - `listeners`: the sockets to serve on.
//! - `check`: checks settings without serving.
//! - `channel`: a client's stream, with or without TLS.
//! - `pipe`: a stream between two cores.
//! - `greeting`: a client's hello, and the reply to it.
//! - `vitals`: whether each core makes progress, and its latest figures.
//! - `seat`: which core serves a connection.
//! - `shared`: what all cores have in common, and their mailboxes.
//! - `door`: the way in for the HTTP API, and for other edges.
//! - `monitor`: health, metrics and systemd's notifications.
//! - `fills`: how far the embedding of stored documents has got.
//! - `core`: what the tasks of one core share.
//! - `embedding`: computes the vectors of writes, stored documents and queries.
//! - `answer`: encodes the answers to reads.
//! - `connection`: takes a client's requests, routes them, and sends the replies.
//! - `core_thread`: a core's thread, which accepts connections and takes mail.
//! - `standby`: the thread that contends for the lease.
//! - `supervisor`: the main thread, which handles signals and reloads.
//! - `serve`: starts and stops the daemon.
//! - `attached`: the engine inside a command, with no daemon.
//! - `doctor`: whether a daemon would run well here.

mod access;
mod answer;
mod attached;
mod channel;
mod check;
mod claim;
mod connection;
mod core;
mod core_thread;
pub mod doctor;
mod door;
mod embedding;
mod fills;
mod greeting;
mod listeners;
mod machine;
mod monitor;
mod pipe;
mod seat;
mod serve;
mod shared;
mod standby;
mod supervisor;
mod vitals;
mod watched_file;

pub use esker_io::system::{memory_limit, passes_panics_on, usable_cores};

pub use crate::{
    access::{Identity, new_token, read_tokens},
    attached::{lock_data_directory, with_follower, without_daemon},
    check::check,
    door::{Door, Place},
    listeners::Edges,
    serve::serve,
};
