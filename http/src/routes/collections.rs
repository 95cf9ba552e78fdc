//! The daemon and its collections: making them, their status, their pins and their upkeep.

use esker_client::{
    AliasStatus, CollectionId, CollectionInfo, CollectionStatus, DaemonStatus, Pin, Report,
};
use esker_json::{AlterRequest, CreateRequest, Dropped, MomentJson};
use esker_model::Latencies;
use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    call::Call,
    failure::Outcome,
    reply,
    route::{Nothing, Route},
};

pub fn routes() -> Vec<Route> {
    const COLLECTION: &str = "/v1/collections/{collection}";
    const ALIAS: &str = "/v1/collections/{collection}/alias";
    const PIN: &str = "/v1/collections/{collection}/pins/{pin}";
    let about_undo = ("alias_undo", "Point the name at the collection that it last left");
    let about_flush = ("flush", "Move recent writes from memory into a set");
    let about_compact = ("compact", "Flush, merge, and reclaim history that is past its retention");
    vec![
        Route::new(Method::GET, "/v1/status", ("daemon_status", "Report on the daemon"), daemon)
            .gives::<DaemonStatus>(),
        Route::new(
            Method::GET,
            "/v1/top",
            ("top", "Give the figures of load, latency and memory"),
            top,
        )
        .gives::<Top>(),
        Route::new(Method::GET, "/v1/collections", ("list", "List the collections"), list)
            .gives::<Vec<CollectionInfo>>(),
        Route::with_body(Method::PUT, COLLECTION, ("create", "Create a collection"), create)
            .creates::<CollectionInfo>(),
        Route::new(Method::GET, COLLECTION, ("status", "Report on a collection"), status)
            .gives::<CollectionStatus>(),
        Route::with_body(
            Method::PATCH,
            COLLECTION,
            ("alter", "Change its schema or settings"),
            alter,
        )
        .gives::<CollectionStatus>(),
        Route::new(Method::DELETE, COLLECTION, ("drop", "Delete it with all its history"), drop)
            .gives::<Dropped>(),
        Route::new(Method::GET, ALIAS, ("alias_show", "Show what the name points to"), alias)
            .gives::<AliasStatus>(),
        Route::with_body(
            Method::PUT,
            ALIAS,
            ("alias_set", "Point the name at another of its collections"),
            set_alias,
        )
        .gives::<AliasStatus>(),
        Route::new(Method::POST, "/v1/collections/{collection}/alias/undo", about_undo, undo_alias)
            .gives::<AliasStatus>(),
        Route::new(
            Method::GET,
            "/v1/collections/{collection}/pins",
            ("pin_list", "List the pins"),
            pins,
        )
        .gives::<Vec<Pin>>(),
        Route::with_body(
            Method::PUT,
            PIN,
            ("pin_add", "Name a snapshot, and keep it readable"),
            add_pin,
        )
        .creates::<Pin>(),
        Route::new(Method::DELETE, PIN, ("pin_drop", "Remove a pin"), drop_pin).gives::<Dropped>(),
        Route::new(Method::POST, "/v1/collections/{collection}/flush", about_flush, flush)
            .gives::<CollectionStatus>(),
        Route::with_body(
            Method::POST,
            "/v1/collections/{collection}/compact",
            about_compact,
            compact,
        )
        .gives::<CollectionStatus>(),
    ]
}

async fn daemon(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.client().status().await?))
}

#[derive(Serialize, JsonSchema)]
struct Top {
    #[serde(flatten)]
    report: Report,
    /// The upper bound of each of the `counts` of a latency, but for the last, which has none
    latency_bounds_micros: &'static [u64],
}

async fn top(call: Call, _: Nothing) -> Outcome {
    let report = call.client().report().await?;
    Ok(reply::json(&Top { report, latency_bounds_micros: &Latencies::BOUNDS_MICROS }))
}

async fn list(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.client().list().await?))
}

/// Its connection is not kept, since only a later one can move to the new collection's core.
async fn create(call: Call, request: CreateRequest) -> Outcome {
    Ok(reply::json(&call.connect(None)?.create(request.options()?).await?))
}

async fn status(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.status().await).await?))
}

async fn alter(call: Call, request: AlterRequest) -> Outcome {
    let altered = call.on(None, async |collection| {
        let no_wait = request.no_wait;
        let options = request.options(&collection.status().await?)?;
        if no_wait {
            collection.start_alter(options).await
        } else {
            collection.alter(options).await
        }
    });
    Ok(reply::json(&altered.await?))
}

async fn drop(call: Call, _: Nothing) -> Outcome {
    call.connect(None)?.drop_collection().await?;
    Ok(reply::json(&Dropped { dropped: call.name()?.to_string() }))
}

async fn alias(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.alias().await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AliasRequest {
    /// One of those that the alias lists
    id: CollectionId,
}

async fn set_alias(call: Call, AliasRequest { id }: AliasRequest) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.set_alias(id).await).await?))
}

async fn undo_alias(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.undo_alias().await).await?))
}

async fn pins(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.pins().await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PinRequest {
    /// The snapshot; by default the present
    at: Option<MomentJson>,
}

async fn add_pin(call: Call, PinRequest { at }: PinRequest) -> Outcome {
    let name = call.text("pin")?;
    Ok(reply::json(&call.on(None, async |it| it.add_pin(name, at.map(Into::into)).await).await?))
}

async fn drop_pin(call: Call, _: Nothing) -> Outcome {
    let name = call.text("pin")?;
    call.on(None, async |it| it.drop_pin(name).await).await?;
    Ok(reply::json(&Dropped { dropped: name.to_owned() }))
}

async fn flush(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.flush().await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CompactRequest {
    /// Gives up the snapshots before this whatever the retention; pins still hold
    horizon: Option<MomentJson>,
}

async fn compact(call: Call, CompactRequest { horizon }: CompactRequest) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.compact(horizon.map(Into::into)).await).await?))
}
