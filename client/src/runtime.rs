//! How a client waits, which is all that the blocking and the asynchronous one differ in.

use std::{io, os::fd::AsFd, time::Duration};

use esker_model::{Error, ErrorCode, Result};

use crate::{
    Address,
    session::Session,
    transport::{Transport, lost},
};

/// The ways to wait. A `limit` that passes gives [`io::ErrorKind::TimedOut`].
pub trait Runtime {
    /// In non-blocking mode.
    type Socket: AsFd;

    async fn connect(address: &Address, limit: Duration) -> io::Result<Self::Socket>;

    /// Waits until the socket may be readable or, with `sending`, writable. The caller has just
    /// found that it is not.
    async fn ready(socket: &mut Self::Socket, sending: bool, limit: Duration) -> io::Result<()>;

    async fn sleep(span: Duration);
}

/// Moves some bytes, or waits until it can. It always receives as well as sends, because the
/// daemon stops reading from a client that leaves its replies unread. False if `limit` has passed.
pub async fn exchange<R: Runtime>(
    socket: &mut Transport<R::Socket>,
    session: &mut Session,
    limit: Duration,
) -> Result<bool> {
    let sent = socket.send(session);
    // Replies that came before a failure to send still count, and the last may give its reason.
    if socket.receive(session)? || sent? {
        return Ok(true);
    }
    let sending = socket.holds_output() || !session.unsent().is_empty();
    match R::ready(&mut socket.socket, sending, limit).await {
        Err(cause) if cause.kind() == io::ErrorKind::TimedOut => Ok(false),
        Err(cause) if cause.kind() != io::ErrorKind::Interrupted => Err(lost(cause)),
        _ => Ok(true),
    }
}

pub fn no_answer(limit: Duration) -> Error {
    ErrorCode::Timeout.with(format!("no answer in {limit:.1?}"))
}
