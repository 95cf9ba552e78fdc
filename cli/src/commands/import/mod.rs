//! `esker import` and `abort`.

mod replace;

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::{Args, ValueEnum};
use esker_client::{
    Clock, CollectionName, CollectionOptions, CollectionStatus, Count, Error, ErrorCode, Follows,
    KeyRange, Read, Source as Place, SourcePosition,
};
use esker_model::Schema;
use indicatif::ProgressBar;

use self::replace::Replacement;
use crate::{
    context::Context,
    failure::{Details, Failure, Outcome, invalid},
    flags::{Confirmation, Provenance, Target, Visibility, duration},
    import::{
        Bulk, Chain, Format, Job, Loader, Notes, Progress, Proposal, Reader, Replica, Resumable,
        Rules, Shape, Stored, propose,
    },
    input::Source,
    json::Dropped,
    output::text,
};

const FILE_BAR: &str = "{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}";
const PIPE_BAR: &str = "{spinner} {bytes} read {msg}";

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
    #[arg(long)]
    format: Option<Format>,

    /// How the records become visible [default: stream, and batch with --commit-ts or --source]
    #[arg(long)]
    lane: Option<LaneName>,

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
    rules: Rules,
    #[command(flatten)]
    replacement: Replacement,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LaneName {
    /// In many commits, as they are read
    Stream,
    /// In one commit, or not at all; faster for large files
    Batch,
    /// As a new collection, which then takes the name; the old one is kept
    Replace,
}

impl Import {
    pub fn run(mut self, context: Context) -> Outcome {
        let format = self.format.unwrap_or_else(|| Format::of(&self.file));
        self.check_usage(format)?;
        let context = context.with_timeout(Some(self.timeout));
        let (name, source) = (&self.target.name, Source::open(&self.file)?);
        let status = match context.collection(name)?.status() {
            Ok(CollectionStatus { view: Some(view), .. }) => {
                let why = format!("{name} is a view; import into {}", view.info.source);
                return Err(ErrorCode::ReadOnly.with(why).into());
            }
            Ok(status) => Some(status),
            Err(error) if error.code() != ErrorCode::CollectionNotFound => return Err(error.into()),
            Err(_) if self.replacement != Replacement::default() => None,
            // A pipe is left unread, since what was sampled would be lost.
            Err(error) if source.length.is_none() || format == Format::Changes => {
                return Err(error.into());
            }
            Err(error) => {
                let shape = Shape::new(self.rules, format, None);
                return Err(with_proposal(error, propose(name, source, shape)));
            }
        };
        if let (Format::Changes, Some(status)) = (format, &status) {
            let (bar, until_visible) =
                (progress_of(&source, &context), self.visibility.until_visible);
            let replica =
                Replica::new(context.collection(name)?, status, self.stream, until_visible);
            return context.output.print(&replica.copy(source, &Notes::new(context.output, bar))?);
        }
        if self.replacement.no_vector && format == Format::Rows {
            self.rules.omitted.push("vector".to_owned());
        }
        let stored = self.load(&context, source, format, status)?;
        context.output.print(&stored)?;
        if !matches!(format, Format::Rows | Format::Debezium) && !context.output.is_json() {
            note_shared_keys(&context, &self.target.name, &stored);
        }
        Ok(())
    }

    fn lane(&self) -> LaneName {
        let is_one_commit = self.provenance.commit_ts.is_some() || self.provenance.source.is_some();
        self.lane.unwrap_or(if is_one_commit { LaneName::Batch } else { LaneName::Stream })
    }

    fn load(
        &self,
        context: &Context,
        source: Source,
        format: Format,
        status: Option<CollectionStatus>,
    ) -> Outcome<Stored> {
        let options = self.replacement.options(status.as_ref());
        self.check_clock(&options)?;
        let notes = Notes::new(context.output, progress_of(&source, context));
        let schema = Some(Schema::from(&options));
        let shape = Arc::new(Shape::new(self.rules.clone(), format, schema));
        let mut reader = Reader::new(Arc::clone(&shape), notes.clone(), &self.file, &source)?;
        reader.needs_whole_export = self.lane() == LaneName::Replace && !self.allow_partial;

        let continued = status.filter(|_| self.lane() != LaneName::Replace);
        let mut job = Job {
            shape,
            notes,
            stored: Stored {
                commit_ts: continued.as_ref().map(|it| it.safe_ts).unwrap_or_default(),
                skipped: self.skip_bad.then_some(0),
                ..Stored::default()
            },
            collection: context.collection(&self.target.name)?,
            until_visible: self.visibility.until_visible,
            source_name: source.name.clone(),
        };
        let sources = continued.map(|status| status.sources).unwrap_or_default();
        let start = |job: &mut Job, stored_seq: Option<u64>| {
            job.stored.duplicates = stored_seq.map(Progress::records_in);
            reader.spawn(source, self.stream.clone().map(|it| Progress::new(it, stored_seq)))
        };
        let stored_seq = self.stored_seq(&sources)?;
        let mut collection = context.collection(&self.target.name)?;
        let (new_id, load) = match (self.lane(), &self.stream) {
            (LaneName::Stream, None) => {
                let feed = start(&mut job, None);
                return Ok(Loader::load(Chain::new(collection), job, &feed)?.0);
            }
            (LaneName::Stream, Some(name)) => {
                let stream = collection.stream(name, 0, 0)?;
                let feed = start(&mut job, stream.position().map(|at| at.seq));
                return Ok(Loader::load(Resumable::new(stream, name), job, &feed)?.0);
            }
            (LaneName::Batch, _) => (None, collection.begin_load()?),
            (LaneName::Replace, _) => {
                let inputs = self.rules.vectors.as_deref().into_iter().chain([&*self.file]);
                let (id, load) =
                    collection.begin_import(options, replace::label(inputs).as_deref())?;
                (Some(id), load)
            }
        };
        let feed = start(&mut job, stored_seq);
        let (mut stored, bulk) = Loader::load(Bulk::new(load), job, &feed)?;
        let follows = stored_seq.map_or(Follows::Nothing, Follows::Seq);
        let place = self.stream.as_ref().map(|name| Place::new(name, 0, 0, 0).follows(follows));
        self.publish(context, bulk, place, &mut stored)?;
        if let Some(id) = new_id {
            let alias = match self.replacement.allow_empty {
                true => collection.set_alias_even_if_empty(id)?,
                false => collection.set_alias(id)?,
            };
            (stored.id, stored.replaced) = (alias.id, alias.former.last().copied());
        }
        Ok(stored)
    }

