//! `esker erase`.

use clap::{ArgGroup, Args};
use esker_client::EraseReport;
use serde::Serialize;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{Bytes, Confirmation, Message, Selection, Target, WriteTimeout},
    output::{Show, text},
};

/// Remove every version of some keys, from every snapshot and every file, for good
///
/// Pins and retention do not keep them. It reaches the collection's views and branches, its followers
/// and, through the feed, its replicas. `esker backup --erase` reaches earlier backups. With --where,
/// a key is erased if any version that is still kept passes the filter. It needs an erase grant.
#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["key", "prefix", "range", "filter"]).required(true).multiple(true))]
#[command(
    override_usage = "esker erase [OPTIONS] <COLLECTION> <KEY... | --prefix P | --where FILTER>"
)]
pub struct Erase {
    #[command(flatten)]
    target: Target,
    /// The keys
    #[arg(conflicts_with_all = ["prefix", "range", "filter"])]
    key: Vec<Bytes>,
    #[command(flatten)]
    selection: Selection,
    /// Count the keys, and erase nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: Message,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WriteTimeout,
}

#[derive(Serialize)]
struct Erased {
    #[serde(flatten)]
    report: EraseReport,
    dry_run: bool,
}

impl Erase {
    pub fn run(self, context: Context) -> Outcome {
        let (name, context) = (&self.target.name, context.with_timeout(self.wait.timeout));
        let Selection { keys, condition } = &self.selection;
        // An unset shell variable must not erase every key.
        if keys.has_empty_bound() && keys.range() == esker_client::KeyRange::all() {
            return Err(Failure::usage(
                "the bounds are empty; `esker drop` deletes a whole collection",
            ));
        }
        let mut request = esker_client::Erase::keys(self.key.into_iter().map(|key| key.0));
        (request.range, request.filter) =
            (keys.are_given().then(|| keys.range()), condition.filter());
        (request.message, request.dry_run) = (self.reason.message, true);
        let mut collection = context.collection(name)?;
        if !self.dry_run && !self.confirmation.is_given() {
            let found = collection.erase(request.clone())?;
            self.confirmation.require(&format!(
                "erase every version of {} from {name}{}, for good",
                text::plural(found.keys, "key"),
                branches(&found)
            ))?;
        }
        request.dry_run = self.dry_run;
        let spinner = context.output.progress("{spinner} erasing, {elapsed}");
        let report = collection.erase(request)?;
        spinner.finish_and_clear();
        context.output.print(&Erased { report, dry_run: self.dry_run })
    }
}

fn branches(report: &EraseReport) -> String {
    report.branches.iter().map(|name| format!(" and its branch {name}")).collect()
}

impl Show for Erased {
    fn show(&self) -> String {
        let Self { report, dry_run } = self;
        let (verb, keys) =
            (if *dry_run { "It would erase" } else { "Erased" }, text::plural(report.keys, "key"));
        let mut lines = vec![format!("{verb} {keys} from the collection{}", branches(report))];
        lines.extend(
            report.first_keys.iter().map(|key| format!("  {}", text::printable(key.as_bytes()))),
        );
        lines.extend(
            (report.past_only > 0).then(|| {
                format!("Of these, {} passed the filter only in the past", report.past_only)
            }),
        );
        lines.extend(
            report
                .spared_origin
                .iter()
                .map(|origin| format!("This is a branch: its origin {origin} keeps its rows")),
        );
        lines.join("\n")
    }
}
