//! `esker changes`.

use std::{
    mem, thread,
    time::{Duration, Instant},
};

use clap::Args;
use esker_client::{
    ChangePage, ChangeQuery, CollectionId, Moment, Read, Result, Scan, Timestamp,
    blocking::Collection, limits,
};
use esker_json::{RowFormat, ThroughJson};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Keys, Target, duration, moment},
    output::changes::CommitPrinter,
};

const RETRY_AFTER: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  esker changes books --after '10m ago'
  esker changes books --snapshot --follow | esker --server other:7420 import books - --format changes";

/// Print the commits of a collection, oldest first, one a line
///
/// How far it has got goes to standard error at the end. `esker import --format changes` copies the
/// commits into another collection.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Changes {
    #[command(flatten)]
    target: Target,

    /// Only commits after T [default: the horizon, and with --snapshot the present]
    #[arg(long, value_name = "T", value_parser = moment)]
    after: Option<Moment>,

    /// Begin with one commit that puts every document of the snapshot T
    #[arg(long)]
    snapshot: bool,

    /// Go on printing commits as they are made
    #[arg(long, short)]
    follow: bool,

    /// With --follow, how long the daemon may be out of reach
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1m")]
    retry_for: Duration,

    #[command(flatten)]
    keys: Keys,
}

impl Changes {
    pub fn run(self, context: Context) -> Outcome {
        let mut collection = context.collection(&self.target.name)?;
        let status = collection.status()?;
        let mut printer = CommitPrinter::new(context.output, RowFormat::of(&status));
        let mut query = ChangeQuery::default();
        (query.after, query.range) = (self.after.clone(), self.keys.range());
        if self.snapshot {
            query.after =
                Some(self.print_snapshot(&mut collection, status.id, &mut printer)?.into());
        }
        let (mut end, mut holds) = (None, self.snapshot);
        loop {
            let page = self.next_page(&mut collection, &mut query)?;
            printer.print(&page.commits, page.through)?;
            query.waits = self.follow && page.through >= page.snapshot;
            // The commits that came while the snapshot was printed have been read too. If this
            // fails, the hold has gone with its connection.
            if query.waits && mem::take(&mut holds) {
                let _ = collection.release();
            }
            if !self.follow
                && page.through >= *end.get_or_insert(page.snapshot)
                && printer.is_whole()
            {
                context.output.remark(&ThroughJson { through: page.through });
                return Ok(());
            }
        }
    }

    fn next_page(
        &self,
        collection: &mut Collection,
        query: &mut ChangeQuery,
    ) -> Result<ChangePage> {
        let began = Instant::now();
        let is_patient = || self.follow && began.elapsed() < self.retry_for;
        loop {
            match collection.changes(query) {
                Err(error) if error.code().is_retryable() && is_patient() => {
                    thread::sleep(RETRY_AFTER)
                }
                outcome => return outcome,
            }
        }
    }

    fn print_snapshot(
        &self,
        collection: &mut Collection,
        id: CollectionId,
        printer: &mut CommitPrinter,
    ) -> Outcome<Timestamp> {
        let read = self.after.clone().map_or_else(Read::latest, Read::as_of);
        let read = Read::as_of(collection.hold(read)?);
        let scan = Scan::range(self.keys.range()).limit(limits::MAX_PAGE_ROWS);
        let mut commit_ts = Timestamp::ZERO;
        for page in collection.pages(scan, read.with_vector(true).with_state(true)) {
            let page = page?;
            commit_ts = page.snapshot;
            printer.print_snapshot(page, id)?;
        }
        Ok(commit_ts)
    }
}
