//! Cuts a stream into frames. Memory is taken as bytes arrive, never on a frame's say-so.

use std::{future::poll_fn, time::Duration};

use esker_io::{Net, Stream};
use esker_model::{ErrorCode, Result, limits};
use esker_nrt::Charge;
use esker_proto::Frame;

use crate::core::Core;

/// A frame of which more than this has arrived counts against the daemon's budget for frames.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_CHECK: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// It has not said hello yet, and may neither be silent for long nor say much.
    Stranger,
    Client,
    /// Another core. It sends whole frames, and is heard out even when the daemon stops.
    Core,
}

pub struct Intake {
    peer: Peer,
    buffer: Vec<u8>,
    taken: usize,
    arrived: Duration,
    large_frame: Option<Charge>,
}

impl Intake {
    pub fn new(buffer: Vec<u8>, peer: Peer, now: Duration) -> Self {
        Self { peer, buffer, taken: 0, arrived: now, large_frame: None }
    }

    pub fn into_rest(mut self) -> Vec<u8> {
        self.buffer.split_off(self.taken)
    }

    /// For the frame that was taken last.
    pub fn put_back(&mut self, frame_bytes: usize) {
        self.taken -= frame_bytes;
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    /// The next frame, with the uptime at which it arrived. `None` when the peer has finished.
    #[inline]
    pub async fn next_frame(
        &mut self,
        core: &Core<impl Net>,
        stream: &impl Stream,
    ) -> Result<Option<(Frame<'_>, Duration)>> {
        loop {
            let announced = Frame::announced_bytes(&self.buffer[self.taken..])?;
            if let (Peer::Stranger, Some(bytes)) = (self.peer, announced) {
                limits::check("bytes in a hello", bytes, limits::MAX_HELLO_BYTES)?;
            }
            if let Some(bytes) = announced.filter(|bytes| self.taken + bytes <= self.buffer.len()) {
                self.taken += bytes;
                let frame = Frame::first(&self.buffer[self.taken - bytes..])?;
                return Ok(frame.map(|frame| (frame, self.arrived)));
            }
            self.discard_taken();
            if !self.receive(core, stream, announced).await? {
                return Ok(None);
            }
            self.arrived = core.env.uptime();
        }
    }

    fn discard_taken(&mut self) {
        if self.taken > 0 {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.shrink_to(2 * FREE_BYTES);
            self.large_frame = None;
        }
    }

    /// False at the end of the stream. A peer that has gone is an end too: nobody is left to tell.
    async fn receive(
        &mut self,
        core: &Core<impl Net>,
        stream: &impl Stream,
        announced: Option<usize>,
    ) -> Result<bool> {
        let (peer, held) = (self.peer, self.buffer.len());
        let stall_timeout = core.config().net.stall_timeout;
        let arrival = async {
            if let Some(bytes) = announced.filter(|_| held > FREE_BYTES) {
                self.make_room(core, bytes).await;
            }
            let arrival = poll_fn(|cx| stream.poll_receive(cx, &mut self.buffer));
            if held == 0 && peer != Peer::Stranger {
                return Some(arrival.await);
            }
            core.env.until(core.env.uptime() + stall_timeout, arrival).await
        };
        let arrival = match peer {
            Peer::Core => Some(arrival.await),
            _ => core.unless_stopping(arrival).await,
        };
        match arrival {
            Some(Some(Ok(0))) if held > 0 => Err(ErrorCode::MalformedFrame
                .with(format!("the connection ended {held} bytes into a frame"))),
            Some(Some(received)) => Ok(received.is_ok_and(|bytes| bytes > 0)),
            Some(None) => Err(ErrorCode::Timeout
                .with(format!("no whole frame came, and nothing for {stall_timeout:?}"))),
            None => Err(ErrorCode::Unavailable.with("the daemon is stopping")),
        }
    }

    /// Takes all that the frame needs at once, so that half-received frames cannot deadlock.
    async fn make_room(&mut self, core: &Core<impl Net>, frame_bytes: usize) {
        while self.large_frame.is_none() {
            self.large_frame = core.shared.frames.try_charge(frame_bytes as u64);
            match self.large_frame {
                Some(_) => self.buffer.reserve_exact(frame_bytes + FREE_BYTES - self.buffer.len()),
                None => core.env.sleep(BUDGET_CHECK).await,
            }
        }
    }
}
