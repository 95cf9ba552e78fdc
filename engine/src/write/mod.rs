//! Writes: admission, the order of commits, and the wait for durability.

mod admission;
mod answers;
mod batch;
mod committer;
mod draft;
mod findings;
mod gaps;
mod ledger;
mod prior;
mod register;
mod replica;
mod resolve;
mod room;
mod sequencer;
mod states;
mod ticket;
mod waiting;

pub use self::{
    admission::Admission,
    answers::Recall,
    batch::Batch,
    committer::Committer,
    ledger::{Ledger, Receipt},
    replica::{CopiedLoad, Edits, Staged},
    sequencer::Sequencer,
    states::draft_with_states,
    ticket::Ticket,
};
