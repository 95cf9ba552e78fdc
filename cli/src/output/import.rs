//! An import's progress, notes and summary for a terminal.

use esker_import::{Progress, Reporter};
use esker_json::{ImportSummary, NoteJson, SkippedJson};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Output, Show, text};

const FILE_BAR: &str = "{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}";
const PIPE_BAR: &str = "{spinner} {bytes} read {msg}";
const PUBLISHING: &str = "{spinner} building indexes, {elapsed}";

/// Writes on standard error.
pub struct ImportReporter {
    output: Output,
    bar: ProgressBar,
}

impl ImportReporter {
    /// `length` is the input's, unless that is a pipe.
    pub fn new(output: Output, length: Option<u64>) -> Self {
        let bar = output.progress(length.map_or(PIPE_BAR, |_| FILE_BAR));
        bar.set_length(length.unwrap_or_default());
        Self { output, bar }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Reporter for ImportReporter {
    fn note(&self, note: String) {
        self.bar.suspend(|| self.output.remark(&NoteJson { note }));
    }

    fn skipped(&self, record: SkippedJson<'_>) {
        self.bar.suspend(|| self.output.remark(&record));
    }

    fn position(&self, bytes: u64) {
        self.bar.set_position(bytes);
    }

    fn progress(&self, progress: Progress) {
        if self.bar.is_hidden() {
            return;
        }
        self.bar.set_message(match progress {
            Progress::Copied(commits) => format!("({} copied)", text::plural(commits, "commit")),
            Progress::Records { count, are_staged, in_open_transaction: open } => {
                let state = if are_staged { "staged" } else { "stored" };
                let open = (open > 0).then(|| format!(", {open} in a transaction that is open"));
                format!("({} {state}{})", text::plural(count, "record"), open.unwrap_or_default())
            }
        });
    }

    fn publishing(&self) {
        self.bar.reset_elapsed();
        self.bar.set_style(ProgressStyle::with_template(PUBLISHING).expect("it is a constant"));
    }
}

impl Show for NoteJson {
    fn show(&self) -> String {
        format!("note: {}", text::printable(self.note.as_bytes()))
    }
}

impl Show for SkippedJson<'_> {
    fn show(&self) -> String {
        format!("skipped {} {}: {}", self.unit, self.line, text::printable(self.message.as_bytes()))
    }
}

impl Show for ImportSummary {
    fn show(&self) -> String {
        let (records, at) = (text::plural(self.imported, "record"), text::moment(self.commit_ts));
        let mut shown = format!("Imported {records} at {at}");
        for (what, count) in
            [("skipped", self.skipped), ("ignored", self.ignored), ("already had", self.duplicates)]
        {
            shown.extend(count.map(|count| format!(", {what} {count}")));
        }
        shown.extend(self.through.map(|at| format!("\nIt has its source's commits up to {at}")));
        shown.extend(self.replaced.map(|id| {
            format!(
                "\nIt replaces {id}, which is kept: see `esker help alias` to go back or to drop it"
            )
        }));
        shown
    }
}