    /// The daemon would refuse these only once all is staged.
    fn check_clock(&self, options: &CollectionOptions) -> Outcome {
        let Provenance { source, commit_ts } = &self.provenance;
        let needs_partition = options.partitions > Some(1) && self.lane() == LaneName::Batch;
        Err(invalid(match (options.clock.unwrap_or_default(), commit_ts) {
            (Clock::Source, None) => {
                "the collection has a source clock, so the import needs --commit-ts"
            }
            (Clock::Server, Some(_)) => "--commit-ts needs a collection with a source clock",
            _ if needs_partition && source.is_none() => {
                "the collection has several partitions, so --source must name one"
            }
            _ => return Ok(()),
        })
        .into())
    }

    /// How far the stream that `--stream` names has got.
    fn stored_seq(&self, sources: &[SourcePosition]) -> Outcome<Option<u64>> {
        let Some(name) = &self.stream else { return Ok(None) };
        let mut positions = sources.iter().filter(|it| it.stream == *name);
        match (positions.next(), positions.next()) {
            (None, _) => Ok(None),
            (Some(at), None) if Progress::is_own(at) => Ok(Some(at.seq)),
            _ => Err(invalid(format!("stream {name:?} was not written by an import")).into()),
        }
    }

    fn publish(
        &self,
        context: &Context,
        bulk: Bulk,
        stream: Option<Place>,
        stored: &mut Stored,
    ) -> Outcome {
        let (records, replaces) = (bulk.records, self.lane() == LaneName::Replace);
        if records == 0 && replaces && !self.replacement.allow_empty {
            bulk.abort();
            let why =
                "the input has no records; --allow-empty replaces the collection all the same";
            return Err(invalid(why).into());
        }
        if records == 0 && !replaces && self.stream.is_some() {
            bulk.abort();
            return Ok(());
        }
        let _spinner = context.output.progress("{spinner} building indexes, {elapsed}");
        let ack = bulk.publish(self.provenance.clone(), stream)?;
        stored.commit_ts = ack.commit_ts;
        match ack.duplicate && !replaces {
            true => *stored.duplicates.get_or_insert(0) += records,
            false => stored.imported = records,
        }
        Ok(())
    }

    fn check_usage(&self, format: Format) -> Outcome {
        let Rules { keys, vectors, vector_field, omitted, patch, .. } = &self.rules;
        let is_part_of_a_row = |name: &String| ["vector", "state", "expires_at"].contains(&&**name);
        let Provenance { source, commit_ts } = &self.provenance;
        let reshapes = *patch
            || vectors.is_some()
            || vector_field.is_some()
            || !(keys.is_empty() && omitted.is_empty());
        Err(Failure::usage(match (format, self.lane()) {
            (Format::Changes, lane) if lane != LaneName::Stream || reshapes || self.skip_bad => {
                "--format changes copies every commit as it is, in the stream lane"
            }
            (Format::Rows, _) if !keys.is_empty() || vector_field.is_some() => {
                "rows carry their keys and vectors, so --format rows takes no --key or --vector-field"
            }
            (Format::Rows, _) if !omitted.iter().all(is_part_of_a_row) => {
                "of a row, --omit can leave out only vector, state and expires_at"
            }
            (Format::Debezium, _) if vectors.is_some() => {
                "change events take their vectors from --vector-field, not from --vectors"
            }
            (_, LaneName::Batch | LaneName::Replace) if *patch => "--patch needs --lane stream",
            (_, LaneName::Stream) if source.is_some() || commit_ts.is_some() => {
                "--commit-ts and --source describe one commit, so they need --lane batch or replace"
            }
            (_, LaneName::Stream | LaneName::Batch)
                if self.replacement != Replacement::default() =>
            {
                "only --lane replace makes a new collection; `esker create` makes the first"
            }
            _ => return Ok(()),
        }))
    }
}

fn progress_of(source: &Source, context: &Context) -> ProgressBar {
    let bar = context.output.progress(source.length.map_or(PIPE_BAR, |_| FILE_BAR));
    bar.set_length(source.length.unwrap_or_default());
    bar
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
fn note_shared_keys(context: &Context, name: &CollectionName, stored: &Stored) {
    let read = Read::as_of(stored.commit_ts);
    let counted = context.collection(name).and_then(|mut it| it.count(KeyRange::all(), read));
    if let Ok(Count { count, .. }) = counted
        && count < stored.imported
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
