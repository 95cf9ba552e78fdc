//! What a batch does to the keys that it names: conditions, counters and sets, and copied commits.

mod batch;
mod bulk_delete;
mod draft;
mod lookups;
mod owned;
mod partial;
mod prior;
mod register;
mod replica;
mod resolver;
mod revert;
mod rounding;
mod set_cache;
mod sets;
mod states;

pub use self::{
    batch::{Batch, RECEIPT_BYTES, in_key},
    bulk_delete::BulkDelete,
    draft::Draft,
    lookups::{LookupPlan, Lookups},
    owned::OwnedOps,
    replica::{Arrival, CopiedLoad, Edits, Staged},
    resolver::Resolver,
    revert::Reversal,
    rounding::RoundedVectors,
    set_cache::SetCache,
    sets::SetWriter,
    states::draft_with_states,
};
