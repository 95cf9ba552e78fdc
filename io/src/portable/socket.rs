//! Connections. Bytes are read only when asked for, and what a send leaves over goes out as the
//! socket drains, whether or not anybody waits for that.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    io, mem,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    rc::Rc,
    task::{Context, Poll, Waker, ready},
};

use rustix::{
    event::epoll::EventFlags,
    io::Errno,
    net::{RecvFlags, SendFlags, recv, send},
};

use super::poller::{Poller, Watch, Watcher};
use crate::Stream;

/// A buffer that one large message grew past this is freed rather than reused.
const KEPT_BYTES: usize = 1 << 20;

pub struct Connection {
    socket: Rc<Socket>,
    /// A socket that cannot be watched fails at its first use.
    watch: Result<Watch<Rc<Socket>>, Errno>,
    /// One read a turn, so that a fast peer cannot keep the core to itself.
    last_read: Cell<Option<u64>>,
}

struct Socket {
    fd: OwnedFd,
    may_have_input: Cell<bool>,
    /// No further event will announce the end, so reading goes on until it shows.
    has_hung_up: Cell<bool>,
    receiver: Cell<Option<Waker>>,
    output: RefCell<Output>,
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    sent: usize,
    failure: Option<Errno>,
    sender: Option<Waker>,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Watcher for Socket {
    fn notice(&self, events: EventFlags) {
        let has_ended = events.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
        self.has_hung_up.update(|before| before || has_ended);
        if has_ended || events.contains(EventFlags::IN) {
            self.may_have_input.set(true);
            self.receiver.take().into_iter().for_each(Waker::wake);
        }
        self.output.borrow_mut().flush(&self.fd);
    }
}

impl Output {
    fn flush(&mut self, fd: &OwnedFd) {
        while self.sent < self.bytes.len() && self.failure.is_none() {
            match send(fd, &self.bytes[self.sent..], SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(len) => self.sent += len,
                Err(Errno::AGAIN) => return,
                Err(error) => self.failure = Some(error),
            }
        }
        self.sent = 0;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.sender.take().into_iter().for_each(Waker::wake);
    }

    fn poll_idle(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.bytes.is_empty() {
            return Poll::Ready(self.failure.map_or(Ok(()), |error| Err(error.into())));
        }
        self.sender = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Connection {
    pub fn new(poller: &Rc<Poller>, fd: OwnedFd) -> Self {
        let socket = Rc::new(Socket {
            fd,
            may_have_input: false.into(),
            has_hung_up: false.into(),
            receiver: None.into(),
            output: RefCell::default(),
        });
        let interest = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP;
        let watch = poller.watch(socket.clone(), interest, socket.clone());
        socket.output.borrow_mut().failure = watch.as_ref().err().copied();
        Self { socket, watch, last_read: None.into() }
    }

    pub async fn detach(self) -> io::Result<OwnedFd> {
        poll_fn(|cx| self.socket.output.borrow_mut().poll_idle(cx)).await?;
        drop(self.watch);
        Ok(Rc::into_inner(self.socket).expect("only the watch shared it").fd)
    }
}

impl Stream for Connection {
    fn has_hung_up(&self) -> bool {
        crate::net::has_hung_up(&self.socket.fd)
    }

    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let (socket, poller) = (&self.socket, &self.watch.as_ref().map_err(|error| *error)?.poller);
        if socket.may_have_input.get() {
            if self.last_read.replace(Some(poller.turn())) == Some(poller.turn()) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let scratch = &mut poller.scratch.borrow_mut()[..];
            match recv(&socket.fd, &mut *scratch, RecvFlags::DONTWAIT) {
                Ok((len, _)) => {
                    socket.may_have_input.set(len == scratch.len() || socket.has_hung_up.get());
                    input.extend_from_slice(&scratch[..len]);
                    return Poll::Ready(Ok(len));
                }
                Err(Errno::AGAIN) => socket.may_have_input.set(false),
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
        socket.receiver.set(Some(cx.waker().clone()));
        Poll::Pending
    }

    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let pending = &mut *self.socket.output.borrow_mut();
        ready!(pending.poll_idle(cx))?;
        if !output.is_empty() {
            mem::swap(output, &mut pending.bytes);
            pending.flush(&self.socket.fd);
        }
        Poll::Ready(Ok(()))
    }
}
