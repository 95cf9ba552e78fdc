//! Counts, acknowledgements and errors for a terminal.

use esker_client::ErrorCode;
use esker_json::{AckJson, CountJson, Dropped, ErrorJson, WarningJson};
use serde::Serialize;

use super::{Show, text};

impl Show for CountJson {
    fn show(&self) -> String {
        format!("{} at snapshot {}", text::plural(self.count, "row"), text::moment(self.snapshot))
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

impl Show for WarningJson {
    fn show(&self) -> String {
        format!("warning: {}", self.warning)
    }
}

impl Show for Dropped {
    fn show(&self) -> String {
        format!("Dropped {}", self.dropped)
    }
}

impl<D: Serialize> Show for ErrorJson<'_, D> {
    fn show(&self) -> String {
        let message = text::printable_lines(self.message.as_bytes());
        let needs_hint =
            !["\n", "PostgreSQL", "did not exist"].iter().any(|it| self.message.contains(it));
        let hint = hint(self.code).filter(|_| needs_hint);
        let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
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
