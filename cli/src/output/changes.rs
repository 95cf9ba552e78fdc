//! The change feed, printed as it arrives.

use esker_client::{Change, CollectionId, Commit, Page, Result, Timestamp};
use esker_json::{CommitLayout, CommitWriter, RowFormat, ThroughJson};

use super::{Output, Show, print_bytes, text};
use crate::failure::Outcome;

pub struct CommitPrinter {
    /// `None` for a terminal.
    json: Option<RowFormat>,
    writer: CommitWriter,
}

impl CommitPrinter {
    pub fn new(output: Output, format: RowFormat) -> Self {
        Self { json: output.is_json().then_some(format), writer: CommitWriter::default() }
    }

    pub fn is_whole(&self) -> bool {
        self.writer.is_whole()
    }

    /// `id` is the collection's.
    pub fn print_snapshot(&mut self, page: Page, id: CollectionId) -> Outcome {
        let piece = self.writer.snapshot_piece(page, id);
        let through = if piece.more { Timestamp::ZERO } else { piece.commit_ts };
        self.print(&[piece], through)
    }

    /// With these, every commit up to `through` is whole.
    pub fn print(&mut self, pieces: &[Commit], through: Timestamp) -> Outcome {
        print_bytes(&match &self.json {
            Some(json) => self.writer.write(json, pieces, through),
            None => self.writer.write(&TextLayout, pieces, through),
        }?)
    }
}

struct TextLayout;

impl CommitLayout for TextLayout {
    fn begin(&self, commit: &Commit, _: bool, out: &mut Vec<u8>) {
        out.extend(text::moment(commit.commit_ts).bytes());
        out.extend(text::attribution(&commit.attribution).bytes());
    }

    fn change(&self, change: &Change, _: bool, out: &mut Vec<u8>) -> Result<()> {
        out.extend(format!("\n  {}", describe(change)).bytes());
        Ok(())
    }

    fn end(&self, _: Timestamp, out: &mut Vec<u8>) {
        out.push(b'\n');
    }
}

fn describe(change: &Change) -> String {
    match change {
        Change::Put { key, body, .. } => {
            format!("put {}  {}", text::printable(key), text::excerpt(body))
        }
        Change::Delete { key } => format!("delete {}", text::printable(key)),
        Change::DeleteRange(range) => format!("delete {}", text::range(range)),
        Change::Erase(range) => format!("erase {}", text::range(range)),
        Change::Crdt { key, op, .. } => {
            format!("join {}  {}", text::printable(key), text::excerpt(op))
        }
    }
}

impl Show for ThroughJson {
    fn show(&self) -> String {
        format!("That is every commit up to {}", text::moment(self.through))
    }
}
