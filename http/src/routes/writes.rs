//! Batches, and deletes of many documents.

use esker_client::{Batch, Read, limits::MAX_FRAME_BYTES};
use esker_json::{
    AckJson, BatchLine, CountJson, DeleteRequest, WaitJson, batch_schema, parse_batch,
};
use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reads::count_rows;
use crate::{
    call::Call,
    failure::Outcome,
    reply::{self, JSON},
    route::{Route, describe},
};

pub fn routes() -> Vec<Route> {
    let deletes = ("delete_many", "Delete a range of keys, or the documents that pass a filter");
    vec![
        Route::new(
            Method::POST,
            "/v1/collections/{collection}/write",
            ("write", "Commit one atomic batch"),
            write,
        )
        .takes(JSON, describe(batch_schema))
        .gives::<AckJson>(),
        Route::with_body(Method::POST, "/v1/collections/{collection}/delete", deletes, delete)
            .gives::<Deleted>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteQuery {
    #[serde(flatten)]
    wait: WaitJson,
}

async fn write(mut call: Call, WriteQuery { wait }: WriteQuery) -> Outcome {
    call.screen_writer()?;
    let parsed = call.parse(MAX_FRAME_BYTES, |json| {
        let BatchLine { source, batch } = parse_batch(json)?;
        let mut batch = batch?;
        source.into_iter().for_each(|source| _ = batch.source(source));
        Ok(batch)
    });
    let batch = parsed.await?;
    Ok(reply::json(&commit(&call, batch, wait).await?))
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Deleted {
    Committed(AckJson),
    /// In a dry run
    Counted(CountJson),
}

async fn delete(call: Call, request: DeleteRequest) -> Outcome {
    let mut batch = request.batch()?;
    let DeleteRequest { keys, condition, caution, provenance, wait } = request;
    provenance.apply(&mut batch);
    Ok(reply::json(&if caution.dry_run {
        let counted = call
            .on(wait.timeout, async |it| count_rows(it, &keys, &condition, Read::latest()).await);
        Deleted::Counted(counted.await?)
    } else {
        Deleted::Committed(commit(&call, batch, wait).await?)
    }))
}

async fn commit(call: &Call, mut batch: Batch, wait: WaitJson) -> Outcome<AckJson> {
    batch.until_visible(wait.until_visible);
    Ok(call.on(wait.timeout, async |it| it.write(&batch).await).await?.into())
}
