//! The state of a conversation with the daemon: bytes in, bytes out, no I/O and no clock.
//!
//! Every request that is submitted is settled exactly once, by its reply or by a failure. Reads and
//! writes are sent again on the next connection. Any other change is put in the output only once,
//! unless there are several daemons and it is known not to have been taken.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    hash::{BuildHasher, RandomState},
    mem,
    sync::{Arc, OnceLock},
};

use esker_model::{CollectionId, Error, ErrorCode, Op, Result, Timestamp, WriteId};
use esker_proto::{CONNECTION_ID, Command, Frame, Reply, Request};

use crate::{
    answer::Decode,
    attempt::{Attempt, ends_a_role, id_of, not_sent, unknown},
};

/// So that a read which brings the daemon down is not sent to every successor.
const MAX_RESENDS: u8 = 2;
/// A failover may end the connections to the old writer, to a follower and to its successor.
const MAX_RESENDS_IN_CLUSTER: u8 = 5;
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
    /// Cannot have taken effect until the connection has carried `end` bytes. Its frame is kept
    /// only if it may go to another daemon.
    Change { end: u64, frame: Option<Vec<u8>> },
    /// It has an [`Attempt`].
    Write,
}

impl Effect {
    /// Whether a request that one daemon has refused with `code` may be sent to another.
    fn may_move(&self, code: ErrorCode) -> bool {
        match self {
            Self::Read { .. } => ends_a_role(code),
            // A swap that meets a successor may have taken effect before that came.
            Self::Change { .. } => ends_a_role(code) && code != ErrorCode::WriterSuperseded,
            Self::Write => false,
        }
    }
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
    /// Whether there are other daemons to turn to.
    is_in_cluster: bool,
    /// Whether the daemon has said that it gives up, as opposed to having gone.
    was_turned_away: bool,
    last_id: u32,
    in_flight: BTreeMap<u32, InFlight>,
    last_write: LastWrite,
    /// Drawn at the first write.
    client: Option<u64>,
    last_number: u64,
    /// The writes in flight, oldest first.
    attempts: VecDeque<Attempt>,
    /// What the handshake's name pointed to when the connection was made.
    pub collection: Option<CollectionId>,
    /// Whether a reply has settled a request since this was last taken.
    pub has_progressed: bool,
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
    pub fn new(is_in_cluster: bool) -> Self {
        Self { is_in_cluster, ..Self::default() }
    }

