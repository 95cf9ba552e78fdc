//! Writes: admission, the order of commits, and the wait for durability.

mod admission;
mod backlog;
mod committer;
mod flush_policy;
mod modalities;
mod path;
mod room;
mod sequencer;
mod ticket;
mod waiting;

pub use self::{
    admission::Admission,
    committer::{Committer, Recovered},
    flush_policy::flush_bytes,
    modalities::Modalities,
    path::WritePath,
    sequencer::Sequencer,
    ticket::Ticket,
};
