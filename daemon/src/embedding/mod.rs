//! Computes vectors from text, before the engine sees a request.
//!
//! The engine knows which vectors are embedded, and nothing of who computes them. It is given
//! ordinary puts, patches and searches. Bodies are read on helper threads, and the services are
//! called on a thread of their own.

mod batch;
mod computed;
mod fill;
mod plan;
mod query;

pub use self::{
    batch::{add_chunk, write},
    fill::{refill, resume_fill, start_fill},
    query::embed_query,
};
