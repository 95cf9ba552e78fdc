//! `esker export`.

use std::{mem, path::PathBuf};

use clap::{Args, ValueEnum};
use esker_client::{CollectionStatus, Read, Row, Scan, blocking::Collection, limits};
use esker_export::{Survey, TableFormat, TableWriter};
use esker_json::{CountJson, ErrorJson, ExportMark, RowFormat};
use indicatif::ProgressBar;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{Selection, SnapshotFlags, Target},
    output::{file::Destination, json_lines},
};

const BAR: &str = "{msg}{wide_bar} {human_pos}/{human_len} rows, {eta} left";

/// Write every document of one snapshot, with its vectors, in key order
///
/// The snapshot and the count go to standard error. `esker import --format rows` reads the JSON lines,
/// and can tell whether they were cut short. A table has a column for each member of the bodies.
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    target: Target,

    /// Write to this file, which appears only when it is whole
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// [default: by the extension of --output, or else jsonl]
    #[arg(long)]
    format: Option<Format>,

    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,

    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A row a line
    #[value(alias = "rows")]
    Jsonl,
    /// A table with a header
    Csv,
    /// Apache Parquet
    Parquet,
}

impl Export {
    pub fn run(self, context: Context) -> Outcome {
        let context = context.with_timeout(self.snapshot.timeout);
        let (output, format) = (context.output, self.format());
        let goes_to_terminal = self.output.is_none() && output.is_terminal();
        if format == Format::Parquet && goes_to_terminal {
            return Err(Failure::usage("Parquet is not for a terminal; give --output FILE"));
        }
        let mut collection = context.collection(&self.target.name)?;
        let status = collection.status()?;
        let snapshot = collection.hold(self.snapshot.read())?;
        let read = Read::as_of(snapshot);

        // A bar would be drawn over rows that go to the same terminal.
        let bar = if goes_to_terminal { ProgressBar::hidden() } else { output.progress(BAR) };
        if !bar.is_hidden() {
            bar.set_length(self.selection.count(&mut collection, read.clone())?.count);
        }
        let scan = self.selection.scan().limit(limits::MAX_PAGE_ROWS);
        let mut job = Job {
            collection,
            status,
            scan,
            read,
            bar,
            to: Destination::open(self.output.as_deref())?,
        };
        let count = match format {
            Format::Jsonl => job.write_lines(),
            Format::Csv => job.write_table(TableFormat::Csv { verbatim: self.verbatim }),
            Format::Parquet => job.write_table(TableFormat::Parquet),
        }?;
        job.to.finish()?;
        job.bar.finish_and_clear();
        output.remark(&CountJson { snapshot, count });
        Ok(())
    }

    fn format(&self) -> Format {
        let extension = self.output.as_ref().and_then(|it| it.extension()?.to_str());
        self.format.unwrap_or(match &*extension.unwrap_or_default().to_lowercase() {
            "csv" => Format::Csv,
            "parquet" | "parq" | "pq" => Format::Parquet,
            _ => Format::Jsonl,
        })
    }
}

/// Its methods give the number of rows.
struct Job {
    collection: Collection,
    status: CollectionStatus,
    scan: Scan,
    read: Read,
    bar: ProgressBar,
    to: Destination,
}

impl Job {
    fn write_lines(&mut self) -> Outcome<u64> {
        let (format, mut is_first) = (RowFormat::of(&self.status), true);
        let mut lines = |rows: &mut dyn Iterator<Item = &Row>, is_last| {
            let mut lines = Vec::new();
            for row in rows {
                ExportMark::new(mem::take(&mut is_first), is_last)
                    .write(&format.row(row), &mut lines);
            }
            lines
        };
        // The latest row waits until it is known whether another follows.
        let mut latest = None;
        let outcome =
            self.pass(self.read.clone().with_vector(true).with_state(true), |mut rows| {
                let Some(row) = rows.pop() else { return Ok(Vec::new()) };
                Ok(lines(&mut latest.replace(row).iter().chain(&rows), false))
            });
        match &outcome {
            Ok(_) => self.to.write(&lines(&mut latest.iter(), true))?,
            // A program that rewrites the rows, such as jq, drops their marks. A line that is no row
            // still stops the import behind it. The export's own error is the one to report.
            Err(Failure::Error(error)) if !is_first => {
                _ = self.to.write(&json_lines([ErrorJson::with(error, ())]))
            }
            Err(_) => {}
        }
        outcome
    }

    fn write_table(&mut self, format: TableFormat) -> Outcome<u64> {
        let mut survey = Survey::new(&self.status);
        self.bar.set_message("finding the columns ");
        self.pass(self.read.clone(), |rows| {
            survey.add(&rows);
            Ok(Vec::new())
        })?;
        self.bar.set_message("");
        let mut writer = TableWriter::new(format, survey.finish())?;
        let count =
            self.pass(self.read.clone().with_vector(true), |rows| Ok(writer.write(&rows)?))?;
        self.to.write(&writer.finish()?).map(|()| count)
    }

    /// Writes what `encode` makes of each page.
    fn pass(
        &mut self,
        read: Read,
        mut encode: impl FnMut(Vec<Row>) -> Outcome<Vec<u8>>,
    ) -> Outcome<u64> {
        let mut count = 0;
        self.bar.reset();
        for page in self.collection.pages(self.scan.clone(), read) {
            let rows = page?.rows;
            count += rows.len() as u64;
            self.to.write(&encode(rows)?)?;
            self.bar.set_position(count);
        }
        Ok(count)
    }
}
