//! A write that has not been answered: what it takes to send it again, and what a refusal means.

use esker_model::{CollectionId, Error, ErrorCode, Result, Retry, WriteId};
use esker_proto::{Command, Frame, Request};

pub struct Attempt {
    /// The id of its request.
    pub request: u32,
    pub id: WriteId,
    /// The request that it is chained to, until that is known to have committed.
    pub after: Option<u32>,
    /// Whether that request has ended in `outcome-unknown`.
    pub follows_doubt: bool,
    /// It cannot be stored by this try until the connection has carried this many bytes.
    pub end: u64,
    /// Held back until the writes before it are settled, since those may explain it.
    pub refusal: Option<Error>,
    /// Whether an earlier try may have been stored.
    is_in_doubt: bool,
    frame: Vec<u8>,
}

impl Attempt {
    pub fn new(request: u32, id: WriteId, after: Option<u32>, frame: &[u8], end: u64) -> Self {
        let (frame, refusal) = (frame.to_vec(), None);
        Self { request, id, after, follows_doubt: false, end, refusal, is_in_doubt: false, frame }
    }

    /// Whether another try may do better. A second try that gets `outcome-unknown` has the
    /// daemon's last word, but not that of the next writer in a `cluster`.
    pub fn may_pass(&self, refusal: &Error, cluster: bool) -> bool {
        match refusal.code() {
            code if cluster && (code == ErrorCode::OutcomeUnknown || ends_a_role(code)) => true,
            ErrorCode::Unavailable => true,
            ErrorCode::OutcomeUnknown => self.id.retry.is_none(),
            code => self.is_in_doubt && code.is_retryable(),
        }
    }

    /// What to tell the caller of a final refusal. Most say nothing of an earlier try: only these
    /// come after the daemon has looked for one.
    pub fn explain(&self, refusal: Error) -> Error {
        use ErrorCode::*;
        match refusal.code() {
            PredecessorFailed if self.is_in_doubt && self.follows_doubt => unknown(&refusal),
            InvalidArgument | LimitExceeded | NotFound | VersionConflict | PredecessorFailed
            | OutOfOrder | WrongKind | StaleSourceEpoch | CommitTsTooOld | ReplicationTooOld
            | NotYetVisible | OutcomeUnknown => refusal,
            _ if self.is_in_doubt => unknown(&refusal),
            _ => refusal,
        }
    }

    /// Notes that its connection has ended after `sent_bytes`. Says whether it may be stored.
    pub fn interrupt(&mut self, sent_bytes: u64) -> bool {
        use ErrorCode::*;
        self.is_in_doubt |= match self.refusal.as_ref().map(Error::code) {
            // A writer that has been replaced ships what it can, which its successor may then have.
            Some(code) => matches!(code, OutcomeUnknown | NotYetVisible | WriterSuperseded),
            None => self.end <= sent_bytes,
        };
        self.is_in_doubt
    }

    /// From now on the daemon must look for an earlier try. The first went to `collection`.
    pub fn count_try(&mut self, collection: Option<CollectionId>) {
        self.id.retry.get_or_insert(Retry { count: 0, collection }).count += 1;
    }

    /// The error for a write that is not sent again.
    pub fn give_up(&mut self, cause: &Error) -> Error {
        match self.refusal.take() {
            Some(refusal) => self.explain(refusal),
            None if self.is_in_doubt => unknown(cause),
            None => not_sent(cause),
        }
    }

    pub fn encode_again(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.refusal = None;
        let mut request = Request::decode(Frame::first(&self.frame)?.expect("it is whole"))?;
        if let Command::Write { after, .. } = &mut request.command {
            *after = self.after;
        }
        *id_of(&mut request.command).expect("it is a write") = Some(self.id);
        request.encode(self.request, out)
    }
}

/// The place for a command's id, if it is one that can have one.
pub fn id_of<'a>(command: &'a mut Command<'_>) -> Option<&'a mut Option<WriteId>> {
    match command {
        Command::Write { provenance, .. } | Command::PublishLoad { provenance, .. } => {
            Some(&mut provenance.get_or_insert_default().id)
        }
        Command::Revert { id, .. } | Command::Erase { id, .. } => Some(id),
        _ => None,
    }
}

/// Whether another daemon of the same store may answer what one has refused with this.
pub fn ends_a_role(code: ErrorCode) -> bool {
    use ErrorCode::*;
    matches!(code, Unavailable | StoreUnavailable | WriterSuperseded)
}

pub fn unknown(cause: &Error) -> Error {
    ErrorCode::OutcomeUnknown
        .with("the change was sent, and may or may not have taken effect")
        .context(cause.message())
}

pub fn not_sent(cause: &Error) -> Error {
    let code =
        if cause.code() == ErrorCode::Timeout { cause.code() } else { ErrorCode::Unavailable };
    code.with("the change was not sent").context(cause.message())
}
