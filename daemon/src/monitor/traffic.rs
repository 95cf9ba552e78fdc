//! Counts a core's requests and errors, and times requests from their arrival to their reply.
//!
//! It watches the frames at the client's socket, so it sees every path alike. Of the requests
//! that arrive together only the first is timed, which keeps the clock off the pipelined path.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    rc::Rc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use esker_io::Stream;
use esker_model::{Activity, ErrorCode, Latencies};
use esker_proto::{Class, Frame, Reply};

/// How many of one connection's requests may be timed at once.
const MAX_TIMED: usize = 32;

#[derive(Default)]
pub struct Traffic {
    requests: [Cell<u64>; Class::ALL.len()],
    latencies: RefCell<[Latencies; Class::ALL.len()]>,
    errors: RefCell<BTreeMap<&'static str, u64>>,
}

impl Traffic {
    pub fn count_error(&self, code: ErrorCode) {
        *self.errors.borrow_mut().entry(code.name()).or_default() += 1;
    }

    pub fn describe(&self, activity: &mut Activity) {
        let names = Class::ALL.map(|class| class.name().to_owned());
        let counts = self.requests.iter().map(Cell::get);
        activity.requests = names.clone().into_iter().zip(counts).collect();
        activity.latencies = names.into_iter().zip(*self.latencies.borrow()).collect();
        activity.errors = self.errors.borrow().iter().map(|(&code, &n)| (code.into(), n)).collect();
    }
}

pub struct Metered<S> {
    stream: S,
    traffic: Rc<Traffic>,
    last_arrival: Cell<Option<Duration>>,
    timed: RefCell<Vec<(u32, Class, Instant)>>,
}

impl<S> Metered<S> {
    pub fn new(stream: S, traffic: Rc<Traffic>) -> Self {
        Self { stream, traffic, last_arrival: None.into(), timed: RefCell::default() }
    }

    pub fn into_inner(self) -> S {
        self.stream
    }

    #[inline]
    pub fn note_request(&self, frame: Frame<'_>, arrived: Duration) {
        let class = frame.class();
        self.traffic.requests[class as usize].update(|count| count + 1);
        let timed = &mut *self.timed.borrow_mut();
        if self.last_arrival.replace(Some(arrived)) != Some(arrived) && timed.len() < MAX_TIMED {
            timed.push((frame.id(), class, Instant::now()));
        }
    }

    #[inline]
    fn note_replies(&self, mut replies: &[u8]) {
        let timed = &mut *self.timed.borrow_mut();
        while let Ok(Some(frame)) = Frame::first(replies) {
            replies = &replies[frame.bytes().len()..];
            if let Some(code) = Reply::error_code(frame) {
                self.traffic.count_error(code);
            }
            if let Some(index) = timed.iter().position(|&(id, ..)| id == frame.id()) {
                let (_, class, since) = timed.swap_remove(index);
                self.traffic.latencies.borrow_mut()[class as usize].record(since.elapsed());
            }
        }
    }
}

impl<S: Stream> Stream for Metered<S> {
    fn has_hung_up(&self) -> bool {
        self.stream.has_hung_up()
    }

    #[inline]
    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        self.stream.poll_receive(cx, input)
    }

    #[inline]
    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        // Replies are noted only when they are sure to be taken, and so once.
        ready!(self.stream.poll_send(cx, &mut Vec::new()))?;
        self.note_replies(output);
        self.stream.poll_send(cx, output)
    }
}
