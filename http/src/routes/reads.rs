//! Searches, scans, counts, gets of several keys, and the terms of a text.

use esker_client::{Count, Page, Read, Result, asynchronous::Collection};
use esker_json::{
    AnalysisJson, ConditionJson, CountJson, GetRequest, Key, KeysJson, LookupJson, PageJson,
    RowFormat, RowsRequest, ScanRequest, SearchRequest,
};
use hyper::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use super::rows;
use crate::{call::Call, failure::Outcome, reply, route::Route, work};

pub fn routes() -> Vec<Route> {
    const SEARCH: &str = "/v1/collections/{collection}/search";
    const SCAN: &str = "/v1/collections/{collection}/scan";
    const COUNT: &str = "/v1/collections/{collection}/count";
    const ANALYZE: &str = "/v1/collections/{collection}/analyze";
    let searches = "Find the documents that best match a text, a vector or both";
    let scans = "Read a page of documents, in key order or sorted by a field";
    let (counts, gets) = ("Count documents exactly", ("get_many", "Read several documents by key"));
    vec![
        Route::with_body(Method::POST, SEARCH, ("search", searches), search).gives::<PageJson>(),
        Route::new(Method::GET, SEARCH, ("search_by_query", searches), search).gives::<PageJson>(),
        Route::with_body(Method::POST, SCAN, ("scan", scans), scan).gives::<PageJson>(),
        Route::new(Method::GET, SCAN, ("scan_by_query", scans), scan).gives::<PageJson>(),
        Route::with_body(Method::POST, COUNT, ("count", counts), count).gives::<CountJson>(),
        Route::new(Method::GET, COUNT, ("count_by_query", counts), count).gives::<CountJson>(),
        Route::with_body(Method::POST, "/v1/collections/{collection}/get", gets, get)
            .gives::<LookupJson>(),
        Route::with_body(
            Method::POST,
            ANALYZE,
            ("analyze", "Show the terms that a text gives a field"),
            analyze,
        )
        .gives::<AnalysisJson>(),
    ]
}

async fn search(call: Call, request: SearchRequest) -> Outcome {
    let (scan, read) = (request.scan()?, request.read());
    let page = call.on(request.snapshot.timeout, async |it| it.scan(scan, read).await).await?;
    let bytes = bytes(&page);
    Ok(work::sized(bytes, move || Ok(reply::long_json(&PageJson::new(&page).scored(), bytes)))
        .await?)
}

async fn scan(call: Call, request: ScanRequest) -> Outcome {
    let (scan, read) = (request.scan()?, request.read());
    let page = call.on(request.snapshot.timeout, async |it| it.scan(scan, read).await).await?;
    let bytes = bytes(&page);
    Ok(work::sized(bytes, move || Ok(reply::long_json(&PageJson::new(&page), bytes))).await?)
}

fn bytes(page: &Page) -> usize {
    const FACET_BYTES: usize = 32;
    rows::bytes(&page.rows) + FACET_BYTES * page.facets.values().map(Vec::len).sum::<usize>()
}

async fn count(call: Call, RowsRequest { keys, condition, snapshot }: RowsRequest) -> Outcome {
    let read = snapshot.read();
    let counted =
        call.on(snapshot.timeout, async |it| count_rows(it, &keys, &condition, read).await);
    Ok(reply::json(&counted.await?))
}

pub async fn count_rows(
    collection: &mut Collection,
    keys: &KeysJson,
    condition: &ConditionJson,
    read: Read,
) -> Result<CountJson> {
    let Count { snapshot, count, .. } = match condition.filter() {
        Some(filter) => collection.count_where(keys.range()?, filter, read).await?,
        None => collection.count(keys.range()?, read).await?,
    };
    Ok(CountJson { snapshot, count })
}

async fn get(call: Call, GetRequest { keys, projection, snapshot }: GetRequest) -> Outcome {
    let keys = keys.into_iter().map(Key::into_bytes).collect::<Result<Vec<_>>>()?;
    let read = projection.apply(snapshot.read());
    let lookup = call.on(snapshot.timeout, async |it| it.get_many(&keys, read).await).await?;
    let format = RowFormat { has_fields: lookup.has_fields };
    let written = work::sized(rows::bytes(lookup.rows.iter().flatten()), move || {
        let rows = lookup.rows.iter().map(|row| Some(format.row(row.as_ref()?))).collect();
        Ok(reply::json(&LookupJson { snapshot: lookup.snapshot, rows }))
    });
    Ok(written.await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnalyzeRequest {
    /// A text field
    field: String,
    /// As a document or a query might have it
    text: String,
}

async fn analyze(call: Call, AnalyzeRequest { field, text }: AnalyzeRequest) -> Outcome {
    let status = call.on(None, async |it| it.status().await).await?;
    Ok(work::long(move || Ok(reply::json(&AnalysisJson::new(&status, &field, &text)?))).await?)
}
