//! Esker's HTTP API: docs/reference/http.md.
//!
//! It only translates. A route reads JSON that `esker-json` defines, and calls the ordinary client,
//! which reaches a core through the daemon's [`Door`](esker_daemon::Door) with the caller's token. So
//! rights, limits and meaning are those of the binary protocol. Nothing here runs on a core's thread.
//!
//! Modules, lowest first:
//!
//! - `work`: keeps long work away from the threads that serve.
//! - `reply`: responses, whole or streamed.
//! - `failure`: errors as responses.
//! - `gzip`: compressed requests and responses.
//! - `browser`: keeps the pages of other origins out.
//! - `console`: the files of the console.
//! - `socket`: a client's socket, which may not leave its responses unread.
//! - `budget`: something scarce, shared between callers.
//! - `upload`: a request's body, within bounds of size, time and memory.
//! - `pool`: connections to the cores.
//! - `edge`: what the connections of one thread share.
//! - `call`: one request, as a route sees it.
//! - `query`: a query string as the JSON of a request.
//! - `route`: a method and a path, with what they take and give.
//! - `openapi`: the OpenAPI document of a table of routes.
//! - `table`: takes a request through the guards to its route.
//! - `server`: threads, connections and TLS.
//! - `routes`: the routes under `/v1`.

mod browser;
mod budget;
mod call;
mod console;
mod edge;
mod failure;
mod gzip;
mod openapi;
mod pool;
mod query;
pub mod reply;
mod route;
mod routes;
mod server;
mod socket;
mod table;
mod upload;
mod work;

pub use self::{
    call::Call,
    failure::{Failure, Outcome},
    reply::{Reply, With},
    route::{Nothing, Route},
    server::start,
    table::Api,
    work::contains_panics,
};

/// The routes under `/v1`, and the console.
pub const API: Api = Api {
    routes: routes::all,
    page: console::page,
    token_header: None,
    refusal: Failure::reply,
    advice: "/v1/openapi.json lists them, and the slash in a collection's name is %2F",
};
