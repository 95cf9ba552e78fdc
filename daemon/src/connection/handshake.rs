//! How a connection begins, and how it ends when something is wrong with it.

use std::{cell::RefCell, future::poll_fn, rc::Rc, sync::Arc, time::Duration};

use esker_io::{Env, Net, Origin, Stream};
use esker_model::{CollectionName, Error, ErrorCode, Result};
use esker_nrt::Charge;
use esker_proto::{CONNECTION_ID, Command, Frame, Reply, Request, VERSION};

use super::{
    Channel, Session,
    channel::Refusal,
    intake::{Intake, Peer},
    outbox::Outbox,
    serve_client,
};
use crate::{
    access::{Caller, Credentials, Guard},
    core::Core,
    shared::Mail,
};

const SERVER: &str = concat!("esker ", env!("CARGO_PKG_VERSION"));
/// A parting waits for the client to be quiet for this long, but no longer than the other.
const QUIET: Duration = Duration::from_millis(20);
const LONGEST_PARTING: Duration = Duration::from_secs(1);

/// What the client said in its first frame.
#[derive(Clone)]
pub struct Greeting {
    id: u32,
    pub collection: Option<CollectionName>,
    pub caller: Arc<Caller>,
}

/// A connection that has been accepted, and no more.
pub struct Stranger<S> {
    pub stream: S,
    pub origin: Origin,
    pub permit: Arc<Charge>,
    /// Its place among the handshakes on TCP.
    pub turn: Charge,
}

impl Greeting {
    fn parse(frame: Frame<'_>, origin: &Origin, guard: &Arc<Guard>) -> Result<Self> {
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
        Ok(Self { id: frame.id(), collection: collection.map(str::parse).transpose()?, caller })
    }

    pub(super) fn answer<N: Net>(&self, core: &Core<N>, outbox: &Outbox) {
        let visible = self.collection.as_ref().filter(|name| self.caller.may_know_of(name));
        let placement = visible.and_then(|name| core.shared.host.locate(name).ok());
        let (time, collection) = (core.env.wall_clock(), placement.map(|it| it.info.id));
        outbox.reply(self.id, &Reply::Hello { version: VERSION, server: SERVER, time, collection });
    }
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
    let (greeting, mut input) = match heard {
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
        None => serve_client(core, channel, input, greeting, permit).await,
        Some(placement) => {
            let Channel { stream, mut tls } = channel;
            let unread = tls.as_mut().map_or(&mut input, |tls| &mut tls.get_mut().incoming);
            if let Ok(stream) = core.env.detach(stream, unread).await {
                let channel = Channel { stream, tls };
                let mail = Mail::Connection { channel, input, greeting, permit };
                core.shared.mailboxes[placement.core].post(mail);
            }
        }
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

/// Answers in the clear even where TLS is due, since a handshake is work that was not granted.
pub async fn turn_away<N: Net>(core: &Core<N>, stream: N::Stream, why: String) {
    core.traffic.count_error(ErrorCode::Unavailable);
    let parting = part(&core.env, &stream, CONNECTION_ID, ErrorCode::Unavailable.with(why));
    core.env.until(core.env.uptime() + 2 * QUIET, parting).await;
}

/// Sends a last error.
pub(super) async fn part(env: &impl Env, stream: &impl Stream, id: u32, error: Error) {
    linger(env, stream, refusal(id, error).farewell).await;
}

fn refusal(id: u32, cause: Error) -> Refusal {
    let mut farewell = Vec::new();
    Reply::Error(cause.clone()).encode(id, &mut farewell);
    Refusal { cause, farewell }
}

/// Sends last bytes. Closing with input unread would reset the connection, and a client that is
/// still writing would see the reset instead.
async fn linger(env: &impl Env, stream: &impl Stream, mut bytes: Vec<u8>) {
    let parting = async {
        poll_fn(|cx| stream.poll_send(cx, &mut bytes)).await.ok()?;
        poll_fn(|cx| stream.poll_send(cx, &mut bytes)).await.ok()?;
        loop {
            bytes.clear();
            let more = poll_fn(|cx| stream.poll_receive(cx, &mut bytes));
            if env.until(env.uptime() + QUIET, more).await?.ok()? == 0 {
                return Some(());
            }
        }
    };
    env.until(env.uptime() + LONGEST_PARTING, parting).await;
}
