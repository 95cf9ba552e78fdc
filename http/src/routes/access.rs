//! What the caller may do, so that a page can offer only that.

use esker_daemon::Identity;
use hyper::Method;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    call::Call,
    failure::Outcome,
    reply,
    route::{Nothing, Route},
};

pub fn routes() -> Vec<Route> {
    let about = ("access", "Tell what the caller may do");
    vec![Route::new(Method::GET, "/v1/access", about, access).gives::<Access>()]
}

#[derive(Serialize, JsonSchema)]
struct Access {
    /// The token's name, or null if the daemon has no tokens
    name: Option<String>,
    /// Each as LEVEL:SCOPE[:KEY_PREFIX]
    grants: Vec<String>,
    /// Whether the token is bound to a filter
    filtered: bool,
}

async fn access(call: Call, _: Nothing) -> Outcome {
    let Identity { name, grants, is_filtered } = call.edge.door.identify(call.token.as_deref())?;
    let grants = grants.iter().map(ToString::to_string).collect();
    Ok(reply::json(&Access { name, grants, filtered: is_filtered }))
}