    /// `now` is the time by the daemon's clock.
    pub fn submit<T: Send + Sync + 'static>(
        &mut self,
        mut request: Request<'_>,
        decode: Decode<T>,
        now: impl FnOnce() -> Timestamp,
    ) -> Result<Pending<T>> {
        let (id, start) = (self.next_id(), self.output.len());
        let write_id = id_of(&mut request.command).map(|it| *it.insert(self.next_write_id(now())));
        request.encode(id, &mut self.output)?;
        let (frame, end) = (&self.output[start..], self.sent_bytes + self.unsent().len() as u64);
        let mut predecessor = None;
        let is_erasure = matches!(&request.command, Command::Write { ops, .. } if ops.first().is_some_and(Op::is_erasure));
        if let Command::Write { after, .. } = request.command {
            (self.last_write, predecessor) = (LastWrite::InFlight(id), after);
        }
        let effect = if let Some(write_id) = write_id {
            self.attempts.push_back(Attempt::new(id, write_id, predecessor, frame, end));
            Effect::Write
        } else if is_repeatable(&request.command) {
            Effect::Read { frame: frame.to_vec(), resends: 0 }
        } else {
            Effect::Change { end, frame: self.is_in_cluster.then(|| frame.to_vec()) }
        };
        let is_unhurried = is_erasure
            || matches!(
                request.command,
                Command::Flush
                    | Command::Compact { .. }
                    | Command::AddChunk { .. }
                    | Command::PublishLoad { .. }
                    | Command::AbortLoad { .. }
                    | Command::Revert { .. }
                    | Command::Erase { .. }
                    | Command::Branch { .. }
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

    fn next_write_id(&mut self, sent_at: Timestamp) -> WriteId {
        self.last_number += 1;
        let number = self.last_number;
        WriteId {
            client: *self.client.get_or_insert_with(|| RandomState::new().hash_one(sent_at)),
            number,
            awaited_from: self.attempts.front().map_or(number, |oldest| oldest.id.number),
            sent_at,
            retry: None,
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
                Reply::Error(error) if frame.id() == CONNECTION_ID => {
                    if self.is_in_cluster && error.code() == ErrorCode::Unavailable {
                        self.note_untaken(|_| true);
                    }
                    return Err(error);
                }
                Reply::Error(error) => Err(error),
                reply => Ok(reply),
            };
            self.take_reply(frame.id(), reply)?;
        }
        discard(&mut input, taken);
        self.input = input;
        Ok(())
    }

    /// A refusal that may pass ends the connection, so that all behind it is sent again in order.
    fn take_reply(&mut self, id: u32, reply: Result<Reply<'_>>) -> Result<()> {
        let Some(request) = self.in_flight.get(&id) else {
            let message = format!("the daemon answered {id}, which is no request");
            return Err(ErrorCode::MalformedFrame.with(message));
        };
        match (&request.effect, reply) {
            (effect, Err(refusal)) if self.is_in_cluster && effect.may_move(refusal.code()) => {
                self.note_untaken(|it| it == id);
                return Err(ErrorCode::Unavailable.with(refusal.message()));
            }
            (Effect::Write, reply) => {
                let at = self.attempts.iter().position(|it| it.request == id).expect("it has one");
                match reply {
                    Err(refusal) => self.attempts[at].refusal = Some(refusal),
                    ack => self.settle_write(at, ack),
                }
            }
            (&Effect::Read { resends, .. }, Err(refusal))
                if refusal.code() == ErrorCode::Unavailable && resends < MAX_RESENDS =>
            {
                return Err(refusal);
            }
            (_, reply) => self.settle(id, reply),
        }
        while let Some(oldest @ Attempt { refusal: Some(refusal), .. }) = self.attempts.front() {
            if oldest.may_pass(refusal, self.is_in_cluster) {
                self.was_turned_away = self.is_in_cluster;
                return Err(ErrorCode::Unavailable.with(refusal.message()));
            }
            self.settle_write(0, Err(oldest.explain(refusal.clone())));
        }
        Ok(())
    }

    /// The daemon has refused these requests, or has answered all that it took and said goodbye.
    fn note_untaken(&mut self, is_untaken: impl Fn(u32) -> bool) {
        self.was_turned_away = true;
        for (_, request) in self.in_flight.iter_mut().filter(|it| is_untaken(*it.0)) {
            if let Effect::Change { end, .. } = &mut request.effect {
                *end = u64::MAX;
            }
        }
    }

    /// Makes what may be sent again the output of the next connection, and fails the rest. A read
    /// that has had its time is not sent again.
    pub fn interrupt(&mut self, cause: &Error) {
        let most = if self.is_in_cluster { MAX_RESENDS_IN_CLUSTER } else { MAX_RESENDS };
        self.end_connection(cause, if cause.code() == ErrorCode::Timeout { 0 } else { most });
        let mut at = 0;
        while let Some(attempt) = self.attempts.get_mut(at) {
            match attempt.encode_again(&mut self.output) {
                Ok(()) => (attempt.end, at) = (self.output.len() as u64, at + 1),
                Err(too_long) => {
                    let error = attempt.give_up(&too_long);
                    self.settle_write(at, Err(error));
                }
            }
        }
        for request in self.in_flight.values_mut() {
            if let Effect::Change { end, frame: Some(frame) } = &mut request.effect {
                self.output.extend_from_slice(frame);
                *end = self.output.len() as u64;
            }
        }
    }

    /// Fails everything in flight.
    pub fn abandon(&mut self, cause: &Error) {
        self.end_connection(cause, 0);
        while let Some(oldest) = self.attempts.front_mut() {
            let error = oldest.give_up(cause);
            self.settle_write(0, Err(error));
        }
    }

    fn end_connection(&mut self, cause: &Error, max_resends: u8) {
        let sent_bytes = mem::take(&mut self.sent_bytes);
        (self.input, self.output, self.output_at, self.is_sending) = Default::default();
        // The daemon takes a first try as proof that it has stored no later write of this client.
        let mut is_doubt_behind = false;
        for attempt in self.attempts.iter_mut().rev() {
            is_doubt_behind |= attempt.interrupt(sent_bytes);
            if is_doubt_behind {
                attempt.count_try(self.collection);
            }
        }
        let (mut failures, was_turned_away) = (Vec::new(), mem::take(&mut self.was_turned_away));
        for (&id, request) in &mut self.in_flight {
            match &mut request.effect {
                Effect::Write => {}
                Effect::Read { frame, resends } if *resends < max_resends => {
                    *resends += u8::from(!was_turned_away);
                    self.output.extend_from_slice(frame);
                }
                Effect::Read { .. } => failures.push((id, cause.clone())),
                Effect::Change { end, .. } if *end <= sent_bytes => {
                    failures.push((id, unknown(cause)))
                }
                Effect::Change { frame: Some(_), .. } if max_resends > 0 => {}
                Effect::Change { .. } => failures.push((id, not_sent(cause))),
            }
        }
        failures.into_iter().for_each(|(id, error)| self.settle(id, Err(error)));
        self.has_progressed = false;
    }

    fn settle_write(&mut self, at: usize, reply: Result<Reply<'_>>) {
        let id = self.attempts.remove(at).expect("it is in flight").request;
        if let Some(next) = self.attempts.get_mut(at).filter(|next| next.after == Some(id)) {
            match reply.as_ref().map_err(Error::code) {
                Ok(_) | Err(ErrorCode::NotYetVisible) => next.after = None,
                Err(code) => next.follows_doubt = code == ErrorCode::OutcomeUnknown,
            }
        }
        if self.last_write == LastWrite::InFlight(id) {
            self.last_write = if reply.is_ok() { LastWrite::Committed } else { LastWrite::Failed };
        }
        self.settle(id, reply);
    }

    fn settle(&mut self, id: u32, reply: Result<Reply<'_>>) {
        self.has_progressed = true;
        (self.in_flight.remove(&id).expect("it is in flight").settle)(reply);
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
            | Log(_)
            | Hold { .. }
            | Release
            | ListBackups { .. }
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

/// Whether a follower cannot answer it.
pub fn needs_writer(command: &Command<'_>) -> bool {
    !is_repeatable(command) || matches!(command, Command::Flush | Command::LoadStatus { .. })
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
    use super::*;
    use crate::{Ack, Batch, answer};

    fn write(session: &mut Session) -> Pending<Ack> {
        let batch = Batch::new();
        let command = batch.command(session.predecessor().unwrap()).unwrap();
        session.submit(Request::new(None, command), answer::ack, Timestamp::default).unwrap()
    }

    fn ping(session: &mut Session) -> Pending<()> {
        session.submit(Request::new(None, Command::Ping), answer::done, Timestamp::default).unwrap()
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
        session.abandon(&lost());
        let codes = writes.map(|write| write.into_answer().unwrap_err().code());
        assert_eq!(codes, [ErrorCode::OutcomeUnknown, ErrorCode::Unavailable]);
        assert_eq!(session.unsent(), b"");
        assert_eq!(session.predecessor().unwrap_err().code(), ErrorCode::PredecessorFailed);
    }

    /// Each write in the output: what it is chained to, and how many tries came before.
    fn send(session: &mut Session) -> Vec<(Option<u32>, u64)> {
        let (mut writes, mut rest) = (Vec::new(), session.unsent());
        while let Some(frame) = Frame::first(rest).unwrap() {
            rest = &rest[frame.bytes().len()..];
            if let Command::Write { after, provenance, .. } =
                Request::decode(frame).unwrap().command
            {
                writes
                    .push((after, provenance.unwrap().id.unwrap().retry.map_or(0, |it| it.count)));
            }
        }
        session.mark_sent(session.unsent().len());
        writes
    }

    fn refuse(session: &mut Session, id: u32, code: ErrorCode) -> Result<()> {
        Reply::Error(code.with("refused")).encode(id, &mut session.input);
        session.take_replies()
    }

    #[test]
    fn a_chain_is_sent_again_from_its_first_refusal_that_may_pass() {
        let mut session = Session::default();
        let writes = [(); 3].map(|()| write(&mut session));
        assert_eq!(send(&mut session), [(None, 0), (Some(1), 0), (Some(2), 0)]);
        ack(10).encode(1, &mut session.input);
        refuse(&mut session, 3, ErrorCode::PredecessorFailed).unwrap();
        let cause = refuse(&mut session, 2, ErrorCode::OutcomeUnknown).unwrap_err();
        session.interrupt(&cause);
        assert_eq!(send(&mut session), [(None, 1), (Some(2), 0)]);
        ack(20).encode(2, &mut session.input);
        ack(30).encode(3, &mut session.input);
        session.take_replies().unwrap();
        assert_eq!(writes.map(|write| write.into_answer().unwrap().commit_ts.0), [10, 20, 30]);
    }

    #[test]
    fn a_refusal_of_a_second_try_counts_only_if_it_speaks_for_the_first() {
        use ErrorCode::*;
        for (refusals, told) in [
            ([VersionConflict, PredecessorFailed], [VersionConflict, PredecessorFailed]),
            ([OutcomeUnknown, PredecessorFailed], [OutcomeUnknown; 2]),
            ([CollectionNotFound; 2], [OutcomeUnknown; 2]),
        ] {
            let mut session = Session::default();
            let writes = [(); 2].map(|()| write(&mut session));
            send(&mut session);
            session.interrupt(&lost());
            send(&mut session);
            refuse(&mut session, 2, refusals[1]).unwrap();
            refuse(&mut session, 1, refusals[0]).unwrap();
            assert_eq!(writes.map(|write| write.into_answer().unwrap_err().code()), told);
        }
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
