//! `esker storage`: what a store holds, and for whom.

use std::time::Duration;

use clap::{Args, Subcommand};
use esker_client::{CollectionName, CollectionStatus, StoreStatus};
use esker_daemon::without_daemon;
use esker_engine::Inspector;
use esker_json::Forgotten;
use esker_model::{ReaderInterval, Retainer, StorageReport, StoredSet};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Target, parsed},
    output::{
        Show,
        text::{self, moment, plural, printable, size},
    },
};

/// Report what a collection takes in --store, and which readers keep replaced sets there
#[derive(Args)]
pub struct Storage {
    /// NAME, or NAMESPACE/NAME [default: all, with those that were dropped and are still held]
    #[arg(value_parser = parsed::<CollectionName>)]
    collection: Option<CollectionName>,

    #[command(subcommand)]
    part: Option<ExportMark>,
}

#[derive(Subcommand)]
enum ExportMark {
    /// List or remove the records by which readers keep sets from being deleted
    #[command(subcommand)]
    Readers(Readers),
}

#[derive(Subcommand)]
enum Readers {
    /// Show each reader's record: the oldest and the newest catalog version that it holds
    List(Target),
    Forget(Forget),
}

/// Remove the record of a reader that is gone, if it is still as `list` showed it
///
/// If that reader is alive after all, its running reads may fail with reader-forgotten.
#[derive(Args)]
struct Forget {
    #[command(flatten)]
    target: Target,
    /// As `list` showed it
    #[arg(long, value_name = "ID")]
    reader: String,
    /// As `list` showed it
    #[arg(long, value_name = "N")]
    oldest: u64,
    /// As `list` showed it
    #[arg(long, value_name = "N")]
    newest: u64,
}

impl Storage {
    pub fn run(self, context: Context) -> Outcome {
        let (address, output) = (context.store.address()?, context.output);
        without_daemon(async move |env| {
            let store = Inspector::open(&env, address).await?;
            Ok(match self.part {
                None => {
                    let reports = store.storage(self.collection.as_ref()).await?;
                    reports.iter().try_for_each(|report| output.print(report))
                }
                Some(ExportMark::Readers(Readers::List(target))) => output.print_list(
                    &store.readers(&target.name).await?,
                    ["READER", "OLDEST", "NEWEST"],
                    interval_cells,
                ),
                Some(ExportMark::Readers(Readers::Forget(Forget {
                    target,
                    reader,
                    oldest,
                    newest,
                }))) => {
                    store
                        .forget(
                            &target.name,
                            &ReaderInterval { reader: reader.clone(), oldest, newest },
                        )
                        .await?;
                    output.print(&Forgotten { forgotten: reader })
                }
            })
        })?
    }
}

impl Show for Forgotten {
    fn show(&self) -> String {
        format!("Forgot {}", printable(self.forgotten.as_bytes()))
    }
}

impl Show for StorageReport {
    fn show(&self) -> String {
        let total = |sets: &[StoredSet]| {
            format!("{} ({})", sets.len(), size(sets.iter().map(|set| set.bytes).sum()))
        };
        let facts = text::facts([
            ("collection", self.name.to_string()),
            ("id", self.id.to_string()),
            ("catalog", format!("version {}, of epoch {}", self.catalog_version, self.epoch)),
            ("sets", total(&self.sets)),
            ("unnamed sets", total(&self.unnamed_sets)),
            ("held by readers", size(self.retained_bytes)),
            ("log", format!("{} ({})", plural(self.log_objects, "object"), size(self.log_bytes))),
        ]);
        let cells = |it: &Retainer| {
            let [reader, oldest, newest] = interval_cells(&it.interval);
            [reader, oldest, newest, size(it.retained_bytes)]
        };
        match self.readers.is_empty() {
            true => facts,
            false => {
                facts
                    + "\n"
                    + &text::table(
                        ["READER", "OLDEST", "NEWEST", "RETAINS"],
                        self.readers.iter().map(cells),
                    )
            }
        }
    }
}

fn interval_cells(it: &ReaderInterval) -> [String; 3] {
    [printable(it.reader.as_bytes()), it.oldest.to_string(), it.newest.to_string()]
}

/// For a daemon's status.
pub fn store_facts(store: &StoreStatus) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("store", printable(store.url.to_string().as_bytes())),
        ("role", format!("{}{}", store.role, if store.standby { " (standby)" } else { "" })),
        ("reader id", store.reader.clone().unwrap_or_else(|| "unannounced".into())),
        ("cache", format!("{} of {}", size(store.cache_bytes), size(store.cache_budget))),
    ];
    facts.splice(2..2, store.writer.iter().map(|it| ("writer", printable(it.as_bytes()))));
    if store.unrecovered_collections > 0 {
        facts.push(("recovering", plural(store.unrecovered_collections as u64, "collection")));
    }
    facts.extend(store.error.iter().map(|error| ("store failing", printable(error.as_bytes()))));
    facts
}

/// For a collection's status.
pub fn replication_facts(status: &CollectionStatus) -> Vec<(&'static str, String)> {
    let Some(replication) = &status.replication else { return Vec::new() };
    let lag =
        humantime::format_duration(Duration::from_millis((replication.lag_seconds * 1e3) as u64));
    let mut facts = vec![
        ("durability", format!("{:?}", status.durability).to_lowercase()),
        ("store lag", format!("{lag} ({} to ship)", size(replication.unshipped_bytes))),
    ];
    let lost = replication.lost.iter();
    facts.extend(lost.map(|it| {
        ("may be lost", format!("after {}, up to {}", moment(it.after), moment(it.through)))
    }));
    facts
}
