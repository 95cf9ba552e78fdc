//! The replies that a connection owes: encoded, awaiting a commit, or still being worked out.

use std::{
    cell::{Cell, RefCell, RefMut},
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use esker_engine::Ticket;
use esker_io::{Env, Signal, Stream};
use esker_model::{ErrorCode, Result, Span, interrupt::Interrupt};
use esker_proto::Reply;
use futures_lite::future::{or, pending};

const MAX_UNSENT_BYTES: usize = 128 << 10;
const MAX_ACKS: usize = 8192;
const MAX_PROMISES: usize = 16;
/// A timeout of zero means not to wait. The work itself still gets this long.
const LEAST_WORK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Outbox {
    bytes: RefCell<Vec<u8>>,
    acks: RefCell<Vec<(u32, Ticket)>>,
    promises: Cell<usize>,
    /// The peer has gone, so replies are thrown away.
    is_broken: Cell<bool>,
    broke: Signal,
    /// How many pieces of work would stop if the peer went.
    running: Cell<usize>,
    /// The connection's task.
    sender: RefCell<Option<Waker>>,
    /// There may be room again.
    pub drained: Signal,
    /// Taken by a read that needs a helper. So a connection keeps at most one helper busy, and has
    /// at most one large reply in the making.
    pub helper_turn: Arc<tokio::sync::Mutex<()>>,
}

/// Boxed, since each future that wraps another would otherwise double its size.
pub type Work<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub enum Answer {
    Reply(Reply<'static>),
    Json(Vec<u8>),
    /// A whole frame.
    Frame(Vec<u8>),
}

impl Answer {
    pub fn json(report: &impl serde::Serialize) -> Self {
        Self::Json(serde_json::to_vec(report).expect("reports have only string keys"))
    }

    pub fn encode(self, id: u32, out: &mut Vec<u8>) {
        match self {
            Self::Reply(reply) => reply.encode(id, out),
            Self::Json(json) => Reply::Json(&json).encode(id, out),
            Self::Frame(frame) if out.is_empty() => *out = frame,
            Self::Frame(frame) => out.extend_from_slice(&frame),
        }
    }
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

    /// Runs `work` to its end, but interrupts it if the peer goes.
    pub async fn while_wanted<T>(&self, env: &impl Env, work: Work<'_, T>) -> T {
        self.for_at_most(env, Duration::MAX, work).await
    }

    /// The same, and also once it has taken longer than `timeout`.
    pub async fn for_at_most<T>(&self, env: &impl Env, timeout: Duration, work: Work<'_, T>) -> T {
        let (interrupt, timeout) = (Interrupt::default(), timeout.max(LEAST_WORK));
        let watch = async {
            let peer_goes = self.broke.wait_until(|| self.is_broken());
            interrupt.raise(
                match env.until(env.uptime().saturating_add(timeout), peer_goes).await {
                    Some(()) => ErrorCode::Unavailable.with("the client has gone"),
                    None => ErrorCode::Timeout
                        .with(format!("the work was stopped at its timeout, {}", Span(timeout))),
                },
            );
            pending().await
        };
        self.running.update(|running| running + 1);
        let outcome = or(watch, interrupt.within(work)).await;
        self.running.update(|running| running - 1);
        outcome
    }

    /// Whether it is worth looking if the peer has gone.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.running.get() > 0 || self.promises.get() > 0
    }

    pub fn break_off(&self) {
        self.is_broken.set(true);
        self.broke.notify();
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
            self.break_off();
            *bytes = Vec::new();
        }
        true
    }
}

impl Promise {
    pub fn keep(self, answer: Result<Answer>) {
        let Self { outbox, id } = self;
        let answer = answer.unwrap_or_else(|error| Answer::Reply(Reply::Error(error)));
        answer.encode(id, &mut outbox.bytes());
        outbox.promises.update(|promises| promises - 1);
        outbox.sender.borrow().iter().for_each(Waker::wake_by_ref);
    }
}
