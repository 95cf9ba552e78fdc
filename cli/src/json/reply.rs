//! Counts, acknowledgements and errors as they are printed.

use esker_client::{Ack, Error, ErrorCode, Timestamp};
use serde::Serialize;

use crate::output::{Show, text};

#[derive(Serialize)]
pub struct CountJson {
    pub snapshot: Timestamp,
    pub count: u64,
}

impl Show for CountJson {
    fn show(&self) -> String {
        format!("{} at snapshot {}", text::plural(self.count, "row"), text::moment(self.snapshot))
    }
}

#[derive(Serialize)]
pub struct AckJson {
    commit_ts: Timestamp,
    duplicate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<u64>,
}

impl From<Ack> for AckJson {
    fn from(Ack { commit_ts, duplicate, deleted, .. }: Ack) -> Self {
        Self { commit_ts, duplicate, deleted }
    }
}

impl Show for AckJson {
    fn show(&self) -> String {
        let what =
            if self.duplicate { "A duplicate: already committed by" } else { "Committed at" };
        let deleted = self.deleted.map(|it| format!("; deleted {}", text::plural(it, "document")));
        format!("{what} {}{}", text::moment(self.commit_ts), deleted.unwrap_or_default())
    }
}

/// An error, with the members of `details` beside its own.
#[derive(Serialize)]
pub struct ErrorJson<'a, D> {
    error: &'static str,
    message: &'a str,
    #[serde(flatten)]
    details: D,
    #[serde(skip)]
    hint: Option<&'static str>,
}

impl<'a, D> ErrorJson<'a, D> {
    pub fn with(error: &'a Error, details: D) -> Self {
        let code = error.code();
        Self {
            error: code.name(),
            message: error.message(),
            details,
            hint: hint(code).filter(|_| !error.message().contains('\n')),
        }
    }
}

impl<D: Serialize> Show for ErrorJson<'_, D> {
    fn show(&self) -> String {
        let message = text::printable_lines(self.message.as_bytes());
        let hint = self.hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        // A later line may be a command to copy.
        let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
        format!("error: {first} [{}]{rest}{hint}", self.error)
    }
}

/// The next step at a terminal, for errors whose messages cannot know of the commands.
fn hint(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::CollectionNotFound => "`esker create` makes one, and `esker list` shows them",
        ErrorCode::Unavailable => "`esker serve` starts a daemon, and --server names another",
        ErrorCode::SnapshotTooOld => "`esker pin add` or a longer --retention keeps snapshots",
        _ => return None,
    })
}

#[derive(Serialize)]
pub struct Dropped {
    pub dropped: String,
}

impl Show for Dropped {
    fn show(&self) -> String {
        format!("Dropped {}", self.dropped)
    }
}
