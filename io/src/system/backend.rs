//! The parts in which the back ends differ, each as one type that is either.

use std::{
    fmt, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, accept_with, getpeername, sockopt},
};

use crate::{
    AlignedBuf, LogFile, Origin, Stream, helpers::Pool, portable, segment::Segment, uring,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Uring,
    /// epoll and blocking writes, for where io_uring is forbidden or too old.
    Portable,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Uring { "uring" } else { "portable" })
    }
}

macro_rules! either {
    ($value:expr, $inner:ident => $call:expr) => {
        match $value {
            Self::Uring($inner) => $call,
            Self::Portable($inner) => $call,
        }
    };
}

/// Where a core sleeps, and learns of I/O.
pub enum Reactor {
    Uring(Rc<uring::Ring>),
    Portable(Rc<portable::Poller>),
}

impl Reactor {
    #[inline]
    pub fn submit(&self) -> io::Result<()> {
        either!(self, reactor => reactor.submit())
    }

    #[inline]
    pub fn submit_and_wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        either!(self, reactor => reactor.submit_and_wait(timeout))
    }

    #[inline]
    pub fn reap(&self) {
        either!(self, reactor => reactor.reap())
    }

    pub fn drain(&self) {
        if let Self::Uring(ring) = self {
            ring.drain();
        }
    }

    pub async fn readable(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        either!(self, reactor => reactor.readable(fd).await)
    }

    /// Waits for readiness and then accepts, so that a dropped future loses no connection.
    pub async fn accept(&self, listener: &OwnedFd) -> io::Result<OwnedFd> {
        rustix::io::ioctl_fionbio(listener, true)?;
        loop {
            self.readable(listener.as_fd()).await?;
            match accept_with(listener, SocketFlags::CLOEXEC) {
                Ok(socket) => {
                    // Unix sockets have no delay to turn off, and refuse.
                    _ = sockopt::set_tcp_nodelay(&socket, true);
                    // Otherwise a peer that vanished would keep its place among the connections.
                    _ = sockopt::set_socket_keepalive(&socket, true);
                    return Ok(socket);
                }
                // Another core took it, or the peer gave up.
                Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn attach(&self, socket: OwnedFd) -> Connection {
        match self {
            Self::Uring(ring) => Connection::Uring(uring::Connection::new(ring.clone(), socket)),
            Self::Portable(poller) => {
                Connection::Portable(portable::Connection::new(poller, socket))
            }
        }
    }

    pub fn log(&self, segment: Segment, helpers: &Pool) -> Log {
        match self {
            Self::Uring(ring) => Log::Uring(uring::DirectLog::new(ring.clone(), segment)),
            Self::Portable(_) => Log::Portable(portable::BlockingLog::new(helpers, segment)),
        }
    }
}

pub fn origin(socket: &OwnedFd) -> io::Result<Origin> {
    if sockopt::socket_domain(socket)? != AddressFamily::UNIX {
        return Ok(Origin::Remote(getpeername(socket)?.ok_or(Errno::NOTCONN)?.try_into()?));
    }
    // rustix's own call cannot hold the pid 0, which a peer outside our container has.
    let peer = getsockopt(socket, PeerCredentials)?;
    Ok(Origin::Local { uid: peer.uid(), gid: peer.gid() })
}

pub enum Connection {
    Uring(uring::Connection),
    Portable(portable::Connection),
}

impl Connection {
    pub(super) async fn detach(self, input: &mut Vec<u8>) -> io::Result<OwnedFd> {
        match self {
            Self::Uring(connection) => connection.detach(input).await,
            Self::Portable(connection) => connection.detach().await,
        }
    }
}

impl Stream for Connection {
    #[inline]
    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        either!(self, connection => connection.poll_receive(cx, input))
    }

    #[inline]
    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        either!(self, connection => connection.poll_send(cx, output))
    }

    fn has_hung_up(&self) -> bool {
        either!(self, connection => connection.has_hung_up())
    }
}

pub enum Log {
    Uring(uring::DirectLog),
    Portable(portable::BlockingLog),
}

impl LogFile for Log {
    fn size(&self) -> u64 {
        either!(self, log => log.size())
    }

    async fn write_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        either!(self, log => log.write_at(buf, offset).await)
    }

    async fn read_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        either!(self, log => log.read_at(buf, offset).await)
    }
}
