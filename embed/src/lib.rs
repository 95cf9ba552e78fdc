//! The client of the services that turn text into vectors, through OpenAI's embeddings API.
//!
//! All of its work is done on a thread of its own. The futures that it gives out only wait for that
//! thread, so any executor may poll them, and dropping one stops its requests.
//!
//! Modules, lowest first:
//!
//! - `api`: the JSON of a request and of its answer.
//! - `endpoint`: one request over HTTP, and what its failure means.
//! - `service`: batches, turns, and trying again.
//! - `embedders`: the services by name, and their thread.

mod api;
mod embedders;
mod endpoint;
mod service;

pub use self::{
    embedders::{Embedders, Services},
    service::{Floats, Job, Refusal, Role},
};
