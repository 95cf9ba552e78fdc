//! `esker view`.

use clap::{Args, Subcommand};
use esker_client::{
    CollectionName, Reconciliation, Span, ViewDefinition, ViewInfo, ViewStatus,
    blocking::Collection,
};
use esker_json::{Dropped, invalid};
use serde::Serialize;

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Condition, Confirmation, parsed},
    output::{Show, text},
};

/// Keep a filtered or re-keyed copy of a collection, or the history of its keys
///
/// A view is a read-only collection that follows its source. `esker status NAME` says how far it is.
#[derive(Subcommand)]
pub enum View {
    Create(Create),
    /// List the views
    List,
    /// Delete a view, which then no longer holds its source's horizon back
    Drop(Subject),
    /// Fill a view anew from the present; a history keeps its revisions, and gains any that it lacks
    Rebuild(Subject),
    /// Compare a view with its source, and rebuild it if they differ
    Reconcile {
        #[command(flatten)]
        subject: Subject,

        /// Only compare
        #[arg(long)]
        dry_run: bool,
    },
}

const EXAMPLES: &str = "\
Examples:
  esker view create audit --source books --history
  esker view create classics --source books --where 'year < 1970'
  esker view create by-author --source books --key author";

/// Create a view; reads of it wait until it has caught up
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Create {
    /// NAME, or NAMESPACE/NAME
    #[arg(value_parser = parsed::<CollectionName>)]
    name: CollectionName,

    /// The collection that it follows
    #[arg(long, value_name = "COLLECTION", value_parser = parsed::<CollectionName>)]
    source: CollectionName,

    /// Keep every revision of every key, past the source's retention, for `esker history`
    #[arg(long, conflicts_with_all = ["filter", "parameters", "key"])]
    history: bool,

    #[command(flatten)]
    condition: Condition,

    /// Key each row by this field's value, a tab, and its key in the source
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,

    /// Rebuild it if it trails the source for longer than this
    #[arg(long, value_name = "DURATION", value_parser = parsed::<Span>)]
    lag_budget: Option<Span>,
}

#[derive(Args)]
pub struct Subject {
    /// NAME, or NAMESPACE/NAME
    #[arg(value_parser = parsed::<CollectionName>)]
    name: CollectionName,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl View {
    pub fn run(self, context: Context) -> Outcome {
        let output = context.output;
        match self {
            Self::Create(command) => command.run(context),
            Self::List => {
                let header = ["NAME", "SOURCE", "SHOWS", "LAST REBUILD"];
                let cells = |it: &ViewInfo| {
                    [it.name.to_string(), it.source.to_string(), projection(it), last_rebuild(it)]
                };
                output.print_list(&context.client().views()?, header, cells)
            }
            Self::Drop(subject) => {
                let (mut view, info) = subject.open(&context)?;
                if info.history && !info.declared {
                    let deed =
                        format!("delete the history of {} that {} holds", info.source, info.name);
                    subject.confirmation.require(&deed)?;
                }
                view.drop_collection()?;
                output.print(&Dropped { dropped: info.name.to_string() })
            }
            Self::Rebuild(subject) => {
                output.print(&Registered(subject.open(&context)?.0.rebuild_view()?))
            }
            Self::Reconcile { subject, dry_run } => {
                let (mut view, _) = subject.open(&context)?;
                let spinner = output.progress("{spinner} comparing, {elapsed}");
                let report = view.reconcile_view(!dry_run)?;
                drop(spinner);
                output.print(&report)
            }
        }
    }
}

impl Create {
    fn run(self, context: Context) -> Outcome {
        let mut definition = ViewDefinition::of(self.source);
        definition = self.condition.filter().into_iter().fold(definition, ViewDefinition::matching);
        (definition.history, definition.key) = (self.history, self.key);
        definition.lag_budget = self.lag_budget;
        let info = context.collection(&self.name)?.create_view(definition)?;
        context.output.print(&Registered(info))
    }
}

impl Subject {
    /// The listing needs no more than the root, so a view whose files are damaged can be mended.
    fn open(&self, context: &Context) -> Outcome<(Collection, ViewInfo)> {
        let mut collection = context.collection(&self.name)?;
        match context.client().views()?.into_iter().find(|view| view.name == self.name) {
            Some(info) => Ok((collection, info)),
            None => {
                collection.alias()?;
                Err(invalid(format!("{} is not a view", self.name)).into())
            }
        }
    }
}

/// For `esker status`.
pub fn facts(status: &ViewStatus) -> Vec<(&'static str, String)> {
    let ViewStatus { info, checkpoint, lag_seconds, error } = status;
    let declared = if info.declared { ", declared in the settings" } else { "" };
    let mut facts = vec![
        ("view of", format!("{}{declared}", info.source)),
        ("shows", projection(info)),
        ("checkpoint", text::moment(*checkpoint)),
        ("lag", format!("{lag_seconds:.3} s")),
        ("last rebuild", last_rebuild(info)),
    ];
    facts.extend(info.lag_budget.map(|budget| ("lag budget", budget.to_string())));
    facts.extend(error.iter().map(|error| ("stuck", text::printable(error.as_bytes()))));
    facts
}

fn projection(view: &ViewInfo) -> String {
    let mut shown = if view.history { "history" } else { "rows" }.to_owned();
    shown.extend(view.filter.iter().map(|filter| format!(" where {filter}")));
    shown.extend(view.key.iter().map(|field| format!(" by {field}")));
    text::printable(shown.as_bytes())
}

fn last_rebuild(view: &ViewInfo) -> String {
    let Some(rebuild) = view.last_rebuild else { return "never".to_owned() };
    let state = if view.rebuilding { ", under way" } else { "" };
    format!("{} ({}){state}", text::time(rebuild.at), rebuild.reason)
}

#[derive(Serialize)]
struct Registered(ViewInfo);

impl Show for Registered {
    fn show(&self) -> String {
        let Self(view) = self;
        let deed = if view.last_rebuild.is_some() { "Rebuilding" } else { "Created" };
        format!("{deed} {}, which shows {} from {}", view.name, projection(view), view.source)
    }
}

impl Show for Reconciliation {
    fn show(&self) -> String {
        let (rows, at) = (text::plural(self.checked, "row"), text::moment(self.snapshot));
        let Self { missing, different, unexpected, .. } = self;
        let found = match self.is_clean() {
            true => "no difference".to_owned(),
            false => {
                format!("{missing} missing, {different} different and {unexpected} unexpected rows")
            }
        };
        let sequel = if self.rebuilt { "\nIt is being rebuilt" } else { "" };
        format!("Checked {rows} at snapshot {at}: {found}{sequel}")
    }
}
