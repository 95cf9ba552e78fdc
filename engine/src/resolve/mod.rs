//! What a batch does to the keys that it names: conditions, counters and sets, and copied commits.

mod batch;
mod draft;
mod lookups;
mod prior;
mod register;
mod replica;
mod resolver;
mod rounding;
mod states;

pub use self::{
    batch::{Batch, RECEIPT_BYTES},
    draft::Draft,
    lookups::{LookupPlan, Lookups},
    replica::{Arrival, CopiedLoad, Edits, Staged},
    resolver::Resolver,
    rounding::RoundedVectors,
    states::draft_with_states,
};
