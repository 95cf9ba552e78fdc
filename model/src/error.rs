//! The one registry of errors.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! registry {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, retry: $retry:literal;)*) => {
        /// What went wrong. The kebab-case name is what travels and what scripts match on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[$doc])* $variant,)*
        }

        impl ErrorCode {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Whether the request changed nothing and may succeed if it is sent again as it is.
            pub fn is_retryable(self) -> bool {
                match self {
                    $(Self::$variant => $retry,)*
                }
            }
        }
    };
}

registry! {
    /// A value in the request is not acceptable.
    InvalidArgument = "invalid-argument", retry: false;
    /// A key, body, batch, page or frame is past its limit.
    LimitExceeded = "limit-exceeded", retry: false;
    /// The bytes received are not a frame of the protocol.
    MalformedFrame = "malformed-frame", retry: false;
    /// The daemon does not know this operation or one of its fields.
    UnknownOperation = "unknown-operation", retry: false;
    /// A file, token or handshake has a format version that this build does not know.
    UnsupportedFormat = "unsupported-format", retry: false;
    /// The connection has no token, or one that the daemon does not know.
    Unauthenticated = "unauthenticated", retry: false;
    /// The caller's grants do not cover the request.
    PermissionDenied = "permission-denied", retry: false;
    /// TLS could not be set up, or only one side uses it.
    TlsFailed = "tls-failed", retry: false;
    /// There is no such key or pin.
    NotFound = "not-found", retry: false;
    /// There is no collection of that name.
    CollectionNotFound = "collection-not-found", retry: false;
    /// A collection or pin of that name exists.
    AlreadyExists = "already-exists", retry: false;
    /// A key's version is not the one that the write expected.
    VersionConflict = "version-conflict", retry: false;
    /// The write was to follow another, which did not commit.
    PredecessorFailed = "predecessor-failed", retry: false;
    /// The write is not stored, and a later one of its partition or client is.
    OutOfOrder = "out-of-order", retry: false;
    /// The key holds another kind of value than the operation works on.
    WrongKind = "wrong-kind", retry: false;
    /// The batch's partition has stored one of a higher epoch.
    StaleSourceEpoch = "stale-source-epoch", retry: false;
    /// The batch's partition has closed its timestamp.
    CommitTsTooOld = "commit-ts-too-old", retry: false;
    /// A replicated revision is older than a delete that has been forgotten.
    ReplicationTooOld = "replication-too-old", retry: false;
    /// The collection or the daemon takes no writes.
    ReadOnly = "read-only", retry: false;
    /// The continuation token is damaged, or belongs to another query or collection.
    InvalidToken = "invalid-token", retry: false;
    /// The snapshot is below the collection's horizon.
    SnapshotTooOld = "snapshot-too-old", retry: false;
    /// A takeover may have lost commits at or below the snapshot.
    SnapshotLost = "snapshot-lost", retry: false;
    /// The reader's record was removed, and a set that it needed has been deleted.
    ReaderForgotten = "reader-forgotten", retry: true;
    /// A set has been deleted under a reader that keeps no record.
    ReadUnannouncedExtentGone = "read-unannounced-extent-gone", retry: true;
    /// The shared store cannot be reached, or has failed a request.
    StoreUnavailable = "store-unavailable", retry: true;
    /// The service that computes vectors cannot be reached, or has failed a request.
    EmbedderFailed = "embedder-failed", retry: true;
    /// The snapshot was not reached by the deadline.
    NotReady = "not-ready", retry: true;
    /// Writes arrive faster than they can be stored.
    Backpressure = "backpressure", retry: true;
    /// The disk has no room for the request.
    DiskFull = "disk-full", retry: true;
    /// The daemon or the collection cannot be reached just now.
    Unavailable = "unavailable", retry: true;
    /// No answer came in time.
    Timeout = "timeout", retry: true;
    /// The change may or may not have taken effect. Read before repeating it.
    OutcomeUnknown = "outcome-unknown", retry: false;
    /// The batch is durable, but was not yet searchable by the deadline.
    NotYetVisible = "not-yet-visible", retry: false;
    /// A writer with a higher epoch owns the data.
    WriterSuperseded = "writer-superseded", retry: false;
    /// Another daemon holds the data directory or the socket.
    InUse = "in-use", retry: false;
    /// Stored data is damaged.
    Corruption = "corruption", retry: false;
    /// Esker met a fault of its own. A change may or may not have taken effect.
    Internal = "internal-error", retry: false;
    /// The operating system reported an error.
    Io = "io-error", retry: true;
    /// The daemon sent a code that this build does not know.
    Unknown = "unknown", retry: false;
}

impl ErrorCode {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }

    pub fn with(self, message: impl Into<String>) -> Error {
        Error(Box::new((self, message.into())))
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A code and a message that names the cause. Boxed, so that a `Result` stays small.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorCode, String)>);

impl Error {
    pub fn code(&self) -> ErrorCode {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// The same code, with `context` put before the message.
    pub fn context(self, context: impl fmt::Display) -> Self {
        self.code().with(format!("{context}: {}", self.message()))
    }

    pub fn corruption(file: impl fmt::Display, offset: u64, what: impl fmt::Display) -> Self {
        ErrorCode::Corruption.with(format!("{file} at offset {offset}: {what}"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorCode::DiskFull,
            _ => ErrorCode::Io,
        }
        .with(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
