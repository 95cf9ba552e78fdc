//! How a connection ends when something is wrong with it.

use std::{future::poll_fn, time::Duration};

use esker_io::{Env, Net, Stream};
use esker_model::Error;
use esker_proto::{CONNECTION_ID, Reply};

use crate::{channel::Refusal, core::Core};

/// A parting waits for the client to be quiet for this long, but no longer than the other.
const QUIET: Duration = Duration::from_millis(20);
const LONGEST_PARTING: Duration = Duration::from_secs(1);

/// Answers in the clear even where TLS is due, since a handshake is work that was not granted.
pub async fn turn_away<N: Net>(core: &Core<N>, stream: N::Stream, error: Error) {
    core.traffic.count_error(error.code());
    let parting = part(&core.env, &stream, CONNECTION_ID, error);
    core.env.until(core.env.uptime() + 2 * QUIET, parting).await;
}

/// Sends a last error.
pub async fn part(env: &impl Env, stream: &impl Stream, id: u32, error: Error) {
    linger(env, stream, refusal(id, error).farewell).await;
}

pub fn refusal(id: u32, cause: Error) -> Refusal {
    let mut farewell = Vec::new();
    Reply::Error(cause.clone()).encode(id, &mut farewell);
    Refusal { cause, farewell }
}

/// Sends last bytes. Closing with input unread would reset the connection, and a client that is
/// still writing would see the reset instead.
pub async fn linger(env: &impl Env, stream: &impl Stream, mut bytes: Vec<u8>) {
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
