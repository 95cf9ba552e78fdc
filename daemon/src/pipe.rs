//! A stream between two cores. It carries whole buffers of frames over bounded queues, so the far
//! core serves it with the very code that serves a socket.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use atomic_waker::AtomicWaker;
use crossbeam::queue::ArrayQueue;
use esker_io::Stream;

const BUFFERS_IN_FLIGHT: usize = 2;

struct Direction {
    buffers: ArrayQueue<Vec<u8>>,
    is_finished: AtomicBool,
    is_abandoned: AtomicBool,
    sender: AtomicWaker,
    receiver: AtomicWaker,
}

pub struct PipeEnd {
    outgoing: Arc<Direction>,
    incoming: Arc<Direction>,
}

pub fn pipe() -> (PipeEnd, PipeEnd) {
    let [there, back] = [(); 2].map(|()| {
        Arc::new(Direction {
            buffers: ArrayQueue::new(BUFFERS_IN_FLIGHT),
            is_finished: false.into(),
            is_abandoned: false.into(),
            sender: AtomicWaker::new(),
            receiver: AtomicWaker::new(),
        })
    });
    let near = PipeEnd { outgoing: Arc::clone(&there), incoming: Arc::clone(&back) };
    (near, PipeEnd { outgoing: back, incoming: there })
}

impl PipeEnd {
    /// Sends no more, but goes on receiving.
    pub fn finish(&self) {
        if !self.outgoing.is_finished.swap(true, SeqCst) {
            self.outgoing.receiver.wake();
        }
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.finish();
        self.incoming.is_abandoned.store(true, SeqCst);
        self.incoming.sender.wake();
    }
}

impl Stream for PipeEnd {
    fn has_hung_up(&self) -> bool {
        self.outgoing.is_abandoned.load(SeqCst)
    }

    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let Direction { buffers, is_finished, sender, receiver, .. } = &*self.incoming;
        receiver.register(cx.waker());
        // Read first: whatever was sent before the finish is in the queue by then.
        let was_finished = is_finished.load(SeqCst);
        let Some(mut buffer) = buffers.pop() else {
            return if was_finished { Poll::Ready(Ok(0)) } else { Poll::Pending };
        };
        sender.wake();
        let length = buffer.len();
        if input.is_empty() {
            *input = buffer;
        } else {
            input.append(&mut buffer);
        }
        Poll::Ready(Ok(length))
    }

    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let Direction { buffers, is_abandoned, sender, receiver, .. } = &*self.outgoing;
        // Only a sender that must wait asks to be woken.
        if buffers.is_full() {
            sender.register(cx.waker());
        }
        if is_abandoned.load(SeqCst) {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        if !output.is_empty() {
            if let Err(refused) = buffers.push(mem::take(output)) {
                *output = refused;
                return Poll::Pending;
            }
            receiver.wake();
        }
        Poll::Ready(Ok(()))
    }
}
