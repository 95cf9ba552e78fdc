//! Qdrant's REST API, translated to Esker's requests: docs/reference/qdrant.md.
//!
//! It holds no state, and reaches the cores as any client does. Qdrant's filters tell apart what
//! Esker's indexes do not, such as `1` and `1.0`. So the indexes find every row that may pass, and each
//! row is then checked as it comes.
//!
//! Modules, lowest first:
//!
//! - `object`: takes a request apart, and refuses what is left.
//! - `id`: the ids of points, as keys.
//! - `path`: paths into a payload.
//! - `value`: what a condition asks of one value.
//! - `layout`: a collection's vectors and indexes, by Qdrant's names.
//! - `filter`: filters, and whether a point passes one.
//! - `narrowing`: the filter of Esker's that holds for all that may pass.
//! - `point`: points, and what a reply shows of them.
//! - `reader`: reads one collection at one snapshot.
//! - `scroll`: points in the order of their ids, or of a member.
//! - `nearest`: searches by a vector.
//! - `rescoring`: fusions, averages and diversity.
//! - `query`: queries, in the present form and the older ones.
//! - `run`: answers queries.
//! - `update`: the operations that change points.
//! - `apply`: carries them out.
//! - `aliases`: other names for collections.
//! - `exchange`: a request, its collection and its reply.
//! - `collections`: the routes that make and describe collections.
//! - `points`: the routes that read and change points.

mod aliases;
mod apply;
mod collections;
mod exchange;
mod filter;
mod id;
mod layout;
mod narrowing;
mod nearest;
mod object;
mod path;
mod point;
mod points;
mod query;
mod reader;
mod rescoring;
mod run;
mod scroll;
mod update;
mod value;

pub const API: esker_http::Api = esker_http::Api {
    routes: || points::routes().into_iter().chain(collections::routes()).collect(),
    page: |_| None,
    token_header: Some("api-key"),
    refusal: exchange::refusal,
    advice: "docs/reference/qdrant.md lists what Esker serves of Qdrant's API",
};
