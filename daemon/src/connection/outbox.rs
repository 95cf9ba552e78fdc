//! The replies that a connection owes: encoded, awaiting a commit, or still being worked out.

use std::{
    cell::{Cell, RefCell, RefMut},
    rc::Rc,
    task::{Context, Poll, Waker},
};

use esker_engine::Ticket;
use esker_io::{Signal, Stream};
use esker_model::Result;
use esker_proto::Reply;

const MAX_UNSENT_BYTES: usize = 128 << 10;
const MAX_ACKS: usize = 8192;
const MAX_PROMISES: usize = 16;

#[derive(Default)]
pub struct Outbox {
    bytes: RefCell<Vec<u8>>,
    acks: RefCell<Vec<(u32, Ticket)>>,
    promises: Cell<usize>,
    /// The peer has gone, so replies are thrown away.
    is_broken: Cell<bool>,
    /// The connection's task.
    sender: RefCell<Option<Waker>>,
    /// There may be room again.
    pub drained: Signal,
    /// Taken by a read that needs a helper. So a connection keeps at most one helper busy, and has
    /// at most one large reply in the making.
    pub helper_turn: tokio::sync::Mutex<()>,
}

/// A reply that another task will give.
pub struct Promise {
    pub outbox: Rc<Outbox>,
    pub id: u32,
}

impl Outbox {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.bytes.borrow().len() < MAX_UNSENT_BYTES
    }

    #[inline]
    pub fn takes_requests(&self) -> bool {
        self.has_room() && self.acks.borrow().len() < MAX_ACKS && self.promises.get() < MAX_PROMISES
    }

    #[inline]
    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.borrow().is_empty() && self.acks.borrow().is_empty() && self.promises.get() == 0
    }

    /// For appending whole frames, from the connection's own task.
    #[inline]
    pub fn bytes(&self) -> RefMut<'_, Vec<u8>> {
        self.bytes.borrow_mut()
    }

    pub fn reply(&self, id: u32, reply: &Reply<'_>) {
        reply.encode(id, &mut self.bytes());
    }

    pub fn report(&self, id: u32, report: &impl serde::Serialize) {
        Reply::encode_json(report, id, &mut self.bytes());
    }

    #[inline]
    pub fn acknowledge(&self, id: u32, ticket: Ticket) {
        self.acks.borrow_mut().push((id, ticket));
    }

    pub fn promise(self: &Rc<Self>, id: u32) -> Promise {
        self.promises.update(|promises| promises + 1);
        Promise { outbox: Rc::clone(self), id }
    }

    /// Encodes the acknowledgements that are due, and asks to be woken for whatever else is owed.
    pub fn collect_acks(&self, cx: &Context<'_>) {
        let out = &mut *self.bytes();
        self.acks.borrow_mut().retain(|(id, ticket)| {
            match ticket.outcome() {
                Some(Ok(commit_ts)) => Reply::Ack(ticket.ack(commit_ts)).encode(*id, out),
                Some(Err(error)) => Reply::Error(error).encode(*id, out),
                None => {
                    ticket.register(cx);
                    return true;
                }
            }
            false
        });
        if self.promises.get() > 0 {
            self.sender.borrow_mut().get_or_insert_with(|| cx.waker().clone());
        }
    }

    /// Whether anything left.
    pub fn send(&self, cx: &mut Context<'_>, stream: &impl Stream) -> bool {
        let bytes = &mut *self.bytes();
        if bytes.is_empty() {
            return false;
        }
        let Poll::Ready(sent) = stream.poll_send(cx, bytes) else { return false };
        if sent.is_err() {
            self.is_broken.set(true);
            *bytes = Vec::new();
        }
        true
    }
}

impl Promise {
    /// `reply` is a whole frame.
    pub fn keep(self, reply: Result<Vec<u8>>) {
        let Self { outbox, id } = self;
        match reply {
            Ok(frame) if outbox.bytes().is_empty() => *outbox.bytes() = frame,
            Ok(frame) => outbox.bytes().extend_from_slice(&frame),
            Err(error) => outbox.reply(id, &Reply::Error(error)),
        }
        outbox.promises.update(|promises| promises - 1);
        outbox.sender.borrow().iter().for_each(Waker::wake_by_ref);
    }
}
