//! The parts in which the back ends differ, each as one type that is either.

use std::{
    fmt, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    ptr,
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, accept_with, getpeername, sockopt},
};

use super::company::Company;
use crate::{Origin, Stream, portable, uring};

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
    ($type:ident, $value:expr, $inner:ident => $call:expr) => {
        match $value {
            $type::Uring($inner) => $call,
            $type::Portable($inner) => $call,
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
        either!(Self, self, reactor => reactor.submit())
    }

    #[inline]
    pub fn submit_and_wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        either!(Self, self, reactor => reactor.submit_and_wait(timeout))
    }

    #[inline]
    pub fn reap(&self) {
        either!(Self, self, reactor => reactor.reap())
    }

    pub fn drain(&self) {
        if let Self::Uring(ring) = self {
            ring.drain();
        }
    }

    pub async fn readable(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        either!(Self, self, reactor => reactor.readable(fd).await)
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

    pub fn attach(&self, socket: OwnedFd, company: &Rc<Company>) -> Connection {
        let socket = match self {
            Self::Uring(ring) => Socket::Uring(uring::Connection::new(ring.clone(), socket)),
            Self::Portable(poller) => Socket::Portable(portable::Connection::new(poller, socket)),
        };
        Connection { socket, company: Rc::clone(company) }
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

pub struct Connection {
    socket: Socket,
    company: Rc<Company>,
}

enum Socket {
    Uring(uring::Connection),
    Portable(portable::Connection),
}

impl Connection {
    pub(super) async fn detach(self, input: &mut Vec<u8>) -> io::Result<OwnedFd> {
        match self.socket {
            Socket::Uring(socket) => socket.detach(input).await,
            Socket::Portable(socket) => socket.detach().await,
        }
    }
}

impl Stream for Connection {
    #[inline]
    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let received = either!(Socket, &self.socket, it => it.poll_receive(cx, input));
        if received.is_ready() {
            self.company.hear_from(ptr::from_ref(self).addr());
        }
        received
    }

    #[inline]
    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        either!(Socket, &self.socket, it => it.poll_send(cx, output))
    }

    fn has_hung_up(&self) -> bool {
        either!(Socket, &self.socket, it => it.has_hung_up())
    }
}
