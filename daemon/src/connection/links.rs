//! A connection's pipes to the other cores whose collections it uses.

use std::{
    cell::RefCell,
    task::{Context, Poll},
};

use esker_io::Stream;
use esker_proto::Frame;

use super::outbox::Outbox;
use crate::pipe::PipeEnd;

const MAX_UNSENT_BYTES: usize = 128 << 10;

struct Link {
    core: usize,
    end: PipeEnd,
    unsent: Vec<u8>,
    is_finishing: bool,
}

#[derive(Default)]
pub struct Links(RefCell<Vec<Link>>);

impl Links {
    #[inline]
    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    #[inline]
    pub fn is_backed_up(&self) -> bool {
        self.0.borrow().iter().any(|link| link.unsent.len() >= MAX_UNSENT_BYTES)
    }

    /// `connect` makes the pipe, if there is none to `core` yet.
    pub fn forward(&self, core: usize, frame: Frame<'_>, connect: impl FnOnce() -> PipeEnd) {
        let mut links = self.0.borrow_mut();
        let index = links.iter().position(|link| link.core == core).unwrap_or_else(|| {
            links.push(Link { core, end: connect(), unsent: Vec::new(), is_finishing: false });
            links.len() - 1
        });
        links[index].unsent.extend_from_slice(frame.bytes());
    }

    pub fn reaches(&self, core: usize) -> bool {
        self.0.borrow().iter().any(|link| link.core == core)
    }

    /// The link goes once its far end has answered everything.
    pub fn finish(&self, core: usize) {
        self.0.borrow_mut().iter_mut().for_each(|link| link.is_finishing |= link.core == core);
    }

    pub fn finish_all(&self) {
        self.0.borrow_mut().iter_mut().for_each(|link| link.is_finishing = true);
    }

    /// The far ends then stop what they are doing for this connection.
    pub fn abandon(&self) {
        self.0.take();
    }

    /// Passes requests on, and takes in the replies that `outbox` has room for.
    pub fn exchange(&self, cx: &mut Context<'_>, outbox: &Outbox) {
        let mut links = self.0.borrow_mut();
        links.retain_mut(|link| {
            if !link.unsent.is_empty()
                && let Poll::Ready(Err(_)) = link.end.poll_send(cx, &mut link.unsent)
            {
                link.unsent.clear();
            }
            if link.is_finishing && link.unsent.is_empty() {
                link.end.finish();
            }
            while outbox.has_room() {
                match link.end.poll_receive(cx, &mut outbox.bytes()) {
                    Poll::Ready(Ok(1..)) => {}
                    Poll::Ready(_) => return false,
                    Poll::Pending => break,
                }
            }
            true
        });
        // When room is short, no core is always served last.
        if links.len() > 1 {
            links.rotate_left(1);
        }
    }
}
