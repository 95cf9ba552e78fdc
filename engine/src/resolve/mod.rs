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
mod rounding;
mod set_cache;
mod sets;
mod states;

pub use self::{
    batch::{Batch, RECEIPT_BYTES},
    bulk_delete::BulkDelete,
    draft::Draft,
    lookups::{LookupPlan, Lookups},
    owned::OwnedOps,
    replica::{Arrival, CopiedLoad, Edits, Staged},
    resolver::Resolver,
    rounding::RoundedVectors,
    set_cache::SetCache,
    states::draft_with_states,
};
