//! A request's body, within bounds of size, time and memory.
//!
//! Memory is taken as bytes arrive, and never because a header announces them.

use std::{io::Write, mem, time::Duration};

use esker_client::{ErrorCode, limits};
use esker_json::invalid;
use flate2::write::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body, Bytes, Incoming},
};
use tokio::time::{Instant, timeout};

use crate::{
    budget::Share,
    failure::{Failure, Outcome},
};

/// A body of up to this size needs no room in the budget, so large ones cannot keep it out.
const FREE_BYTES: usize = 256 << 10;
/// A client that sends less than this in a second, on average, runs out of time.
const LEAST_RATE: f64 = (16 << 10) as f64;
/// So much gzip unpacks to about a mebibyte at most.
const GZIP_STEP_BYTES: usize = 1 << 10;

pub struct Upload {
    body: Incoming,
    decoder: Option<Box<MultiGzDecoder<Vec<u8>>>>,
    /// Received, and not yet unpacked.
    packed: Bytes,
    stall_timeout: Duration,
    /// How much longer the client may be waited for. Each byte that it sends adds to this, up to the
    /// stall timeout, so a fast start does not pay for a long drip.
    credit: Duration,
}

impl Upload {
    pub fn new(body: Incoming, is_gzipped: bool, stall_timeout: Duration) -> Self {
        let decoder = is_gzipped.then(|| Box::new(MultiGzDecoder::new(Vec::new())));
        Self { body, decoder, packed: Bytes::new(), stall_timeout, credit: stall_timeout }
    }

    /// The next piece, unpacked. `None` only at the end of a body that has come whole.
    pub async fn next(&mut self) -> Outcome<Option<Bytes>> {
        let not_gzip = |cause| invalid(format!("the body is not whole gzip: {cause}"));
        if self.packed.is_empty() {
            let Some(piece) = self.receive().await? else {
                let rest = self.decoder.take().map(|it| it.finish().map_err(not_gzip));
                return Ok(rest.transpose()?.map(Bytes::from));
            };
            self.packed = piece;
        }
        let Some(decoder) = &mut self.decoder else { return Ok(Some(mem::take(&mut self.packed))) };
        let step = self.packed.split_to(self.packed.len().min(GZIP_STEP_BYTES));
        decoder.write_all(&step).map_err(not_gzip)?;
        let piece = mem::take(decoder.get_mut());
        if !self.packed.is_empty() {
            tokio::task::yield_now().await;
        }
        Ok(Some(piece.into()))
    }

    async fn receive(&mut self) -> Outcome<Option<Bytes>> {
        if self.body.is_end_stream() {
            return Ok(None);
        }
        let began = Instant::now();
        let frame = timeout(self.credit, self.body.frame()).await;
        let Some(frame) = frame.map_err(|_| too_slow())? else { return Ok(None) };
        let frame = frame.map_err(|cause| invalid(format!("the body is cut short: {cause}")))?;
        let piece = frame.into_data().unwrap_or_default();
        let earned = Duration::from_secs_f64(piece.len() as f64 / LEAST_RATE);
        self.credit = self
            .credit
            .saturating_sub(began.elapsed())
            .saturating_add(earned)
            .min(self.stall_timeout);
        Ok(Some(piece))
    }

    /// All of it, if that takes at most `limit` bytes once unpacked.
    pub async fn read(&mut self, limit: usize, room: &mut Share) -> Outcome<Vec<u8>> {
        let check = |bytes| limits::check("bytes or more in the request's body", bytes, limit);
        let announced = self.body.size_hint().lower() as usize;
        check(announced)?;
        let mut bytes = Vec::with_capacity(announced.min(FREE_BYTES));
        while let Some(piece) = self.next().await? {
            check(bytes.len() + piece.len())?;
            if bytes.len() + piece.len() > FREE_BYTES && !room.grow_to(bytes.len() + piece.len()) {
                return Err(ErrorCode::Backpressure
                    .with("too many large requests are being received")
                    .into());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }
}

fn too_slow() -> Failure {
    let why = "the body has stopped, or comes too slowly (net.stall_timeout)";
    Failure::new(StatusCode::REQUEST_TIMEOUT, ErrorCode::Timeout.with(why))
}
