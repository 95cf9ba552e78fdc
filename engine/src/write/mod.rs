//! Writes: admission, the order of commits, and the wait for durability.

mod admission;
mod backlog;
mod committer;
mod entry;
mod exclusive;
mod flag;
mod flush_policy;
mod headroom;
mod judge;
mod modalities;
mod path;
mod room;
mod sequencer;
mod ticket;
mod waiting;

pub use self::{
    admission::Admission,
    committer::{Committer, Recovered},
    exclusive::{Admitted, Oversized},
    modalities::Modalities,
    path::WritePath,
    sequencer::Sequencer,
    ticket::Ticket,
};
