//! The routes under `/v1`. Each file has a table of its routes, and then their handlers.

mod access;
mod backups;
mod changes;
mod collections;
mod documents;
mod export;
mod import;
mod key;
mod past;
mod preconditions;
mod reads;
mod rows;
mod views;
mod writes;

use std::sync::OnceLock;

use hyper::{Method, body::Bytes};

use crate::{
    call::Call,
    failure::Outcome,
    openapi,
    reply::{self, JSON},
    route::{Nothing, Route},
    work,
};

pub fn all() -> Vec<Route> {
    let about = ("openapi", "Describe this API");
    let own =
        Route::new(Method::GET, "/v1/openapi.json", about, describe).gives::<serde_json::Value>();
    // They are tried in this order.
    let tables = [
        reads::routes(),
        documents::routes(),
        writes::routes(),
        import::routes(),
        export::routes(),
        changes::routes(),
        past::routes(),
        collections::routes(),
        views::routes(),
        backups::routes(),
        access::routes(),
    ];
    tables.into_iter().flatten().chain([own]).collect()
}

async fn describe(_: Call, Nothing {}: Nothing) -> Outcome {
    static DOCUMENT: OnceLock<Bytes> = OnceLock::new();
    let make = || reply::line(&openapi::document(&all())).into();
    Ok(reply::whole(JSON, work::long(move || Ok(DOCUMENT.get_or_init(make).clone())).await?))
}
