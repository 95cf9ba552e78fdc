//! A sync's progress, notes and reports for a terminal.

use std::cell::Cell;

use esker_client::CollectionName;
use esker_json::NoteJson;
use esker_postgres::{CheckReport, Mismatch, Removal, Reporter, Stage, Summary};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{Output, Show, text};
use crate::failure::Outcome;

const SPINNER: &str = "{spinner} {msg}";
const BAR: &str = "{msg} {wide_bar} {human_pos} of about {human_len} rows, {eta} left";

pub struct SyncReporter {
    output: Output,
    bar: ProgressBar,
    has_bar: Cell<bool>,
}

impl SyncReporter {
    pub fn new(output: Output) -> Self {
        Self { output, bar: output.progress(SPINNER), has_bar: false.into() }
    }

    pub fn print(&self, item: &impl Show) -> Outcome {
        self.bar.suspend(|| self.output.print(item))
    }
}

impl Reporter for SyncReporter {
    fn note(&self, note: String) {
        self.bar.suspend(|| self.output.remark(&NoteJson { note }));
    }

    fn stage(&self, stage: Stage<'_>) {
        // The estimate is the planner's, and a table that was never analysed has none.
        let has_bar = matches!(stage, Stage::Reading { estimate, .. } if estimate > 0);
        if self.has_bar.replace(has_bar) != has_bar {
            let style = ProgressStyle::with_template(if has_bar { BAR } else { SPINNER });
            self.bar.set_style(style.expect("it is a constant"));
            self.bar.reset();
        }
        self.bar.set_message(match stage {
            Stage::Waiting => "waiting for PostgreSQL's open transactions to end".to_owned(),
            Stage::Reading { table, rows, estimate } => {
                self.bar.set_length(estimate.max(rows));
                self.bar.set_position(rows);
                let count = if has_bar {
                    String::new()
                } else {
                    format!(": {}", text::plural(rows, "row"))
                };
                format!("reading {}{count}", text::printable(table.as_bytes()))
            }
            Stage::Indexing => "building indexes".to_owned(),
            Stage::Following { lsn, transactions } => {
                format!("following at {lsn}, after {}", text::plural(transactions, "transaction"))
            }
        });
    }
}

#[derive(Serialize)]
pub struct Synced {
    pub collection: CollectionName,
    #[serde(flatten)]
    pub summary: Summary,
}

impl Show for Synced {
    fn show(&self) -> String {
        let Summary { table, rows, changed, transactions, skipped, lsn, .. } = &self.summary;
        let mut done =
            Vec::from_iter((*rows > 0).then(|| format!("read {}", text::plural(*rows, "row"))));
        done.extend(
            (changed != rows).then(|| format!("changed {}", text::plural(*changed, "document"))),
        );
        done.push(format!("applied {}", text::plural(*transactions, "transaction")));
        done.extend((*skipped > 0).then(|| format!("skipped {}", text::plural(*skipped, "row"))));
        format!(
            "Synced {} with {} up to {lsn}: {}",
            self.collection,
            text::printable(table.as_bytes()),
            done.join(", ")
        )
    }
}

impl Show for Mismatch<'_> {
    fn show(&self) -> String {
        let cause = self.message.as_ref().map_or(String::new(), |it| format!(": {it}"));
        text::printable(format!("{:10} {}{cause}", self.difference, self.key).as_bytes())
    }
}

impl Show for CheckReport {
    fn show(&self) -> String {
        let (table, rows) =
            (text::printable(self.table.as_bytes()), text::plural(self.rows, "row"));
        match self.differences {
            0 => format!("{} equals the {rows} of {table} at {}", self.collection, self.lsn),
            count => format!(
                "{} differs from the {rows} of {table} in {}",
                self.collection,
                text::plural(count, "key")
            ),
        }
    }
}

impl Show for Removal {
    fn show(&self) -> String {
        let list = |names: &[CollectionName]| {
            Vec::from_iter(names.iter().map(CollectionName::as_str)).join(", ")
        };
        let (ended, slot) = (list(&self.collections), &self.slot);
        match &self.still_used_by[..] {
            [] => format!("Ended the sync of {ended}, and removed the slot {slot}"),
            others => {
                format!("Ended the sync of {ended}; the slot {slot} stays for {}", list(others))
            }
        }
    }
}
