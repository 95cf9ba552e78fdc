//! `esker import` and `abort`.

mod replace;

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::{
    Args,
    builder::{PossibleValue, TypedValueParser},
};
use esker_client::{CollectionName, CollectionStatus, Count, Error, ErrorCode, KeyRange, Read};
use esker_import::{Format, Input, LaneKind, Mapping, propose};
use esker_json::{Dropped, ImportSummary, Proposal};

use self::replace::Replacement;
use crate::{
    context::Context,
    failure::{Details, Failure, Outcome},
    flags::{Confirmation, Message, ParseFlags, Provenance, Target, Visibility, choice, duration},
    output::{import::ImportReporter, text},
};

const MAX_FRESH_STARTS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  esker import packages packages.jsonl.gz --vectors packages.npy
  esker import orders orders.csv --key customer --key number --timezone Europe/Oslo
  esker import products events.jsonl --format debezium --table products
  esker import logs growing.jsonl --stream logs
  esker import prices changed.csv --patch
  esker export books | esker import books - --format rows --lane replace --field title:text";

/// Store the records of a file, each as one document
///
/// The file may be compressed with gzip or zstd. Records from a pipe are committed as they arrive.
/// At a bad record the import stops, with every record before it stored. If the collection does not
/// exist, the error proposes the `esker create` that fits the file.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    #[command(flatten)]
    target: Target,

    /// The file, or - for standard input
    file: PathBuf,

    /// How to read it [default: by the name's ending, or else jsonl]
    #[arg(long, value_parser = formats())]
    format: Option<Format>,

    /// How the records become visible [default: stream, and batch with --commit-ts or --source]
    #[arg(long, value_parser = lanes())]
    lane: Option<LaneKind>,

    /// Record how far the import has got under this name, and go on from there if run again
    #[arg(long, value_name = "NAME", conflicts_with_all = ["source", "commit_ts"])]
    stream: Option<String>,

    /// Report bad records on standard error, count them, and go on
    #[arg(long)]
    skip_bad: bool,

    /// Let an export that lacks its last row replace the collection
    #[arg(long)]
    allow_partial: bool,

    /// How long a batch may wait for the daemon to have room
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    timeout: Duration,

    #[command(flatten)]
    _confirmation: Confirmation,
    #[command(flatten)]
    visibility: Visibility,
    #[command(flatten)]
    provenance: Provenance,
    #[command(flatten)]
    reason: Message,
    #[command(flatten)]
    parsing: ParseFlags,
    #[command(flatten)]
    replacement: Replacement,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let named = |name, help| PossibleValue::new(name).help(help);
    choice([
        (named("jsonl", "One JSON object a line"), Format::Jsonl),
        (
            named("json", "An array of objects, or objects one after another, laid out in any way"),
            Format::Json,
        ),
        (
            named("csv", "A table with a header, separated by commas, semicolons, tabs or bars")
                .alias("tsv"),
            Format::Csv,
        ),
        (named("parquet", "Apache Parquet"), Format::Parquet),
        (named("rows", "What `esker export` prints"), Format::Rows),
        (named("debezium", "One Debezium change event a line"), Format::Debezium),
        (named("changes", "What `esker changes` prints"), Format::Changes),
    ])
}

fn lanes() -> impl TypedValueParser<Value = LaneKind> {
    let named = |name, help| PossibleValue::new(name).help(help);
    choice([
        (named("stream", "In many commits, as they are read"), LaneKind::Stream),
        (named("batch", "In one commit, or not at all; faster for large files"), LaneKind::Batch),
        (
            named("replace", "As a new collection, which then takes the name; the old one is kept"),
            LaneKind::Replace,
        ),
    ])
}

