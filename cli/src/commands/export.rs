//! `esker export`.

use std::mem;

use clap::Args;
use esker_client::{Error, Read, Row, Timestamp, limits};
use esker_json::{CountJson, ErrorJson, ExportMark, RowFormat};
use indicatif::ProgressBar;

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Selection, SnapshotFlags, Target},
    output::{print_bytes, print_json_lines},
};

const BAR: &str = "{wide_bar} {human_pos}/{human_len} rows, {eta} left";

/// Print every document of one snapshot, with its vector, as JSON lines, in key order
///
/// The snapshot and the count go to standard error. `esker import --format rows` reads the output,
/// and can tell whether it was cut short.
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
}

impl Export {
    pub fn run(self, context: Context) -> Outcome {
        let context = context.with_timeout(self.snapshot.timeout);
        let output = context.output;
        let mut collection = context.collection(&self.target.name)?;
        let format = RowFormat::of(&collection.status()?);
        let read = Read::as_of(collection.hold(self.snapshot.read())?);

        // A bar would be drawn over rows that go to the same terminal.
        let bar = if output.is_terminal() { ProgressBar::hidden() } else { output.progress(BAR) };
        if !bar.is_hidden() {
            bar.set_length(self.selection.count(&mut collection, read.clone())?.count);
        }

        let scan = self.selection.scan().limit(limits::MAX_PAGE_ROWS);
        let mut exported = CountJson { snapshot: Timestamp::ZERO, count: 0 };
        let mut printer = Printer { format, is_first: true };
        // The latest row waits until it is known whether another follows.
        let mut latest = None;
        for page in collection.pages(scan, read.with_vector(true).with_state(true)) {
            let mut page = page.inspect_err(|error| printer.fail(error))?;
            exported.snapshot = page.snapshot;
            exported.count += page.rows.len() as u64;
            if let Some(row) = page.rows.pop() {
                printer.print(latest.replace(row).iter().chain(&page.rows), false)?;
            }
            bar.set_position(exported.count);
        }
        printer.print(&latest, true)?;
        bar.finish_and_clear();
        output.remark(&exported);
        Ok(())
    }
}

struct Printer {
    format: RowFormat,
    is_first: bool,
}

impl Printer {
    fn print<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>, is_last: bool) -> Outcome {
        let mut lines = Vec::new();
        for row in rows {
            ExportMark::new(mem::take(&mut self.is_first), is_last)
                .write(&self.format.row(row), &mut lines);
        }
        print_bytes(&lines)
    }

    /// A program that rewrites the rows, such as jq, drops their marks. A line that is no row still
    /// stops the import behind it.
    fn fail(&self, error: &Error) {
        if !self.is_first {
            // The export's own error is the one to report.
            let _ = print_json_lines([ErrorJson::with(error, ())]);
        }
    }
}
