//! Backups. The daemon reaches their URLs with its own credentials, so they need `admin` on everything.

use std::num::NonZeroUsize;

use esker_client::{
    BackupId, BackupInfo, BackupOptions, BackupReport, CollectionName, Restore, RestoreReport,
    StoreUrl,
};
use esker_json::MomentJson;
use hyper::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{call::Call, failure::Outcome, reply, route::Route};

pub fn routes() -> Vec<Route> {
    let about_backup = ("backup", "Copy a collection, with its history and views, to a store");
    let about_list = ("backups", "List the backups of a collection, oldest first");
    let about_restore =
        ("restore", "Make a new collection from a backup, and point the name at it");
    vec![
        Route::with_body(
            Method::POST,
            "/v1/collections/{collection}/backup",
            about_backup,
            back_up,
        )
        .gives::<BackupReport>(),
        Route::new(Method::GET, "/v1/collections/{collection}/backups", about_list, list)
            .gives::<Vec<BackupInfo>>(),
        Route::with_body(
            Method::POST,
            "/v1/collections/{collection}/restore",
            about_restore,
            restore,
        )
        .gives::<RestoreReport>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BackupRequest {
    to: StoreUrl,
    /// Reads the sets that are there already, and copies the damaged ones again
    #[serde(default)]
    repair: bool,
    /// Afterwards, removes all but this many of the newest backups
    keep: Option<NonZeroUsize>,
    /// Removes erased rows from the earlier backups too
    #[serde(default)]
    erase: bool,
}

async fn back_up(call: Call, BackupRequest { to, repair, keep, erase }: BackupRequest) -> Outcome {
    let options = BackupOptions { repair, keep, erase };
    Ok(reply::json(&call.on(None, async |it| it.back_up(&to, options).await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    from: StoreUrl,
}

async fn list(call: Call, ListQuery { from }: ListQuery) -> Outcome {
    Ok(reply::json(&call.on(None, async |it| it.backups(&from).await).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RestoreRequest {
    from: StoreUrl,
    /// By default the first that covers `at`, or else the newest
    backup: Option<BackupId>,
    /// The snapshot to restore; by default the backup's end
    at: Option<MomentJson>,
    /// The collection's name in the backup, to restore it under another
    original: Option<CollectionName>,
    /// Keeps no reader record, for a store that cannot be written
    #[serde(default)]
    unannounced: bool,
}

async fn restore(call: Call, request: RestoreRequest) -> Outcome {
    let RestoreRequest { from, backup, at, original, unannounced } = request;
    let restore = Restore { from, original, backup, at: at.map(Into::into), unannounced };
    Ok(reply::json(&call.connect(None)?.restore(restore).await?))
}
