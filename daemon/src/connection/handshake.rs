//! How a connection begins: TLS, the hello, and the move to the core of its collection.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use esker_io::{Net, Origin};
use esker_model::{ErrorCode, Result};
use esker_nrt::Charge;
use esker_proto::CONNECTION_ID;

use super::{
    hand_over,
    intake::{Intake, Peer},
    parting::{linger, refusal},
    serve_client,
};
use crate::{
    channel::{Channel, Refusal, Session},
    core::Core,
    greeting::Greeting,
};

/// A connection that has been accepted, and no more.
pub struct Stranger<S> {
    pub stream: S,
    pub origin: Origin,
    pub permit: Arc<Charge>,
    /// Its place among the handshakes on TCP.
    pub turn: Charge,
}

/// Reads the handshake, then serves the connection on the core of the collection that it names.
pub async fn greet<N: Net>(core: Rc<Core<N>>, stranger: Stranger<N::Stream>) {
    let Stranger { stream, origin, permit, turn } = stranger;
    let mut channel = Channel { stream, tls: None };
    let limit = core.config().net.handshake_timeout;
    let heard = Box::pin(hear(&core, &mut channel, &origin));
    let heard = core.env.until(core.env.uptime() + limit, heard).await.unwrap_or_else(|| {
        let cause = ErrorCode::Timeout.with(format!("no handshake came within {limit:?}"));
        Some(Err(refusal(CONNECTION_ID, cause)))
    });
    let (greeting, input) = match heard {
        None => return,
        Some(Ok(heard)) => heard,
        Some(Err(Refusal { cause, farewell })) => {
            tracing::info!(%origin, error = %cause, "refused a connection");
            core.traffic.count_error(cause.code());
            return linger(&core.env, &channel, farewell).await;
        }
    };
    drop(turn);

    let placement =
        greeting.collection.as_ref().and_then(|name| core.shared.host.locate(name).ok());
    match placement.filter(|placement| placement.core != core.index) {
        None => serve_client(core, (channel, input), None, greeting, permit).await,
        Some(it) => hand_over(&core, it.core, (channel, input), (None, greeting, permit)).await,
    }
}

/// The greeting, and the bytes that came behind it. `None` if the peer went away.
async fn hear<N: Net>(
    core: &Core<N>,
    channel: &mut Channel<N::Stream>,
    origin: &Origin,
) -> Option<Result<(Greeting, Vec<u8>), Refusal>> {
    let mut input = Vec::new();
    if let (Origin::Remote(_), Some(tls)) = (origin, &core.shared.guard.policy().tls) {
        let accepted = Session::accept(&channel.stream, Arc::clone(&tls.protocol), &mut input);
        match core.unless_stopping(accepted).await?? {
            Ok(session) => channel.tls = Some(Box::new(RefCell::new(session))),
            Err(refusal) => return Some(Err(refusal)),
        }
    }
    let mut intake = Intake::new(input, Peer::Stranger, core.env.uptime());
    let (id, greeting) = match intake.next_frame(core, channel).await.transpose()? {
        Ok((frame, _)) => (frame.id(), Greeting::parse(frame, origin, &core.shared.guard)),
        Err(error) => (CONNECTION_ID, Err(error)),
    };
    Some(greeting.map(|it| (it, intake.into_rest())).map_err(|cause| refusal(id, cause)))
}
