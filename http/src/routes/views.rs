//! Views. One is read like any collection, under `/v1/collections`.

use esker_client::{Reconciliation, ViewDefinition, ViewInfo};
use esker_json::{Dropped, invalid};
use hyper::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::Call,
    failure::Outcome,
    reply,
    route::{Nothing, Route},
};

pub fn routes() -> Vec<Route> {
    const VIEW: &str = "/v1/views/{collection}";
    let about_create = ("view_create", "Create a view; reads of it wait until it has caught up");
    let about_rebuild = ("view_rebuild", "Fill a view anew from the present");
    let about_reconcile =
        ("view_reconcile", "Compare a view with its source, and rebuild it if they differ");
    vec![
        Route::new(Method::GET, "/v1/views", ("view_list", "List the views"), list)
            .gives::<Vec<ViewInfo>>(),
        Route::with_body(Method::PUT, VIEW, about_create, create).creates::<ViewInfo>(),
        Route::new(Method::DELETE, VIEW, ("view_drop", "Delete a view"), drop).gives::<Dropped>(),
        Route::new(Method::POST, "/v1/views/{collection}/rebuild", about_rebuild, rebuild)
            .gives::<ViewInfo>(),
        Route::with_body(
            Method::POST,
            "/v1/views/{collection}/reconcile",
            about_reconcile,
            reconcile,
        )
        .gives::<Reconciliation>(),
    ]
}

async fn list(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.client().views().await?))
}

async fn create(call: Call, definition: ViewDefinition) -> Outcome {
    Ok(reply::json(&call.connect(None)?.create_view(definition).await?))
}

async fn drop(call: Call, _: Nothing) -> Outcome {
    let (name, mut view) = (call.name()?, call.connect(None)?);
    if !call.client().views().await?.iter().any(|it| it.name == name) {
        view.alias().await?;
        return Err(invalid(format!("{name} is not a view")).into());
    }
    view.drop_collection().await?;
    Ok(reply::json(&Dropped { dropped: name.to_string() }))
}

async fn rebuild(call: Call, _: Nothing) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.rebuild_view().await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReconcileRequest {
    /// Only compares
    #[serde(default)]
    dry_run: bool,
}

async fn reconcile(call: Call, ReconcileRequest { dry_run }: ReconcileRequest) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.reconcile_view(!dry_run).await).await?))
}
