//! The state of a conversation with the daemon: bytes in, bytes out, no I/O and no clock.
//!
//! Every request that is submitted is settled exactly once, by its reply or by a failure. A change
//! is put in the output once and never again.

use std::{
    collections::BTreeMap,
    fmt, mem,
    sync::{Arc, OnceLock},
};

use esker_model::{Error, ErrorCode, Result};
use esker_proto::{CONNECTION_ID, Command, Frame, Reply, Request};

use crate::answer::Decode;

/// So that a read which brings the daemon down is not sent to every successor.
const MAX_RESENDS: u8 = 2;
/// A buffer that one large frame has grown past this is shrunk once it is empty.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// A request that has been started. Give it to `wait` on the collection that made it.
///
/// Dropping it discards the answer, and does not cancel the request.
#[must_use = "the request may fail, and is sure to be sent only once something is waited for"]
pub struct Pending<T>(Arc<OnceLock<Result<T>>>);

impl<T> Pending<T> {
    /// Whether the answer has been received, so that `wait` would return at once. Answers are
    /// received during calls on the collection, not in the background.
    pub fn is_ready(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn into_answer(self) -> Result<T> {
        Arc::into_inner(self.0).and_then(OnceLock::into_inner).unwrap_or_else(|| {
            Err(ErrorCode::InvalidArgument.with("the request was started on another handle"))
        })
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_ready", &self.is_ready()).finish()
    }
}

type Settle = Box<dyn FnOnce(Result<Reply<'_>>) + Send + Sync>;

struct InFlight {
    effect: Effect,
    /// Whether it takes as long as it takes.
    is_unhurried: bool,
    settle: Settle,
}

enum Effect {
    /// Harmless to repeat, so its frame is kept.
    Read { frame: Vec<u8>, resends: u8 },
    /// Cannot have taken effect until the connection has carried `end` bytes.
    Change { end: u64 },
}

/// What a chained write depends on.
#[derive(Clone, Copy, Default, PartialEq)]
enum LastWrite {
    #[default]
    Committed,
    InFlight(u32),
    Failed,
}

#[derive(Default)]
pub struct Session {
    last_id: u32,
    in_flight: BTreeMap<u32, InFlight>,
    last_write: LastWrite,
    output: Vec<u8>,
    /// How much of `output` has been sent.
    output_at: usize,
    is_sending: bool,
    /// Over the life of the connection.
    sent_bytes: u64,
    /// Received bytes that are not yet a whole frame.
    pub input: Vec<u8>,
}

impl Session {
    pub fn submit<T: Send + Sync + 'static>(
        &mut self,
        request: &Request<'_>,
        decode: Decode<T>,
    ) -> Result<Pending<T>> {
        let id = self.next_id();
        let start = self.output.len();
        request.encode(id, &mut self.output)?;
        let effect = if is_repeatable(&request.command) {
            Effect::Read { frame: self.output[start..].to_vec(), resends: 0 }
        } else {
            Effect::Change { end: self.sent_bytes + self.unsent().len() as u64 }
        };
        if let Command::Write { .. } = request.command {
            self.last_write = LastWrite::InFlight(id);
        }
        let is_unhurried = matches!(
            request.command,
            Command::Flush
                | Command::Compact { .. }
                | Command::AddChunk { .. }
                | Command::PublishLoad { .. }
                | Command::AbortLoad { .. }
                | Command::BackUp { .. }
                | Command::Restore { .. }
                | Command::ReconcileView { .. }
        );
        let pending = Pending(Arc::default());
        let slot = Arc::clone(&pending.0);
        let settle: Settle = Box::new(move |reply| drop(slot.set(reply.and_then(decode))));
        self.in_flight.insert(id, InFlight { effect, is_unhurried, settle });
        Ok(pending)
    }

    fn next_id(&mut self) -> u32 {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if self.last_id != CONNECTION_ID && !self.in_flight.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }

    /// The request that a chained write must name. The daemon is asked to judge only while the
    /// outcome is open, so a chain outlives its connection.
    pub fn predecessor(&self) -> Result<Option<u32>> {
        match self.last_write {
            LastWrite::Committed => Ok(None),
            LastWrite::InFlight(id) => Ok(Some(id)),
            LastWrite::Failed => Err(ErrorCode::PredecessorFailed
                .with("the write before this one is not known to have committed")),
        }
    }

    /// Notes a write that failed before it could be submitted.
    pub fn break_chain(&mut self) {
        self.last_write = LastWrite::Failed;
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub fn is_unhurried(&self) -> bool {
        self.in_flight.values().any(|request| request.is_unhurried)
    }

    pub fn unsent(&self) -> &[u8] {
        &self.output[self.output_at..]
    }

    /// Whether the output has been sent only in part. No call returns then: its caller might not
    /// be back soon, and the daemon closes a connection that stalls within a frame.
    pub fn is_sending(&self) -> bool {
        self.is_sending
    }

    pub fn mark_sent(&mut self, bytes: usize) {
        self.sent_bytes += bytes as u64;
        self.output_at += bytes;
        self.is_sending = !self.unsent().is_empty();
        // Moving the rest only when it is the smaller part keeps a large frame linear.
        if self.output_at >= self.unsent().len() {
            discard(&mut self.output, mem::take(&mut self.output_at));
        }
    }

    /// Settles the requests whose replies are in `input`. After an error the connection is of no
    /// more use.
    pub fn take_replies(&mut self) -> Result<()> {
        let mut input = mem::take(&mut self.input);
        let mut taken = 0;
        while let Some(frame) = Frame::first(&input[taken..]).map_err(garbled)? {
            taken += frame.bytes().len();
            let reply = match Reply::decode(frame).map_err(garbled)? {
                Reply::Error(error) if frame.id() == CONNECTION_ID => return Err(error),
                Reply::Error(error) => Err(error),
                reply => Ok(reply),
            };
            let Some(request) = self.in_flight.remove(&frame.id()) else {
                let message = format!("the daemon answered {}, which is no request", frame.id());
                return Err(ErrorCode::MalformedFrame.with(message));
            };
            self.settle(frame.id(), request, reply);
        }
        discard(&mut input, taken);
        self.input = input;
        Ok(())
    }

    /// Fails the changes in flight, and makes the reads the output of the next connection.
    pub fn interrupt(&mut self, cause: &Error) {
        self.end_connection(cause, MAX_RESENDS);
    }

    /// Fails everything in flight.
    pub fn abandon(&mut self, cause: &Error) {
        self.end_connection(cause, 0);
    }

    fn end_connection(&mut self, cause: &Error, max_resends: u8) {
        let sent_bytes = mem::take(&mut self.sent_bytes);
        (self.input, self.output, self.output_at, self.is_sending) = Default::default();
        for (id, mut request) in mem::take(&mut self.in_flight) {
            let error = match &mut request.effect {
                Effect::Read { frame, resends } if *resends < max_resends => {
                    *resends += 1;
                    self.output.extend_from_slice(frame);
                    self.in_flight.insert(id, request);
                    continue;
                }
                Effect::Read { .. } => cause.clone(),
                Effect::Change { end } if *end <= sent_bytes => ErrorCode::OutcomeUnknown
                    .with("the change was sent, and may or may not have taken effect")
                    .context(cause.message()),
                Effect::Change { .. } => {
                    ErrorCode::Unavailable.with("the change was not sent").context(cause.message())
                }
            };
            self.settle(id, request, Err(error));
        }
    }

    fn settle(&mut self, id: u32, request: InFlight, reply: Result<Reply<'_>>) {
        if self.last_write == LastWrite::InFlight(id) {
            self.last_write = if reply.is_ok() { LastWrite::Committed } else { LastWrite::Failed };
        }
        (request.settle)(reply);
    }
}

pub fn is_repeatable(command: &Command<'_>) -> bool {
    use Command::*;
    matches!(
        command,
        Hello { .. }
            | Ping
            | Report
            | Get { .. }
            | Scan { .. }
            | History { .. }
            | Changes(_)
            | Diff(_)
            | ListViews
            | Count { .. }
            | List
            | Status
            | ListPins
            | Flush
            | ShowAlias
            | LoadStatus { .. }
    )
}

fn discard(buffer: &mut Vec<u8>, bytes: usize) {
    buffer.drain(..bytes);
    if buffer.is_empty() {
        buffer.shrink_to(KEPT_BUFFER_BYTES);
    }
}

fn garbled(cause: Error) -> Error {
    ErrorCode::MalformedFrame.with(format!("the reply is not Esker's: {}", cause.message()))
}

#[cfg(test)]
mod tests {
    use esker_model::Timestamp;

    use super::*;
    use crate::{Ack, Batch, answer};

    fn write(session: &mut Session) -> Pending<Ack> {
        let batch = Batch::new();
        let command = batch.command(session.predecessor().unwrap()).unwrap();
        session.submit(&Request::new(None, command), answer::ack).unwrap()
    }

    fn ping(session: &mut Session) -> Pending<()> {
        session.submit(&Request::new(None, Command::Ping), answer::done).unwrap()
    }

    fn ack(commit_ts: u64) -> Reply<'static> {
        Reply::Ack(esker_proto::Ack::new(Timestamp(commit_ts)))
    }

    fn lost() -> Error {
        ErrorCode::Unavailable.with("lost")
    }

    #[test]
    fn replies_find_their_requests_in_any_order_and_any_pieces() {
        let mut session = Session { last_id: u32::MAX - 1, ..Session::default() };
        let writes = [write(&mut session), write(&mut session)];
        let mut replies = Vec::new();
        ack(20).encode(1, &mut replies);
        ack(10).encode(u32::MAX, &mut replies);
        for byte in replies {
            session.input.push(byte);
            session.take_replies().unwrap();
        }
        assert_eq!(writes.map(|write| write.into_answer().unwrap().commit_ts.0), [10, 20]);
    }

    #[test]
    fn a_lost_change_is_unknown_only_if_its_last_byte_was_sent() {
        let mut session = Session::default();
        let writes = [write(&mut session), write(&mut session)];
        session.mark_sent(session.unsent().len() - 1);
        session.interrupt(&lost());
        let codes = writes.map(|write| write.into_answer().unwrap_err().code());
        assert_eq!(codes, [ErrorCode::OutcomeUnknown, ErrorCode::Unavailable]);
        assert_eq!(session.unsent(), b"");
        assert_eq!(session.predecessor().unwrap_err().code(), ErrorCode::PredecessorFailed);
    }

    #[test]
    fn a_read_is_sent_again_but_not_for_ever() {
        let mut session = Session::default();
        let ping = ping(&mut session);
        let frame = session.unsent().to_vec();
        for _ in 0..=MAX_RESENDS {
            assert_eq!(session.unsent(), frame);
            session.mark_sent(frame.len());
            session.interrupt(&lost());
        }
        assert_eq!(ping.into_answer(), Err(lost()));
    }

    #[test]
    fn a_chain_goes_on_over_a_new_connection_once_it_is_acknowledged() {
        let mut session = Session::default();
        drop(write(&mut session));
        assert_eq!(session.predecessor(), Ok(Some(1)));
        ack(10).encode(1, &mut session.input);
        session.take_replies().unwrap();
        session.interrupt(&lost());
        assert_eq!(session.predecessor(), Ok(None));
    }
}
