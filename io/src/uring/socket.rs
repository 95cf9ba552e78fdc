//! Connections: one standing receive and at most one send each, with no allocation per request.

use std::{
    cell::RefCell,
    future::poll_fn,
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
    ptr,
    rc::{Rc, Weak},
    task::{Context, Poll, Waker, ready},
};

use io_uring::{cqueue, opcode, squeue, types::Fd};

use super::{
    buffers,
    ring::{Operation, Ring, Ticket},
};
use crate::Stream;

/// Receiving pauses when this much waits for the reader, which leaves the rest with the peer.
const INBOX_BYTES: usize = 256 << 10;
/// A buffer that one large message grew past this is freed rather than reused.
const KEPT_BYTES: usize = 1 << 20;

/// So much is sent at once, and not with the other sends of the core's turn. It is worth a system
/// call, and its reader can work on it meanwhile.
const PROMPT_BYTES: usize = 4 << 10;

pub struct Connection {
    ring: Rc<Ring>,
    receiver: Rc<Half<Inbox>>,
    sender: Rc<Half<Outbox>>,
}

/// One direction. The socket closes when the ring has let go of both.
struct Half<B> {
    socket: Rc<OwnedFd>,
    state: RefCell<State<B>>,
}

#[derive(Default)]
struct State<B> {
    buffer: B,
    in_flight: Option<Ticket>,
    /// Set from a request to cancel until the operation ends.
    cancelled: bool,
    /// An operating system error, which is final.
    failure: Option<i32>,
    waker: Option<Waker>,
}

#[derive(Default)]
struct Inbox {
    bytes: Vec<u8>,
    ended: bool,
    /// The peer sends no more, though bytes may still wait in the kernel.
    hung_up: bool,
    hangup_watch: Option<Ticket>,
}

/// On a Unix socket, a standing receive misses an end that arrives together with the last bytes.
/// So the hang-up is watched for apart, and what is left after it is taken by single receives.
struct HangupWatch(Weak<Half<Inbox>>);

impl Operation for HangupWatch {
    fn complete(self: Rc<Self>, ring: &Ring, _: io::Result<usize>, _: u32) {
        if let Some(receiver) = self.0.upgrade() {
            let state = &mut *receiver.state.borrow_mut();
            (state.buffer.hung_up, state.buffer.hangup_watch) = (true, None);
            state.cancel(ring);
        }
    }
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
}