impl Import {
    pub fn run(mut self, context: Context) -> Outcome {
        let format = self.format.unwrap_or_else(|| Format::of(&self.file));
        let declares = self.replacement != Replacement::default();
        self.describe(format, None)?.check_usage(declares).map_err(Failure::Usage)?;
        let context =
            context.with_timeout(Some(self.timeout)).with_message(self.reason.message.take());
        let (name, input) = (&self.target.name, Input::open(&self.file)?);
        let status = match context.collection(name)?.status() {
            Ok(CollectionStatus { view: Some(view), .. }) => {
                let why = format!("{name} is a view; import into {}", view.info.source);
                return Err(ErrorCode::ReadOnly.with(why).into());
            }
            Ok(status) => Some(status),
            Err(error) if error.code() != ErrorCode::CollectionNotFound => return Err(error.into()),
            Err(_) if declares => None,
            // A pipe is left unread, since what was sampled would be lost.
            Err(error) if input.length.is_none() || format == Format::Changes => {
                return Err(error.into());
            }
            Err(error) => {
                let mapping = Mapping::new(self.parsing.into(), format, None);
                return Err(with_proposal(error, propose(name, input, mapping)));
            }
        };
        if self.replacement.no_vector && format == Format::Rows {
            self.parsing.omitted.extend(["vector", "vectors"].map(str::to_owned));
        }
        let reporter = Arc::new(ImportReporter::new(context.output, input.length));
        let import = self.describe(format, status.as_ref())?;
        let run = |input| {
            import.run(&mut context.client(), input, status.clone(), Arc::clone(&reporter) as _)
        };
        let mut outcome = run(input);
        // Staged chunks go with their writer. Files can be read again for the next.
        let may_start_over = context.options().has_several_servers() && import.label.is_some();
        let is_lost = |code| match import.lane {
            LaneKind::Batch => code == ErrorCode::NotFound,
            LaneKind::Replace => code == ErrorCode::PredecessorFailed,
            LaneKind::Stream => false,
        };
        for _ in (0..MAX_FRESH_STARTS).filter(|_| may_start_over) {
            if outcome.as_ref().is_err_and(|it| is_lost(it.error.code())) {
                outcome = run(Input::open(&self.file)?);
            }
        }
        reporter.finish();
        let summary = outcome?;
        context.output.print(&summary)?;
        if !matches!(format, Format::Rows | Format::Debezium | Format::Changes)
            && !context.output.is_json()
        {
            note_shared_keys(&context, &self.target.name, &summary);
        }
        Ok(())
    }

    fn lane(&self) -> LaneKind {
        let is_one_commit = self.provenance.commit_ts.is_some() || self.provenance.source.is_some();
        self.lane.unwrap_or(if is_one_commit { LaneKind::Batch } else { LaneKind::Stream })
    }

    fn describe(
        &self,
        format: Format,
        status: Option<&CollectionStatus>,
    ) -> Outcome<esker_import::Import> {
        let inputs = self.parsing.vectors.as_deref().into_iter().chain([&*self.file]);
        Ok(esker_import::Import {
            collection: self.target.name.clone(),
            collection_options: self.replacement.options(status)?,
            format,
            options: self.parsing.clone().into(),
            lane: self.lane(),
            stream: self.stream.clone(),
            source: self.provenance.source.clone(),
            commit_ts: self.provenance.commit_ts,
            until_visible: self.visibility.until_visible,
            skip_bad: self.skip_bad,
            allow_partial: self.allow_partial,
            allow_empty: self.replacement.allow_empty,
            label: replace::label(inputs),
        })
    }
}

fn with_proposal(error: Error, proposal: Option<Proposal>) -> Failure {
    let Some(proposal) = proposal else { return error.into() };
    let mut message =
        format!("{}; this one would fit the file:\n  {}", error.message(), proposal.create);
    if let Some(flags) = &proposal.import_flags {
        message += &format!("\nthen import it with {flags}");
    }
    Failure::Detailed(error.code().with(message), Box::new(Details::Proposal(proposal)))
}

/// A --key that is not unique would otherwise go unnoticed. The import has succeeded either way.
fn note_shared_keys(context: &Context, name: &CollectionName, summary: &ImportSummary) {
    let read = Read::as_of(summary.commit_ts);
    let counted = context.collection(name).and_then(|mut it| it.count(KeyRange::all(), read));
    if let Ok(Count { count, .. }) = counted
        && count < summary.imported
    {
        let documents = text::plural(count, "document");
        eprintln!("note: {name} holds only {documents}; of records with one --key the last stays");
    }
}

/// Discard a bulk load that an interrupted `import --lane batch` has left open
///
/// The daemon does this by itself after loads.idle_timeout.
#[derive(Args)]
pub struct Abort {
    #[command(flatten)]
    target: Target,

    /// Its number, from `esker status COLLECTION`
    load: u64,
}

impl Abort {
    pub fn run(self, context: Context) -> Outcome {
        context.collection(&self.target.name)?.resume_load(self.load)?.abort()?;
        context.output.print(&Dropped { dropped: self.load.to_string() })
    }
}
