//! `esker backup`, `backups`, `restore` and `verify`.

use std::{collections::BTreeSet, num::NonZeroUsize, path::PathBuf};

use clap::Args;
use esker_client::{
    BackupId, BackupInfo, BackupOptions, BackupReport, CollectionName, ErrorCode, Moment,
    RestoreReport, StoreUrl,
};
use esker_daemon::{lock_data_directory, without_daemon};
use esker_engine::{Inspector, verify_data};
use esker_model::VerifyReport;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{StoreUrlParser, Target, moment, parsed},
    output::{
        Show,
        text::{self, plural, printable, size},
    },
};

/// Copy a collection, with its history and views, to a store of its own
///
/// Reads and writes go on meanwhile. Each run adds a backup, and copies only the sets that the earlier
/// ones lack. The daemon reaches the URL itself, with its own credentials.
#[derive(Args)]
pub struct Backup {
    /// NAME, or NAMESPACE/NAME
    #[arg(value_name = "COLLECTION", value_parser = parsed::<CollectionName>)]
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    name: Option<CollectionName>,

    /// Back up every collection in turn. One that fails does not stop the others
    #[arg(long)]
    all: bool,

    /// file:///PATH, s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or gs://BUCKET/PREFIX
    #[arg(long, value_name = "URL", value_parser = StoreUrlParser)]
    to: StoreUrl,

    /// Read the sets that are there already, and copy the damaged ones again
    #[arg(long)]
    repair: bool,

    /// Afterwards, remove all but the newest N backups of this name [default: remove none]
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    /// Take the rows that `esker erase` has removed out of the earlier backups too
    #[arg(long)]
    erase: bool,
}

impl Backup {
    pub fn run(self, context: Context) -> Outcome {
        if let Some(name) = &self.name {
            return self.back_up(name, &context);
        }
        let mut client = context.client();
        let views = BTreeSet::from_iter(client.views()?.into_iter().map(|view| view.name));
        let mut failures = Vec::new();
        for info in client.list()?.into_iter().filter(|it| !views.contains(&it.name)) {
            match self.back_up(&info.name, &context) {
                Err(Failure::Error(error)) => failures.push(error.context(&info.name)),
                outcome => outcome?,
            }
        }
        let last = failures.pop();
        failures.into_iter().for_each(|error| _ = context.output.report(error.into()));
        last.map_or(Ok(()), |error| Err(error.into()))
    }

    fn back_up(&self, name: &CollectionName, context: &Context) -> Outcome {
        let spinner = context.output.progress("{spinner} backing up, {elapsed}");
        let options = BackupOptions { repair: self.repair, keep: self.keep, erase: self.erase };
        let report = context.collection(name)?.back_up(&self.to, options)?;
        spinner.finish_and_clear();
        context.output.print(&report)
    }
}

impl Show for BackupReport {
    fn show(&self) -> String {
        text::facts(
            [
                ("backed up", with_views(&self.name, &self.views)),
                ("backup", self.backup.to_string()),
                ("restorable from", text::moment(self.horizon)),
                ("restorable to", text::moment(self.end_ts)),
                ("sets", format!("{} ({})", self.sets, size(self.bytes))),
                ("copied now", format!("{} ({})", self.copied_sets, size(self.copied_bytes))),
                ("removed", plural(self.removed.len() as u64, "older backup")),
            ]
            .into_iter()
            .chain(
                [
                    ("erased from", self.erased_from.len() as u64, ""),
                    ("erased rows stay in", self.holding_erased, "; --erase removes them"),
                ]
                .into_iter()
                .filter(|it| it.1 > 0)
                .map(|(label, count, hint)| (label, plural(count, "earlier backup") + hint)),
            ),
        )
    }
}

/// List the backups of a collection, oldest first
///
/// Each can be restored at any snapshot from its horizon to its own.
#[derive(Args)]
pub struct Backups {
    #[command(flatten)]
    target: Target,

    /// Where `esker backup` put them
    #[arg(long, value_name = "URL", value_parser = StoreUrlParser)]
    from: StoreUrl,
}

