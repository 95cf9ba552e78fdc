//! The shared store, if there is one.

use std::time::{Duration, Instant};

use esker_config::Store;
use esker_engine::Inspector;
use esker_io::Remote;
use esker_model::{ErrorCode, Result, StoreUrl};

use super::CheckResult;
use crate::attached::without_daemon;

/// Beyond this, the store is probably in another region.
const SLOW_REQUEST: Duration = Duration::from_millis(250);
const CHECK_THE_SETTINGS: &str = "Check store.url, store.endpoint and the keys in the environment.";

pub fn examine(store: &Store) -> Option<CheckResult> {
    if let Err(error) = store.check_role() {
        return Some(CheckResult::new("store", error.message()).problem(CHECK_THE_SETTINGS));
    }
    let url = store.url.as_ref()?;
    Some(match time_a_request(store, url) {
        Ok(time) => {
            let tried = if store.follow { "can be read" } else { "honours conditional writes" };
            CheckResult::new("store", format!("{url} {tried}; {time:.1?} a request")).warning_if(
                time > SLOW_REQUEST,
                "Remote commits and cold reads wait this long. Use a store that is nearer.",
            )
        }
        Err(error) => CheckResult::new("store", error.message()).problem(match error.code() {
            ErrorCode::PermissionDenied => {
                "Give these keys the permissions in docs/guides/storage.md."
            }
            ErrorCode::NotFound => "Start the writer first, and check store.url.",
            _ => CHECK_THE_SETTINGS,
        }),
    })
}

/// Does what the daemon first does in its role. Only a writer's probe writes, under a name of its own.
fn time_a_request(store: &Store, url: &StoreUrl) -> Result<Duration> {
    let (address, follows) = (store.address(url)?, store.follow);
    without_daemon(async move |env| {
        let bucket = Remote::connect(&env, address.clone()).await?.on(&env);
        if follows {
            Inspector::open(&env, address).await?;
        } else {
            bucket.probe().await?;
        }
        // The first request also pays for the connection.
        bucket.get("root").await?;
        let start = Instant::now();
        bucket.get("root").await?;
        Ok(start.elapsed())
    })
}
