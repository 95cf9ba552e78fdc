//! Errors as responses.

use esker_client::{Error, ErrorCode};
use esker_json::ErrorJson;
use hyper::{
    StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde::Serialize;

use crate::reply::{self, Reply, With};

pub type Outcome<T = Reply> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    error: Error,
    status: StatusCode,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: status_of(error.code()), error }
    }
}

impl Failure {
    /// For a cause that HTTP has a status of its own for.
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { error, status }
    }

    /// With what `effect`, which it has caused, has to say.
    pub fn explained_by(self, effect: &Error) -> Self {
        let message = format!("{}; {}", self.error.message(), effect.message());
        Self { error: self.error.code().with(message), ..self }
    }

    pub fn error(&self) -> &Error {
        &self.error
    }

    pub fn reply(&self) -> Reply {
        self.reply_with(())
    }

    /// The members of `details` stand beside the code and the message.
    pub fn reply_with(&self, details: impl Serialize) -> Reply {
        let reply = reply::json(&ErrorJson::with(&self.error, details)).with_status(self.status);
        match self.error.code() {
            ErrorCode::Unauthenticated => reply.with_constant(WWW_AUTHENTICATE, "Bearer"),
            ErrorCode::DiskFull => reply.with_constant(RETRY_AFTER, "30"),
            code if code.is_retryable() => reply.with_constant(RETRY_AFTER, "1"),
            _ => reply,
        }
    }
}

/// Proxies and libraries repeat a request after 429, 502, 503 and 504. So a change that may have taken
/// effect never gets those.
pub fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        InvalidArgument | InvalidToken | UnknownOperation | MalformedFrame | TlsFailed => {
            StatusCode::BAD_REQUEST
        }
        Unauthenticated => StatusCode::UNAUTHORIZED,
        PermissionDenied => StatusCode::FORBIDDEN,
        NotFound | CollectionNotFound => StatusCode::NOT_FOUND,
        AlreadyExists | VersionConflict | PredecessorFailed | OutOfOrder | WrongKind
        | StaleSourceEpoch | CommitTsTooOld | ReplicationTooOld | ReadOnly | InUse
        | UnsupportedFormat => StatusCode::CONFLICT,
        SnapshotTooOld | SnapshotLost => StatusCode::GONE,
        LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
        WriterSuperseded => StatusCode::MISDIRECTED_REQUEST,
        Backpressure => StatusCode::TOO_MANY_REQUESTS,
        Timeout => StatusCode::GATEWAY_TIMEOUT,
        DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        code if code.is_retryable() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_the_status_of_every_code() {
        let manual = include_str!("../../docs/reference/http.md");
        for &code in ErrorCode::ALL {
            let row = format!("| {} |", status_of(code).as_u16());
            let names_it =
                |line: &str| line.starts_with(&row) && line.contains(&format!("`{code}`"));
            assert!(manual.lines().any(names_it), "{row} {code}");
        }
    }

    #[test]
    fn only_what_is_safe_to_repeat_invites_that() {
        for &code in ErrorCode::ALL {
            let reply = Failure::from(code.with("why")).reply();
            let invites = [429, 502, 503, 504, 507].contains(&reply.status().as_u16());
            assert_eq!(invites, code.is_retryable(), "{code}");
            assert_eq!(reply.headers().contains_key(RETRY_AFTER), invites, "{code}");
        }
    }
}
