//! `esker create`, `alter`, `list` and `drop`.

use bytesize::ByteSize;
use clap::Args;
use esker_client::{
    CollectionInfo, CollectionOptions, Durability, HistoryMode, HistoryWindow, Override, Retention,
    Span,
};
use esker_json::Dropped;
use serde::Serialize;

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{Alteration, Confirmation, Declaration, Synonyms, Target, parsed},
    output::Show,
};

// What can be changed later. What cannot belongs to `Create` alone.
#[derive(Args)]
struct Settings {
    /// How long past snapshots stay readable; a new collection keeps them for 24h
    #[arg(long, value_name = "DURATION|forever", value_parser = parsed::<Retention>)]
    retention: Option<Retention>,

    /// Which bodies history keeps: none, all, or the recent ones; a new collection keeps all
    #[arg(long, value_name = "metadata|full|hybrid", value_parser = parsed::<HistoryMode>)]
    history_mode: Option<HistoryMode>,

    /// How long a history view keeps each revision that it takes from now on
    #[arg(long, value_name = "DURATION|none", value_parser = parsed::<HistoryWindow>)]
    #[arg(allow_hyphen_values = true)]
    history_window: Option<HistoryWindow>,

    /// How young a revision must be for the hybrid mode to keep its body; at first 5m
    #[arg(long, value_name = "DURATION", value_parser = parsed::<Span>)]
    hybrid_window: Option<Span>,

    /// How many sets of similar size are merged at once; by default the daemon's merge.fan_out
    #[arg(long, value_name = "N|default", value_parser = count_or_default)]
    merge_fan_out: Option<Override>,

    /// No merge makes a set whose keys and indexes take more than this; by default the daemon's merge.max_set_bytes
    #[arg(long, value_name = "SIZE|default", value_parser = size_or_default)]
    merge_max_set_bytes: Option<Override>,
    #[command(flatten)]
    synonyms: Synonyms,
}

fn count_or_default(text: &str) -> Result<Override, &'static str> {
    or_default(text, text.parse().ok()).ok_or("expected a whole number, or `default`")
}

fn size_or_default(text: &str) -> Result<Override, &'static str> {
    let bytes = text.parse().ok().map(|ByteSize(bytes)| bytes);
    or_default(text, bytes).ok_or("expected a size such as 64MiB, or `default`")
}

fn or_default(text: &str, value: Option<u64>) -> Option<Override> {
    value.map(Override::To).or((text == "default").then_some(Override::Default))
}

impl Settings {
    fn options(&self) -> Outcome<CollectionOptions> {
        let mut options = CollectionOptions::default();
        options.retention = self.retention;
        options.history_mode = self.history_mode;
        options.history_window = self.history_window;
        options.hybrid_window = self.hybrid_window;
        options.merge_fan_out = self.merge_fan_out;
        options.merge_max_set_bytes = self.merge_max_set_bytes;
        options.synonyms = self.synonyms.rules()?;
        Ok(options)
    }
}

const EXAMPLES: &str = "\
Examples:
  esker create blobs
  esker create books --field title:text:english --field year:int --vector 384
  esker create orders --clock source --partitions 4

Given a collection that does not exist, `esker import` proposes the fields that fit its file.";

/// Create a collection
///
/// `esker alter` changes its fields and vectors later. With no fields and no --dynamic, a body is
/// any bytes. Otherwise it is a JSON object, which may have other members too.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Create {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    declaration: Declaration,
    #[command(flatten)]
    settings: Settings,
}

impl Create {
    pub fn run(self, context: Context) -> Outcome {
        let options = self.declaration.apply(self.settings.options()?)?;
        let info = context.collection(&self.target.name)?.create(options)?;
        context.output.print(&Created(info))
    }
}

#[derive(Serialize)]
struct Created(CollectionInfo);

impl Show for Created {
    fn show(&self) -> String {
        format!("Created {}", self.0.name)
    }
}

/// Change a collection's fields, vectors or settings
///
/// Reads and writes go on meanwhile. It returns when the new indexes are ready. If live documents do
/// not fit a new type, nothing changes. On a terminal it asks before it shortens the retention or
/// drops a vector.
#[derive(Args)]
pub struct Alter {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    alteration: Alteration,
    /// Return at once; `esker status` shows how the change goes on
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    settings: Settings,
    /// Acknowledge a write once it is on this machine's disk, or in the shared store
    #[arg(long, value_name = "local|remote", value_parser = parsed::<Durability>)]
    durability: Option<Durability>,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Alter {
    pub fn run(self, context: Context) -> Outcome {
        let (name, mut options) =
            (&self.target.name, self.alteration.apply(self.settings.options()?)?);
        options.durability = self.durability;
        if options == CollectionOptions::default() {
            return Err(Failure::usage(
                "name a setting to change, such as --retention or --add-field",
            ));
        }
        let mut collection = context.collection(name)?;
        if let Some(new @ Retention::For(span)) = options.retention
            && !matches!(collection.status()?.retention, Retention::For(old) if old <= span)
        {
            let deed = format!("give up the unpinned history of {name} older than {new}");
            self.confirmation.ask_if_attended(&deed)?;
        }
        for vector in &options.drop_vectors {
            self.confirmation
                .ask_if_attended(&format!("delete the vector {vector:?} from all of {name}"))?;
        }
        if self.no_wait {
            return context.output.print(&collection.start_alter(options)?);
        }
        let bar = context.output.progress("{msg} {wide_bar} {percent}%, {elapsed}");
        let status = collection.alter_watching(options, |progress| {
            bar.set_message(progress.stage.name());
            bar.set_length(progress.total);
            bar.set_position(progress.done);
        })?;
        bar.finish_and_clear();
        context.output.print(&status)
    }
}

/// List the collections
#[derive(Args)]
pub struct List;

impl List {
    pub fn run(self, context: Context) -> Outcome {
        let cells = |info: &CollectionInfo| [info.name.to_string(), info.id.to_string()];
        context.output.print_list(&context.client().list()?, ["NAME", "ID"], cells)
    }
}

/// Delete a collection with all its history
///
/// This includes the collections that the name has replaced. NAME@ID deletes only one of those.
#[derive(Args)]
pub struct Drop {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Drop {
    pub fn run(self, context: Context) -> Outcome {
        let name = self.target.name;
        self.confirmation.require(&format!("delete {name} with all its history"))?;
        let mut collection = context.collection(&name)?;
        // A damaged collection has no status, and can be dropped all the same.
        let sync = collection.status().ok().and_then(|status| status.sync);
        collection.drop_collection()?;
        if let Some(note) = sync.and_then(|sync| esker_postgres::left_behind(&sync.source)) {
            context.output.remark(&esker_json::NoteJson { note });
        }
        context.output.print(&Dropped { dropped: name.to_string() })
    }
}
