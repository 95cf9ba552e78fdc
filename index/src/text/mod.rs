//! Text search: from what a person typed to lists of documents, scores and highlights.

mod bm25;
mod highlight;
mod lists;
mod phrase;
mod plan;
mod query;
mod sums;
mod syntax;
mod typos;

pub use self::{highlight::snippets, lists::Arena, plan::TextSearch, query::ParsedQuery};