impl Backups {
    pub fn run(self, context: Context) -> Outcome {
        let backups = context.collection(&self.target.name)?.backups(&self.from)?;
        let cells = |it: &BackupInfo| {
            let taken = it.taken.map(text::time).unwrap_or_default();
            let [horizon, snapshot] = [it.horizon, it.snapshot].map(text::moment);
            [it.id.to_string(), taken, horizon, snapshot, size(it.bytes)]
        };
        context.output.print_list(&backups, ["ID", "TAKEN", "HORIZON", "SNAPSHOT", "SIZE"], cells)
    }
}

/// Make a new collection from a backup, and point a name at it
///
/// What the name pointed to is kept, and `esker alias undo` goes back to it.
#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    target: Target,

    /// Where `esker backup` put it
    #[arg(long, value_name = "URL", value_parser = StoreUrlParser)]
    from: StoreUrl,

    /// An id from `esker backups` [default: the first that covers --at, or else the newest]
    #[arg(long, value_name = "ID", value_parser = parsed::<BackupId>)]
    backup: Option<BackupId>,

    /// The snapshot to restore, with the history before it [default: the backup's end]
    #[arg(long, value_name = "T", value_parser = moment)]
    at: Option<Moment>,

    /// The collection's name in the backup, to restore it under another
    #[arg(long, value_name = "NAME", value_parser = parsed::<CollectionName>)]
    original: Option<CollectionName>,
}

impl Restore {
    pub fn run(self, context: Context) -> Outcome {
        let Self { target, from, backup, at, original } = self;
        let spinner = context.output.progress("{spinner} restoring, {elapsed}");
        let restore = esker_client::Restore {
            from,
            original,
            backup,
            at,
            unannounced: context.store.unannounced,
        };
        let report = context.collection(&target.name)?.restore(restore)?;
        spinner.finish_and_clear();
        context.output.print(&report)
    }
}

impl Show for RestoreReport {
    fn show(&self) -> String {
        let undo = self.former.map(|_| format!("\n`esker alias undo {}` goes back", self.name));
        let (name, at) = (with_views(&self.name, &self.views), text::moment(self.restored_ts));
        format!(
            "Restored {name} from backup {} as of {at}{}",
            self.backup,
            undo.unwrap_or_default()
        )
    }
}

fn with_views(name: &CollectionName, views: &[CollectionName]) -> String {
    match views.len() as u64 {
        0 => name.to_string(),
        count => format!("{name} and {}", plural(count, "view")),
    }
}

/// Check every checksum and reference of a store, a backup or a data directory
///
/// Give --store for a store or a backup, which may be in use, or --data for the directory of a daemon
/// that is stopped. Damage is listed, and the command then fails with corruption.
#[derive(Args)]
pub struct Verify {
    /// NAME, or NAMESPACE/NAME [default: all]
    #[arg(value_parser = parsed::<CollectionName>)]
    collection: Option<CollectionName>,

    /// A data directory
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Verify {
    pub fn run(self, context: Context) -> Outcome {
        let (name, store) = (self.collection, &context.store);
        let spinner = context.output.progress("{spinner} verifying, {elapsed}");
        let report = match (self.data, &store.url) {
            (Some(data), None) => {
                let (_lock, settings) = (lock_data_directory(&data)?, store.config()?.store);
                without_daemon(async move |env| {
                    verify_data(&env, &data, &settings, name.as_ref()).await
                })?
            }
            (None, Some(_)) => {
                let (address, is_announced) = (store.address()?, !store.unannounced);
                without_daemon(async move |env| {
                    Inspector::open(&env, address).await?.verify(name.as_ref(), is_announced).await
                })?
            }
            _ => return Err(Failure::usage("give either --store URL or --data DIR")),
        };
        spinner.finish_and_clear();
        context.output.print(&report)?;
        match &report.problems[..] {
            [] => Ok(()),
            all @ [first, ..] => Err(ErrorCode::Corruption
                .with(format!(
                    "found {}, of which the first is {first}",
                    plural(all.len() as u64, "problem")
                ))
                .into()),
        }
    }
}

impl Show for VerifyReport {
    fn show(&self) -> String {
        let (collections, sets) =
            (plural(self.collections, "collection"), plural(self.sets, "set"));
        let checked = format!(
            "Checked {collections}: {sets} and {} in the log, {}",
            plural(self.log_entries, "part"),
            size(self.bytes)
        );
        self.problems
            .iter()
            .fold(checked, |text, problem| text + "\n" + &printable(problem.as_bytes()))
    }
}
