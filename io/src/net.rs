//! What the request path asks of the world besides [`Env`]: connections.

use std::{
    fmt, io,
    net::SocketAddr,
    os::fd::AsFd,
    task::{Context, Poll},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Env;

pub trait Net: Env {
    /// A bound socket, on which every core accepts.
    type Listener: Send + Sync + 'static;
    /// A connection that belongs to no core.
    type Socket: Send + 'static;
    type Stream: Stream;

    fn accept(&self, listener: &Self::Listener) -> impl Future<Output = io::Result<Self::Socket>>;

    fn origin(&self, socket: &Self::Socket) -> io::Result<Origin>;

    fn attach(&self, socket: Self::Socket) -> Self::Stream;

    /// Has the core sleep, and not spin, when it is next idle. A thread of this process that it has
    /// just answered may need its cpu.
    fn make_way(&self);

    /// Frees a stream with no send in flight to move to another core. Bytes that have arrived but
    /// were not taken are appended to `input`.
    fn detach(
        &self,
        stream: Self::Stream,
        input: &mut Vec<u8>,
    ) -> impl Future<Output = io::Result<Self::Socket>>;
}

/// Who connected, as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Local {
        uid: u32,
        gid: u32,
    },
    Remote(SocketAddr),
    /// A server of another protocol within this process, which speaks for a remote client.
    Edge,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { uid, .. } => write!(f, "uid:{uid}"),
            Self::Remote(address) => address.fmt(f),
            Self::Edge => f.write_str("api"),
        }
    }
}

/// A two-way stream of bytes that trades whole buffers with its user instead of copying them.
/// It takes in a bounded amount ahead of its reader. Dropping it closes it.
pub trait Stream: 'static {
    /// Appends what has arrived to `input`, and says how much that was: 0 at the end.
    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>>;

    /// Waits until all earlier output has been sent, then starts to send `output` and leaves an
    /// empty buffer in its place. With an empty `output` it only waits.
    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>>;

    /// Whether the peer is known to read no more. One that has only finished sending may still do so.
    fn has_hung_up(&self) -> bool;
}

/// For a [`Stream`] over a socket. Over TCP only a reset tells: a close looks like the end of sending.
pub(crate) fn has_hung_up(socket: impl AsFd) -> bool {
    // A hang-up and an error are reported although they are not asked for.
    let mut watched = [PollFd::new(&socket, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|events| events > 0)
}
