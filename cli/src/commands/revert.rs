//! `esker revert`.

use clap::{ArgGroup, Args};
use esker_client::{Moment, RevertReport, Timestamp, Undo};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Confirmation, Message, Selection, Target, WriteTimeout, moment},
    output::{Show, text},
};

const EXAMPLES: &str = "\
Examples:
  esker revert books --to '10m ago' --prefix fiction/ --dry-run
  esker revert books --commit 1924992000000000000 --message 'wrong prices'";

/// Take commits back, in one new commit of any size
///
/// History, views and the feed see an ordinary commit, which can be reverted in its turn. With
/// --where, a key is reverted if its document passes the filter before or after.
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("what").args(["to", "commit"]).required(true))]
pub struct Revert {
    #[command(flatten)]
    target: Target,
    /// Make the present equal to this snapshot
    #[arg(long, value_name = "T", value_parser = moment)]
    to: Option<Moment>,
    /// Undo this commit alone; it is refused if later ones have changed its keys
    #[arg(long, value_name = "T")]
    commit: Option<Timestamp>,
    #[command(flatten)]
    selection: Selection,
    /// Count what would be put and deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: Message,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WriteTimeout,
}

impl Revert {
    pub fn run(self, context: Context) -> Outcome {
        let (name, context) = (&self.target.name, context.with_timeout(self.wait.timeout));
        let undo = self.to.map(Undo::To).or(self.commit.map(Undo::Commit));
        let mut request = esker_client::Revert::new(undo.expect("one is required"));
        (request.range, request.filter) =
            (self.selection.keys.range(), self.selection.condition.filter());
        (request.message, request.dry_run) = (self.reason.message, true);
        let mut collection = context.collection(name)?;
        let mut send = |request| {
            let _spinner = context.output.progress("{spinner} comparing, {elapsed}");
            collection.revert(request)
        };
        if !self.dry_run && !self.confirmation.is_given() {
            let found @ RevertReport { puts, deletes, .. } = send(request.clone())?;
            if puts + deletes == 0 {
                return context.output.print(&found);
            }
            self.confirmation.require(&format!(
                "put {} back in {name}, and delete {deletes}",
                text::plural(puts, "document")
            ))?;
        }
        request.dry_run = self.dry_run;
        context.output.print(&send(request)?)
    }
}

impl Show for RevertReport {
    fn show(&self) -> String {
        let Self { commit_ts, puts, deletes, expired } = *self;
        let mut shown = match commit_ts {
            Some(at) => {
                format!("Committed at {}: {puts} put back, {deletes} deleted", text::moment(at))
            }
            None if puts + deletes == 0 => "Nothing differs".to_owned(),
            None => format!("It would put {puts} back, and delete {deletes}"),
        };
        shown.extend(
            (expired > 0).then(|| format!("; {expired} would have expired since, and stay away")),
        );
        shown
    }
}
