//! A client's hello, and the daemon's reply to it.

use std::sync::Arc;

use esker_engine::Host;
use esker_io::{Env, Origin};
use esker_model::{CollectionName, ErrorCode, Result};
use esker_proto::{Command, Frame, Reply, Request, VERSION};

use crate::access::{Caller, Credentials, Guard};

const SERVER: &str = concat!("esker ", env!("CARGO_PKG_VERSION"));

/// What the client said in its first frame.
#[derive(Clone)]
pub struct Greeting {
    pub id: u32,
    pub collection: Option<CollectionName>,
    pub caller: Arc<Caller>,
    pub is_edge: bool,
}

impl Greeting {
    pub fn parse(frame: Frame<'_>, origin: &Origin, guard: &Arc<Guard>) -> Result<Self> {
        let Ok(Request { command: Command::Hello { oldest, newest, token }, collection, .. }) =
            Request::decode(frame)
        else {
            return Err(ErrorCode::MalformedFrame.with("the first frame must be a hello"));
        };
        if !(oldest..=newest).contains(&VERSION) {
            return Err(ErrorCode::UnsupportedFormat.with(format!(
                "the client speaks versions {oldest} to {newest}, and the daemon {VERSION}"
            )));
        }
        let credentials = Credentials::new(origin, token.map(|token| token.0));
        let caller = Arc::new(Caller::authenticate(guard, credentials)?);
        Ok(Self {
            id: frame.id(),
            collection: collection.map(str::parse).transpose()?,
            caller,
            is_edge: *origin == Origin::Edge,
        })
    }

    pub fn reply(&self, host: &Host, env: &impl Env) -> Reply<'static> {
        let visible = self.collection.as_ref().filter(|name| self.caller.may_know_of(name));
        let collection = visible.and_then(|name| host.locate(name).ok()).map(|it| it.info.id);
        let (time, membership) = (env.wall_clock(), host.membership(env));
        Reply::Hello { version: VERSION, server: SERVER, time, collection, membership }
    }
}