impl<B> State<B> {
    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    fn check(&self) -> io::Result<()> {
        self.failure.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    fn cancel(&mut self, ring: &Ring) {
        if let Some(ticket) = self.in_flight
            && !mem::replace(&mut self.cancelled, true)
        {
            ring.cancel(ticket);
        }
    }

    fn poll_idle(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.in_flight.is_some() { self.wait(cx) } else { Poll::Ready(self.check()) }
    }
}

impl<B: Default> Half<B> {
    fn new(socket: Rc<OwnedFd>) -> Rc<Self> {
        Rc::new(Self { socket, state: RefCell::default() })
    }
}

impl Half<Inbox> {
    fn receive(self: &Rc<Self>, ring: &Ring, state: &mut State<Inbox>) {
        if state.in_flight.is_none() && !state.buffer.ended && state.failure.is_none() {
            let fd = Fd(self.socket.as_raw_fd());
            let entry = if state.buffer.hung_up {
                let once = opcode::Recv::new(fd, ptr::null_mut(), 0).buf_group(buffers::GROUP);
                once.build().flags(squeue::Flags::BUFFER_SELECT)
            } else {
                opcode::RecvMulti::new(fd, buffers::GROUP).build()
            };
            // SAFETY: it points to no memory of ours, and `self` keeps the socket open.
            state.in_flight = Some(unsafe { ring.start(entry, self.clone()) });
        }
    }
}

impl Operation for Half<Inbox> {
    fn complete(self: Rc<Self>, ring: &Ring, result: io::Result<usize>, flags: u32) {
        let state = &mut *self.state.borrow_mut();
        if let Some(id) = cqueue::buffer_select(flags) {
            let len = *result.as_ref().unwrap_or(&0);
            // SAFETY: both come from this completion.
            unsafe { ring.buffers.take(id, len, &mut state.buffer.bytes) };
        }
        match result.map_err(|error| error.raw_os_error()) {
            Ok(0) => state.buffer.ended = true,
            // The receive has stopped, and the reader's next poll starts another.
            Ok(_) | Err(Some(libc::ENOBUFS | libc::ECANCELED)) => {}
            Err(code) => state.failure = code,
        }
        if !cqueue::more(flags) {
            (state.in_flight, state.cancelled) = (None, false);
        } else if state.buffer.bytes.len() >= INBOX_BYTES {
            state.cancel(ring);
        }
        state.wake();
    }
}

impl Half<Outbox> {
    fn send(self: &Rc<Self>, ring: &Ring, state: &mut State<Outbox>) {
        let rest = &state.buffer.bytes[state.buffer.sent..];
        let len = rest.len().min(i32::MAX as usize) as u32;
        let entry = opcode::Send::new(Fd(self.socket.as_raw_fd()), rest.as_ptr(), len)
            .flags(libc::MSG_NOSIGNAL)
            .build();
        // SAFETY: `self` owns the socket and the bytes, which nobody touches while in flight.
        state.in_flight = Some(unsafe { ring.start(entry, self.clone()) });
    }
}

impl Operation for Half<Outbox> {
    fn complete(self: Rc<Self>, ring: &Ring, result: io::Result<usize>, _: u32) {
        let state = &mut *self.state.borrow_mut();
        state.in_flight = None;
        match result {
            Ok(len) => state.buffer.sent += len,
            Err(error) => state.failure = error.raw_os_error(),
        }
        let unsent = state.buffer.sent < state.buffer.bytes.len();
        if unsent && state.failure.is_none() && !state.cancelled {
            return self.send(ring, state);
        }
        state.buffer.sent = 0;
        recycle(&mut state.buffer.bytes);
        state.wake();
    }
}

fn recycle(buffer: &mut Vec<u8>) {
    buffer.clear();
    if buffer.capacity() > KEPT_BYTES {
        *buffer = Vec::new();
    }
}

impl Connection {
    pub fn new(ring: Rc<Ring>, socket: OwnedFd) -> Self {
        let entry = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLRDHUP as u32).build();
        let socket = Rc::new(socket);
        let receiver = Half::<Inbox>::new(socket.clone());
        // SAFETY: a poll points to no memory, and neither reads nor writes its descriptor.
        let watch = unsafe { ring.start(entry, Rc::new(HangupWatch(Rc::downgrade(&receiver)))) };
        receiver.state.borrow_mut().buffer.hangup_watch = Some(watch);
        Self { ring, receiver, sender: Half::new(socket) }
    }

    pub async fn detach(self, input: &mut Vec<u8>) -> io::Result<OwnedFd> {
        self.receiver.state.borrow_mut().cancel(&self.ring);
        poll_fn(|cx| self.receiver.state.borrow_mut().poll_idle(cx)).await?;
        poll_fn(|cx| self.sender.state.borrow_mut().poll_idle(cx)).await?;
        input.append(&mut self.receiver.state.borrow_mut().buffer.bytes);
        let socket = self.sender.socket.clone();
        drop(self);
        Ok(Rc::into_inner(socket).expect("the ring holds no idle half"))
    }
}

impl Stream for Connection {
    fn has_hung_up(&self) -> bool {
        crate::net::has_hung_up(&*self.sender.socket)
    }

    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let state = &mut *self.receiver.state.borrow_mut();
        self.receiver.receive(&self.ring, state);
        let arrived = &mut state.buffer.bytes;
        let len = arrived.len();
        if len == 0 {
            state.check()?;
            return if state.buffer.ended { Poll::Ready(Ok(0)) } else { state.wait(cx) };
        }
        if input.is_empty() {
            mem::swap(input, arrived);
        } else {
            input.extend_from_slice(arrived);
        }
        recycle(arrived);
        Poll::Ready(Ok(len))
    }

    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let state = &mut *self.sender.state.borrow_mut();
        ready!(state.poll_idle(cx))?;
        if !output.is_empty() {
            mem::swap(output, &mut state.buffer.bytes);
            self.sender.send(&self.ring, state);
            if state.buffer.bytes.len() >= PROMPT_BYTES {
                // A ring that has failed fails again in the driver's turn, which ends the core.
                _ = self.ring.submit();
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Connection {
    /// A send that is queued still gets its first try, so a last short reply is delivered.
    fn drop(&mut self) {
        let receiving = &mut *self.receiver.state.borrow_mut();
        receiving.buffer.hangup_watch.take().into_iter().for_each(|watch| self.ring.cancel(watch));
        receiving.cancel(&self.ring);
        self.sender.state.borrow_mut().cancel(&self.ring);
    }
}
